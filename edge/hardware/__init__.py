"""The pulse process, pins and the encoder."""

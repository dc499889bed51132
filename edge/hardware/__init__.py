"""The pulse process, valve drivers, pins and the encoder."""

"""What a unit records and publishes."""

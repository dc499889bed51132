"""A line as a PLC sees it."""

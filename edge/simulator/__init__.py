"""A drawn belt with known truth."""

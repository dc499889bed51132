"""Setting a line up: checks with their fixes, and calibration."""

"""Cameras and recordings, as frames stamped at capture."""

"""Scoring a pack on labelled images."""

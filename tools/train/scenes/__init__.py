"""Composite pictures for training: real items laid on drawn belts and tables, among drawn foreign things."""

"""Packs, and the back ends that run them."""

"""`edgesort tune`: from a tolerance to thresholds."""

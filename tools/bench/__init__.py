"""`edgesort bench`: the one benchmark that a plant needs."""

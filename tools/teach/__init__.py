"""`edgesort teach`: from films of the belt and of each class to a pack."""

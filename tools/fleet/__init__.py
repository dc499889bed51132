"""`edgesort fleet`: a fleet as its manager sees it, through the broker alone."""

"""The running line: the threads that join cameras, vision, sorting and outputs."""

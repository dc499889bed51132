"""The hand-fed unit and its history, apart from HTTP."""

"""What can be asked of any unit, and what it reports."""

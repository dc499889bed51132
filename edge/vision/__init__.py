"""From pictures to items."""

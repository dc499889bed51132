"""Items, lots and alarms on disk."""

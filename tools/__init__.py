"""Offline tools: building, training, evaluation, fleets and timing a line."""

"""Offline tools: building, training, evaluation and benchmarks."""

"""Timing rivals fairly on a machine that may be busy."""

import time
from collections.abc import Callable, Sequence

import numpy as np


def time_ms(calls: Sequence[Callable[[], object]], rounds: int = 7, turn_s: float = 0.03) -> list[float]:
    """The time that each call takes: they take turns, and each has the median of its best time in each turn."""
    best_s = np.full((rounds, len(calls)), np.inf)
    for turn in range(rounds):
        for index, call in enumerate(calls):
            call()  # the one before has emptied the caches
            end_s = time.perf_counter() + turn_s
            while (start_s := time.perf_counter()) < end_s or np.isinf(best_s[turn, index]):
                call()
                best_s[turn, index] = min(best_s[turn, index], time.perf_counter() - start_s)
    return list(1000 * np.median(best_s, 0))

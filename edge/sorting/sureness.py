"""When an answer is unsure: on a line, at a station, in `eval` and at the gate."""

import numpy as np
from numpy.typing import NDArray


def is_sure(scores: NDArray[np.float32], min_score: float, alike: NDArray[np.bool_] | None = None) -> NDArray[np.bool_]:
    """For each row of scores, whether its best label and those that go the same way score `min_score` together.

    `alike[i, j]` says that labels i and j go the same way, so that doubt between them is no doubt about what to do.
    Without it, each label goes its own. NaN is unsure.
    """
    return (scores.max(1) if alike is None else (scores * alike[scores.argmax(1)]).sum(1)) >= min_score

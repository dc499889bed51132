import numpy as np
import pytest

from edge.vision.shift import Marks, find_shift

PITCH = 8


def holes(moved_rows):
    """A perforated belt close under a lens: far from the axis, it seems to move faster or slower."""
    y, x = np.ogrid[:96, :40]
    phase = (y + moved_rows * (1 + 0.14 * np.linspace(-1, 1, 40))) * 2 * np.pi / PITCH
    return Marks.of(np.dstack([(128 + 90 * np.sin(phase + x % 3)).astype(np.uint8)] * 3))


@pytest.mark.parametrize("moved", [14.0, 16.0])
def test_holes_that_match_only_fairly_are_still_followed(moved):
    assert find_shift(holes(0), holes(moved), moved, 14) == pytest.approx(moved, abs=0.5)

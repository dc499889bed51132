"""The finder round a network that is known to be right: red is a thing, and green its core."""

import cv2
import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st

from edge.vision.learnt_segmenter import LearntBelt, LearntSegmenter

BELT = LearntBelt(cell_mm=1.0, across_cells=40, along_cells=32, colours_bgr=[[90, 0, 0]])


def network(tiles):
    assert tiles.shape[1:] == (32, 40, 3)
    return tiles[..., [2, 1]].transpose(0, 3, 1, 2) / 255


@settings(max_examples=40, deadline=None, derandomize=True)
@given(st.integers(60, 400), st.integers(110, 400), st.sampled_from([0.25, 0.3, 0.5]), st.booleans(), st.data())
def test_touching_things_are_parted_in_any_picture_across_any_seam(height, width, mm_per_px, sideways, data):
    picture = np.full((height, width, 3), (90, 0, 0), np.uint8)
    x, y = data.draw(st.integers(25, width - 65)), data.draw(st.integers(25, height - 25))
    for colour, radius in (((0, 0, 255), 22), ((0, 255, 255), 12)):
        for middle in ((x, y), (x + 40, y)):
            cv2.circle(picture, middle, radius, colour, -1)
    segmenter = LearntSegmenter(BELT, network, mm_per_px, 20, sideways=sideways)
    blobs = sorted(segmenter.find(picture), key=lambda blob: blob.middle)
    assert np.abs(np.subtract([blob.middle for blob in blobs], [(x, y), (x + 40, y)])).max() < 5
    assert segmenter.familiar > 0.4
    assert len(segmenter.find(picture, ignored=blobs[:1])) == 1

"""The mango paper's own way to the defect ratio, as the baseline that the network is held against."""

import cv2
import numpy as np

from edge.images import Image
from edge.packs.defects import Skin, defect_ratio
from edge.vision.masks import disc, largest_part

# The paper gives no thresholds or sizes, so these are ours.
CANNY = (20, 60)
DARK = 0.6  # of the grey of the skin's lighter parts
CLOSING_PX, SPECK_PX = 9, 5


def paper_ratio(photo: Image) -> float:
    """Weighted grey, a 3x3 mean, Canny, closing and filling for the fruit; a threshold and opening for the defects."""
    grey = cv2.blur(cv2.cvtColor(photo, cv2.COLOR_BGR2GRAY), (3, 3))
    fruit = largest_part(cv2.morphologyEx(cv2.Canny(grey, *CANNY), cv2.MORPH_CLOSE, disc(CLOSING_PX)))
    if not fruit.any():
        return 0
    dark = (grey < DARK * np.percentile(grey[fruit > 0], 75)) * fruit
    return defect_ratio([Skin(fruit, cv2.morphologyEx(dark, cv2.MORPH_OPEN, disc(SPECK_PX)))])

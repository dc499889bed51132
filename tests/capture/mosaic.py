import numpy as np


def mosaic(picture, first="RG"):
    """What a sensor whose first two pixels have these colours sees of a BGR picture."""
    seen = np.empty(picture.shape[:2], picture.dtype)
    for place, colour in enumerate({"RG": "RGGB", "BG": "BGGR", "GR": "GRBG", "GB": "GBRG"}[first]):
        cells = np.s_[place // 2 :: 2, place % 2 :: 2]
        seen[cells] = picture[..., "BGR".index(colour)][cells]
    return seen

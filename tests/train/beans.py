"""Drawn beans on a green table: a product that is not peanuts, with Chinese class names."""

import cv2
import numpy as np

SOUND, SPOTTED = "完好", "[b]斑点 $x$"  # the second would be markup to rich and to matplotlib
TABLE_BGR = (60, 120, 30)


def bean_photo(rng, spotted=False, colour=(150, 190, 225)):
    photo = np.full((120, 140, 3), TABLE_BGR, np.uint8)
    axes = (int(rng.integers(36, 46)), int(rng.integers(18, 24)))
    cv2.ellipse(photo, (70, 60), axes, rng.uniform(0, 180), 0, 360, np.add(colour, rng.normal(0, 5, 3)).tolist(), -1)
    if spotted:
        cv2.circle(photo, rng.integers((65, 55), (76, 66)).tolist(), 10, (30, 40, 110), -1)
    return photo


def write_beans(folder, count, seed=0):
    rng = np.random.default_rng(seed)
    for label in (SOUND, SPOTTED):
        (folder / label).mkdir(parents=True)
        for index in range(count):
            (folder / label / f"{index}.JPG").write_bytes(cv2.imencode(".jpg", bean_photo(rng, label == SPOTTED))[1])
    return folder

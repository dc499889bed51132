"""Drawn takes."""

from pathlib import Path

import cv2
import numpy as np
import tomli_w

from edge.simulator.belt import DrawnBelt, DrawnCamera
from edge.simulator.line import SPEED_MM_S
from tests.line.rig import TURNS, steady, values_with

FPS, ROWS, GREY = 30, 360, (160, 160, 160)


def belt_of(count, seed, label=None, *, holes=False, **options):
    """Some 25 kernels a metre. On a belt with holes, kernels cast shadows too."""
    belt = DrawnBelt(
        count, 100, 300 + 8 * count, width_px=400, seed=seed, **({"colour": GREY} if holes else {}) | options
    )
    belt.kernels = [kernel for kernel in belt.kernels if label in (None, kernel.label)]
    belt.seconds = (400 + 8 * count) / SPEED_MM_S
    if holes:
        plain = belt.picture

        def picture(top_px, rows):
            shown, (y, x) = plain(top_px, rows), np.ogrid[top_px : top_px + rows, : belt.width_px]
            things = np.ptp(shown, axis=2) > 22
            shown[((y + x // 90 * 30) % 83 < 28) & (x % 90 < 30) & ~things] = (25, 28, 30)
            shown[np.roll(things, 8, axis=1) & ~things] //= 2
            return shown

        belt.picture = picture
    return belt


def camera_of(belt):
    return DrawnCamera(belt, steady, belt.seconds, rows=ROWS, fps=FPS)


def write_take(folder, belt, travel="up"):
    Path(folder).mkdir()
    for index, frame in enumerate(camera_of(belt).frames(0)):
        cv2.imwrite(f"{folder}/{index:04}.bmp", TURNS[travel](frame.load()))
    return folder


def write_rig(folder, **camera):
    """Only the camera and the belt."""
    values = values_with(camera={"fps": FPS, **camera})
    (path := Path(folder) / "line.toml").write_text(tomli_w.dumps({key: values[key] for key in ("camera", "belt")}))
    return path

"""Drawn produce, and real photos that the bundled packs were not trained on."""

from functools import cache

import cv2
import numpy as np
from edge_tools.train.produce.mango import read_mangoes

from edge.images import list_images, read_image

ROT_BGR = (25, 30, 45)


def drawn_mango(skin_bgr=(40, 190, 230), table_bgr=(215, 215, 215), patch_px=0):
    """An oval with half-axes of 90 and 130 pixels in a photo of 360x480, with a round patch of that radius."""
    y, x = np.indices((480, 360))
    reach = ((x - 180) / 90) ** 2 + ((y - 240) / 130) ** 2
    grain = cv2.GaussianBlur(np.random.default_rng(0).normal(0, 0.06, reach.shape), (0, 0), 1.2)
    skin = (1 - 0.35 * reach + grain)[..., None] * skin_bgr
    photo = np.where(reach[..., None] < 1, skin, table_bgr).clip(0, 255).astype(np.uint8)
    return cv2.circle(photo, (190, 220), patch_px, ROT_BGR, cv2.FILLED) if patch_px else photo


def patch_share(patch_px):
    return patch_px**2 / (90 * 130)


@cache
def real_photos(shared, product, count):
    if product == "mango":
        held_out = read_mangoes(shared / "data/mango-graded", ["P", "1", "2"])[1]
        paths = [mango.sides[0] for mango in held_out]
    else:
        folder = shared / "data" / product
        paths = list_images(folder / "val" if (folder / "val").is_dir() else folder, recursive=True)
    return [read_image(path) for path in paths[:: len(paths) // count][:count]]


def save(path, photo):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(cv2.imencode(path.suffix, photo)[1])
    return path

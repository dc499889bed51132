"""A large pretrained network's description of each item, which a small one learns to give beside the class.

A label can be told from the light of the moment. The description can't, so it makes the small network look at the item.
"""

import logging
from collections.abc import Sequence

import numpy as np
import timm
import torch
from numpy.typing import NDArray
from torch.nn import functional

from edge.images import Image
from edge.progress import track

from .backbones import WeightsMissing, from_timm
from .loop import as_planes, has_bfloat16

log = logging.getLogger(__name__)

TEACHER = "vit_small_patch14_dinov2.lvd142m"
SEEN_PX = (70, 140)  # height and width, in whole patches
HINTS = 128
ITEMS_A_HINT = 4
CHUNK = 32


def describe(cutouts: Sequence[Image], most: int) -> NDArray[np.float32] | None:
    """A row for each cutout, of which `most`, evenly spread, are filled. None for too few, or without the weights."""
    chosen = np.unique(np.linspace(0, len(cutouts) - 1, most).astype(int))
    if (width := min(HINTS, len(chosen) // ITEMS_A_HINT)) < 8:
        return None
    try:
        teacher = from_timm(TEACHER, img_size=SEEN_PX)
    except WeightsMissing:
        log.warning(
            "Training without a teacher, which costs some accuracy: can't get timm/%s from Hugging Face", TEACHER
        )
        return None
    device = torch.device("cuda" if torch.cuda.is_available() else "cpu")
    kind = torch.bfloat16 if has_bfloat16(device) else torch.float32
    mean, spread = (
        torch.tensor(each).view(3, 1, 1) for each in (timm.data.IMAGENET_DEFAULT_MEAN, timm.data.IMAGENET_DEFAULT_STD)
    )
    teacher.to(device, kind).eval()
    rows = []
    for start in track(range(0, len(chosen), CHUNK), "Describing the items"):
        planes = as_planes(torch.from_numpy(np.stack([cutouts[index] for index in chosen[start : start + CHUNK]])))
        planes = (functional.interpolate(planes, SEEN_PX, mode="bicubic") - mean) / spread
        with torch.no_grad():
            tokens = teacher.forward_features(planes.to(device, kind)).float().cpu()
        rows.append(torch.cat([tokens[:, 0], tokens[:, 1:].mean(1)], 1))
    features = torch.cat(rows)
    directions, sizes, _ = torch.pca_lowrank((features - features.mean(0)) / (features.std(0) + 1e-6), width)
    # Half whitened, so that the faint directions, where a blemish shows, count for something beside shape and colour.
    described = directions * sizes.sqrt()
    hints = np.zeros((len(cutouts), width), np.float32)
    hints[chosen] = (described / (described.std() + 1e-6)).numpy()
    return hints

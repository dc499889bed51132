"""Finding the items that disagree with their class. A model that had learnt from an item would vouch for it."""

import logging
from collections.abc import Sequence

import numpy as np
import torch

from edge.images import Image

from ..train.augment import vary_cutouts
from ..train.loop import Examples, Regimen, as_planes, fit, muon, warm_cosine
from ..train.networks import KernelNet

log = logging.getLogger(__name__)

FOLDS, BATCH = 2, 48
OWN, OTHER = 0.15, 0.6  # a doubted item scores less than the one for its own class, and more than the other for another
FEWEST = 10  # items of a class; with fewer, the model is more to be doubted than they are


def find_doubts(cutouts: Image, labels: Sequence[str], steps: int) -> list[str | None]:
    """For each item, the class that it looks like, if that is surely not its own."""
    names, classes, counts = np.unique(labels, return_inverse=True, return_counts=True)
    if np.count_nonzero(counts >= FEWEST) < 2:
        return [None] * len(labels)
    log.info("Looking for items that disagree with their class, with %d quick models", FOLDS)
    torch.manual_seed(0)
    scores, folds = np.zeros((len(labels), len(names))), np.argsort(classes, kind="stable").argsort() % FOLDS
    for fold in range(FOLDS):
        learnt = folds != fold
        examples = Examples(cutouts[learnt], classes[learnt], 1 / counts[classes[learnt]])
        regimen = Regimen(max(1, steps // FOLDS), BATCH, muon(4e-3, 0.1), warm_cosine, smoothing=0.05)
        model = fit(KernelNet(len(names)), examples, vary_cutouts, regimen).cpu()
        with torch.no_grad():
            batches = map(as_planes, torch.from_numpy(cutouts[~learnt]).split(128))
            scores[~learnt] = torch.cat([(model(b).softmax(1) + model(b.flip(2, 3)).softmax(1)) / 2 for b in batches])
    doubted = (scores[np.arange(len(labels)), classes] < OWN) & (scores.max(1) > OTHER) & (counts[classes] >= FEWEST)
    return [str(names[best]) if doubt else None for best, doubt in zip(scores.argmax(1), doubted, strict=True)]

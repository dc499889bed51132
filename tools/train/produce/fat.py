"""Training the network that finds the fat in meat, and scoring it."""

from collections.abc import Callable, Sequence
from contextlib import closing
from itertools import pairwise
from pathlib import Path

import cv2
import numpy as np
import torch
from numpy.random import Generator
from torch import Tensor, nn
from torch.nn import functional
from torchvision.ops import Conv2dNormActivation

from edge.errors import EdgesortError
from edge.images import Image
from edge.packs.marbling import MarblingTask
from edge.packs.pack import Marbling, Pack, load_pack
from edge.packs.tasks import open_task
from edge.vision.fit import resized
from edge.vision.inputs import Input
from edge.vision.marbling import meat_region

from ...build.graph import read_model
from ...datasets import read_classes
from ..export import CARD, check_out
from ..finish import finish_pack
from ..loop import Regimen, as_planes, has_bfloat16, muon, warm_cosine
from ..scenes.drawing import pick
from .learning import descend
from .masked import Masked, read_masked
from .networks import as_graph
from .photos import read_fitted

FAT_INPUT = Input(width_px=320, height_px=576)  # a loin's shape; a fleck is a few pixels wide even at this size
MARBLING = Marbling(input=FAT_INPUT)
LEAN, UNKNOWN, FAT = (0, 0), (0, 255), (255, 0)  # how much of a pixel is fat, and how little that is known
CROP_PX, BATCH = 96, 12
MASKED_SHARE = 0.88
NEAR_FAT_SHARE = 0.6  # of the crops: fat is a fiftieth of a loin
WIDTHS = (32, 48, 64, 64)  # at strides of 2, 4, 8 and 16
PRIOR_LOGIT = -3


class FatNet(nn.Module):
    """A small U-Net. It also sees how each pixel differs from the meat around it, which faint fat does by little."""

    def __init__(self) -> None:
        super().__init__()
        first = Conv2dNormActivation(6, WIDTHS[0], 4, 2, 1)
        halvings = [first, *(Conv2dNormActivation(a, b, stride=2) for a, b in pairwise(WIDTHS))]
        self.down = nn.ModuleList(
            nn.Sequential(halving, Conv2dNormActivation(n, n)) for halving, n in zip(halvings, WIDTHS, strict=True)
        )
        self.narrow = nn.ModuleList(nn.Conv2d(b, a, 1) for a, b in pairwise(WIDTHS))
        self.up = nn.ModuleList(Conv2dNormActivation(n, n) for n in WIDTHS[:-1])
        self.last = nn.Conv2d(WIDTHS[0], 4, 1)
        nn.init.constant_(self.last.bias, PRIOR_LOGIT)

    def forward(self, planes: Tensor) -> Tensor:
        """The chance of fat, as [batch, 1, height, width]; in training, its logit."""
        around = functional.avg_pool2d(functional.avg_pool2d(planes, 8), 5, 1, 2, count_include_pad=False)
        contrast = planes - functional.interpolate(around, scale_factor=8.0, mode="bilinear")
        levels = [torch.cat([3 * (planes - 0.4), 2 * (10 * contrast).tanh()], 1)]
        for stage in self.down:
            levels.append(stage(levels[-1]))
        fused = levels.pop()
        for narrow, up in reversed(list(zip(self.narrow, self.up, strict=True))):
            fused = up(levels.pop() + functional.interpolate(narrow(fused), scale_factor=2.0))
        logits = functional.pixel_shuffle(self.last(fused), 2)
        return logits if self.training else logits.sigmoid()


def paler_than_lean(picture: Image) -> Image:
    """Labels by a threshold on green, which tells fat from lean best. What is near it, or bluish, stays unknown."""
    smooth = cv2.GaussianBlur(picture, (0, 0), 0.8)
    lean = cv2.medianBlur(cv2.erode(smooth, np.ones((3, 3), np.uint8)), 45).astype(np.float32)
    blue, green, red = cv2.split(smooth - lean)
    step = 0.2 * lean[..., 1] + 14
    kinds = np.select([green < 0.75 * step, (green > step) & (red > 0.45 * blue)], [0, 1], 2)
    return np.array([LEAN, FAT, UNKNOWN], np.uint8)[kinds]


class _Meat:
    """A labelled photo of meat, from which crops are drawn at about the scale at which it would be graded."""

    def __init__(self, photo: Image, labels: Image) -> None:
        x1, y1, x2, y2 = meat_region(photo)
        if x2 - x1 > y2 - y1:
            photo, labels = cv2.transpose(photo), cv2.transpose(labels)
        self.photo, self.labels = photo, labels
        self.scale = np.divide((FAT_INPUT.width_px, FAT_INPUT.height_px), sorted([x2 - x1, y2 - y1]))
        meat = np.argwhere(photo[::4, ::4].max(2) >= min(30, photo.max())) * 4
        self.places = meat, fat if len(fat := np.argwhere(labels[..., 0])) else meat

    def crop(self, rng: Generator) -> tuple[Image, Image]:
        places = self.places[rng.random() < NEAR_FAT_SHARE]
        middle = places[rng.integers(len(places))][::-1]
        scale = self.scale * np.exp(rng.uniform(-0.25, 0.05) + rng.uniform(-0.12, 0.12, 2)) * rng.choice([-1, 1], 2)
        matrix = scale[:, None] * cv2.getRotationMatrix2D((0, 0), rng.normal(0, 20), 1)[:, :2]
        matrix = np.c_[matrix, CROP_PX * rng.uniform(0.15, 0.85, 2) - matrix @ middle]
        photo, labels = (
            cv2.warpAffine(each, matrix, (CROP_PX, CROP_PX), borderMode=cv2.BORDER_REFLECT)
            for each in (self.photo, self.labels)
        )
        return photo, labels


def learn_fat(masked: Sequence[Masked], meat: Sequence[Image], steps: int, seed: int) -> bytes:
    """The graph. `masked` teaches what fat and glare are; `meat`, labelled by a threshold, what rich marbling is."""
    torch.manual_seed(seed)
    rng, model = np.random.default_rng(seed), FatNet().to(memory_format=torch.channels_last)
    true = [_Meat(each.photo, np.dstack([255 * each.marked, 0 * each.marked])) for each in masked]
    guessed = [_Meat(photo, paler_than_lean(photo)) for photo in meat] or true
    halves = torch.autocast("cpu", torch.bfloat16, enabled=has_bfloat16(torch.device("cpu")))

    def loss(_: int) -> Tensor:
        crops = [pick(rng, true if rng.random() < MASKED_SHARE else guessed).crop(rng) for _ in range(BATCH)]
        photos, labels = (torch.from_numpy(np.stack(each)) for each in zip(*crops, strict=True))
        gains = (0.12 * torch.randn(BATCH, 1, 1, 1) + 0.035 * torch.randn(BATCH, 3, 1, 1)).exp()
        with halves:
            logits = model((as_planes(photos) * gains).clamp(0, 1).contiguous(memory_format=torch.channels_last))
        logits, fat, known = logits[:, 0].float(), labels[..., 0] / 255, 1 - labels[..., 1] / 255
        # Overlap counts only on crops with true masks: a rich steak has more fat than all the rest of a batch.
        chance, truth = (each * (known == 1).all(2, True).all(1, True) for each in (logits.sigmoid(), fat))
        overlap = 2 * (chance * truth).sum() / (chance.sum() + truth.sum() + 1)
        return 3 * functional.binary_cross_entropy_with_logits(logits, fat, known) - overlap

    descend(model, loss, Regimen(steps, BATCH, muon(4e-3, 0.05), warm_cosine))
    return as_graph(model, None, "masks", FAT_INPUT).SerializeToString()


def train_fat(masks: Path, data: Path, base: str, out: Path, steps: int, seed: int) -> None:
    """A copy of the pack `base`, with a new fat finder."""
    check_out(out)
    source = load_pack(base)
    if not source.manifest.marbling:
        raise EdgesortError(f"--pack {base}: does not measure fat; `beef` does")
    (masked, held_out), classes = read_masked(masks), read_classes(data)
    meat = [photo for photo, _ in read_fitted(classes.train, classes.labels, meat=True)]
    files = {MARBLING.graph: learn_fat(masked, meat, steps, seed)}
    made_by = (
        f"The pack `{source.name}`, with a fat finder made by `edgesort train beef-fat --steps {steps} --seed {seed}` "
        f"from {len(masked)} photos with masks."
    )
    if (card := source.folder / CARD).is_file():
        files["BASE.md"] = card.read_bytes()
        made_by += " That pack's card, with its credits, is in BASE.md."
    manifest = source.manifest.with_built({}).model_copy(update={"marbling": MARBLING})
    reference = read_model(source.folder / manifest.graphs.reference)
    score = (lambda pack: score_fat(pack, held_out)) if held_out else None
    finish_pack(out, manifest, reference, made_by, classes.train, files=files, score=score)


def score_fat(pack: Pack, held_out: Sequence[Masked]) -> str:
    with closing(open_task(pack, "cpu")) as task:
        assert isinstance(task, MarblingTask)
        return f"On {len(held_out)} photos with masks, {fat_overlap(task.fat, held_out)}."


def fat_overlap(find: Callable[[Image], Image], photos: Sequence[Masked]) -> str:
    """Within the region that `grade` takes, at the photos' own resolution, with their pixels pooled."""
    both = either = 0.0
    for photo, _, marked in photos:
        x1, y1, x2, y2 = meat_region(photo)
        found, true = resized(255 * find(photo[y1:y2, x1:x2]), x2 - x1, y2 - y1) > 127, marked[y1:y2, x1:x2] > 0
        both, either = both + (found & true).sum(), either + (found | true).sum()
    return f"the fat's IoU is {both / max(1, either):.1%}"

"""Learning a belt with no labels.

A small network learns to outline whatever is laid on pictures of the bare belt. At first those are drawn things, and
the items that colour alone cuts out cleanly. After each round it cuts the real items out itself, for the next.
"""

import math
from collections.abc import Sequence
from functools import partial

import cv2
import numpy as np
import onnx
import torch
from torch import Tensor, nn
from torch.nn import functional

from edge.images import Image
from edge.progress import track
from edge.vision.blob import Blob
from edge.vision.boxes import Floats
from edge.vision.learnt_segmenter import SEAM_CELLS, LearntBelt, LearntSegmenter, shrunk
from edge.vision.piles import dent, is_whole

from ..train.augment import relight
from ..train.export import export_graph
from ..train.loop import as_planes, has_bfloat16, muon, warm_cosine
from ..train.networks import MID_GREY, SPREAD
from ..train.scenes.drawing import draw_many
from ..train.scenes.things import Thing, fill, lift
from .scenes import FINE, Ground, compose, draw_things
from .shadows import Cast, flat_shade, without_shadows
from .survey import Size, Survey, rough_items
from .takes import Take

BATCH, SHOWINGS = 16, 4  # of each patch
ROUNDS = (0.25, 0.25, 0.5)  # shares of the steps
RATE, CAST = 6e-3, 0.07
EDGE_WEIGHT = 2  # more, for the cells between a thing's edge and its core, which keep neighbours apart
# The root of the smallest class's area is so many cells: the fewest, and the most if the picture stays this small.
ITEM_CELLS, WIDTH_CELLS, PICTURE_CELLS = (13, 16), 7, 36_000
STRIDE = 8
DRAWN, PICTURES, FEWEST_PICTURES = 400, 80, 8
USUAL_AREAS = (0.45, 1.7)  # of its class's usual item: one that is cut out to be laid again is no crumb and no pair
MORE_DENTED = 0.035
FIXED_PICTURES, FIXED_SHARE = 40, 0.5  # of so many pictures or more, a fixed part is in this share more than its lane
# A class is vivid if colour alone finds this share of its usual item. Then what is this dark, and of the belt's
# colour, is a shadow; and an outline with this share of shadow in it is not cut out.
VIVID, SHADE, SHADED = 0.6, 0.8, 0.06
LIKE_PRODUCT = 0.2  # of an outline has the product's colours, where those are known; or it is part of the machine

Outlined = tuple[Image, list[Blob]]


def _layer(before: int, after: int, stride: int = 1, kernel: int = 3) -> nn.Module:
    return nn.Sequential(nn.Conv2d(before, after, kernel, stride, 1, bias=False), nn.BatchNorm2d(after), nn.ReLU(True))


class BeltNet(nn.Module):
    """A U-Net that sees some 50 cells round each, for 3,300 multiplications a cell."""

    def __init__(self) -> None:
        super().__init__()
        self.fine = nn.Sequential(_layer(3, 16, 2, 4), _layer(16, 16))
        self.middle = nn.Sequential(_layer(16, 32, 2), _layer(32, 32))
        self.coarse = nn.Sequential(_layer(32, 32, 2), _layer(32, 32), _layer(32, 32))
        self.middle_again, self.fine_again = _layer(32, 16), _layer(16, 16)
        self.masks = nn.Sequential(nn.Conv2d(16, 8, 3, padding=1), nn.PixelShuffle(2))

    def forward(self, planes: Tensor) -> Tensor:
        fine = self.fine((planes - MID_GREY) / SPREAD)
        middle = self.middle(fine)
        middle = self.middle_again(middle + functional.interpolate(self.coarse(middle), scale_factor=2.0))
        return self.masks(self.fine_again(fine + functional.interpolate(middle, scale_factor=2.0)))


def learn_belt(takes: Sequence[Take], survey: Survey, steps: int) -> tuple[LearntBelt, onnx.ModelProto, list[Size]]:
    """The finder's settings and its graph, and the usual item of each take of a class."""
    torch.manual_seed(0)
    device = torch.device("cuda" if torch.cuda.is_available() else "cpu")
    model = BeltNet().to(device, memory_format=torch.channels_last)
    optimiser = muon(RATE, 0.02)(model)
    schedule = torch.optim.lr_scheduler.LambdaLR(optimiser, lambda step: warm_cosine(step / steps))
    halves, stock = (
        torch.autocast(device.type, torch.bfloat16, enabled=has_bfloat16(device)),
        _SceneStock(takes, survey),
    )
    for number, share in enumerate(ROUNDS, 1):
        count = math.ceil(share * steps)
        patches, truths = (
            torch.from_numpy(each).to(device) for each in stock.scenes(count * BATCH // SHOWINGS, number)
        )
        model.train()
        for _ in track(range(count), f"Learning the belt, round {number} of {len(ROUNDS)}"):
            chosen = torch.randint(len(patches), (BATCH,), device=device)
            turned = [axis for axis in (1, 2) if torch.rand(1) < 0.5]
            planes = relight(as_planes(patches[chosen].flip(turned)), CAST)
            with halves:
                logits = model(planes.contiguous(memory_format=torch.channels_last))
            truth, known = (truths[chosen].flip(turned).permute(0, 3, 1, 2) / 255).split(2, 1)
            weight = known * (1 + EDGE_WEIGHT * (truth[:, :1] - truth[:, 1:]))
            optimiser.zero_grad()
            functional.binary_cross_entropy_with_logits(logits.float(), truth, weight).backward()
            optimiser.step()
            schedule.step()
        stock.renew(partial(_run, model.eval(), device), last=number == len(ROUNDS))
    return stock.belt, export_graph(nn.Sequential(model, nn.Sigmoid()), stock.belt.input, ["masks"]), stock.sizes


def _run(model: nn.Module, device: torch.device, tiles: Image) -> Floats:
    with torch.no_grad():
        planes = as_planes(torch.from_numpy(tiles).to(device)).contiguous(memory_format=torch.channels_last)
        return model(planes).sigmoid().cpu().numpy()


class _SceneStock:
    """What scenes are made of. Its pictures have `FINE` pixels to a cell."""

    def __init__(self, takes: Sequence[Take], survey: Survey) -> None:
        self.sizes, self._survey = list(survey.sizes), survey
        self._takes = [take for take in takes if take.facts.label is not None]
        self._geometry, self._line_scan = takes[0].facts.geometry, takes[0].facts.line_scan
        self._empties = [take for take in takes if take.facts.label is None]
        self._palette = survey.colours.palette
        self._read()
        self._casts: list[Cast] = []
        self._seen: list[Ground] = []  # loaded pictures, with their items marked as unknown
        self._real = [
            _cut_cleanly([(each, rough_items(survey.colours.others(each))) for each in pictures], size)
            for pictures, size in zip(self._loaded, self._fine_sizes, strict=True)
        ]

    @property
    def belt(self) -> LearntBelt:
        geometry, along_px = self._geometry, float(self._geometry.view_px)
        if self._line_scan:  # its views are a few of the longest items long
            along_px = min(along_px, 7 * max(size.length_px for size in self.sizes))
        across, along = (
            min(1024, max(4 * SEAM_CELLS, STRIDE * math.ceil(round(px / self._cell_px) / STRIDE)))
            for px in (geometry.across_px, along_px)
        )
        cell_mm = round(self._cell_px * geometry.mm_per_px, 5)
        return LearntBelt(cell_mm=cell_mm, across_cells=across, along_cells=along, colours_bgr=self._palette)

    def scenes(self, count: int, seed: int) -> tuple[Image, Image]:
        rng, sizes = np.random.default_rng(seed), self._fine_sizes
        colours = [thing.colour for things in self._real for thing in things[:: 1 + len(things) // 30]]
        each = min(DRAWN, count) // len(sizes) + 1
        drawn = [thing for size in sizes for thing in draw_things(rng, each, size, colours)]
        # Each class has the same share, however few its items are.
        most = max(map(len, self._real))
        real = [things[index % len(things)] for things in self._real if things for index in range(most)]
        grounds = self._bare * max(1, len(self._seen) // len(self._bare)) + self._seen
        usual = sorted(sizes, key=lambda size: size.area_px)[len(sizes) // 2]
        patches = draw_many(lambda rng: compose(rng, grounds, real, drawn, usual, self._casts), max(BATCH, count), seed)
        return np.stack([patch for patch, _ in patches]), np.stack([truth for _, truth in patches])

    def renew(self, network: partial[Floats], *, last: bool) -> None:
        """Measure the items again and cut them out again, with the network as it now is."""
        found, cast = zip(*map(self._unshaded, self._found(network)), strict=True)
        for index, pictures in enumerate(found):
            if whole := [b for each, blobs in pictures for b in blobs if is_whole(b, each, FINE)]:
                self.sizes[index] = Size.of(whole).scaled(self._cell_px / FINE)
        if last:
            return
        self._casts = self._casts or [each for each in map(Cast.of, found, cast) if each]
        sifted = [self._sift(*each) for each in zip(found, cast, self._fine_sizes, strict=True)]
        self._real = [things for things, _ in sifted]
        self._seen = [ground for _, grounds in sifted for ground in grounds]
        if abs(math.log(self._suited_cell_px() / self._cell_px)) > 0.25:  # colour alone had misjudged the size
            before_px = self._cell_px
            self._read()
            self._real = [[thing.scaled(before_px / self._cell_px) for thing in things] for things in self._real]
            self._casts = [each._replace(length_px=each.length_px * before_px / self._cell_px) for each in self._casts]
            self._seen = []

    @property
    def _fine_sizes(self) -> list[Size]:
        return [size.scaled(FINE / self._cell_px) for size in self.sizes]

    def _suited_cell_px(self) -> float:
        sides_px = [math.sqrt(size.area_px) for size in self.sizes]
        side_px = max(min(sides_px), float(np.median(sides_px)) / 2)
        width_px = max(min(size.width_px for size in self.sizes), side_px / 3)
        affordable_px = math.sqrt(self._geometry.across_px * self._geometry.view_px / PICTURE_CELLS)
        cell_px = min(max(affordable_px, side_px / ITEM_CELLS[1]), side_px / ITEM_CELLS[0], width_px / WIDTH_CELLS)
        return max(1, cell_px)

    def _read(self) -> None:
        self._cell_px = self._suited_cell_px()
        survey, fine_px, most = self._survey, self._cell_px / FINE, max(FEWEST_PICTURES, PICTURES // len(self._takes))
        self._loaded = [[shrunk(picture, fine_px) for picture in take.upright(most)] for take in self._takes]
        bare = [shrunk(picture, fine_px) for take in self._empties for picture in take.upright(PICTURES // 2)]
        least_px = 0.2 * min(size.area_px for size in self._fine_sizes) * survey.is_empty
        self._bare = []
        for picture in bare or [shrunk(picture, fine_px / survey.cell_px) for picture in survey.bare]:
            # An item that was left on the empty belt is not to be learnt as belt, but its stains are.
            others = survey.colours.others(picture, shadows=not survey.is_empty)
            patches = cv2.findContours(others, cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE)[0]
            strays = [cv2.convexHull(patch)[:, 0] for patch in patches if cv2.contourArea(patch) >= least_px]
            self._bare.append(Ground(picture, _outside(picture, strays, 2 * FINE)))

    def _found(self, network: partial[Floats]) -> list[list[Outlined]]:
        belt, shortest_px = self.belt, 0.3 * min(size.length_px for size in self._fine_sizes)
        segmenter = LearntSegmenter(belt, network, belt.cell_mm / FINE, shortest_px)

        def find(picture: Image) -> list[Blob]:
            blobs = segmenter.find(picture)
            if not self._survey.knows_product:
                return blobs
            product = self._survey.colours.others(picture)
            return [blob for blob in blobs if _share(product, blob) > LIKE_PRODUCT]

        return [[(picture, find(picture)) for picture in pictures] for pictures in self._loaded]

    def _unshaded(self, pictures: list[Outlined]) -> tuple[list[Outlined], list[Image]]:
        """And each one's cast shadows. Once an item had been cut out with its shadow, it would always be found so."""
        if self._survey.knows_product:  # and so not the belt's colours
            return pictures, [np.zeros_like(picture[..., 0]) for picture, _ in pictures]
        others = self._survey.colours.others
        shades = [
            (flat_shade(each, others(each, shadows=True) & (1 - others(each))), blobs) for each, blobs in pictures
        ]
        trimmed, cast = zip(*without_shadows(shades), strict=True)
        return [(picture, blobs) for (picture, _), blobs in zip(pictures, trimmed, strict=True)], list(cast)

    def _sift(self, pictures: list[Outlined], cast: list[Image], size: Size) -> tuple[list[Thing], list[Ground]]:
        """A class's items, and its pictures with their real shadows, stains and changes of light marked as belt."""
        others = [self._survey.colours.others(picture) for picture, _ in pictures]
        shares = [_share(mask, blob) for mask, (_, blobs) in zip(others, pictures, strict=True) for blob in blobs]
        is_vivid, clean, grounds = bool(shares) and np.median(shares) > VIVID, [], []
        # By their colour too, or they would be forgotten once the network had stopped finding them.
        things = [(picture, blobs + _patches(other)) for other, (picture, blobs) in zip(others, pictures, strict=True)]
        for other, (picture, found), fixed, shadows in zip(others, pictures, _fixed(things), cast, strict=True):
            blobs = [blob for blob in found if not any(blob is each for each in fixed)]
            other &= _outside(picture, [blob.outline for blob in fixed], FINE)
            known = _outside(picture, [blob.outline for blob in blobs], FINE + 1) | 255 * shadows
            if is_vivid:
                dark = self._shadows(picture, other, blobs)
                known, blobs = known | 255 * dark, [blob for blob in blobs if _share(dark, blob) < SHADED]
            grounds.append(
                Ground(picture, known * (1 - cv2.dilate(other, None, iterations=FINE)), [blob.middle for blob in fixed])
            )
            clean.append((picture, blobs))
        return _cut_cleanly(clean, size), grounds

    def _shadows(self, picture: Image, other: Image, blobs: list[Blob]) -> Image:
        """An item's own dark marks lie within its colour's hull, and a dark thing by itself is no shadow."""
        dark = cv2.cvtColor(picture, cv2.COLOR_BGR2GRAY) < SHADE * np.mean(self._palette[0])
        own = np.zeros_like(other)
        for blob in blobs:
            x, y, width, height = cv2.boundingRect(blob.outline)
            inside = fill(np.zeros_like(own[y : y + height, x : x + width]), blob.outline - (x, y), 1)
            if _share(other, blob) > SHADED:
                points = cv2.findNonZero(inside & other[y : y + height, x : x + width]) + np.array([x, y], np.int32)
                cv2.fillConvexPoly(own, cv2.convexHull(points), 1)
        reach = cv2.distanceTransform(1 - own, cv2.DIST_L2, 3)
        for blob in blobs:
            columns, rows = blob.outline.astype(int).T
            if reach[rows, columns].min() > 2 * FINE:
                fill(own, blob.outline, 1)
        return dark.view(np.uint8) & (1 - cv2.dilate(own, None, iterations=FINE))


def _fixed(pictures: list[Outlined]) -> list[list[Blob]]:
    """In each picture, the parts of the machine. They keep their place, where items fill a lane evenly."""
    if len(pictures) < FIXED_PICTURES or len({picture.shape for picture, _ in pictures}) > 1:
        return [[] for _ in pictures]
    taken = sum(_outside(picture, [blob.outline for blob in blobs], 0) == 0 for picture, blobs in pictures)
    shares = np.divide(taken, len(pictures))
    stays = (shares > np.median(shares, axis=0) + FIXED_SHARE).view(np.uint8)
    parts = [[blob for blob in blobs if _share(stays, blob) > 0] for _, blobs in pictures]
    alone_px = 3 * np.median([blob.area_px for blobs in parts for blob in blobs] or [0])  # with no item against it
    return [[blob for blob in blobs if blob.area_px < alone_px] for blobs in parts]


def _patches(mask: Image) -> list[Blob]:
    contours = cv2.findContours(mask, cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE)[0]
    return Blob.around_cells(contours, 1)


def _share(mask: Image, blob: Blob) -> float:
    """Of a blob, that a mask of ones covers."""
    x, y, width, height = cv2.boundingRect(blob.outline)
    window = mask[y : y + height, x : x + width]
    return cv2.mean(window, fill(np.zeros_like(window), blob.outline - (x, y), 1))[0]


def _outside(picture: Image, outlines: list[Floats], margin_px: int) -> Image:
    mask = np.full(picture.shape[:2], 255, np.uint8)
    for outline in outlines:
        fill(mask, outline, 0)
    return cv2.erode(mask, None, iterations=margin_px)


def _cut_cleanly(pictures: list[Outlined], size: Size) -> list[Thing]:
    """The items that are whole, of the usual size, and no more dented than most."""
    least, most = np.multiply(USUAL_AREAS, size.area_px)
    usual = [
        (picture, blob)
        for picture, blobs in pictures
        for blob in blobs
        if least < blob.area_px < most and is_whole(blob, picture, FINE)
    ]
    limit = np.percentile([dent(blob) for _, blob in usual] or [0], 30) + MORE_DENTED
    return [lift(picture, _smoothed(blob.outline)) for picture, blob in usual if dent(blob) <= limit]


def _smoothed(outline: Floats) -> Floats:
    return np.mean([np.roll(outline, step, 0) for step in (-1, 0, 1)], axis=0)

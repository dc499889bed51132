"""What every kind of product can do. The line, the station, `eval` and the gate use a pack only through this."""

import math
from collections import defaultdict
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from typing import NamedTuple

import numpy as np

from ..errors import EdgesortError
from ..images import Image, ImageError
from ..inference.batching import Outputs
from ..inference.runner import Runner
from ..sorting.sureness import is_sure
from ..vision.blob import Blob
from ..vision.boxes import Floats
from ..vision.fit import fit_items, fit_picture
from ..vision.framing import UsualSize
from ..vision.inputs import Input
from ..vision.segment import find_in_photo
from .found import Found
from .grades import Grade, Graded
from .pack import Manifest, Pack

MIN_REGION_PX = 16
CANDIDATES = -1  # in a shape: however many boxes the graph gives


class Graph(NamedTuple):
    """One of a pack's graphs that take pictures."""

    name: str  # its file
    input: Input
    outputs: dict[str, tuple[int, ...]]  # their shapes, for one image

    def check(self, runner: Runner) -> None:
        """Run a blank image, which also warms the back end up, and compare the outputs' shapes."""
        blank = np.zeros((1, self.input.height_px, self.input.width_px, 3), np.uint8)
        shapes = {output: values.shape for output, values in runner.run(blank).items()}
        count = next(iter(shapes.get("boxes", ())[1:]), CANDIDATES)
        wanted = {
            output: (1, *(count if size == CANDIDATES else size for size in shape))
            for output, shape in self.outputs.items()
        }
        if shapes != wanted:
            raise EdgesortError(f"{self.name} gives {shapes}, but the task and the labels call for {wanted}")


class Task:
    """A classifier: items are found by their colour, and one graph scores each. Other kinds override what differs."""

    gives_boxes = False  # its graph takes a whole picture and finds the items, and its data is labelled with boxes
    takes_other_side = False
    suits_region = False  # a page should offer to choose the part of the photo to grade
    short_side_px: int | None = None  # for `decode_image`: how small a photo may be; None if every pixel counts

    @classmethod
    def graphs(cls, manifest: Manifest) -> list[Graph]:
        """The main one first. Each is built, gated and run on the chosen back end."""
        return [Graph(manifest.graphs.reference, manifest.input, {"scores": (len(manifest.labels),)})]

    def __init__(self, pack: Pack, runner: Runner, *more: Runner) -> None:
        """A runner for each of `graphs`, in their order."""
        self.pack, self.runner, self.more = pack, runner, more
        self.spec = pack.manifest.input
        self.min_score = pack.manifest.min_score  # for photos; a line has its own
        self._usual: defaultdict[int, UsualSize] = defaultdict(UsualSize)

    @property
    def backend(self) -> str:
        return self.runner.backend

    def close(self) -> None:
        with ExitStack() as stack:
            for runner in (self.runner, *self.more):
                stack.callback(runner.close)

    def find(self, picture: Image, blobs: list[Blob], min_score: float) -> Found:
        """The things in a picture of a belt. `blobs` are all that differs from the belt in colour."""
        return Found.of(picture, blobs)

    def judge(self, found: Found, camera: int = 0) -> Floats:
        """Each thing's score for each label."""
        return self.judging(found, camera)()

    def judging(self, found: Found, camera: int = 0) -> Callable[[], Floats]:
        """Fits the things to the input now. What it returns runs the graphs, and may be called on another thread."""
        if (scores := found.scores) is not None:  # their finder has judged them
            return lambda: scores
        framing = self.spec.framing
        usual_px = self._usual[camera].after(found.blobs, framing.usual_px) if framing and framing.usual_px else None
        inputs = fit_items(found.picture, found.blobs, self.spec, usual_px)
        return lambda: self.answer(inputs)["scores"]

    def answer(self, inputs: Image) -> Outputs:
        """What the pack's graphs together make of a batch of fitted pictures."""
        return self.runner.run(inputs)

    def reported(self, inputs: Image) -> Outputs:
        """What the gate compares: the answer, and as `shares` any areas that are measured but decide nothing."""
        return self.answer(inputs)

    def grade(self, photo: Image, *, region: Sequence[float] | None = None, other_side: Image | None = None) -> Grade:
        """Grade `photo`, or only its `region` (x1, y1, x2, y2). `other_side` is a second photo of the same item.

        Boxes and outlines are in the pixels of `photo`. A region that misses it raises ImageError.
        """
        if other_side is not None and not self.takes_other_side:
            raise EdgesortError(f"the pack {self.pack.name} grades from one photo; leave the other side out")
        x1, y1, x2, y2 = (0, 0, None, None) if region is None else _within(photo, region)
        part = photo[y1:y2, x1:x2]
        grade = self._grade([part] if other_side is None else [part, other_side], region is not None)
        return grade if region is None else grade.moved(1, (x1, y1))

    def _grade(self, photos: list[Image], chosen: bool) -> Grade:
        """`photos` are the item's sides. `chosen` says that the first is a region that the user chose."""
        [photo] = photos
        if self.spec.fit == "cutout":
            found = Found.of(photo, find_in_photo(photo))
            return self._graded(self.judge(found), found.boxes) if found.boxes else Grade.refused("no_item")
        scores = self.answer(fit_picture(photo, self.spec)[0][None])["scores"]
        return self._graded(scores, [(0, 0, photo.shape[1], photo.shape[0])])

    def _graded(self, scores: Floats, boxes: Sequence[Sequence[float]], min_score: float | None = None) -> Grade:
        sure = is_sure(scores, self.min_score if min_score is None else min_score).tolist()
        items = [
            Graded(self.pack.labels[row.argmax()], round(float(row.max()), 4), box.round(1).tolist(), not ok)
            for row, box, ok in zip(scores, np.array(boxes, float), sure, strict=True)
        ]
        return Grade(items) if items else Grade.refused("no_item")


def _within(photo: Image, region: Sequence[float]) -> tuple[int, int, int, int]:
    height, width = photo.shape[:2]
    if len(region) != 4 or not all(map(math.isfinite, region)):
        raise ImageError("a region is four numbers: x1, y1, x2, y2")
    x1, y1, x2, y2 = (min(max(0, round(value)), end) for value, end in zip(region, (width, height) * 2, strict=True))
    if min(x2 - x1, y2 - y1) < MIN_REGION_PX:
        raise ImageError(
            f"the region must cover {MIN_REGION_PX} pixels or more each way of this {width}x{height} picture; "
            "give its top left corner, then its bottom right"
        )
    return x1, y1, x2, y2

"""A pack: one folder with all that a product needs.

Every graph in a pack takes `images`, uint8 [batch, height, width, 3] in BGR order, and does its own scaling.
A classifier gives `scores`, float32 [batch, labels]: probabilities, which sum to less than 1 where the model
thinks that the thing is not the product. A detector gives `boxes`, float32 [batch, K, 4] (x1, y1, x2, y2 in
input pixels) and `scores`, float32 [batch, K, labels], before suppression.

A pack with `[marbling]` or `[defects]` has a second graph, which runs on the CPU and gives `masks`, float32
[batch, kinds, height, width]: how likely each pixel is to be fat; or to be sound skin, and to be a defect.
With `[defects]`, only the sum of the classifier's scores is used.
"""

from dataclasses import dataclass
from importlib.resources import files
from pathlib import Path
from typing import Annotated, Literal

import tomli_w
from pydantic import AfterValidator, Field, field_validator, model_validator

from ..errors import EdgesortError
from ..files import write_atomically
from ..strict import Table, read_toml, suggest, validated

FORMAT = 2  # the newest; format 1 is the same without the keys that `Manifest.least_format` looks for
MANIFEST = "pack.toml"
GraphName = Annotated[str, Field(pattern=r"^[\w-][\w.-]*\.onnx$")]
Colour = Annotated[list[Annotated[int, Field(ge=0, le=255)]], Field(min_length=3, max_length=3)]
Point = Annotated[list[Annotated[float, Field(ge=0, le=1)]], Field(min_length=2, max_length=2)]  # x, y, as shares
Fit = Literal["stretch", "crop", "letterbox", "cutout"]
Resample = Literal["bilinear", "bicubic", "lanczos", "nearest", "box", "hamming", "opencv"]  # Pillow's, but the last


class Framing(Table):
    """How the model's photos showed an item, so that one on a belt can be shown alike.

    A photo's `width` and `height` are multiples of the item's own (`box`), or both of the root of its area (`area`).
    The point `anchor` of the item's box lies at the point `at` of the photo.
    """

    relative_to: Literal["box", "area"]
    width: float = Field(ge=0.1, le=100)
    height: float = Field(ge=0.1, le=100)
    anchor: Point = [0.5, 0.5]
    at: Point = [0.5, 0.5]
    angle_deg: float | None = Field(None, ge=-90, le=90)  # of the item's long axis, if they all lay one way
    backdrop_bgr: Colour


class Input(Table):
    """`cutout` takes an item without its belt. The others take a picture, or an item as `framing` says.

    The picture is stretched to `resize_px` (width, height), or scaled to cover it (`crop`) or to fit in it
    (`letterbox`). That is the input's size by default; if it is larger, the middle is kept.
    """

    width_px: int = Field(ge=1, le=4096)
    height_px: int = Field(ge=1, le=4096)
    fit: Fit = "stretch"
    resize_px: Annotated[list[Annotated[int, Field(ge=1, le=8192)]], Field(min_length=2, max_length=2)] | None = None
    resample: Resample | None = None
    centred: bool | None = None  # a letterbox is padded all round, not right and below
    pad_bgr: Colour | None = None
    round_down: bool | None = None  # a middle that falls between two pixels; otherwise it goes to the even one
    framing: Framing | None = None

    @model_validator(mode="after")
    def _cutout_is_whole(self) -> "Input":
        if self.fit == "cutout" and not self.is_plain:
            raise ValueError('fit = "cutout" takes only width_px and height_px')
        return self

    @property
    def is_plain(self) -> bool:
        return self.fit != "crop" and self.model_dump(exclude_none=True).keys() == {"width_px", "height_px", "fit"}


class ItemSize(Table):
    """The range of an item's longer side. Anything shorter is a crumb."""

    min_length_mm: float = Field(gt=0)
    max_length_mm: float = Field(gt=0)

    @model_validator(mode="after")
    def _ordered(self) -> "ItemSize":
        if self.min_length_mm >= self.max_length_mm:
            raise ValueError("min_length_mm must be less than max_length_mm")
        return self


class Suppression(Table):
    method: Literal["gaussian", "linear", "hard", "none"] = "gaussian"
    per_class: bool | None = None  # a box suppresses only those of its own class
    iou: float = Field(0.5, gt=0, lt=1)
    sigma: float = Field(0.3, gt=0)


class Graphs(Table):
    """File names. `reference` is the truth that the others are checked against."""

    reference: GraphName = "model.onnx"
    cpu: GraphName | None = None


class HandFed(Table):
    """A photo shows one item, and is refused if it is dark, blurred or not of `product`."""

    product: str = Field(min_length=1)


class Marbling(Table):
    """Find the meat, and measure its fat."""

    graph: GraphName = "fat.onnx"


def _rising(limits: list[float]) -> list[float]:
    if limits != sorted(set(limits)):
        raise ValueError("each limit must be larger than the one before")
    return limits


# The highest ratio of each label but the last.
Limits = Annotated[list[Annotated[float, Field(ge=0, lt=1)]], Field(min_length=1), AfterValidator(_rising)]


class Rot(Table):
    """A graph from `defect_ratio` to `rot_ratio`, both float32 [batch, 1]. With `limits`, rot decides the grade."""

    graph: GraphName = "rot.onnx"
    limits: Limits | None = None


class Defects(Table):
    """Grade by the share of the skin that is defective. A mark narrower than `speck` of the fruit does not count."""

    limits: Limits
    speck: float = Field(0.025, ge=0, le=0.2)
    graph: GraphName = "masks.onnx"
    rot: Rot | None = None


class Manifest(Table):
    format: int = 1
    task: Literal["classify", "detect"]
    labels: list[Annotated[str, Field(min_length=1)]] = Field(min_length=1)
    min_score: float = Field(0.5, ge=0, le=1)
    input: Input
    item: ItemSize | None = None
    suppression: Suppression | None = None
    hand_fed: HandFed | None = None
    marbling: Marbling | None = None
    defects: Defects | None = None
    graphs: Graphs = Graphs()

    @field_validator("labels")
    @classmethod
    def _distinct(cls, labels: list[str]) -> list[str]:
        if len(set(labels)) < len(labels):
            raise ValueError("a label is listed twice")
        return labels

    @model_validator(mode="after")
    def _parts_fit(self) -> "Manifest":
        if self.hand_fed and (self.task != "classify" or self.input.fit not in ("stretch", "crop")):
            raise ValueError('[hand_fed] needs task = "classify" and input.fit = "stretch" or "crop"')
        if (self.marbling or self.defects) and (self.input.fit == "crop" or self.input.resize_px):
            raise ValueError('[marbling] and [defects] measure the whole photo, so they need input.fit = "stretch"')
        if bool(self.marbling) + bool(self.defects) > bool(self.hand_fed):
            raise ValueError("[marbling] or [defects] needs [hand_fed], and a pack has only one of the two")
        if self.defects:
            for limits in (self.defects.limits, self.defects.rot and self.defects.rot.limits):
                if limits and len(limits) != len(self.labels) - 1:
                    raise ValueError(f"{len(self.labels)} labels need {len(self.labels) - 1} limits, not {len(limits)}")
        return self

    @property
    def least_format(self) -> int:
        """A pack is saved in the oldest format that holds it, so that units on an older release can still take it."""
        rule = self.suppression or Suppression()
        return 1 if self.input.is_plain and rule.method != "none" and rule.per_class is None else 2


@dataclass(frozen=True)
class Pack:
    folder: Path
    manifest: Manifest

    @property
    def name(self) -> str:
        return self.folder.resolve().name

    @property
    def labels(self) -> list[str]:
        return self.manifest.labels

    def save(self) -> None:
        text = tomli_w.dumps(self.manifest.model_dump(exclude_none=True) | {"format": self.manifest.least_format})
        write_atomically(self.folder / MANIFEST, text.encode())


def bundled_packs() -> dict[str, Path]:
    return {path.parent.name: path.parent for path in sorted(Path(str(files("edge_engines"))).glob(f"*/{MANIFEST}"))}


def load_pack(name: str | Path, relative_to: Path = Path()) -> Pack:
    """Open a pack by its folder or, failing that, its bundled name."""
    folder = relative_to / Path(name).expanduser()
    if not (folder / MANIFEST).is_file():
        bundled = bundled_packs()
        if str(name) not in bundled:
            raise EdgesortError(
                f"no pack {str(name)!r}: there is no {folder / MANIFEST}; {suggest(str(name), bundled)}"
            )
        folder = bundled[str(name)]
    values = read_toml(folder / MANIFEST)
    if values.get("format") not in range(1, FORMAT + 1):
        raise EdgesortError(
            f"{folder / MANIFEST}: format {values.get('format')!r} is not one that this release reads "
            f"(1 to {FORMAT}); upgrade edgesort"
        )
    return Pack(folder, validated(Manifest, values, folder / MANIFEST))

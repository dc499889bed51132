"""A pack: one folder with all that a product needs.

Every graph in a pack takes `images`, uint8 [batch, height, width, 3] in BGR order, and does its own scaling.
A classifier gives `scores`, float32 [batch, labels]: probabilities, which sum to less than 1 where the model
thinks that the thing is not the product. A detector gives `boxes`, float32 [batch, K, 4] (x1, y1, x2, y2 in
input pixels) and `scores`, float32 [batch, K, labels], before suppression.

A pack with `[marbling]` or `[defects]` has a second graph, which gives `masks`, float32
[batch, kinds, height, width]: how likely each pixel is to be fat; or to be sound skin, and to be a defect.
With `[belt]` it gives `masks` too: to be in a thing on that belt, and to be in a thing's core.
With `[defects]`, only the sum of the classifier's scores is used.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from importlib.resources import files
from pathlib import Path
from typing import Annotated

import tomli_w
from pydantic import AfterValidator, Field, field_validator, model_validator

from ..errors import EdgesortError
from ..files import write_atomically
from ..sorting.sizes import ItemSize
from ..strict import Table, read_toml, suggest, validated
from ..vision.boxes import Suppression
from ..vision.inputs import Input
from ..vision.learnt_segmenter import LearntBelt

FORMAT = 2  # the newest; format 1 is the same without the keys that `Manifest.least_format` looks for
MANIFEST = "pack.toml"
GraphName = Annotated[str, Field(pattern=r"^[\w-][\w.-]*\.onnx$")]


class Graphs(Table):
    """File names. `reference` is the truth that the others are checked against."""

    reference: GraphName = "model.onnx"
    cpu: GraphName | None = None
    more_cpu: dict[GraphName, GraphName] | None = None  # the same for the pack's other graphs

    @property
    def built(self) -> dict[str, str]:
        """For each graph that has one, the faster form that the CPU runs in its place."""
        return ({self.reference: self.cpu} if self.cpu else {}) | (self.more_cpu or {})

    def with_built(self, built: dict[str, str]) -> "Graphs":
        more = {name: form for name, form in built.items() if name != self.reference}
        return Graphs(reference=self.reference, cpu=built.get(self.reference), more_cpu=more or None)


class Words(Table):
    """What to call things in one language. A pack that has a `scale` lists its labels in that scale's order."""

    product: str = Field(min_length=1)
    scale: str | None = None
    labels: dict[str, str] = {}


class HandFed(Table):
    """A photo is refused if it is badly lit, blurred or not of `product`. It shows one item, unless `several`."""

    product: str = Field(min_length=1)
    several: bool | None = None
    min_sharpness: float | None = Field(None, gt=0, le=3)
    min_product: float | None = Field(None, gt=0, le=1)  # the least sum of scores


class Marbling(Table):
    """Find the meat, and measure its fat."""

    graph: GraphName = "fat.onnx"
    input: Input | None = None  # that graph's, where it is not the pack's; a picture is turned to suit its shape


class Recogniser(Table):
    """For photos of trays: a graph whose `scores`, float32 [batch, 1], say whether each item is `product`.

    A line never uses it. It runs as it is, on the CPU.
    """

    product: str = Field(min_length=1)
    graph: GraphName = "product.onnx"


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
    task: str
    labels: list[Annotated[str, Field(min_length=1)]] = Field(min_length=1)
    min_score: float = Field(0.5, ge=0, le=1)
    input: Input
    item: ItemSize | None = None
    suppression: Suppression | None = None
    belt: LearntBelt | None = None
    hand_fed: HandFed | None = None
    marbling: Marbling | None = None
    defects: Defects | None = None
    recogniser: Recogniser | None = None
    graphs: Graphs = Graphs()
    words: dict[str, Words] = {}  # by language: en, zh

    @field_validator("labels")
    @classmethod
    def _distinct(cls, labels: list[str]) -> list[str]:
        if len(set(labels)) < len(labels):
            raise ValueError("a label is listed twice")
        return labels

    @model_validator(mode="after")
    def _parts_fit(self) -> "Manifest":
        if self.belt and (self.task != "classify" or self.input.fit != "cutout"):
            raise ValueError('[belt] needs task = "classify" and input.fit = "cutout"')
        if self.hand_fed and (self.task != "classify" or self.input.fit not in ("stretch", "crop")):
            raise ValueError('[hand_fed] needs task = "classify" and input.fit = "stretch" or "crop"')
        if (self.marbling or self.defects) and (self.input.fit == "crop" or self.input.resize_px):
            raise ValueError('[marbling] and [defects] measure the whole photo, so they need input.fit = "stretch"')
        if bool(self.marbling) + bool(self.defects) > bool(self.hand_fed):
            raise ValueError("[marbling] or [defects] needs [hand_fed], and a pack has only one of the two")
        for language, words in self.words.items():
            if unknown := [label for label in words.labels if label not in self.labels]:
                raise ValueError(f"words.{language}.labels has {unknown[0]!r}; {suggest(unknown[0], self.labels)}")
        if self.defects:
            for limits in (self.defects.limits, self.defects.rot and self.defects.rot.limits):
                if limits and len(limits) != len(self.labels) - 1:
                    raise ValueError(f"{len(self.labels)} labels need {len(self.labels) - 1} limits, not {len(limits)}")
        return self

    @property
    def kind(self) -> str:
        """Which of `tasks.TASKS` runs the pack: the most particular of its tables, or else its `task`."""
        return next((table for table in ("defects", "marbling", "hand_fed", "belt") if getattr(self, table)), self.task)

    @property
    def least_format(self) -> int:
        """A pack is saved in the oldest format that holds it, so that units on an older release can still take it."""
        rule = self.suppression or Suppression()
        is_old = self.input.is_plain and rule.method != "none" and rule.per_class is None and not self.graphs.more_cpu
        hand_fed, marbling = self.hand_fed, self.marbling
        added = hand_fed and hand_fed != HandFed(product=hand_fed.product), marbling and marbling.input
        return 1 if is_old and not self.belt and not (self.words or self.recogniser or any(added)) else 2

    @property
    def graph_files(self) -> list[str]:
        """Every graph that the settings name, wherever in them."""
        return list(_graphs_in(self.model_dump(exclude={"labels", "words"})))

    def with_built(self, built: dict[str, str]) -> "Manifest":
        return self.model_copy(update={"graphs": self.graphs.with_built(built)})


def _graphs_in(value: object) -> Iterator[str]:
    if isinstance(value, dict):
        for each in value.values():
            yield from _graphs_in(each)
    elif isinstance(value, str) and value.endswith(".onnx"):
        yield value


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
        values = self.manifest.model_dump(exclude_none=True, exclude=set() if self.manifest.words else {"words"})
        text = tomli_w.dumps(values | {"format": self.manifest.least_format})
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
    if (found := values.get("format")) not in range(1, FORMAT + 1):
        fix = "upgrade edgesort" if isinstance(found, int) and found > FORMAT else f"write format = {FORMAT}"
        problem = "is missing" if found is None else f"{found!r} is not one that this release reads (1 to {FORMAT})"
        raise EdgesortError(f"{folder / MANIFEST}: format {problem}; {fix}")
    return Pack(folder, validated(Manifest, values, folder / MANIFEST))

"""A pack: one folder with all that a product needs.

Every graph in a pack takes `images`, uint8 [batch, height, width, 3] in BGR order, and does its own scaling.
A classifier gives `scores`, float32 [batch, labels]: probabilities, which sum to less than 1 where the model
thinks that the thing is not the product. A detector gives `boxes`, float32 [batch, K, 4] (x1, y1, x2, y2 in
input pixels) and `scores`, float32 [batch, K, labels], before suppression.
"""

from dataclasses import dataclass
from importlib.resources import files
from pathlib import Path
from typing import Annotated, Literal

import tomli_w
from pydantic import Field, field_validator, model_validator

from ..errors import EdgesortError
from ..files import write_atomically
from ..strict import Table, read_toml, suggest, validated

FORMAT = 1
MANIFEST = "pack.toml"
GraphName = Annotated[str, Field(pattern=r"^[\w-][\w.-]*\.onnx$")]


class Input(Table):
    """`stretch` and `letterbox` take a picture or an item's box; `cutout` takes an item without its belt."""

    width_px: int = Field(ge=1, le=4096)
    height_px: int = Field(ge=1, le=4096)
    fit: Literal["stretch", "letterbox", "cutout"] = "stretch"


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
    method: Literal["gaussian", "linear", "hard"] = "gaussian"
    iou: float = Field(0.5, gt=0, lt=1)
    sigma: float = Field(0.3, gt=0)


class Graphs(Table):
    """File names. `reference` is the truth that the others are checked against."""

    reference: GraphName = "model.onnx"
    cpu: GraphName | None = None


class Manifest(Table):
    format: int = FORMAT
    task: Literal["classify", "detect"]
    labels: list[Annotated[str, Field(min_length=1)]] = Field(min_length=1)
    min_score: float = Field(0.5, ge=0, le=1)
    input: Input
    item: ItemSize | None = None
    suppression: Suppression | None = None
    graphs: Graphs = Graphs()

    @field_validator("labels")
    @classmethod
    def _distinct(cls, labels: list[str]) -> list[str]:
        if len(set(labels)) < len(labels):
            raise ValueError("a label is listed twice")
        return labels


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
        text = tomli_w.dumps(self.manifest.model_dump(exclude_none=True))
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
    if values.get("format") != FORMAT:
        raise EdgesortError(
            f"{folder / MANIFEST}: format {values.get('format')!r} is not format {FORMAT}, which this release reads; "
            "upgrade edgesort"
        )
    return Pack(folder, validated(Manifest, values, folder / MANIFEST))

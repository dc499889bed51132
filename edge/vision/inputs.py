"""What a model takes: the size of its input, and how a picture or an item is fitted to that."""

from typing import Annotated, Literal

from pydantic import Field, model_validator

from ..strict import Table

Colour = Annotated[list[Annotated[int, Field(ge=0, le=255)]], Field(min_length=3, max_length=3)]
Point = Annotated[list[Annotated[float, Field(ge=0, le=1)]], Field(min_length=2, max_length=2)]  # x, y, as shares
Fit = Literal["stretch", "crop", "letterbox", "cutout"]
Resample = Literal["bilinear", "bicubic", "lanczos", "nearest", "box", "hamming", "opencv"]  # Pillow's, but the last


class Framing(Table):
    """How the model's photos showed an item, so that one on a belt can be shown alike.

    A photo's `width` and `height` are multiples of the item's own (`box`), or both of the root of its area (`area`).
    The point `anchor` of the item's box lies at the point `at` of the photo. If a fixed camera took the photos, so
    that a small item looks small, `usual_px` is the root of the median item's area, and stands in for each item's own.
    """

    relative_to: Literal["box", "area"]
    width: float = Field(ge=0.1, le=100)
    height: float = Field(ge=0.1, le=100)
    usual_px: float | None = Field(None, gt=0, le=1e5)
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

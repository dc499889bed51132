"""What to train, and for how long."""

from dataclasses import dataclass

COARSEST_STRIDE_PX = 32
USUAL_PX = (416, 320)

BACKBONES = {
    "densenet121": "densenet121.ra_in1k",
    "resnet50": "resnet50.a1_in1k",
    "mobilenetv4": "mobilenetv4_conv_small.e2400_r224_in1k",
}


@dataclass(frozen=True)
class DetectorDesign:
    backbone: str
    two_stage: bool
    size_px: tuple[int, int]  # width, height
    steps: int
    batch: int
    minutes: float | None = None  # the schedule is squeezed to end by then
    tile_px: int | None = None  # if set, a scene is four square pieces of this side

    @property
    def scene_px(self) -> tuple[int, int]:
        return (2 * self.tile_px, 2 * self.tile_px) if self.tile_px else self.size_px

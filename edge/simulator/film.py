"""An annotated video of a simulated run: the camera's stretch of belt, the nozzles and what they did."""

from collections.abc import Callable
from pathlib import Path

import cv2
import numpy as np

from ..images import Image
from ..journal.events import ItemRecord
from ..sorting.settings import Ejector
from ..sorting.valves import Pulse
from ..vision.annotated import VideoFile, colour_of, mark
from ..vision.lettering import write_text
from .belt import DrawnBelt
from .kernels import MM_PER_PX

FPS = 30
SLOWED = 4
BEYOND_MM = 60  # shown past the nozzles
TEXT_PX = 22
WHITE = (255, 255, 255)


class Film:
    def __init__(self, path: Path, belt: DrawnBelt, ejector: Ejector, camera_px: int) -> None:
        self._belt, self._ejector = belt, ejector
        self._edge_px = round((ejector.distance_mm + BEYOND_MM) / MM_PER_PX)
        self._length_px = (self._edge_px + camera_px) // 2 * 2
        self._video = VideoFile(path, FPS)

    def write(
        self, items: list[ItemRecord], pulses: list[Pulse], travel_mm: Callable[[float], float], seconds: float
    ) -> None:
        for at_s in np.arange(0, seconds, 1 / (FPS * SLOWED)):
            self._video.write(self._picture(at_s, travel_mm(at_s), items, pulses))
        self._video.close()

    def _picture(self, at_s: float, travel_mm: float, items: list[ItemRecord], pulses: list[Pulse]) -> Image:
        first_px, width_px = round(travel_mm / MM_PER_PX) - self._edge_px, self._belt.width_px
        picture = cv2.transpose(self._belt.picture(first_px, self._length_px))
        for item in items:
            x, y = round(item["along_mm"] / MM_PER_PX) - first_px, round(item["across_mm"] / MM_PER_PX)
            if -50 < x < self._edge_px:
                radius, ejected = round(item["length_mm"] / MM_PER_PX / 2) + 4, bool(item["ejector"])
                colour = colour_of(unsure=item["unsure"], reject=item["reject"], ejected=ejected)
                ring = cv2.ellipse2Poly((x, y), (radius, radius), 0, 0, 360, 10)
                mark(picture, ring, colour, [item["label"]] * ejected, TEXT_PX)
        delay_s, pitch_px = self._ejector.valve_delay_ms / 1000, width_px / len(self._ejector.pins)
        blowing = {pin for pin, on_s, off_s in pulses if on_s <= at_s - delay_s <= off_s + 1 / (FPS * SLOWED)}
        for index, pin in enumerate(self._ejector.pins):
            centre = round(BEYOND_MM / MM_PER_PX), round((index + 0.5) * pitch_px)
            cv2.circle(picture, centre, 26 if pin in blowing else 6, WHITE, -1, cv2.LINE_AA)
        cv2.rectangle(picture, (self._edge_px, 1), (self._length_px - 2, width_px - 2), WHITE, 2)
        write_text(picture, "camera", self._edge_px + 12, 8, TEXT_PX)
        write_text(picture, "air jets", round(BEYOND_MM / MM_PER_PX) + 30, 8, TEXT_PX)
        write_text(picture, f"drawn kernels, {SLOWED}x slower", 12, width_px - 2 * TEXT_PX, TEXT_PX)
        return picture

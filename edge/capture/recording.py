"""Recordings: the frames that a line looked at, without loss, with their times and the belt's travel.

A recording is a folder with `recording.toml`, `frames.csv` (file, capture_s, travel_mm), one PNG a frame and, if the
belt had an encoder, `encoder.csv` (at_s, travel_mm).
"""

import csv
from collections.abc import Iterator
from functools import partial
from pathlib import Path

import cv2
import tomli_w

from ..background import Background
from ..errors import EdgesortError
from ..images import Image, read_image
from ..sorting.belt import TrackedBelt
from ..strict import Table, read_toml, validated
from .frame import Frame
from .replay import first_picture

FORMAT = 1
HEADER = "recording.toml"


class Header(Table):
    format: int
    period_s: float


class Recorder:
    def __init__(self, folder: Path, period_s: float, writer: Background) -> None:
        if folder.exists() and any(folder.iterdir()):
            raise EdgesortError(f"{folder}: not empty; record into a new folder")
        folder.mkdir(parents=True, exist_ok=True)
        (folder / HEADER).write_text(tomli_w.dumps(Header(format=FORMAT, period_s=period_s).model_dump()))
        (folder / "frames.csv").write_text("file,capture_s,travel_mm\n")
        self._folder, self._writer, self._count = folder, writer, 0
        self._samples: list[tuple[float, float]] = []

    def frame(self, frame: Frame, picture: Image) -> None:
        self._count += 1
        self._writer.do(partial(self._write, f"{self._count:08}.png", frame, picture))

    def encoder(self, samples: list[tuple[float, float]]) -> None:
        """They are written with the next frame, so that they take no place in the writer's short queue."""
        self._samples += samples

    def _write(self, name: str, frame: Frame, picture: Image) -> None:
        (self._folder / name).write_bytes(cv2.imencode(".png", picture)[1])
        with (self._folder / "frames.csv").open("a") as file:
            file.write(f"{name},{frame.capture_s!r},{frame.travel_mm!r}\n")
        if count := len(self._samples):
            with (self._folder / "encoder.csv").open("a") as file:
                file.write("" if file.tell() else "at_s,travel_mm\n")
                file.writelines(f"{at_s!r},{travel_mm!r}\n" for at_s, travel_mm in self._samples[:count])
            del self._samples[:count]


class Recording:
    def __init__(self, folder: Path) -> None:
        values = read_toml(folder / HEADER)
        if values.get("format") != FORMAT:
            raise EdgesortError(f"{folder / HEADER}: not format {FORMAT}, which this release reads; upgrade edgesort")
        self.period_s = validated(Header, values, folder / HEADER).period_s
        self._frames = [(folder / Path(name).name, numbers) for name, numbers in _rows(folder / "frames.csv", 1)]
        first = first_picture(folder, [path for path, _ in self._frames])
        self.shape = first.shape[0], first.shape[1]
        self.belt: TrackedBelt | None = None
        if (folder / "encoder.csv").exists():
            samples = [numbers for _, numbers in _rows(folder / "encoder.csv", 0)]
            self.belt = TrackedBelt(samples, known_to_s=max(self._frames[-1][1][0], samples[-1][0] if samples else 0))

    def frames(self, origin_s: float) -> Iterator[Frame]:
        return (Frame(capture_s, partial(read_image, path), travel_mm) for path, (capture_s, travel_mm) in self._frames)

    def close(self) -> None:
        pass


def _rows(path: Path, first_number: int) -> Iterator[tuple[str, tuple[float, float]]]:
    lines = path.read_text("utf-8-sig", "replace").splitlines(keepends=True)
    # A last line without its end was cut short by a power cut.
    for number, row in enumerate(csv.reader(line for line in lines[1:] if line.endswith("\n")), 2):
        try:
            at_s, travel_mm = map(float, row[first_number:])
        except ValueError as error:
            raise EdgesortError(f"{path}, line {number}: expected a time and a travel, parted by a comma") from error
        yield row[0], (at_s, travel_mm)

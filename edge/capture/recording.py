"""Recordings: the frames that a line looked at, with their times and the belt's travel.

A recording is a folder with `recording.toml`, `frames.csv` (file, capture_s, travel_mm) and one PNG or JPEG a frame.
If the belt had an encoder there is `encoder.csv` (at_s, travel_mm), and from format 2 on, if it was followed in the
pictures, `belt.csv` (known_s, at_s, travel_mm, speed_mm_s).
"""

import csv
import errno
import math
import shutil
from collections.abc import Iterator
from functools import partial
from pathlib import Path

import cv2
import tomli_w
from pydantic import Field

from ..background import Background
from ..errors import EdgesortError
from ..images import Image, read_image
from ..sorting.belt import Belt, FollowedBelt, Position, TrackedBelt
from ..strict import Table, read_toml, validated
from .frame import Frame
from .replay import first_picture

FORMAT = 2
HEADER = "recording.toml"
FRAMES, ENCODER, BELT = "frames.csv", "encoder.csv", "belt.csv"
COLUMNS = {FRAMES: "file,capture_s,travel_mm", ENCODER: "at_s,travel_mm", BELT: "known_s,at_s,travel_mm,speed_mm_s"}
# Colour at full resolution, since a small spot may be all that is wrong with an item.
JPEG_OPTIONS = [cv2.IMWRITE_JPEG_QUALITY, 95, cv2.IMWRITE_JPEG_SAMPLING_FACTOR, cv2.IMWRITE_JPEG_SAMPLING_FACTOR_444]
KEPT_FREE_MB = 100


class Header(Table):
    format: int = Field(ge=1)
    period_s: float


class Recorder:
    def __init__(self, folder: Path, period_s: float, writer: Background, *, jpeg: bool = False) -> None:
        if folder.exists() and any(folder.iterdir()):
            raise EdgesortError(f"{folder}: not empty; record into a new folder")
        folder.mkdir(parents=True, exist_ok=True)
        (folder / HEADER).write_text(tomli_w.dumps(Header(format=FORMAT, period_s=period_s).model_dump()))
        (folder / FRAMES).write_text(COLUMNS[FRAMES] + "\n")
        self._folder, self._writer, self._count = folder, writer, 0
        self._suffix, self._options = (".jpg", JPEG_OPTIONS) if jpeg else (".png", [])
        # These are written with the next frame, so that they take no place in the writer's short queue.
        self._rows: dict[str, list[tuple[object, ...]]] = {name: [] for name in COLUMNS}

    def frame(self, frame: Frame, picture: Image) -> None:
        self._count += 1
        self._writer.do(partial(self._write, f"{self._count:08}{self._suffix}", frame, picture))

    def encoder(self, samples: list[tuple[float, float]]) -> None:
        self._rows[ENCODER] += samples

    def belt(self, known_s: float, position: Position) -> None:
        self._rows[BELT].append((known_s, *position))

    def _write(self, name: str, frame: Frame, picture: Image) -> None:
        if shutil.disk_usage(self._folder).free < KEPT_FREE_MB * 1e6:
            raise OSError(errno.ENOSPC, f"the disk's last {KEPT_FREE_MB} MB are kept for the journal")
        (self._folder / name).write_bytes(cv2.imencode(self._suffix, picture, self._options)[1])
        self._rows[FRAMES].append((name, frame.capture_s, frame.travel_mm))
        for table, rows in self._rows.items():
            if count := len(rows):
                with (self._folder / table).open("a") as file:
                    file.write("" if file.tell() else COLUMNS[table] + "\n")
                    csv.writer(file, lineterminator="\n").writerows(rows[:count])
                del rows[:count]


class Recording:
    def __init__(self, folder: Path) -> None:
        values = read_toml(folder / HEADER)
        if isinstance(stated := values.get("format"), int) and stated > FORMAT:
            raise EdgesortError(f"{folder / HEADER}: this release reads up to format {FORMAT}; upgrade edgesort")
        header = validated(Header, values, folder / HEADER)
        self.has_second_frame, self.period_s = header.format > 1, header.period_s  # the first view waits for it
        self._frames = [(folder / Path(name).name, numbers) for name, numbers in _rows(folder / FRAMES)]
        first = first_picture(folder, [path for path, _ in self._frames])
        self.shape = first.shape[0], first.shape[1]
        self.belt: Belt | None = None
        if (folder / ENCODER).exists():
            samples = [(at_s, travel_mm) for _, (at_s, travel_mm) in _rows(folder / ENCODER)]
            self.belt = TrackedBelt(samples, known_to_s=max(self._frames[-1][1][0], samples[-1][0] if samples else 0))
        elif (folder / BELT).exists():
            self.belt = FollowedBelt(0, [(known_s, Position(*rest)) for _, (known_s, *rest) in _rows(folder / BELT)])

    def frames(self, origin_s: float) -> Iterator[Frame]:
        return (Frame(capture_s, partial(read_image, path), travel_mm) for path, (capture_s, travel_mm) in self._frames)

    def close(self) -> None:
        pass


def _rows(path: Path) -> Iterator[tuple[str, list[float]]]:
    """Each row's first cell, and its numbers."""
    lines, columns = path.read_text("utf-8-sig", "replace").splitlines(keepends=True), COLUMNS[path.name].split(",")
    # A last line without its end was cut short by a power cut.
    rows = csv.reader(line for line in lines if line.endswith("\n"))
    if [cell.strip() for cell in next(rows, [])] != columns:
        raise EdgesortError(f"{path}, line 1: expected the headings {COLUMNS[path.name]}")
    for row in filter(lambda row: "".join(row).strip(), rows):
        try:
            numbers = [_number(column, cell) for column, cell in zip(columns, row, strict=True) if column != "file"]
        except ValueError as error:
            raise EdgesortError(f"{path}, line {rows.line_num}: expected {COLUMNS[path.name]}") from error
        yield row[0], numbers


def _number(column: str, cell: str) -> float:
    """The belt's first position has always been known."""
    if math.isfinite(number := float(cell)) or (column == "known_s" and number < 0):
        return number
    raise ValueError(cell)

"""A folder of frames or a video, timed as the camera would have given it."""

import os
import re
from collections import deque
from collections.abc import Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from functools import partial
from itertools import pairwise
from pathlib import Path
from statistics import median

import cv2

from ..errors import EdgesortError
from ..images import MAX_PIXELS, Image, ImageError, list_images, read_image
from .frame import Frame
from .settings import Camera

DECODERS = min(4, os.cpu_count() or 1)
DECODER_NICENESS = 10  # of those threads alone: inspection can't be shared, so it must never wait for a core
MAX_DAMAGED_RUN = 300  # frames


class Replay:
    def __init__(self, camera: Camera, speed_mm_s: float, first: Image, fps: float | None) -> None:
        self.shape = first.shape[0], first.shape[1]
        self._row_s = camera.mm_per_px / speed_mm_s if camera.kind == "line-scan" else None
        if self._row_s:
            self.period_s = len(first) * self._row_s
        elif fps:
            self.period_s = 1 / fps
        else:
            raise EdgesortError("the source does not say how fast it was filmed; add fps to its table")

    def _timed(self, contents: Iterable[Image | EdgesortError]) -> Iterator[Frame]:
        rows, height = 0, self.shape[0]
        for index, content in enumerate(contents):
            height = height if isinstance(content, EdgesortError) else len(content)
            rows += height
            yield Frame.of(rows * self._row_s if self._row_s else index * self.period_s, content)

    def close(self) -> None:
        pass


class Folder(Replay):
    def __init__(self, folder: Path, camera: Camera, speed_mm_s: float) -> None:
        paths = list_images(folder)
        super().__init__(camera, speed_mm_s, first_picture(folder, paths), camera.fps)
        self._paths = _with_missing(paths)

    def frames(self, origin_s: float) -> Iterator[Frame]:
        if self._row_s:
            return self._timed(_read_ahead(self._paths))
        return (Frame(i * self.period_s, partial(read_image, path)) for i, path in enumerate(self._paths))


class Video(Replay):
    def __init__(self, path: Path, camera: Camera, speed_mm_s: float) -> None:
        os.environ.setdefault("OPENCV_FFMPEG_LOGLEVEL", "-8")  # our message says it better
        self._video = cv2.VideoCapture(str(path.resolve()), cv2.CAP_FFMPEG)
        if self._video.get(cv2.CAP_PROP_FRAME_WIDTH) * self._video.get(cv2.CAP_PROP_FRAME_HEIGHT) > MAX_PIXELS:
            raise EdgesortError(f"{path}: its frames have more than the limit of {MAX_PIXELS // 10**6} megapixels")
        readable, self._first = self._video.read()
        if not readable:
            raise EdgesortError(f"{path}: not a video that can be read")
        self._fps_given = camera.fps is not None
        super().__init__(camera, speed_mm_s, self._first, camera.fps or self._video.get(cv2.CAP_PROP_FPS))

    def frames(self, origin_s: float) -> Iterator[Frame]:
        if self._row_s or self._fps_given:
            return self._timed(self._pictures())
        # Phones and screen recorders vary their rate, so trust the video's own times.
        first_ms = self._video.get(cv2.CAP_PROP_POS_MSEC)
        return (
            Frame.of((self._video.get(cv2.CAP_PROP_POS_MSEC) - first_ms) / 1000, content)
            for content in self._pictures()
        )

    def _pictures(self) -> Iterator[Image | EdgesortError]:
        """The end of a video reads like a damaged frame, but nothing follows it."""
        yield self._first
        failed = 0
        while failed < MAX_DAMAGED_RUN:
            readable, picture = self._video.read()
            if readable:
                yield from [ImageError("a frame of the video is damaged")] * failed
                yield picture
            failed = 0 if readable else failed + 1


def first_picture(folder: Path, paths: list[Path]) -> Image:
    for path in paths[:100]:
        if not isinstance(picture := _read(path), EdgesortError):
            return picture
    raise EdgesortError(f"{folder}: no pictures that can be read")


def _with_missing(paths: list[Path]) -> list[Path]:
    """A file that is missing from a numbered run keeps its place in time, as a frame that can't be read."""
    numbered = [re.fullmatch(r"(.*?)(\d+)", path.stem) for path in paths]
    if len({match and match[1] for match in numbered}) > 1:
        return paths
    numbers = [int(match[2]) for match in numbered if match]
    steps = [after - before for before, after in pairwise(numbers)]
    if not steps or median(steps) != 1 or min(steps) < 1 or numbers[-1] - numbers[0] > 2 * len(paths):
        return paths  # the numbers are not a count of frames
    found = dict(zip(numbers, paths, strict=True))
    return [found.get(n, paths[0].with_name(f"frame {n}")) for n in range(numbers[0], numbers[-1] + 1)]


def _read(path: Path) -> Image | EdgesortError:
    try:
        return read_image(path)
    except ImageError as error:
        return error


def _read_ahead(paths: list[Path]) -> Iterator[Image | EdgesortError]:
    """Every strip is needed, and decoding is most of the work, so share it between the cores."""
    with ThreadPoolExecutor(DECODERS, "decode", os.nice, (DECODER_NICENESS,)) as pool:
        ahead: deque[Future[Image | EdgesortError]] = deque()
        for path in paths:
            ahead.append(pool.submit(_read, path))
            if len(ahead) > DECODERS:
                yield ahead.popleft().result()
        while ahead:
            yield ahead.popleft().result()

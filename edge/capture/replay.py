"""A folder of frames or a video, timed as the camera would have given it."""

import os
import re
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from functools import partial
from itertools import pairwise
from pathlib import Path
from statistics import median

import cv2
import numpy as np

from ..errors import EdgesortError
from ..images import MAX_PIXELS, Image, ImageError, Stored, depth_of, list_images, read_image, read_stored
from .frame import Frame
from .settings import Camera

DECODERS = min(4, len(os.sched_getaffinity(0)))
MAX_DAMAGED_RUN = 300  # frames
DEPTH_FRAMES = 32  # of a 16-bit recording, spread over its length, show how many bits it holds
ASSUMED_FPS = 25  # by FFmpeg, of a stream that has no container

Read = Callable[[Path], Image]


class Replay:
    def __init__(self, camera: Camera, speed_mm_s: float, first: Stored, fps: float | None) -> None:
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
        first = first_picture(folder, paths)
        super().__init__(camera, speed_mm_s, first, camera.fps)
        self._paths = _with_missing(paths)
        bits: int | None = camera.bit_depth
        if not bits and first.dtype == np.uint16:  # one depth for all, or a dark frame would be made bright
            bits = depth_of(_readable(paths[:: -(-len(paths) // DEPTH_FRAMES)]))
        self._read = partial(read_image, bits=bits)

    def frames(self, origin_s: float) -> Iterator[Frame]:
        if self._row_s:
            return self._timed(_read_ahead(self._read, self._paths))
        return (Frame(i * self.period_s, partial(self._read, path)) for i, path in enumerate(self._paths))


class Video(Replay):
    def __init__(self, path: Path, camera: Camera, speed_mm_s: float) -> None:
        os.environ.setdefault("OPENCV_FFMPEG_LOGLEVEL", "-8")  # our message says it better
        self._video = cv2.VideoCapture(str(path.resolve()), cv2.CAP_FFMPEG)
        if self._video.get(cv2.CAP_PROP_FRAME_WIDTH) * self._video.get(cv2.CAP_PROP_FRAME_HEIGHT) > MAX_PIXELS:
            raise EdgesortError(f"{path}: its frames have more than the limit of {MAX_PIXELS // 10**6} megapixels")
        readable, first = self._video.read()
        if not readable:
            raise EdgesortError(f"{path}: not a video that can be read; it may have been cut short")
        self._first, self._fps_given = [first], camera.fps is not None
        fps = self._video.get(cv2.CAP_PROP_FPS)
        if fps == ASSUMED_FPS and self._video.get(cv2.CAP_PROP_FRAME_COUNT) <= 0:
            fps = None  # raw H.264, MJPEG and the like
        super().__init__(camera, speed_mm_s, first, camera.fps or fps)

    def frames(self, origin_s: float) -> Iterator[Frame]:
        if self._row_s or self._fps_given:
            return self._timed(self._pictures())
        return self._stamped()

    def _stamped(self) -> Iterator[Frame]:
        """Phones and screen recorders vary their rate, so trust the video's own times, where a frame has one."""
        first_ms, at_s = self._video.get(cv2.CAP_PROP_POS_MSEC), -self.period_s
        for content in self._pictures():
            stamp_s = (self._video.get(cv2.CAP_PROP_POS_MSEC) - first_ms) / 1000
            at_s = stamp_s if stamp_s > 0 else at_s + self.period_s
            yield Frame.of(at_s, content)

    def _pictures(self) -> Iterator[Image | EdgesortError]:
        """The end of a video reads like a damaged frame, but nothing follows it."""
        yield self._first.pop()  # a 4K frame is not worth keeping
        failed = 0
        while failed < MAX_DAMAGED_RUN:
            readable, picture = self._video.read()
            if readable:
                yield from [ImageError("a frame of the video is damaged")] * failed
                yield picture
            failed = 0 if readable else failed + 1


def first_picture(folder: Path, paths: list[Path]) -> Stored:
    for picture in _readable(paths[:100]):
        return picture
    cause = _read(read_image, paths[0]) if paths else "it has none"
    raise EdgesortError(f"{folder}: no pictures that can be read ({cause})")


def _readable(paths: list[Path]) -> Iterator[Stored]:
    for path in paths:
        with suppress(ImageError):
            yield read_stored(path)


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


def _read(read: Read, path: Path) -> Image | EdgesortError:
    try:
        return read(path)
    except ImageError as error:
        return error


def _read_ahead(read: Read, paths: list[Path]) -> Iterator[Image | EdgesortError]:
    """Every strip is needed, and decoding is most of the work, so share it between the cores."""
    with ThreadPoolExecutor(DECODERS, "decode") as pool:
        ahead: deque[Future[Image | EdgesortError]] = deque()
        for path in paths:
            ahead.append(pool.submit(_read, read, path))
            if len(ahead) > DECODERS:
                yield ahead.popleft().result()
        while ahead:
            yield ahead.popleft().result()

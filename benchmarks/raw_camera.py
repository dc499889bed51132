"""`edgesort run --fast` on a folder's frames as a camera would hand them over: in GStreamer's buffers, not encoded.

Run by `python -m benchmarks kernels --raw`, since a live source can't be played unpaced.
"""

import queue
import threading
from collections.abc import Callable, Iterator
from functools import cache
from pathlib import Path
from typing import Any

import click
import cv2

from edge.capture.bindings import Gst
from edge.capture.buffers import BufferReader
from edge.capture.frame import Frame
from edge.capture.replay import Folder
from edge.cli.run import conclude, sort
from edge.images import Image, list_images, read_image
from edge.line.assemble import Options, open_line
from edge.settings import LineSettings, load_settings

FROM_BGR = {"RGB": cv2.COLOR_BGR2RGB, "BGRx": cv2.COLOR_BGR2BGRA}


class RawCamera:
    def __init__(self, settings: LineSettings, folder: Path, pixel_format: str) -> None:
        frames = folder / settings.camera.source
        recording = Folder(frames, settings.camera, settings.belt.speed_mm_s)
        self.shape, self.period_s = recording.shape, recording.period_s
        self._first = int(settings.camera.kind == "line-scan")  # a strip is stamped at its last row

        @cache
        def buffer(path: Path) -> Any:
            return Gst.Buffer.new_wrapped(cv2.cvtColor(read_image(path), FROM_BGR[pixel_format]).tobytes())

        self._buffers = [buffer(path.resolve()) for path in list_images(frames)]
        caps = f"video/x-raw,format={pixel_format},height={self.shape[0]},width={self.shape[1]}"
        self._reader = BufferReader(Gst.Caps.from_string(caps))

    def frames(self, origin_s: float) -> Iterator[Frame]:
        """Every buffer is taken on a thread of its own, as a live camera's is."""
        taken: queue.Queue[Callable[[], Image]] = queue.Queue(2)

        def take_all() -> None:
            for buffer in self._buffers:
                taken.put(self._reader.take(buffer))

        threading.Thread(target=take_all, name="camera", daemon=True).start()
        return (Frame((self._first + index) * self.period_s, taken.get()) for index in range(len(self._buffers)))

    def close(self) -> None:
        pass


@click.command()
@click.argument("pixel_format", type=click.Choice(list(FROM_BGR)))
@click.argument("line_toml", type=Path)
@click.option("--items", type=Path)
@click.option("--pulses", type=Path)
@click.option("--fast", is_flag=True)
def run(pixel_format: str, line_toml: Path, **options: Any) -> None:
    settings = load_settings(line_toml)
    camera = RawCamera(settings, line_toml.parent, pixel_format)
    with open_line(settings, line_toml, Options(**options), [camera]) as line:
        stats, unit = sort(line, line_toml.parent)
    conclude(line, stats, unit)


if __name__ == "__main__":
    run()

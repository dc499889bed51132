"""Opening the source that a camera's settings name."""

from pathlib import Path

from ..errors import EdgesortError
from .frame import Source
from .live import LiveCamera
from .recording import HEADER, Recording
from .replay import Folder, Video
from .settings import Camera


def open_source(camera: Camera, folder: Path, speed_mm_s: float) -> Source:
    """`folder` is the settings file's, to which paths are relative."""
    if camera.live:
        return LiveCamera(camera, speed_mm_s)
    path = folder / Path(camera.source).expanduser()
    if (path / HEADER).is_file():
        return Recording(path)
    if path.is_dir():
        return Folder(path, camera, speed_mm_s)
    if not path.exists():
        raise EdgesortError(f"there is no {path}; paths are relative to the settings file")
    return Video(path, camera, speed_mm_s)

"""Where the things built from a pack are kept: in its folder or, failing that, in this machine's state."""

import hashlib
import shlex
from pathlib import Path

from ..errors import EdgesortError
from ..files import state_folder
from .pack import Pack, bundled_packs

CHECK = "check"  # the folder of images to calibrate and gate on
TENSORRT = "tensorrt"  # the folder of engines, and of the graphs for them
LOCAL_CPU_GRAPH = "cpu.onnx"
SOURCE_KEY = "edgesort.source_sha256"  # in a built graph's metadata


def sha256(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()


def read_reference(pack: Pack) -> bytes:
    return read_graph(pack, pack.manifest.graphs.reference)


def read_graph(pack: Pack, name: str) -> bytes:
    path = pack.folder / name
    try:
        return path.read_bytes()
    except OSError as error:
        raise EdgesortError(f"{path}: {error.strerror}") from error


def local_folder(model_sha256: str) -> Path:
    """For what can't go into the pack's own folder. It is found by the model, wherever the pack is moved."""
    return state_folder() / "builds" / model_sha256[:16]


def check_images(pack: Pack, reference: bytes | None = None) -> Path | None:
    """The images that the last build kept. `reference` is a model that is not yet in the pack."""
    folders = [home / CHECK for home in (local_folder(sha256(reference or read_reference(pack))), pack.folder)]
    return next((folder for folder in folders if folder.is_dir()), None)


def is_bundled(pack: Pack) -> bool:
    return pack.folder.resolve() in [folder.resolve() for folder in bundled_packs().values()]


def build_command(pack: Pack) -> str:
    return f"edgesort build {pack.name if is_bundled(pack) else shlex.quote(str(pack.folder))}"

"""Where a machine keeps what it has built from a pack, and the checks before any of it is loaded."""

import hashlib
import os
import shlex
from pathlib import Path

from ..errors import EdgesortError
from ..files import state_folder
from .pack import Pack, bundled_packs

LOCAL_CPU_GRAPH = "cpu.onnx"
SOURCE_KEY = "edgesort.source_sha256"  # in a built graph's metadata


def sha256(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()


def read_reference(pack: Pack) -> bytes:
    path = pack.folder / pack.manifest.graphs.reference
    try:
        return path.read_bytes()
    except OSError as error:
        raise EdgesortError(f"{path}: {error.strerror}") from error


def local_folder(model_sha256: str) -> Path:
    """For what can't go into the pack's own folder. It is found by the model, wherever the pack is moved."""
    return state_folder() / "builds" / model_sha256[:16]


def is_bundled(pack: Pack) -> bool:
    return pack.folder.resolve() in [folder.resolve() for folder in bundled_packs().values()]


def is_writable(pack: Pack) -> bool:
    return os.access(pack.folder, os.W_OK) or not pack.folder.exists()


def build_command(pack: Pack) -> str:
    return f"edgesort build {pack.name if is_bundled(pack) else shlex.quote(str(pack.folder))}"

"""Stored TensorRT engines. One is handed out only if it is whole, and was built from this model on this set-up.

A file is one line of JSON and then the plan, so that the two can't get out of step.
"""

import json
from pathlib import Path

from ..errors import EdgesortError
from ..files import write_atomically
from ..inference.gpu import USE_CPU, Gpu
from ..vision.inputs import Input
from .pack import Pack
from .store import TENSORRT, build_command, check_images, local_folder, sha256

MAX_BATCH = 32
MAX_BATCH_PIXELS = 1 << 20
MAX_HEADER_BYTES = 4096
STALE = {
    "model": "was built from another model",
    "tensorrt": "was built with TensorRT {built}, and this is {here}",
    "gpu": "was built for {built}, and this is {here}",
    "options": "was built with {built}, and this release needs {here}",
}


def max_batch(spec: Input) -> int:
    return max(1, min(MAX_BATCH, MAX_BATCH_PIXELS // (spec.width_px * spec.height_px)))


def engine_key(spec: Input, model_sha256: str, gpu: Gpu) -> dict[str, str]:
    options = f"batches of up to {max_batch(spec)}"
    return {"model": model_sha256, "tensorrt": gpu.tensorrt_version, "gpu": gpu.name, "options": options}


def save_engine(folder: Path, key: dict[str, str], precision: str, plan: bytes) -> Path:
    path = folder / f"{sha256(json.dumps(key).encode())[:16]}.engine"
    header = json.dumps({**key, "precision": precision, "sha256": sha256(plan)})
    write_atomically(path, f"{header}\n".encode() + plan)
    return path


def load_engine(pack: Pack, key: dict[str, str]) -> bytes:
    """The newest plan that fits, from the pack's folder or this machine's state."""
    paths = [path for home in (pack.folder, local_folder(key["model"])) for path in (home / TENSORRT).glob("*.engine")]
    problems = []
    for path in sorted(paths, key=lambda path: -path.stat().st_mtime_ns):
        try:
            return _read_plan(path, key)
        except EdgesortError as error:
            problems.append(f"{path} {error}")
    problem = problems[0] if problems else f"{pack.name} has no TensorRT engine on this machine"
    images = "" if check_images(pack) else " --images DIR"
    raise EdgesortError(f"{problem}; run `{build_command(pack)}{images}`, {USE_CPU}")


def _read_plan(path: Path, key: dict[str, str]) -> bytes:
    try:
        with path.open("rb") as file:
            header = json.loads(file.readline(MAX_HEADER_BYTES))
            for name, here in key.items():
                if header[name] != here:
                    raise EdgesortError(STALE[name].format(built=header[name], here=here))
            plan, checksum = file.read(), header["sha256"]
    except OSError as error:
        raise EdgesortError(f"can't be read ({error.strerror})") from error
    except (ValueError, KeyError, TypeError) as error:
        raise EdgesortError("is damaged, or was not built by edgesort") from error
    if sha256(plan) != checksum:
        raise EdgesortError("is damaged or cut short")
    return plan

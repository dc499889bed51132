"""One interface over the back ends."""

import os
from typing import Literal, Protocol

import numpy as np

from ..errors import EdgesortError
from ..images import Image
from ..packs.pack import MANIFEST, Manifest, Pack
from . import store
from .batching import Outputs
from .engines import load_engine
from .gpu import has_tensorrt, open_gpu

Backend = Literal["auto", "cpu", "tensorrt"]


class Runner(Protocol):
    backend: str

    def run(self, images: Image) -> Outputs:
        """Run a batch of any size, from any one thread at a time. The arrays returned are the caller's to keep."""

    def close(self) -> None: ...


def uses_tensorrt(backend: Backend) -> bool:
    return backend == "tensorrt" or (backend == "auto" and has_tensorrt())


def open_runner(pack: Pack, backend: Backend = "auto", threads: int = 0) -> Runner:
    """`threads` limits the CPU back end; 0 uses every core. Where TensorRT is installed, `auto` needs an engine."""
    runner = _open(pack, backend, threads)
    try:
        check_contract(runner, pack.manifest)
    except EdgesortError as error:
        runner.close()
        raise EdgesortError(f"{pack.folder / MANIFEST} does not fit its model: {error}") from error
    return runner


def check_contract(runner: Runner, manifest: Manifest) -> None:
    """Run a blank image, which also warms the back end up, and compare the outputs with the task and the labels."""
    blank = np.zeros((1, manifest.input.height_px, manifest.input.width_px, 3), np.uint8)
    shapes = {name: values.shape for name, values in runner.run(blank).items()}
    rows = (1, *shapes.get("boxes", ())[1:2])
    wanted = {"scores": (*rows, len(manifest.labels))} | ({"boxes": (*rows, 4)} if manifest.task == "detect" else {})
    if shapes != wanted:
        raise EdgesortError(f"the model gives {shapes}, but the task and the labels call for {wanted}")


def _open(pack: Pack, backend: Backend, threads: int) -> Runner:
    model_sha256 = store.sha256(store.read_reference(pack))
    if uses_tensorrt(backend):
        from .tensorrt_runner import TensorRtRunner

        gpu = open_gpu()
        return TensorRtRunner(gpu, load_engine(pack, model_sha256, gpu))
    from .cpu import CpuRunner

    graphs = pack.manifest.graphs
    path = store.local_folder(model_sha256) / store.LOCAL_CPU_GRAPH
    if not os.access(path, os.R_OK):
        path = pack.folder / (graphs.cpu or graphs.reference)
    runner = CpuRunner(path, threads)
    if graphs.cpu and runner.metadata.get(store.SOURCE_KEY, model_sha256) != model_sha256:
        raise EdgesortError(f"{path} was built from another model; run `{store.build_command(pack)}`")
    return runner

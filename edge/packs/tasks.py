"""Choosing the class for a pack's kind of product, and opening its graphs."""

import os
from contextlib import ExitStack, closing

from ..errors import EdgesortError, naming
from ..inference.gpu import open_gpu
from ..inference.runner import Backend, Runner, uses_tensorrt
from ..strict import suggest
from . import store
from .defects import DefectTask
from .engines import engine_key, load_engine
from .hand_fed import HandFedTask
from .learnt_belt import LearntBeltTask
from .marbling import MarblingTask
from .pack import MANIFEST, Manifest, Pack
from .task import Graph, Task
from .trays import DetectedTrayTask, TrayTask

TASKS: dict[str, type[Task]] = {
    "classify": TrayTask,
    "belt": LearntBeltTask,
    "detect": DetectedTrayTask,
    "hand_fed": HandFedTask,
    "marbling": MarblingTask,
    "defects": DefectTask,
}


def task_for(manifest: Manifest) -> type[Task]:
    if manifest.kind not in TASKS:
        raise EdgesortError(f"{MANIFEST}: there is no task {manifest.task!r}; {suggest(manifest.task, TASKS)}")
    return TASKS[manifest.kind]


def open_task(pack: Pack, backend: Backend = "auto", threads: int = 0) -> Task:
    """`threads` limits the CPU back end; 0 uses every core. Where TensorRT is installed, `auto` needs engines."""
    kind, runners = task_for(pack.manifest), []
    with ExitStack() as stack:
        for graph in kind.graphs(pack.manifest):
            runners.append(stack.enter_context(closing(_open(pack, graph, backend, threads))))
            with naming(f"{pack.folder / MANIFEST} does not fit its model"):
                graph.check(runners[-1])
        task = kind(pack, *runners)
        stack.pop_all()
    return task


def _open(pack: Pack, graph: Graph, backend: Backend, threads: int) -> Runner:
    model_sha256 = store.sha256(store.read_graph(pack, graph.name))
    if uses_tensorrt(backend):
        from ..inference.tensorrt_runner import TensorRtRunner

        gpu = open_gpu()
        return TensorRtRunner(gpu, load_engine(pack, engine_key(graph.input, model_sha256, gpu)))
    from ..inference.cpu import CpuRunner  # loads onnxruntime, which a line on TensorRT can do without

    built = pack.manifest.graphs.built.get(graph.name)
    path = store.local_folder(model_sha256) / store.LOCAL_CPU_GRAPH
    if not os.access(path, os.R_OK):
        path = pack.folder / (built or graph.name)
    runner = CpuRunner(path, threads)
    if built and runner.metadata.get(store.SOURCE_KEY, model_sha256) != model_sha256:
        raise EdgesortError(f"{path} was built from another model; run `{store.build_command(pack)}`")
    return runner

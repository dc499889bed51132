"""NVIDIA's TensorRT for RTX in the place of a GPU's TensorRT. It parses and builds with no device, and runs nothing."""

import platform
from contextlib import nullcontext
from functools import cache

import pytest
from edge_tools.build.engine import WORKSPACE_MB, build_plan

from edge.inference.gpu import Gpu, _logger
from edge.packs.pack import Input, Manifest
from edge.packs.tasks import task_for


class Builder(Gpu):
    """All of `Gpu` but CUDA."""

    def __init__(self):
        import tensorrt_rtx_libs  # noqa: F401, I001 (it loads the libraries that the bindings need)
        import tensorrt_rtx_bindings as trt

        self.trt, self.tensorrt_version, self.name = trt, f"RTX {trt.__version__}", "no GPU"
        self._errors = []
        self.logger = _logger(trt, self._errors)

    def current(self):
        self._errors.clear()
        return nullcontext()


@cache
def builder():
    if (platform.system(), platform.machine()) != ("Linux", "x86_64"):
        pytest.skip("TensorRT for RTX is installed on x86-64 Linux only")
    return Builder()


def builds(graph, task="classify"):
    """The plan that `edgesort build` makes of a pack's graph."""
    _, height, width, _ = (dim.dim_value for dim in graph.graph.input[0].type.tensor_type.shape.dim)
    manifest = Manifest(task=task, labels=["any"], input=Input(width_px=width, height_px=height))
    return build_plan(builder(), WORKSPACE_MB, task_for(manifest).graphs(manifest)[0], graph)


def accepts(graph):
    """Whether TensorRT itself builds a graph of fixed sizes, with no lint or rewriting before it."""
    gpu = builder()
    maker = gpu.trt.Builder(gpu.logger)
    network = maker.create_network(1 << int(gpu.trt.NetworkDefinitionCreationFlag.STRONGLY_TYPED))
    parser, data = gpu.trt.OnnxParser(network, gpu.logger), graph.SerializeToString()
    return parser.parse(data) and maker.build_serialized_network(network, maker.create_builder_config()) is not None

"""Building TensorRT plans. Precision comes from the graph alone."""

import logging
from typing import Any

from onnx import ModelProto, TensorProto

from edge.errors import EdgesortError
from edge.files import state_folder, write_atomically
from edge.inference.gpu import Gpu
from edge.packs.engines import max_batch
from edge.packs.store import sha256
from edge.packs.task import Graph

from .lint import lint
from .portable import portable

log = logging.getLogger(__name__)

WORKSPACE_MB = 1024
USUAL_BATCH_PIXELS = 1 << 17
ARITHMETIC = (
    *("ACTIVATION", "CONVOLUTION", "DECONVOLUTION", "ELEMENTWISE", "MATRIX_MULTIPLY", "REDUCE", "SCALE", "SOFTMAX"),
    *("UNARY", "CONCATENATION", "GATHER", "SELECT", "SHUFFLE", "SLICE", "TOPK"),
)


def usual_batch(graph: Graph) -> int:
    """What engines are tuned for and candidates are timed on: a frame's small crops, or one large picture."""
    spec = graph.input
    crops = min(max_batch(spec), USUAL_BATCH_PIXELS // (spec.width_px * spec.height_px))
    return 1 if "boxes" in graph.outputs else max(1, crops)


def build_plan(gpu: Gpu, workspace_mb: int, spec: Graph, model: ModelProto) -> bytes:
    model = portable(model)
    if problems := lint(model):
        raise EdgesortError(problems[0])
    with gpu.current():
        return _build(gpu, workspace_mb, spec, model)


def _build(gpu: Gpu, workspace_mb: int, spec: Graph, model: ModelProto) -> bytes:
    trt, flags = gpu.trt, gpu.trt.NetworkDefinitionCreationFlag
    typed = hasattr(flags, "STRONGLY_TYPED")
    builder = trt.Builder(gpu.logger)
    flag = flags.STRONGLY_TYPED if typed else flags.EXPLICIT_BATCH
    network = gpu.checked(builder.create_network(1 << int(flag)), "make a network")
    parser = trt.OnnxParser(network, gpu.logger)
    graph = model.SerializeToString()  # the parser may refer to it until the build ends
    if not parser.parse(graph):
        cause = " ".join(str(parser.get_error(0)).split()) if parser.num_errors else "it gives no cause"
        raise EdgesortError(f"TensorRT could not parse the graph: {cause}")
    config = gpu.checked(builder.create_builder_config(), "make a builder configuration")
    config.set_memory_pool_limit(trt.MemoryPoolType.WORKSPACE, workspace_mb << 20)
    if not typed:
        _follow_graph_types(trt, network, config, model)
    batch, *image = network.get_input(0).shape
    if batch == -1:
        profile = builder.create_optimization_profile()
        profile.set_shape("images", *((size, *image) for size in (1, usual_batch(spec), max_batch(spec.input))))
        gpu.checked(config.add_optimization_profile(profile) >= 0, "take the batch profile")
    # One cache serves every model, and saves minutes on a rebuild. TensorRT does not check it, so we do.
    path = state_folder() / "builds" / f"{sha256(f'{gpu.tensorrt_version} {gpu.name}'.encode())[:16]}.timing-cache"
    checksum, _, timings = (path.read_bytes() if path.is_file() else b"").partition(b"\n")
    cache = config.create_timing_cache(timings if checksum == sha256(timings).encode() else b"")
    if cache is None or not config.set_timing_cache(cache, False):  # a new CUDA can make it stale
        cache = gpu.checked(config.create_timing_cache(b""), "make a timing cache")
        gpu.checked(config.set_timing_cache(cache, False), "use a timing cache")
    log.info("Building a TensorRT engine, which can take minutes")
    plan = bytes(gpu.checked(builder.build_serialized_network(network, config), "build the engine"))
    timings = bytes(gpu.checked(cache.serialize(), "save its timing cache"))
    path.parent.mkdir(parents=True, exist_ok=True)
    write_atomically(path, sha256(timings).encode() + b"\n" + timings)
    return plan


def _follow_graph_types(trt: Any, network: Any, config: Any, model: ModelProto) -> None:
    """TensorRT 8.6 needs leave to use each precision, and given FP16 it would use it for box arithmetic too."""
    if any(node.op_type == "QuantizeLinear" for node in model.graph.node):
        config.set_flag(trt.BuilderFlag.INT8)
    elif any(tensor.data_type == TensorProto.FLOAT16 for tensor in model.graph.initializer):
        config.set_flag(trt.BuilderFlag.FP16)
        config.set_flag(trt.BuilderFlag.PREFER_PRECISION_CONSTRAINTS)
        kinds = [getattr(trt.LayerType, name) for name in ARITHMETIC]
        for layer in map(network.get_layer, range(network.num_layers)):
            if layer.type in kinds and layer.get_output(0).dtype == trt.float32:
                layer.precision = trt.float32
                layer.set_output_type(0, trt.float32)

"""A strict stand-in for `tensorrt`, which runs graphs with onnxruntime.

It has only what edgesort uses, under the real names, and test_bindings.py holds it against the real bindings.
"""

import json
import sys
from enum import Enum, IntEnum
from types import ModuleType, SimpleNamespace

import numpy as np
import onnx

from edge.inference.cpu import CpuRunner
from edge.inference.gpu import open_gpu
from tests.build import double_cuda

VERSIONS = ["8.6.1", "10.3.0", "11.4.0"]
DataType = Enum("DataType", "FLOAT HALF")
TensorIOMode = Enum("TensorIOMode", "INPUT OUTPUT")
MemoryPoolType = Enum("MemoryPoolType", "WORKSPACE")
LayerType = Enum(
    "LayerType",
    "ACTIVATION CAST CONCATENATION CONVOLUTION DECONVOLUTION ELEMENTWISE GATHER MATRIX_MULTIPLY REDUCE SCALE SELECT "
    "SHUFFLE SLICE SOFTMAX TOPK UNARY",
)
state = SimpleNamespace()


def install(monkeypatch, version, cuda=double_cuda, kernels=double_cuda.Kernels):
    """Make this the machine's TensorRT. The state returned shows what happened, and can make calls fail."""
    vars(state).update(old=version.startswith("8."), kernels=kernels, version=version)
    vars(state).update(failing=set(), loaded=0, builds=[], spoil=None)
    monkeypatch.setitem(sys.modules, "tensorrt", module(version))
    monkeypatch.setitem(sys.modules, "pycuda", SimpleNamespace(driver=cuda))
    monkeypatch.setitem(sys.modules, "pycuda.driver", cuda)
    double_cuda.calls.clear()
    open_gpu.cache_clear()
    return state


def module(version):
    trt, old = ModuleType("tensorrt"), version.startswith("8.")
    vars(trt).update({each.__name__: each for each in SHARED}, __version__=version, float32=DataType.FLOAT)
    flag = "EXPLICIT_BATCH" if old else "STRONGLY_TYPED"
    trt.NetworkDefinitionCreationFlag = IntEnum("NetworkDefinitionCreationFlag", {flag: int(version.startswith("10."))})
    if old:
        trt.BuilderFlag = Enum("BuilderFlag", "FP16 INT8 PREFER_PRECISION_CONSTRAINTS")
        trt.LayerType, trt.ILayer = LayerType, ILayer
    return trt


def _works(call):
    if call in state.failing:
        state.logger.log(ILogger.Severity.ERROR, f"Error Code 1:\n{call} went wrong")
    return call not in state.failing


def _shape(info):
    return tuple(dim.dim_value or -1 for dim in info.type.tensor_type.shape.dim)


class ILogger:
    Severity = Enum("Severity", "INTERNAL_ERROR ERROR")


def init_libnvinfer_plugins(logger: ILogger, namespace: str) -> bool:
    state.logger = logger
    return True


class ITensor:
    __slots__ = ("dtype", "shape")

    def __init__(self, info):
        self.shape = _shape(info)
        self.dtype = DataType.HALF if info.type.tensor_type.elem_type == onnx.TensorProto.FLOAT16 else DataType.FLOAT


class ILayer:
    __slots__ = ("_output", "_output_type", "precision", "type")

    def __init__(self, node, output):
        self.type = LayerType.CAST if node.op_type == "Cast" else LayerType.ELEMENTWISE
        self._output, self._output_type, self.precision = ITensor(output), None, None

    def get_output(self, index: int) -> ITensor:
        return self._output

    def set_output_type(self, index: int, dtype: DataType) -> None:
        self._output_type = dtype


class INetworkDefinition:
    __slots__ = ("_layers", "_model", "num_layers")

    def get_input(self, index: int) -> ITensor:
        return ITensor(self._model.graph.input[index])

    def get_layer(self, index: int) -> ILayer:
        return self._layers[index]


class OnnxParser:
    __slots__ = ("_network", "num_errors")

    def __init__(self, network: INetworkDefinition, logger: ILogger):
        self._network, self.num_errors = network, 0

    def parse(self, model: bytes) -> bool:
        assert state.logger, "plugins are not loaded"
        onnx.checker.check_model(model, full_check=True)
        self._network._model = onnx.shape_inference.infer_shapes(onnx.load_from_string(model))
        graph = self._network._model.graph
        infos = {each.name: each for each in (*graph.value_info, *graph.output)}
        self._network._layers = [ILayer(node, infos[node.output[0]]) for node in graph.node]
        self._network.num_layers = len(graph.node)
        self.num_errors = int(not _works("parse"))
        return not self.num_errors

    def get_error(self, index: int):
        return "In node 3 (importConv):\nUNSUPPORTED_NODE"


class IOptimizationProfile:
    __slots__ = ("_shapes",)

    def set_shape(self, input: str, min: tuple, opt: tuple, max: tuple) -> None:
        assert input == "images" and 1 <= min[0] <= opt[0] <= max[0] and min[1:] == opt[1:] == max[1:]
        self._shapes = [min, opt, max]


class ITimingCache:
    def __init__(self, timings):
        assert timings in (b"", b"timings"), "a damaged timing cache reached TensorRT"
        self._timings = timings

    def serialize(self):
        return memoryview(b"timings")


class IBuilderConfig:
    __slots__ = ("_cache", "_flags", "_shapes", "_workspace")

    def __init__(self):
        self._flags, self._shapes = set(), None

    def set_memory_pool_limit(self, pool: MemoryPoolType, pool_size: int) -> None:
        self._workspace = pool_size

    def set_flag(self, flag) -> None:
        self._flags.add(flag.name)

    def add_optimization_profile(self, profile: IOptimizationProfile) -> int:
        self._shapes = profile._shapes
        return 0 if _works("add_optimization_profile") else -1

    def create_timing_cache(self, serialized_timing_cache: bytes) -> ITimingCache:
        return ITimingCache(serialized_timing_cache)

    def set_timing_cache(self, cache: ITimingCache, ignore_mismatch: bool) -> bool:
        self._cache = cache
        return not cache._timings or _works("set_timing_cache")


class Builder:
    def __init__(self, logger: ILogger):
        state.kernels.need_context("Builder")

    def create_network(self, flags: int) -> INetworkDefinition:
        assert flags == (2 if state.version.startswith("10.") else 1)
        return INetworkDefinition()

    def create_builder_config(self) -> IBuilderConfig:
        return IBuilderConfig()

    def create_optimization_profile(self) -> IOptimizationProfile:
        return IOptimizationProfile()

    def build_serialized_network(self, network: INetworkDefinition, config: IBuilderConfig):
        graph = network._model.graph
        assert bool(config._shapes) == (_shape(graph.input[0])[0] == -1), "a free batch needs a profile"
        is_int8 = any(node.op_type == "QuantizeLinear" for node in graph.node)
        is_fp16 = any(layer._output.dtype is DataType.HALF for layer in network._layers)
        if state.old:
            assert ("INT8" in config._flags, "FP16" in config._flags) == (is_int8, is_fp16)
            for layer in network._layers if is_fp16 else ():
                pinned = layer.precision is layer._output_type is DataType.FLOAT
                assert layer.type is LayerType.CAST or pinned == (layer._output.dtype is DataType.FLOAT)
        precision = "int8" if is_int8 else "fp16" if is_fp16 else "fp32"
        state.builds.append(SimpleNamespace(workspace=config._workspace, warm=bool(config._cache._timings)))
        header = json.dumps([state.version, precision, config._shapes, network._model.ByteSize()]).encode()
        plan = header + b"\n" + network._model.SerializeToString()
        return memoryview(plan) if _works("build_serialized_network") else None


class IExecutionContext:
    def __init__(self, engine):
        self._engine, self._addresses, self._running = engine, {}, False
        self._batch = engine._tensors["images"][0]

    def set_input_shape(self, name: str, shape: tuple) -> bool:
        assert not self._running, "the context was changed while it runs"
        least, _, most = self._engine._profile
        fits = name == "images" and least[0] <= shape[0] <= most[0] and list(shape[1:]) == most[1:]
        self._batch = shape[0] if fits else -1
        return fits and _works("set_input_shape")

    def get_tensor_shape(self, name: str):
        return self._batch, *self._engine._tensors[name][1:]

    def set_tensor_address(self, name: str, memory: int) -> bool:
        assert type(memory) is int and not self._running
        self._addresses[name] = memory
        return name in self._engine._tensors and _works("set_tensor_address")

    def execute_async_v3(self, stream_handle: int) -> bool:
        state.kernels.need_context("execute")
        assert self._batch > 0, "the input's shape is not set"
        for name in self._engine._tensors:
            assert name in self._addresses, f"{name} is not bound"
            needed = np.prod(self.get_tensor_shape(name)) * (1 if name == "images" else 4)
            assert state.kernels.size(self._addresses[name]) >= needed, f"the buffer of {name} is too small"
        self._running = _works("execute_async_v3")
        started = self._running
        if started:
            state.kernels.enqueue(stream_handle, self._execute)
        return started

    def _execute(self):
        images = np.empty(self.get_tensor_shape("images"), np.uint8)
        state.kernels.read(self._addresses["images"], images)
        for name, values in self._engine._runner.run(images).items():
            spoilt = self._engine._precision == state.spoil
            state.kernels.write(self._addresses[name], np.roll(values, 1, -1) if spoilt else values)
        self._running = False


class ICudaEngine:
    __slots__ = ("_precision", "_profile", "_runner", "_tensors", "num_io_tensors")

    def __init__(self, plan):
        header, _, model = plan.partition(b"\n")
        version, self._precision, self._profile, size = json.loads(header)
        assert (version, size) == (state.version, len(model)), "a stale or damaged plan reached TensorRT"
        graph = onnx.load_from_string(model).graph
        # The order of an engine's tensors is not promised, so the input comes last.
        self._tensors = {each.name: _shape(each) for each in (*graph.output, *graph.input)}
        self._runner, self.num_io_tensors = CpuRunner(model, 1, simulate_int8=True), len(self._tensors)

    def create_execution_context(self) -> IExecutionContext:
        return IExecutionContext(self) if _works("create_execution_context") else None

    def get_tensor_name(self, index: int) -> str:
        return list(self._tensors)[index]

    def get_tensor_mode(self, name: str) -> TensorIOMode:
        return TensorIOMode.INPUT if name == "images" else TensorIOMode.OUTPUT

    def get_tensor_dtype(self, name: str) -> DataType:
        return DataType.FLOAT

    def get_tensor_shape(self, name: str):
        return self._tensors[name]

    def get_tensor_profile_shape(self, name: str, profile_index: int):
        return self._profile


class Runtime:
    def __init__(self, logger: ILogger):
        state.kernels.need_context("Runtime")

    def deserialize_cuda_engine(self, serialized_engine: bytes) -> ICudaEngine:
        state.loaded += 1
        return ICudaEngine(serialized_engine) if _works("deserialize_cuda_engine") else None


SHARED = [
    *(DataType, TensorIOMode, MemoryPoolType, ILogger, init_libnvinfer_plugins, ITensor, INetworkDefinition),
    *(OnnxParser, IOptimizationProfile, ITimingCache, IBuilderConfig, Builder, IExecutionContext, ICudaEngine, Runtime),
]

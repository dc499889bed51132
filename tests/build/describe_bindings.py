"""Run in a process of its own: print the real TensorRT bindings' API as JSON, after trying our logger on them."""

import json

import tensorrt_bindings as trt

from edge.inference.gpu import _logger


def members(owner):
    """Each name, with the signatures that pybind11 wrote into its docstring."""
    docs = {name: getattr(owner, name).__doc__ or "" for name in dir(owner)}
    lines = {name: [line.lstrip("0123456789. ") for line in doc.splitlines()] for name, doc in docs.items()}
    return {name: [line for line in lines[name] if line.startswith(f"{name}(") and " -> " in line] for name in docs}


errors = []
logger = _logger(trt, errors)
trt.ILogger.log(logger, trt.ILogger.Severity.WARNING, "ignored")
trt.ILogger.log(logger, trt.ILogger.Severity.ERROR, "through\nC++")
classes = [getattr(trt, name) for name in dir(trt) if isinstance(getattr(trt, name), type)]
api = {each.__name__: members(each) for each in [*classes, trt.ILogger.Severity]}
flags = {name: int(flag) for name, flag in trt.NetworkDefinitionCreationFlag.__members__.items()}
print(
    json.dumps({"version": trt.__version__, "module": members(trt), "classes": api, "flags": flags, "errors": errors})
)

"""A strict stand-in for `pycuda.driver`. As on a GPU, queued work has not happened until its stream is synchronized."""

import itertools
import threading
import weakref
from enum import Enum

import numpy as np

_local = threading.local()
_addresses = itertools.count(1 << 32, 1 << 32)
_memory = weakref.WeakValueDictionary()
_streams = weakref.WeakValueDictionary()
calls = []


class Error(Exception):
    pass


class device_attribute(Enum):
    MULTIPROCESSOR_COUNT = 16


def _stack():
    return vars(_local).setdefault("stack", [])


def need_context(call):
    assert _stack(), f"{call} without a current context in this thread"
    calls.append(call)


def init():
    calls.append("init")


class Device:
    def __init__(self, ordinal):
        assert "init" in calls

    def name(self):
        return "Double"

    def compute_capability(self):
        return 8, 7

    def get_attribute(self, attribute):
        return attribute.value

    def retain_primary_context(self):
        return Context()


class Context:
    def push(self):
        _stack().append(self)

    @staticmethod
    def pop():
        _stack().pop()


class DeviceAllocation:
    def __init__(self, nbytes):
        self._bytes, self._address = np.full(nbytes, 255, np.uint8), next(_addresses)  # NaN as floats
        _memory[self._address] = self

    def __int__(self):
        return self._address


class Stream:
    def __init__(self):
        need_context("Stream")
        self._handle, self._queue = next(_addresses), []
        _streams[self._handle] = self

    @property
    def handle(self):
        return self._handle

    def synchronize(self):
        need_context("synchronize")
        while self._queue:
            self._queue.pop(0)()


class _Pinned(np.ndarray):
    def __array_finalize__(self, base):
        self.pending = getattr(base, "pending", [])

    def __getitem__(self, index):
        assert "write" not in self.pending, "read before the stream was synchronized"
        return super().__getitem__(index)

    def __setitem__(self, index, value):
        assert not self.pending, "written to while a copy is queued"
        calls.append("stage")
        super().__setitem__(index, value)


def pagelocked_empty(shape, dtype):
    need_context("pagelocked_empty")
    return np.zeros(shape, dtype).view(_Pinned)


def mem_alloc(nbytes):
    need_context("mem_alloc")
    return DeviceAllocation(nbytes)


def memcpy_htod_async(dest, src, stream):
    _copy(dest, src, stream, "read")


def memcpy_dtoh_async(dest, src, stream):
    _copy(src, dest, stream, "write")


def _copy(device, host, stream, use):
    need_context("memcpy")
    assert isinstance(host, _Pinned) and host.flags.c_contiguous, "an asynchronous copy needs page-locked memory"
    assert host.nbytes <= len(device._bytes), "the copy overruns the device's buffer"
    ends = [np.asarray(host).reshape(-1).view(np.uint8), device._bytes[: host.nbytes]]
    host.pending.append(use)
    stream._queue += [lambda: np.copyto(*(ends if use == "write" else ends[::-1])), lambda: host.pending.remove(use)]


class Kernels:
    """How the TensorRT double reaches the device."""

    need_context = staticmethod(need_context)

    @staticmethod
    def enqueue(handle, work):
        assert handle in _streams, "not a stream of the runner's own"
        _streams[handle]._queue.append(work)

    @staticmethod
    def size(address):
        return len(_memory[address]._bytes)

    @staticmethod
    def read(address, array):
        array.reshape(-1).view(np.uint8)[:] = _memory[address]._bytes[: array.nbytes]

    @staticmethod
    def write(address, array):
        _memory[address]._bytes[: array.nbytes] = array.reshape(-1).view(np.uint8)

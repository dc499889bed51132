"""Holds the doubles against the real TensorRT bindings and pycuda's source.

edgesort's code runs over the doubles, which have nothing but what is checked here. The packages come from pip and
are kept in the user's cache. TensorRT's libraries are not installable, so empty ones are compiled in their place.
"""

import inspect
import json
import os
import platform
import re
import subprocess
import sys
import tarfile
import tempfile
from enum import Enum
from pathlib import Path

import pytest

from tests.build import double_cuda, double_tensorrt

CACHE = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "edgesort-tests"
BINDINGS = {
    "8.6.1": "tensorrt-bindings==8.6.1",
    "10.3.0": "tensorrt-cu12-bindings==10.3.0",
    "11.4.0": "tensorrt-cu13-bindings==11.4.0.106",
}
PYCUDA = "pycuda==2026.1"
REAL_TYPES = {
    "ILogger": "ILogger|capsule|CapsuleType|void",
    "int": r"int|SupportsInt",
    "str": "str",
    "bytes": "[bB]uffer",
    "bool": "bool",
    "tuple": "Dims",
}


def run(*command, **options):
    done = subprocess.run([str(word) for word in command], capture_output=True, text=True, **options)
    assert done.returncode == 0, done.stderr[-2000:]
    return done.stdout


def cached(name, fill):
    folder = CACHE / f"{name}-{sys.implementation.cache_tag}"
    if not folder.is_dir():
        CACHE.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=CACHE) as scratch:
            fill(Path(scratch, "new"))
            Path(scratch, "new").rename(folder)
    return folder


def install_bindings(requirement, folder):
    run(sys.executable, "-m", "pip", "install", "--no-deps", "--only-binary=:all:", "--target", folder, requirement)
    [extension] = folder.glob("tensorrt_bindings/tensorrt*.so")
    needed = re.findall(r" U (\w+)$", run("nm", "-D", "-u", extension), re.MULTILINE)
    wanted = [name for name in needed if re.match(r"create|get|init|_ZN\d+nv", name)]
    source = "".join(f"void *{name}(void) {{ return 0; }}\n" for name in wanted)
    for library in re.findall(r"NEEDED.*\[(lib(?:nv|cu).*)\]", run("readelf", "-d", extension)):
        run("cc", "-shared", "-fPIC", "-x", "c", "-", "-o", folder / library, input=source)


@pytest.fixture(scope="module", params=double_tensorrt.VERSIONS)
def real(request):
    if platform.machine() != "x86_64":
        pytest.skip("NVIDIA publishes these bindings for x86-64 only")
    if request.param == "8.6.1" and sys.version_info >= (3, 12):
        pytest.skip("NVIDIA's 8.6 bindings stop at Python 3.11")
    requirement = BINDINGS[request.param]
    folder = cached(requirement, lambda new: install_bindings(requirement, new))
    environment = os.environ | {"PYTHONPATH": str(folder), "LD_LIBRARY_PATH": str(folder)}
    api = json.loads(run(sys.executable, Path(__file__).with_name("describe_bindings.py"), env=environment))
    assert api["version"].startswith(request.param)
    return api, double_tensorrt.module(request.param)


def public(owner):
    if isinstance(owner, type) and issubclass(owner, Enum):
        return dict(owner.__members__)
    return {name: value for name, value in vars(owner).items() if not name.startswith("_")}


def fits(function, signature):
    """Whether a real overload takes the double's arguments, by name and type, and returns what it does."""
    given, returned = re.fullmatch(r"\w+\((.*)\) -> (.*)", signature).groups()
    theirs = [each for each in re.split(r", (?=\w+: )", given) if each and not each.startswith("self: ")]
    ours = inspect.signature(function)
    parameters = [each for each in ours.parameters.values() if each.name != "self"]
    if len(theirs) < len(parameters) or not all(" = " in each for each in theirs[len(parameters) :]):
        return False

    def same_type(annotation, text):
        name = "None" if annotation is None else annotation.__name__
        return annotation is inspect.Parameter.empty or re.search(REAL_TYPES.get(name, name), text)

    return same_type(ours.return_annotation, returned) and all(
        text.startswith(f"{each.name}: ") and same_type(each.annotation, text.partition(": ")[2])
        for each, text in zip(parameters, theirs, strict=False)
    )


def test_every_tensorrt_name_and_signature_is_real(real):
    api, double = real
    classes = [each for each in public(double).values() if isinstance(each, type)] + [double.ILogger.Severity]
    wrong, checked = [], 0
    for owner in (double, *classes):
        theirs = api["module"] if owner is double else api["classes"][owner.__name__]
        ours = public(owner)
        if owner.__name__ in ("Builder", "OnnxParser", "Runtime"):  # the others are never made by edgesort
            ours["__init__"] = owner.__init__
        for name, value in ours.items():
            checked += 1
            if name not in theirs or (inspect.isfunction(value) and not any(fits(value, s) for s in theirs[name])):
                wrong.append((owner.__name__, name, theirs.get(name)))
    assert not wrong
    assert checked > 50


def test_the_flag_that_picks_the_way_to_build_is_as_in_the_double(real):
    api, double = real
    [flag] = double.NetworkDefinitionCreationFlag
    assert api["flags"][flag.name] == flag.value
    assert ("STRONGLY_TYPED" in api["flags"]) == (flag.name == "STRONGLY_TYPED")


def test_our_logger_hears_errors_from_the_native_side(real):
    assert real[0]["errors"] == ["through C++"]


def download_pycuda(folder):
    run(sys.executable, "-m", "pip", "download", "--no-deps", "--no-binary=pycuda", "--dest", folder, PYCUDA)


def test_every_pycuda_name_and_argument_is_real():
    [archive] = cached(PYCUDA, download_pycuda).glob("*.tar.gz")
    with tarfile.open(archive) as files:
        [member] = [each for each in files if each.name.endswith("/wrap_cudadrv.cpp")]
        source = files.extractfile(member).read().decode()
    source = source[source.index("BOOST_PYTHON_MODULE(_driver)") :]

    def exports(text, name):
        return re.search(rf'"{name}"|DEF_SIMPLE_(?:METHOD|FUNCTION)\w*\(\s*{name}\b|DECLARE_EXC\({name},', text)

    for name in ("Error", "init", "mem_alloc", "pagelocked_empty", "memcpy_htod_async", "memcpy_dtoh_async"):
        found = exports(source, name)
        assert found, name
        if name.startswith(("memcpy", "pagelocked")):
            theirs = re.findall(r'py::args?\("(\w+)"\)', source[found.start() : source.index(";", found.start())])
            ours = list(inspect.signature(getattr(double_cuda, name)).parameters)
            assert theirs[: len(ours)] == ours
    for name in ("Device", "Context", "Stream", "DeviceAllocation", "device_attribute"):
        start = re.search(rf'py::(?:class_|enum_)<[^;]*?\(\s*"{name}"', source).start()
        block = source[start : source.index(";", start)]
        for member in [*public(getattr(double_cuda, name)), *["__int__"] * (name == "DeviceAllocation")]:
            assert exports(block, member), (name, member)

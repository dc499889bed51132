"""Checks of the machine, which need no settings. Each yields findings, or raises an error that gives its fix."""

import os
import platform
import re
import shutil
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from ..errors import EdgesortError
from ..files import state_folder
from ..hardware.headers import board_property, is_jetson
from ..hardware.pulse_process import PRIORITY
from ..inference.gpu import has_tensorrt, open_gpu
from ..inference.runner import Backend
from .finding import Finding

L4T_RELEASE = Path("/etc/nv_tegra_release")
MIN_FREE_MB = 1000


def l4t_release() -> int | None:
    """36 is JetPack 6."""
    match = L4T_RELEASE.exists() and re.match(r"# R(\d+)", L4T_RELEASE.read_text())
    return int(match[1]) if match else None


def check_board() -> Iterator[Finding]:
    name = board_property("model") or f"{platform.system()} on {platform.machine()}"
    release = f", L4T {number}" if (number := l4t_release()) else ""
    online, fitted = os.sysconf("SC_NPROCESSORS_ONLN"), os.sysconf("SC_NPROCESSORS_CONF")
    yield Finding("ok", f"{name}{release}, Python {platform.python_version()}, {online} cores")
    if is_jetson() and online < fitted:
        fix = "choose a higher power mode with nvpmodel, and reboot"
        yield Finding("warn", f"{fitted - online} cores are offline, which is reported to crash onnxruntime", fix)


def check_tensorrt(backend: Backend) -> Iterator[Finding]:
    if backend == "cpu":
        yield Finding("ok", "not used: product.backend is cpu")
    elif has_tensorrt():
        try:
            gpu = open_gpu()
        except EdgesortError as error:  # JetPack 6.1 and 6.2 leave out a library that their TensorRT needs
            yield Finding("FAIL", str(error), "install nvidia-l4t-dla-compiler" if "nvdla" in str(error) else None)
        else:
            yield Finding("ok", f"{gpu.tensorrt_version} on {gpu.name}")
    elif is_jetson() or backend == "tensorrt":
        fix = "install python3-libnvinfer, and make the virtual environment with --system-site-packages"
        yield Finding("FAIL", "this Python can't import it", fix)
    else:
        yield Finding("ok", "not installed, so models run on the CPU")


def check_priority(*, needed: bool) -> Iterator[Finding]:
    with ThreadPoolExecutor(1) as thread:  # the policy ends with it
        refusal = thread.submit(os.sched_setscheduler, 0, os.SCHED_FIFO, os.sched_param(PRIORITY)).exception()
    if not refusal:
        yield Finding("ok", "pulses can run at real-time priority")
        return
    fix = (
        "run systemd/install.sh, join the gpio group and log in again; "
        "if even root is refused, run `sudo sysctl kernel.sched_rt_runtime_us=-1`"
    )
    yield Finding("FAIL" if needed else "warn", "no real-time priority, so pulses may be milliseconds late", fix)


def check_disk() -> Iterator[Finding]:
    folder = state_folder().absolute()
    nearest = next(each for each in (folder, *folder.parents) if os.access(each, os.F_OK))
    free_mb = shutil.disk_usage(nearest).free >> 20
    if not nearest.is_dir() or not os.access(nearest, os.W_OK):
        yield Finding("FAIL", f"{folder} can't be written", "set STATE_DIRECTORY to a folder that can")
    elif free_mb < MIN_FREE_MB:
        yield Finding("warn", f"only {free_mb} MB free for {folder}", "free some space, or lower journal.max_mb")
    else:
        yield Finding("ok", f"{free_mb >> 10} GB free for {folder}")

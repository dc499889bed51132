"""What smoke.sh runs under the emulator, on the installed wheel."""

import csv
import importlib
import json
import pkgutil
import platform
import subprocess
import sys
from pathlib import Path

import cv2
import numpy as np
import onnxruntime
import tomli_w

import edge
from edge.hardware.pulser import ProcessPulser
from edge.settings import load_settings
from edge.simulator.belt import DrawnBelt, DrawnCamera
from edge.simulator.line import SPEED_MM_S, line_values
from edge.simulator.outcome import blown_off
from edge.sorting.valves import Pulse

NEED_EXTRAS = ("edge.__main__", "edge.capture.gstreamer", "edge.simulator.broker")

versions = (platform.machine(), platform.python_version(), np.__version__, cv2.__version__, onnxruntime.__version__)
print("{}, Python {}, numpy {}, OpenCV {}, onnxruntime {}".format(*versions))
assert all(map(str.startswith, versions, ("aarch64", "3.10.", "1.26.", "4.")))
for module in pkgutil.walk_packages(edge.__path__, "edge."):
    if module.name not in NEED_EXTRAS:
        importlib.import_module(module.name)


def travel_mm(at_s):
    return at_s * SPEED_MM_S


belt = DrawnBelt(40, 150, 150 + travel_mm(0.6), width_px=640)
Path("drawn").mkdir()
for index, frame in enumerate(DrawnCamera(belt, travel_mm, 0.9).frames(0)):
    cv2.imwrite(f"drawn/{index}.jpg", frame.load(), [cv2.IMWRITE_JPEG_QUALITY, 97])
Path("line.toml").write_text(tomli_w.dumps(line_values()))
# An emulator can't keep up with a belt, so the sort is on the virtual clock and the pulse process is only started.
arguments = ["run", "line.toml", "--fast", "--items", "items.jsonl", "--pulses", "pulses.csv"]
subprocess.run([sys.executable, "-m", "edge", *arguments], check=True)
settings = load_settings(Path("line.toml"))
ProcessPulser(settings.wiring()).close()

items = [json.loads(line) for line in Path("items.jsonl").read_text().splitlines()]
rows = list(csv.reader(Path("pulses.csv").read_text().splitlines()))[1:]
blown = blown_off(belt, settings.ejector[0], [Pulse(pin, float(on), float(off)) for pin, on, off in rows], travel_mm)
right = sum(hit == (kernel.label in settings.ejector[0].takes) for kernel, hit in zip(belt.kernels, blown, strict=True))
print(f"{len(items)} items for {len(belt.kernels)} kernels, {right} of them sent the right way")
assert len(items) == len(belt.kernels) and right >= 0.95 * len(belt.kernels) and any(blown)

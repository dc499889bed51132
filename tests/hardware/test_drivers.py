import ast
import csv
import os
import subprocess
import sys
from pathlib import Path

import cv2
import tomli_w

from edge.simulator.belt import DrawnBelt, DrawnCamera
from edge.simulator.line import SPEED_MM_S, line_values

ROOT = Path(__file__).parents[2]
THE_CLASS = """
from edge.hardware.actuator import Actuator

class RelayCard(Actuator):
    def __init__(self, wiring):
        self.names, self.port = [valve.pin for valve in wiring.valves], open({port!r}, "a", buffering=1)
        print("all,0", file=self.port)

    def switch(self, changes):
        for index, on in changes:
            print(self.names[index], int(on), sep=",", file=self.port)

    def close(self):
        self.port.close()
"""
THE_LINE = "from edge.hardware.drivers import ACTUATORS; ACTUATORS['relays'] = 'relay_card:RelayCard'"


def test_a_new_valve_driver_is_one_class_and_one_line(wires, tmp_path):
    port = tmp_path / "port"
    (tmp_path / "relay_card.py").write_text(THE_CLASS.format(port=str(port)))
    (tmp_path / "sitecustomize.py").write_text(THE_LINE)  # so that the pulse process has it too
    (tmp_path / "frames").mkdir()
    camera = DrawnCamera(DrawnBelt(30, 150, 500), lambda at_s: at_s * SPEED_MM_S, 1)
    for index, frame in enumerate(camera.frames(0)):
        cv2.imwrite(str(tmp_path / f"frames/{index}.bmp"), frame.load())
    values = line_values() | {"gpio": {"driver": "relays", "ready": "GPIO21"}}
    values["camera"]["source"] = "frames"
    values["ejector"][0] |= {"pins": [f"relay {n}" for n in range(4)], "distance_mm": 800}
    (tmp_path / "line.toml").write_text(tomli_w.dumps(values))

    def edgesort(*words):
        env = os.environ | {"PYTHONPATH": f"{tmp_path}{os.pathsep}{os.environ['PYTHONPATH']}"}
        return subprocess.check_output([sys.executable, "-m", "edge", *words], cwd=tmp_path, env=env, text=True)

    edgesort("run", "line.toml", "--drive", "--pulses", "pulses.csv")
    pulsed = [row["pin"] for row in csv.DictReader((tmp_path / "pulses.csv").open())]
    assert pulsed and port.read_text().startswith("all,0\n") and wires.levels("GPIO21")[:2] == [0, 1]
    assert [name for name, on in csv.reader(port.open()) if on == "0"] == ["all", *pulsed]
    assert sum(int(row.split()[0]) for row in edgesort("valves", "line.toml").splitlines()[1:]) == len(pulsed)
    assert "5 of 5 outputs" in edgesort("reset-pins", "line.toml") and port.read_text().endswith("\nall,0\n")


def test_only_one_file_knows_the_drivers_names():
    knowing = {
        str(path.relative_to(ROOT))
        for path in [*ROOT.glob("edge/**/*.py"), *ROOT.glob("tools/**/*.py")]
        for node in ast.walk(ast.parse(path.read_text()))
        if isinstance(node, ast.Constant) and node.value in ("mock", "gpiod")
    }
    assert knowing == {"edge/hardware/drivers.py"}

"""The project's shape: what is loaded when, and an install that works away from the checkout."""

import ast
import os
import shutil
import subprocess
import sys
from collections import Counter
from functools import partial
from importlib.metadata import Distribution, distribution
from pathlib import Path

from packaging.requirements import Requirement

from edge.simulator.kernels import write_photos

ROOT = Path(__file__).resolve().parents[1]
LOAD_EVERY_COMMAND = """
import edge.modbus.server, edge.mqtt.publisher, edge.web.line_unit, edge_tools.fleet.page, edge_tools.teach.page
from edge.cli import main
for group in (main, main.get_command(None, "fleet")):
    assert all(group.get_command(None, name) for name in group.table)
"""


def test_no_two_classes_share_a_name():
    paths = [path for folder in ("edge", "tools", "benchmarks") for path in (ROOT / folder).rglob("*.py")]
    trees = [ast.parse(path.read_text()) for path in paths]
    names = Counter(node.name.lstrip("_") for tree in trees for node in tree.body if isinstance(node, ast.ClassDef))
    assert [name for name, count in names.items() if count > 1] == []


def test_the_pulse_process_stays_small():
    code = "import sys, edge.hardware.pulse_process; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert not {"numpy", "cv2", "pydantic"} & set(loaded)


def link_with_dependencies(requirements, site):
    """Only what pip would install beside the base package."""
    for requirement in map(Requirement, requirements or []):
        if requirement.marker and not requirement.marker.evaluate({"extra": ""}):
            continue
        found = distribution(requirement.name)
        new = {name for file in found.files if not (site / (name := file.parts[0])).exists()} - {"..", "__pycache__"}
        for name in new:
            (site / name).symlink_to(found.locate_file(name))
        link_with_dependencies(found.requires if new else [], site)


def test_a_unit_works_from_the_wheel_alone_outside_the_checkout(tmp_path):
    """With no extra, as the installer leaves a board: it must also build, for a rollout and after an upgrade."""
    source, site = tmp_path / "source", tmp_path / "site"
    shutil.copytree(ROOT, source, ignore=shutil.ignore_patterns(".*", "*.egg-info", "__pycache__"))
    install = [sys.executable, "-m", "pip", "install", "-q", "--no-deps", "--no-compile", "--target", site, source]
    subprocess.run(install, check=True)
    shutil.rmtree(source)
    link_with_dependencies(Distribution.at(next(site.glob("edgesort-*.dist-info"))).requires, site)
    write_photos(tmp_path / "photos", 1, seed=0)

    def python(*args):
        """-S leaves out the environment, so only those files can be found."""
        env = os.environ | {"PYTHONPATH": str(site)}
        done = subprocess.run([sys.executable, "-S", *args], cwd=tmp_path, env=env, text=True, capture_output=True)
        return done.stdout + done.stderr

    edgesort = partial(python, site / "bin/edgesort")
    assert "defects removed" in edgesort("demo", "--seconds", "1", "--fast")
    assert "Saved in" in edgesort("build", "demo", "--images", "photos", "--precision", "fp32", "--backend", "cpu")
    assert "pip install 'edgesort[train]'" in edgesort("train", "classifier", "photos", "--out", "pack")
    assert python("-c", LOAD_EVERY_COMMAND) == ""
    shipped = {path.relative_to(ROOT) for path in ROOT.glob("edge/**/*.*") if path.suffix != ".pyc"}
    assert {path for path in shipped if not (site / path).exists()} == set()
    assert not (site / "benchmarks").exists()


def test_help_never_loads_torch():
    code = """
import sys
from edge.cli import main
from edge_tools.train.cli import COMMANDS
for words in [*([name] for name in main.table), *(["train", name] for name in COMMANDS)]:
    assert main([*words, "--help"], standalone_mode=False) == 0 and "torch" not in sys.modules, words
"""
    assert "--favour" in subprocess.check_output([sys.executable, "-c", code], text=True)

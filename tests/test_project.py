"""The project's shape: what is loaded when, and an install that works away from the checkout."""

import ast
import os
import shutil
import subprocess
import sys
from collections import Counter
from pathlib import Path

import click

ROOT = Path(__file__).resolve().parents[1]


def test_no_two_classes_share_a_name():
    paths = [path for folder in ("edge", "tools", "benchmarks") for path in (ROOT / folder).rglob("*.py")]
    trees = [ast.parse(path.read_text()) for path in paths]
    names = Counter(node.name.lstrip("_") for tree in trees for node in tree.body if isinstance(node, ast.ClassDef))
    assert [name for name, count in names.items() if count > 1] == []


def test_the_pulse_process_stays_small():
    code = "import sys, edge.hardware.pulse_process; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert not {"numpy", "cv2", "pydantic"} & set(loaded)


def test_the_demo_runs_from_a_wheel_outside_the_checkout(tmp_path):
    source, site = tmp_path / "source", tmp_path / "site"
    shutil.copytree(ROOT, source, ignore=shutil.ignore_patterns(".*", "*.egg-info", "__pycache__"))
    subprocess.run([sys.executable, "-m", "pip", "install", "-q", "--no-deps", "--target", site, source], check=True)
    shutil.rmtree(source)
    # -S leaves out the editable install, so only the wheel's files can be found.
    env = os.environ | {"PYTHONPATH": f"{site}{os.pathsep}{Path(click.__file__).parents[1]}"}
    command = [sys.executable, "-S", site / "bin/edgesort"]
    assert "defects removed" in subprocess.check_output(
        [*command, "demo", "--seconds", "1"], cwd=site, env=env, text=True
    )
    assert "--precision" in subprocess.check_output([*command, "build", "--help"], cwd=site, env=env, text=True)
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

"""The project's shape: imports that run one way, and an install that works away from the checkout."""

import ast
import os
import shutil
import subprocess
import sys
import sysconfig
from graphlib import TopologicalSorter
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]


def imports_of(path):
    package = path.relative_to(ROOT).parts[:-1]
    for node in ast.walk(ast.parse(path.read_text())):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            base = list(package[: len(package) - node.level + 1]) if node.level else []
            module = ".".join([*base, *filter(None, [node.module])])
            yield from (module, *(f"{module}.{alias.name}" for alias in node.names))


def test_no_modules_import_each_other():
    paths = [*ROOT.glob("edge/**/*.py"), *ROOT.glob("tools/**/*.py"), *ROOT.glob("benchmarks/*.py")]
    graph = {".".join(path.relative_to(ROOT).with_suffix("").parts): set(imports_of(path)) for path in paths}
    assert set(TopologicalSorter(graph).static_order()) >= set(graph)


def test_the_runtime_needs_neither_the_tools_nor_torch():
    used = {name.split(".")[0] for path in ROOT.glob("edge/**/*.py") for name in imports_of(path)}
    assert not used & {"tools", "edge_tools", "torch", "torchvision", "timm", "ultralytics"}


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
    env = os.environ | {"PYTHONPATH": f"{site}{os.pathsep}{sysconfig.get_path('purelib')}"}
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
from edge_tools.train.cli import RECIPES
for words in [*([name] for name in main.table), *(["train", name] for name in RECIPES)]:
    assert main([*words, "--help"], standalone_mode=False) == 0 and "torch" not in sys.modules, words
"""
    assert "--favour" in subprocess.check_output([sys.executable, "-c", code], text=True)

import os
from pathlib import Path

import pytest
from click.testing import CliRunner

from edge.cli import main

# Each worker has a core. More threads would spin against the other's, and training would take ten times as long.
os.environ.setdefault("OMP_NUM_THREADS", "1")

SHARED = Path(__file__).resolve().parents[2] / "shared"


@pytest.fixture(scope="session")
def shared():
    """The folder of real images and the referee, beside the checkout."""
    if not (SHARED / "data").is_dir():
        pytest.skip("needs the real images in ../shared")
    return SHARED


@pytest.fixture(autouse=True)
def own_state(tmp_path, monkeypatch):
    monkeypatch.delenv("STATE_DIRECTORY", raising=False)
    monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path / "state"))


@pytest.fixture(scope="session")
def edgesort():
    """Run the command in this process; a traceback fails the test."""
    return lambda *args: CliRunner().invoke(main, [str(arg) for arg in args], catch_exceptions=False)

"""What `make install` would run."""

import subprocess
from pathlib import Path


def steps(*variables):
    command = ["make", "--dry-run", "--no-print-directory", "install", *variables]
    return subprocess.check_output(command, cwd=Path(__file__).parents[1], text=True).splitlines()


def test_users_get_none_of_the_test_tools():
    assert not any("dev]" in step or "system-site" in step for step in steps("JETSON=", "BOARD="))


def test_a_jetson_builds_pycuda_with_cuda_and_only_then_sees_the_systems_packages():
    *_, pycuda, opening, _ = all_steps = steps("JETSON=yes")
    assert "/usr/local/cuda/bin" in pycuda and "[jetson]" in pycuda
    assert [step for step in all_steps if "--system-site-packages" in step] == [opening]

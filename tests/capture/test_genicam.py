"""GenICam cameras, against Aravis's fake one, which has a fixed port and is looked for by broadcast.

So the cases run in processes whose network has only loopback. They mostly wait, so two run at once.
"""

import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

ISOLATED = ["unshare", "--map-root-user", "--net", "sh", "-c", 'ip link set lo up && exec "$@"', "sh"]


def run_cases(words):
    cases = [sys.executable, "-m", "pytest", "-qx", "--timeout=60", Path(__file__).with_name("genicam_cases.py")]
    return subprocess.run([*ISOLATED, *cases, "-k", words], capture_output=True, text=True)


def test_genicam_cameras():
    with ThreadPoolExecutor() as pool:
        for result in pool.map(run_cases, ["unplugged", "not unplugged"]):
            assert result.returncode == 0, result.stdout + result.stderr

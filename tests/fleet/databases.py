"""Where a collector may store things."""

import os
import shutil
import subprocess
import tempfile
from pathlib import Path

import psycopg
import pytest

from benchmarks.mosquitto import HOST, free_port


@pytest.fixture(scope="session")
def postgres():
    """Debian's PostgreSQL on loopback. It refuses to run as root."""
    programs = max(Path("/usr/lib/postgresql").glob("*/bin"), default=None) or Path(shutil.which("initdb")).parent
    user, port = "nobody" if os.geteuid() == 0 else None, free_port()
    with tempfile.TemporaryDirectory() as folder:
        if user:
            shutil.chown(folder, user)
        quietly = {"user": user, "cwd": "/", "stdout": subprocess.DEVNULL, "check": True}
        subprocess.run(
            [programs / "initdb", "-D", folder, "-U", "me", "-A", "trust", "-E", "UTF8", "--locale=C", "-N"], **quietly
        )
        options = f"-h {HOST} -p {port} -k {folder} -F"
        subprocess.run([programs / "pg_ctl", "-D", folder, "-l", f"{folder}/log", "-o", options, "start"], **quietly)
        yield f"postgresql://me@{HOST}:{port}/postgres"
        subprocess.run([programs / "pg_ctl", "-D", folder, "-m", "immediate", "stop"], **quietly)


@pytest.fixture(params=["sqlite", "postgres"])
def where(request, tmp_path):
    if request.param == "sqlite":
        return str(tmp_path / "fleet.db")
    with psycopg.connect(url := request.getfixturevalue("postgres")) as admin:
        admin.execute("DROP SCHEMA public CASCADE; CREATE SCHEMA public")
    return url

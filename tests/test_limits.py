"""Input past a stated limit is refused from its size or its header, by a process with little memory to spare."""

import os
import struct
import subprocess
import sys
import zlib

import pytest

CAP_BYTES = 400 << 20


def sparse(path, size_bytes):
    path.touch()
    os.truncate(path, size_bytes)


def png_bomb(path, side_px):
    def chunk(data):
        return struct.pack(">I", len(data) - 4) + data + struct.pack(">I", zlib.crc32(data))

    header = chunk(b"IHDR" + struct.pack(">IIBBBBB", side_px, side_px, 1, 0, 0, 0, 0))
    rows = chunk(b"IDAT" + zlib.compress(bytes(side_px * (1 + side_px // 8))))
    path.write_bytes(b"\x89PNG\r\n\x1a\n" + header + rows + chunk(b"IEND"))


@pytest.mark.parametrize(
    ("name", "make", "size", "command", "cause"),
    [
        ("a.png", png_bomb, 16_000, "grade demo a.png", "64 megapixels"),
        ("a.jpg", sparse, 8 << 30, "grade demo a.jpg", "256 MB"),
        ("a.onnx", sparse, 8 << 30, "build a.onnx --images . --labels a,b --mean 0 --std 1", "512 MB"),
        ("a.toml", sparse, 8 << 30, "run a.toml", "1 MB"),
    ],
)
def test_oversized_input_is_refused_under_a_memory_cap(tmp_path, name, make, size, command, cause):
    make(tmp_path / name, size)
    capped = ["prlimit", f"--data={CAP_BYTES}", sys.executable, "-m", "edge", *command.split()]
    # Each thread's buffers count towards the cap, so their number must not follow the machine's cores.
    env = os.environ | {"OPENBLAS_NUM_THREADS": "1"}
    done = subprocess.run(
        ["taskset", "-c", str(min(os.sched_getaffinity(0))), *capped],
        cwd=tmp_path,
        env=env,
        capture_output=True,
        text=True,
    )
    said = done.stdout + done.stderr
    assert (done.returncode, cause in said, "Traceback" in said) == (1, True, False), said


def test_a_name_that_the_terminal_cannot_show_is_escaped(tmp_path):
    png_bomb(tmp_path / os.fsdecode(b"\xd6\xd0.png"), 64)
    env = os.environ | {"PYTHONIOENCODING": "utf-8:strict"}
    said = subprocess.check_output([sys.executable, "-m", "edge", "grade", "demo", tmp_path], env=env, text=True)
    assert "\\udcd6\\udcd0.png: can't grade" in said

"""Timing Ultralytics. It is AGPL, so it runs in a process and an environment of its own."""

import subprocess
import tempfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path

import click

from edge.errors import EdgesortError

SETTLE_S = 0.3  # between turns: the side before may leave threads spinning

yolo_python_option = partial(
    click.option,
    "--yolo-python",
    type=click.Path(exists=True, dir_okay=False, path_type=Path),
    help="The Python of a separate environment with ultralytics, onnx and onnxruntime.",
)


@contextmanager
def peer_turns(python: Path, script: str, paths: list[Path], *words: str) -> Iterator[Callable[[], float]]:
    """Each call has the script make one pass over the pictures, and gives the seconds that it prints.

    `words` come before the pictures in its arguments.
    """
    pictures = [path.absolute() for path in paths]
    command: list[str | Path] = [python.absolute(), "-I", Path(__file__).with_name(script), *words, *pictures]
    with (
        tempfile.TemporaryDirectory() as scratch,
        subprocess.Popen(command, cwd=scratch, stdin=subprocess.PIPE, stdout=subprocess.PIPE, bufsize=0) as peer,
    ):

        def answer() -> float:
            assert peer.stdout
            for line in peer.stdout:
                if line.startswith(b"seconds "):  # the rest is Ultralytics' own log
                    return float(line.split()[1])
            raise EdgesortError(f"--yolo-python {python}: could not run YOLO; install ultralytics there")

        def turn() -> float:
            assert peer.stdin
            peer.stdin.write(b"\n")
            return answer()

        answer()
        yield turn

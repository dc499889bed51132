"""`python -m benchmarks page`: from upload to grade, and what open pages cost a line."""

import contextlib
import http.client
import io
import itertools
import json
import multiprocessing
import os
import secrets
import statistics
import subprocess
import sys
import threading
import time
from collections.abc import Callable, Iterator, Mapping
from multiprocessing.synchronize import Event
from pathlib import Path
from urllib.parse import urlsplit

import click
import cv2
import numpy as np
import tomli_w

from edge.capture.frame import Frame
from edge.cli.units import start_unit
from edge.control.line_unit import LineUnit
from edge.errors import EdgesortError
from edge.files import temporary_state
from edge.images import read_image
from edge.journal.events import ItemRecord, Listener
from edge.line.assemble import Options, open_line
from edge.line.line import Line
from edge.packs.pack import load_pack
from edge.settings import LineSettings
from edge.simulator.belt import DrawnBelt
from edge.simulator.kernels import MM_PER_PX
from edge.simulator.line import SPEED_MM_S, line_values
from edge.strict import validated
from edge.unit_settings import Web
from edge.web.line_unit import LinePageServer

HOST = "127.0.0.1"
PHONE_PX = (4000, 3000)
GRAIN_LEVELS, QUALITY = 4, 95  # which give a file as large as a phone's
UPLOADS, UPLOAD_GAP_S = 21, 0.15
PAGES = 3
POLLS = {"/api/state": 1.0, "/api/picture": 0.25}  # as the page's scripts make them
WINDOW_S = 2.0
KERNELS_PER_S, LOOP_S, FPS, ROWS = 300, 2, 60, 540


@click.command()
@click.option("--photo", "photos", type=(str, Path), multiple=True, metavar="PACK FILE", help="Time this upload.")
@click.option("--seconds", type=click.IntRange(0), default=20, show_default=True, help="For each run of the line.")
def page(photos: list[tuple[str, Path]], seconds: int) -> None:
    """Time each photo, enlarged to 12 megapixels; then run the drawn line with three pages open and with none."""
    with temporary_state() as state:
        for pack, path in photos:
            _time_uploads(pack, path, state)
        if seconds:
            _compare_rates(seconds)
            for on in (False, True):
                _count_late_pulses(seconds, on)


def form_data(fields: Mapping[str, str | bytes]) -> tuple[bytes, dict[str, str]]:
    """A body and its headers. Bytes are sent as files."""
    boundary, parts = secrets.token_hex(16), []
    for name, value in fields.items():
        head = f'--{boundary}\r\nContent-Disposition: form-data; name="{name}"'
        head += '; filename="photo"' if isinstance(value, bytes) else ""
        parts += [f"{head}\r\n\r\n".encode(), value if isinstance(value, bytes) else value.encode(), b"\r\n"]
    body = b"".join([*parts, f"--{boundary}--\r\n".encode()])
    return body, {"Content-Type": f"multipart/form-data; boundary={boundary}"}


@contextlib.contextmanager
def serving(settings: Mapping[str, object], folder: Path) -> Iterator[tuple[int, int]]:
    """The port and the process id of `edgesort serve`."""
    (folder / "unit.toml").write_text(tomli_w.dumps({**settings, "web": {"port": 0}}))
    command = [sys.executable, "-m", "edge", "serve", str(folder / "unit.toml")]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as server:
        try:
            if not (said := server.stdout and server.stdout.readline()):
                raise EdgesortError("edgesort serve did not start")
            yield urlsplit(said.split()[-1]).port or 0, server.pid
        finally:
            server.terminate()


def _time_uploads(name: str, path: Path, folder: Path) -> None:
    pack, small = load_pack(name), read_image(path)
    photo = cv2.resize(small, PHONE_PX[:: 1 if small.shape[1] >= small.shape[0] else -1], interpolation=cv2.INTER_CUBIC)
    grain = GRAIN_LEVELS * np.random.default_rng(0).standard_normal((*photo.shape[:2], 1), np.float32)
    jpeg = cv2.imencode(".jpg", (photo + grain).clip(0, 255).astype(np.uint8), [cv2.IMWRITE_JPEG_QUALITY, QUALITY])[1]
    body, headers = form_data({"product": pack.name, "photo": jpeg.tobytes()})
    times_ms = []
    with serving({"packs": [str(pack.folder.absolute())]}, folder) as (port, _):
        for _ in range(UPLOADS):
            time.sleep(UPLOAD_GAP_S)
            with contextlib.closing(http.client.HTTPConnection(HOST, port)) as link:
                start_s = time.perf_counter()
                link.request("POST", "/api/grade", body, headers | {"Idempotency-Key": secrets.token_hex(8)})
                entry = json.load(link.getresponse())
                times_ms.append(1000 * (time.perf_counter() - start_s))
            if not entry.get("items"):
                raise EdgesortError(f"{path} was not graded: {entry.get('reason') or entry.get('error')}")
    print(
        f"{pack.name}: a 12-megapixel JPEG of {len(jpeg) / 1e6:.1f} MB, from upload to grade: "
        f"median {statistics.median(times_ms):.0f} ms, slowest of {UPLOADS} {max(times_ms):.0f} ms"
    )


class EndlessCamera:
    """A loop of belt that is drawn beforehand, so that drawing is no part of the line's work."""

    def __init__(self, speed_mm_s: float = SPEED_MM_S) -> None:
        self._step_px = speed_mm_s / FPS / MM_PER_PX
        self._loop_px = round(LOOP_S * SPEED_MM_S / MM_PER_PX)
        belt = DrawnBelt(KERNELS_PER_S * LOOP_S, 0, LOOP_S * SPEED_MM_S - 30).picture(0, self._loop_px)
        self._belt = np.concatenate([belt, belt[:ROWS]])
        self.shape, self.period_s = (ROWS, belt.shape[1]), 1 / FPS

    def frames(self, origin_s: float) -> Iterator[Frame]:
        for index in itertools.count():
            top_px = round(index * self._step_px) % self._loop_px
            yield Frame.of(index / FPS, self._belt[top_px : top_px + ROWS])

    def close(self) -> None:
        pass


class Count(Listener):
    items = 0

    def on_items(self, records: list[ItemRecord]) -> None:
        self.items += len(records)


def _browse(port: int, opened: Event, ready: Event) -> None:
    def poll(path: str, every_s: float, phase: float) -> None:
        while opened.wait():
            time.sleep(phase * every_s)
            with contextlib.closing(http.client.HTTPConnection(HOST, port)) as link:
                while opened.is_set():
                    link.request("GET", path)
                    if not link.getresponse().read().startswith(b"{"):
                        os._exit(1)
                    time.sleep(every_s)

    for number, (path, every_s) in itertools.product(range(PAGES), POLLS.items()):
        threading.Thread(target=poll, args=(path, every_s, number / PAGES), daemon=True).start()
    ready.set()
    threading.Event().wait()


@contextlib.contextmanager
def _watched_line(fast: bool) -> Iterator[tuple[Line, Count, Callable[[bool], None]]]:
    """A running line, its count, and a switch that opens the pages. They are in another process, as browsers are."""
    spawn, count = multiprocessing.get_context("spawn"), Count()
    opened, ready = spawn.Event(), spawn.Event()
    settings = validated(LineSettings, line_values() | {"web": {"port": 0}}, "the drawn line")
    with open_line(settings, Path("line.toml"), Options(fast=fast), [EndlessCamera()]) as line:
        with contextlib.redirect_stdout(io.StringIO()):
            beside = LinePageServer(Web(port=0), start_unit(LineUnit(line, Path()), Path()))
        line.reporter.listeners += [beside, count]
        pages = spawn.Process(target=_browse, args=(beside.server.port, opened, ready))
        pages.start()
        ready.wait(60)
        sorting = threading.Thread(target=line.run)
        sorting.start()
        try:
            time.sleep(WINDOW_S)
            yield line, count, lambda on: opened.set() if on else opened.clear()
            if not pages.is_alive():
                raise EdgesortError("a page got no answer")
        finally:
            pages.kill()
            pages.join()
            line.stop()
            sorting.join()


def _compare_rates(seconds: int) -> None:
    rates: dict[bool, list[float]] = {False: [], True: []}
    with _watched_line(fast=True) as (_, count, open_pages):
        for on in [False, True, True, False] * max(1, round(seconds / WINDOW_S / 4)):  # so that drift cancels
            open_pages(on)
            start_s, before = time.perf_counter(), count.items
            time.sleep(WINDOW_S)
            rates[on].append((count.items - before) / (time.perf_counter() - start_s))
    alone, watched = (statistics.mean(rates[on]) for on in (False, True))
    error = statistics.stdev(np.subtract(rates[False], rates[True]).tolist()) / len(rates[True]) ** 0.5
    print(
        f"unpaced line: {alone:.0f} items/s with no page open, {watched:.0f} with {PAGES}: "
        f"they cost {1 - watched / alone:.1%} (standard error {error / alone:.1%})"
    )


def _count_late_pulses(seconds: int, on: bool) -> None:
    with _watched_line(fast=False) as (line, count, open_pages):
        open_pages(on)
        time.sleep(seconds)
    tally = line.reporter.tally
    print(
        f"in real time with {PAGES * on} pages open: {count.items} items, {tally.fired} pulses, {tally.late} late, "
        f"{tally.missed} missed, {line.reporter.unseen_mm:.0f} mm unseen"
    )

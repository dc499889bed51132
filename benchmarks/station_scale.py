"""The HTTP part of `python -m benchmarks scale`: a hand-fed unit with a month's history, and with ten times that."""

import contextlib
import http.client
import json
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import cv2
import numpy as np

from edge.clock import utc_text
from edge.errors import EdgesortError
from edge.journal.home import unit_folder
from edge.journal.lots import OpenLot
from edge.simulator.belt import DrawnBelt
from edge.station.entry import EntryItem, PhotoResult, recounted, unchanged
from edge.station.formats import open_history
from edge.station.settings import StationSettings

from .page import HOST, form_data, serving
from .process import resident_mb

PHOTOS, LOTS = 5_000, 100
LARGE_LOT = 0.1  # of the photos: the last lot, which is open
TRAY_EVERY, TRAY_ITEMS = 5, 50  # the other photos are of a mango
GAP_S = 0.02


def _result(number: int, lot_id: str, name: str) -> PhotoResult:
    is_tray, now = number % TRAY_EVERY == 0, utc_text(1.8e9 + 60 * number)
    label, measures = ("normal", {}) if is_tray else ("clean", {"defect_ratio": number % 40 / 1e4})
    items = [
        EntryItem(
            id=f"{number:016x}-{i}", label=label, score=0.9, unsure=False, box=[1.5] * 4, measures=measures, outlines=[]
        )
        for i in range(TRAY_ITEMS if is_tray else 1)
    ]
    return PhotoResult(
        id=f"20270115T080000Z-{number}",
        time=now,
        product="peanut" if is_tray else "mango",
        task="classify",
        lot=name,
        lot_id=lot_id,
        size_px=[1000, 750],
        sides=1,
        items=items,
        reason=None,
        reason_code=None,
    )


def _fill(settings: StationSettings, times: int) -> str:
    """Rows without their photos, as most of an old history is. Gives the id of the large lot."""
    numbers = np.arange(1, PHOTOS * times + 1)
    usual, large = np.split(numbers, [round((1 - LARGE_LOT) * len(numbers))])
    folder = unit_folder(settings, "station") / "history"
    with contextlib.closing(open_history(folder, 10**9, lambda *_, **__: None, list)) as history, history.writing():
        for index, part in enumerate([*np.array_split(usual, LOTS * times - 1), large]):
            lot = OpenLot.named(f"Farm {index}", 1, False, None).snapshot()
            results = [_result(number, lot["id"], lot["name"]) for number in part.tolist()]
            for result in results:
                history.take_over(result)
            ended = None if part is large else results[-1]["time"]
            history.keep_lot(recounted({**lot, "ended": ended}, map(unchanged, results)))
    return lot["id"]


def _timed(port: int, path: str, body: bytes | None = None, headers: dict[str, str] | None = None) -> float:
    with contextlib.closing(http.client.HTTPConnection(HOST, port)) as link:
        start_s = time.perf_counter()
        link.request("POST" if body else "GET", path, body, headers or {"Content-Type": "application/json"})
        if (reply := link.getresponse()).status != 200:
            raise EdgesortError(f"{path}: {reply.read().decode()}")
        while reply.read(1 << 20):
            pass
        return time.perf_counter() - start_s


def requests(folder: Path) -> Iterator[tuple[str, str, float, float]]:
    """Each request, its input, its seconds, and the server's highest memory. A phone grades all the while."""
    tray = cv2.imencode(".jpg", DrawnBelt(20, 0, 100).picture(0, 540))[1].tobytes()
    upload = form_data({"product": "demo", "photo": tray, "lot": ""})
    for times in (1, 10):
        values = {"unit": f"times-{times}", "packs": ["mango", "peanut", "demo"]}
        lot = _fill(StationSettings.model_validate(values), times)
        whole, one = f"{PHOTOS * times:,} photos in {LOTS * times:,} lots", f"{LARGE_LOT * PHOTOS * times:,.0f} photos"
        asked = {
            "/api/history?brief": (whole, None),
            "/api/lots/find?name=farm+1": (whole, None),
            "/api/totals.csv": (whole, None),
            "/api/history.csv": (whole, None),
            "/api/items.csv": (whole, None),
            "/api/lots/ID/sheet.html": (one, None),
            "/api/lots/ID/items.csv": (one, None),
            f"/api/history/20270115T080000Z-{PHOTOS * times}/void": (one, {}),
            "/api/lots/limits": (one, {"lot": lot, "product": "mango", "limits": [0.002, 0.03]}),
        }
        with serving(values, folder) as (port, pid), ThreadPoolExecutor(1) as pool:
            _timed(port, "/api/grade", *upload)
            for path, (size, sent) in asked.items():
                body = None if sent is None else json.dumps(sent).encode()
                answer, peak_mb, waits_s = pool.submit(_timed, port, path.replace("ID", lot), body), 0.0, list[float]()
                while not (waits_s and answer.done()):
                    time.sleep(GAP_S)
                    waits_s.append(_timed(port, "/api/grade", *upload))
                    peak_mb = max(peak_mb, resident_mb(pid))
                    time.sleep(0 if answer.done() else 10 * GAP_S)
                name = "/api/history/ID/void" if path.endswith("void") else path
                yield f"serve: {name}", f"{size}; a grade took up to {max(waits_s):.2f} s", answer.result(), peak_mb

"""Units behind real servers on loopback, packs with known answers, and drawn photos for them."""

import csv
import http.client
import io
import json
import threading
import time
from contextlib import ExitStack, closing
from pathlib import Path
from typing import NamedTuple

import cv2
import numpy as np
import onnx
import pytest

from benchmarks.mosquitto import HOST, until
from benchmarks.page import EndlessCamera, form_data
from edge.capture.frame import Frame
from edge.cli.units import start_unit
from edge.control.line_unit import LineUnit
from edge.control.station_unit import StationUnit
from edge.line.assemble import Options, open_line
from edge.packs.pack import Defects, HandFed, Input, Manifest, Marbling, Pack, Words, load_pack
from edge.settings import LineSettings
from edge.simulator.line import line_values
from edge.station.settings import StationSettings
from edge.station.stand import Stand
from edge.strict import validated
from edge.unit_settings import Web
from edge.web.line_unit import LinePageServer
from edge.web.server import Server
from edge.web.station_page import StationPage
from tests.cli.colours import BGR, GRAPH, write_colour_pack

HEIC = Path(__file__).with_name("turned.heic")  # drawn: a red oval, top left of 160x96, marked to turn clockwise
HOSTILE = ["<img src=x onerror=alert(1)>", '=1+1"\\', "../../up"]
TABLE = 170
MASKS = """
<ir_version: 8, opset_import: ["" : 17]>
masks (uint8[batch, 64, 64, 3] images) => (float[batch, %d, 64, 64] masks) <int64[%d] at = {%s}, float dim = {100}> {
    levels = Cast<to = 1>(images)
    planes = Transpose<perm = [0, 3, 1, 2]>(levels)
    chosen = Gather<axis = 1>(planes, at)
    found = %s(chosen, dim)
    masks = Cast<to = 1>(found)
}
"""


def write_hand_fed(folder, labels, name, masks, **tables):
    """Its scores are the levels of the middle pixel, as the colour pack's are."""
    folder.mkdir()
    graph = GRAPH.replace("16, 16", "64, 64").replace("{8}", "{32}")
    for file, text in {"model.onnx": graph, name: masks}.items():
        onnx.save(onnx.parser.parse_model(text), folder / file)
    spec, hand_fed = Input(width_px=64, height_px=64), HandFed(product=folder.name)
    Pack(folder, Manifest(task="classify", labels=labels, input=spec, hand_fed=hand_fed, **tables)).save()


@pytest.fixture(scope="session")
def packs(tmp_path_factory):
    """Fat is what has green in it. Sound skin is what lacks blue, and a defect what lacks green."""
    folder = tmp_path_factory.mktemp("packs")
    words = Words(product="豆", labels={"blue": "蓝豆", "green": "绿豆", "red": "红豆"})
    manifest = load_pack(write_colour_pack(folder / "beans")).manifest
    Pack(folder / "beans", manifest.model_copy(update={"words": {"zh": words}})).save()
    words = {"en": Words(product="steak", scale="Fat, from least to most", labels={"a": "Lean", "c": "Rich"})}
    write_hand_fed(
        folder / "steak", ["a", "b", "c"], "fat.onnx", MASKS % (1, 1, "1", "Greater"), marbling=Marbling(), words=words
    )
    defects = Defects(limits=[0.02, 0.1])
    write_hand_fed(folder / "fruit", ["P", "1", "2"], "masks.onnx", MASKS % (2, 2, "0, 1", "Less"), defects=defects)
    odd = write_colour_pack(folder / "odd")
    spec = Input(width_px=16, height_px=16, fit="cutout")
    Pack(odd, Manifest(task="classify", labels=HOSTILE, input=spec)).save()
    return [str(folder / name) for name in ("beans", "steak", "fruit", "odd")]


def table():
    return np.full((240, 320, 3), TABLE, np.uint8)


def beans(*colours):
    """In a row, the first centred on (60, 120)."""
    photo = table()
    for index, colour in enumerate(colours):
        cv2.ellipse(photo, (60 + 100 * index, 120), (30, 20), 0, 0, 360, BGR[colour], -1)
    return photo


def steak():
    """Its left half grades as `c` and its right as `a`. Each has flecks of fat."""
    photo = table()
    photo[:, :160], photo[:, 160:] = (20, 20, 200), (200, 20, 20)
    for x in range(20, 320, 40):
        for y in (50, 190):
            cv2.circle(photo, (x, y), 10, (230, 230, 230), -1)
    return photo


def fruit(spot_px=0):
    """A spot of 30 px covers a ninth of it."""
    photo = cv2.circle(table(), (160, 120), 90, (10, 200, 40), -1)
    return cv2.circle(photo, (115, 120), spot_px, (130, 20, 30), -1) if spot_px else photo


def encoded(photo, kind=".png"):
    return cv2.imencode(kind, photo)[1].tobytes()


class Reply(NamedTuple):
    status: int
    headers: http.client.HTTPMessage
    body: bytes

    @property
    def json(self):
        assert self.status == 200, self.body
        return json.loads(self.body)

    @property
    def rows(self):
        return list(csv.DictReader(io.StringIO(self.body.decode("utf-8-sig"))))

    def refused(self, status):
        """The message."""
        assert self.status == status, self.body
        return json.loads(self.body)["error"]


class Client:
    def __init__(self, port):
        self.port, self.url = port, f"http://{HOST}:{port}/"

    def ask(self, method, path, body=None, headers=None):
        with closing(http.client.HTTPConnection(HOST, self.port, timeout=60)) as link:
            link.request(method, path, body, headers or {})
            response = link.getresponse()
            return Reply(response.status, response.headers, response.read())

    def get(self, path, headers=None):
        return self.ask("GET", path, None, headers)

    def post(self, path, **values):
        return self.ask("POST", path, json.dumps(values))

    def grade(self, product, photo, key=None, **fields):
        fields = {"product": product, "photo": photo, **fields}
        fields = {name: encoded(each) if isinstance(each, np.ndarray) else each for name, each in fields.items()}
        body, headers = form_data(fields)
        return self.ask("POST", "/api/grade", body, headers | ({"Idempotency-Key": key} if key else {}))

    def change(self, entry, action, **values):
        """As someone who has seen `entry`."""
        return self.post(f"/api/history/{entry['id']}/{action}", revision=entry.get("revision", 0), **values)

    def correct(self, entry, label, item=0, **values):
        return self.change(entry, "correct", item=item, label=label, **values)

    def start(self, name):
        return self.post("/api/lots/start", name=name).json["id"]

    @property
    def totals(self):
        """By lot and grade."""
        return {
            lot["name"]: {("?" if each["unsure"] else each["label"]): each["items"] for each in lot["totals"]}
            for lot in self.get("/api/lots").json
        }

    @property
    def state(self):
        return self.get("/api/state").json

    @property
    def history(self):
        return self.get("/api/history").json["entries"]


class Scene:
    """A camera that shows `content`: a picture, or an error."""

    def __init__(self):
        self.content, self.shown = table(), 0

    def frames(self, origin_s):
        while True:
            time.sleep(0.02)
            self.shown += 1
            yield Frame.of(time.monotonic() - origin_s, self.content)

    def hold(self, content):
        """For longer than the tests' settling time, even on a loaded machine."""
        self.content, until_frame = content, self.shown + 25
        until(lambda: self.shown > until_frame)


@pytest.fixture
def open_station(packs, tmp_path, stack):
    """Opens a station, and gives a client that also has its parts. `camera=True` gives it a Scene."""

    def opened(camera=False, **values):
        values = {"packs": packs, "backend": "cpu", "web": {"port": 0}} | values
        settings = validated(
            StationSettings, values | ({"camera": {"source": "gst://drawn"}} if camera else {}), "unit"
        )
        own, scene = stack.enter_context(ExitStack()), Scene()
        unit = start_unit(own.enter_context(closing(StationUnit(settings, tmp_path))), tmp_path)
        station, home = unit.station, unit.station.home
        unit.on_state("running")
        stand = own.enter_context(closing(Stand(station, scene))) if camera else None
        server = own.enter_context(closing(Server(settings.web, StationPage(unit, stand), home)))
        client = Client(server.port)
        vars(client).update(station=station, stand=stand, scene=scene, server=server, home=home, close=own.close)
        return client

    return opened


@pytest.fixture
def running_line(tmp_path, stack):
    """The drawn line in real time, on a belt so slow that a loaded machine keeps up."""
    values = line_values()
    values["belt"] = {"speed_mm_s": 40}
    values["ejector"][0]["distance_mm"] = 5000
    settings = validated(LineSettings, values, "line")
    line = stack.enter_context(open_line(settings, tmp_path / "line.toml", Options(), [EndlessCamera(40)]))
    page = LinePageServer(Web(port=0), start_unit(LineUnit(line, tmp_path), tmp_path))
    line.reporter.listeners.append(page)
    thread = threading.Thread(target=line.run)
    thread.start()
    stack.callback(thread.join)
    stack.callback(line.stop)
    client = Client(page.server.port)
    client.line = line
    until(lambda: client.state["state"] == "running")
    return client

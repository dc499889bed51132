import numpy as np
import pytest

from benchmarks.mosquitto import until
from edge.capture.frame import CameraError
from edge.station import stand
from edge.station.settle import Settling
from tests.web.rig import beans, fruit, steak, table

LAMPS = [{"pin": "1", "grades": ["red"]}, {"pin": "2", "grades": ["green", "blue"]}, {"pin": "3", "doubt": True}]


def lit(unit):
    return [output.is_active for output in unit.station.lamps.outputs]


def test_a_scene_is_new_once_when_it_has_come_to_rest():
    def hand(x):
        photo = beans("red")
        photo[:100, x : x + 60] = 60
        return photo

    dusk = [np.maximum(beans("red"), level) - level for level in range(0, 60, 2)]
    scenes = [beans("blue")] * 8 + [hand(x) for x in range(0, 240, 30)] + [beans("red")] * 8
    scenes += [hand(0), hand(90), *[beans("red")] * 8, *dusk, *[table()] * 8]
    settling, rng = Settling(0.45), np.random.default_rng(0)
    seen = [(scene + rng.normal(0, 4, scene.shape)).clip(0, 255).astype(np.uint8) for scene in scenes]
    assert [i for i, scene in enumerate(seen) if settling.is_new(scene, i / 10)] == [21, len(scenes) - 3]


def test_an_item_is_graded_as_it_settles_and_an_empty_table_is_not(open_station):
    unit = open_station(camera=True, trigger={"settle_s": 0.2})
    for scene in (table(), beans("red"), table(), beans("green")):
        unit.scene.hold(scene)
    assert [entry["items"][0]["label"] for entry in unit.history] == ["green", "red"]


def test_a_pin_triggers_and_a_lamp_shows_the_grade(open_station):
    unit = open_station(camera=True, trigger={"pin": "0"}, gpio={"driver": "mock", "lamp_s": 3600}, lamp=LAMPS)
    unit.scene.content = beans("green")
    unit.stand.button.pin.state = False
    assert until(lambda: unit.history)[0]["items"][0]["label"] == "green"
    assert lit(unit) == [False, True, False]
    for photo, lamps in [(beans("red"), [1, 0, 0]), (beans("dull"), [0, 0, 1]), (table(), [0, 0, 1])]:
        unit.grade("beans", photo)
        assert lit(unit) == lamps
    pins = [output.pin for output in unit.station.lamps.outputs]
    unit.close()
    assert not any(pin.state for pin in pins)


def test_a_lamp_goes_out(open_station):
    unit = open_station(gpio={"driver": "mock", "lamp_s": 0.05}, lamp=LAMPS)
    assert unit.grade("beans", beans("red")).json["items"]
    until(lambda: not any(lit(unit)))


def test_the_camera_takes_a_region_and_two_sides(open_station, monkeypatch):
    def take(scene):
        unit.scene.content = scene
        return unit.post("/api/camera/take").json

    unit = open_station(camera=True)
    unit.post("/api/camera/choose", product="steak", region=[0.5, 0, 1, 1])
    assert take(steak())["items"][0]["label"] == "a"
    unit.post("/api/camera/choose", product="fruit")
    assert take(fruit(30)) is None
    assert take(fruit() // 8)["reason_code"] == "dark"
    both = take(fruit())
    assert (both["sides"], both["items"][0]["measures"]["defect_ratio"]) == (2, pytest.approx(1 / 18, abs=0.015))
    assert take(fruit()) is None
    assert "same side" in unit.post("/api/camera/take").refused(400)
    assert unit.post("/api/camera/one-side").json["sides"] == 1
    monkeypatch.setattr(stand, "OTHER_SIDE_S", 0)
    assert [take(fruit()), take(fruit())] == [None, None]
    assert "no first side" in unit.post("/api/camera/one-side").refused(400)


def test_the_cameras_lot_is_never_another_suppliers_by_chance(open_station):
    def take(**values):
        unit.scene.content = beans("red")
        return unit.post("/api/camera/take", **values).json["lot"]

    unit = open_station(camera=True)
    wang, _ = unit.start("Wang"), unit.start("Li")
    assert [take(), take(lot="Li"), take()] == ["Wang", "Li", "Wang"]
    unit.post("/api/lots/end", id=wang)
    assert take() is None
    unit.post("/api/camera/lot", lot="Li")
    unit.start("Zhao")
    unit.close()
    unit = open_station(camera=True)
    assert take() == "Li"


def test_a_dead_camera_is_an_alarm_and_never_an_old_picture(open_station):
    unit = open_station(camera=True)
    until(lambda: unit.get("/api/picture").json)
    unit.scene.content = CameraError("unplugged")
    assert unit.post("/api/camera/take").refused(503) == "unplugged"
    until(lambda: unit.get("/healthz").status == 503 and unit.get("/api/picture").json is None)
    assert unit.history == []
    unit.scene.content = table()
    until(lambda: unit.get("/healthz").status == 200)

import io

import cv2
import numpy as np
import PIL.Image
import pytest
from prometheus_client.parser import text_string_to_metric_families

from benchmarks.mosquitto import HOST, until
from edge.images import ImageError, decode_image, list_images
from tests.web.rig import HEIC, HOSTILE, beans, encoded, fruit, steak, table


def labels(entry):
    return sorted(item["label"] for item in entry["items"])


def centre(item):
    return np.reshape(item["box"], (2, 2)).mean(0)


def test_a_grade_reaches_the_history_the_lot_and_the_broker(open_station, broker, heard):
    unit = open_station(mqtt={"host": HOST, "port": broker.port})
    unit.post("/api/lots/start", name="Stall 4")
    entry = unit.grade("beans", beans("red", "green", "dull")).json
    assert sorted((item["label"], item["unsure"]) for item in entry["items"]) == [
        ("green", False),
        ("red", False),
        ("red", True),
    ]
    assert unit.history == [entry]
    assert (entry["lot"], unit.state["lot"]["items"]) == ("Stall 4", 3)
    assert [record["id"] for record in until(heard.records)] == [item["id"] for item in entry["items"]]


def test_a_refusal_gives_its_reason_and_counts_for_nothing(open_station):
    unit = open_station()
    unit.post("/api/lots/start", name="a")
    photos = [("beans", table()), ("fruit", fruit() // 8), ("fruit", cv2.GaussianBlur(fruit(), (0, 0), 15))]
    entries = [unit.grade(*each).json for each in photos]
    assert [(each["items"], each["reason_code"]) for each in entries] == [
        ([], "no_item"),
        ([], "dark"),
        ([], "blurred"),
    ]
    assert unit.state["lot"]["items"] == 0
    assert [row["refused"] for row in unit.get("/api/history.csv").rows] == ["no_item", "dark", "blurred"]


def test_a_region_and_a_second_side_count(open_station):
    unit = open_station()
    left, right = (unit.grade("steak", steak(), region=part).json["items"][0] for part in ("0,0,.5,1", ".5,0,1,1"))
    assert (left["label"], right["label"], right["box"]) == ("c", "a", [160, 0, 320, 240])
    assert len(right["outlines"]) == 8
    one, both = unit.grade("fruit", fruit(30)).json, unit.grade("fruit", fruit(30), other_side=fruit()).json
    ratios = [each["items"][0]["measures"]["defect_ratio"] for each in (one, both)]
    assert ratios == pytest.approx([1 / 9, 1 / 18], abs=0.015)
    assert decode_image(unit.get(f"/api/history/{both['id']}/other.jpg").body)[120, 115, 1] > 150


def test_a_phones_photo_is_turned_upright_and_stored_without_its_position(open_station):
    unit, file, exif = open_station(), io.BytesIO(), PIL.Image.Exif()
    exif[0x0112], exif[0x8825] = 6, {1: "N", 2: (31.0, 14.0, 0.0)}
    PIL.Image.fromarray(beans("red")[..., ::-1]).save(file, "JPEG", exif=exif)
    entry = unit.grade("beans", file.getvalue()).json
    assert entry["size_px"] == [240, 320]
    assert centre(entry["items"][0]) == pytest.approx([120, 60], abs=3)
    stored = PIL.Image.open(io.BytesIO(unit.get(f"/api/history/{entry['id']}/jpg").body))
    assert (stored.size, dict(stored.getexif())) == ((240, 320), {})


def test_heic_is_read_upright_and_its_damage_is_told(open_station):
    entry = open_station().grade("beans", HEIC.read_bytes()).json
    assert (labels(entry), entry["size_px"]) == (["red"], [96, 160])
    assert centre(entry["items"][0]) == pytest.approx([66, 40], abs=3)
    assert list_images(HEIC.parent) == [HEIC]
    for length in (12, 200, len(HEIC.read_bytes()) - 100):
        with pytest.raises(ImageError):
            decode_image(HEIC.read_bytes()[:length])


@pytest.mark.filterwarnings("ignore::PIL.Image.DecompressionBombWarning")
def test_48_megapixels_are_graded_and_more_than_the_limit_are_not_decoded(open_station):
    unit = open_station()
    photo = encoded(cv2.resize(fruit(30), (8000, 6000), interpolation=cv2.INTER_NEAREST), ".jpg")
    entry = unit.grade("fruit", photo).json
    assert centre(entry["items"][0]) / entry["size_px"] == pytest.approx([0.5, 0.5], abs=0.02)
    claimed = photo.replace(b"\x08\x17\x70\x1f\x40", b"\x08\x27\x10\x27\x10", 1)  # its header now says 10000x10000
    assert "megapixels" in unit.grade("fruit", claimed).refused(400)


def test_bad_requests_are_explained_and_leave_nothing(open_station, caplog):
    unit = open_station()
    for reply, words in [
        (unit.grade("beans", b"hello"), "not a picture"),
        (unit.grade("beans", b""), "not a picture"),
        (unit.grade("beans", encoded(beans("red"))[:200]), "damaged"),
        (unit.grade("beans", table()[:1]), "16 pixels"),
        (unit.grade("bean", table()), "did you mean 'beans'"),
        (unit.grade("beans", "text"), "one file as `photo`"),
        (unit.grade("beans", table(), other_side=table()), "one photo"),
        (unit.grade("steak", steak(), regoin="0,0,1,1"), "did you mean 'region'"),
        *[(unit.grade("steak", steak(), region=bad), "region") for bad in ("1,2", "nan,0,1,1", "0,0,9,9", "0,0,.01,1")],
        (unit.ask("POST", "/api/grade", b"junk", {"Content-Type": "multipart/form-data; boundary=x"}), "form"),
        (unit.ask("POST", "/api/lots/start", b"[" * 3000), "not JSON"),
        (unit.post("/api/lots/start", name="\ud800"), "not JSON"),
        (unit.post("/api/lots/start", name=" "), "printable"),
        (unit.correct({"id": "x"}, "red"), "not in the history"),
    ]:
        assert words in reply.refused(400)
    assert "no lot" in unit.post("/api/lots/end").refused(409)
    assert "multipart" in unit.ask("POST", "/api/grade", encoded(table())).refused(415)
    assert unit.history == []
    assert caplog.text == ""


def test_metrics_keep_names_as_text(open_station):
    unit = open_station()
    unit.grade("odd", beans("green", "green"))
    unit.grade("odd", table())
    families = text_string_to_metric_families(unit.get("/metrics").body.decode())
    samples = [sample[:3] for family in families for sample in family.samples]
    assert ("edgesort_grades_total", {"product": "odd", "label": HOSTILE[1], "unsure": "false"}, 2) in samples
    assert ("edgesort_refusals_total", {"product": "odd", "reason": "no_item"}, 1) in samples
    assert unit.get("/healthz").json == {"ok": True, "state": "running"}

import hashlib
import io
import shutil
import stat
import threading
import zipfile
from concurrent.futures import ThreadPoolExecutor

import cv2
import numpy as np
import pytest
from edge_tools.build.report import REPORT
from edge_tools.fleet.packing import write_archive

from benchmarks.mosquitto import until
from edge.control import archive, pack_store, rollout
from edge.control.trial import PaceTrial
from edge.errors import EdgesortError
from edge.simulator.belt import DrawnBelt
from edge.vision.fit import fit_items
from edge.vision.segment import Segmenter
from tests.control.rig import copy_of_demo, loop


@pytest.fixture
def unbuilt(monkeypatch):
    """For tests of what comes before and after the build."""
    monkeypatch.setattr(pack_store.PackStore, "build", lambda self, pack: None)


@pytest.fixture
def priorities(monkeypatch):
    """Those that builds were to get. At the lowest, one would wait for every other test on a busy machine."""
    asked = []
    monkeypatch.setattr(pack_store.os, "setpriority", lambda _, __, nice: asked.append(nice))
    return asked


@pytest.fixture
def offer(tmp_path, served):
    """Serve a copy of the demo pack; returns the arguments of `rollout`."""

    def offered(name, crops=1, **changes):
        pack = copy_of_demo(tmp_path / name, **changes)
        (pack.folder / "check").mkdir()
        picture = DrawnBelt(3 * crops + 5, 20, 6 * crops + 50).picture(0, 30 * crops + 400)
        for index, crop in enumerate(fit_items(picture, Segmenter(20).find(picture), pack.manifest.input)[:crops]):
            cv2.imwrite(str(pack.folder / f"check/{index}.png"), crop)
        return f"{served}/{name}.zip", write_archive(pack, tmp_path / f"{name}.zip")

    return offered


def zipped(files):
    with zipfile.ZipFile(buffer := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as file:
        for name, data in files.items():
            file.writestr(name, data)
    return buffer


def shelved(running):
    return sorted(path.name for path in running.unit.home.glob("packs/*/*"))


def test_a_pack_is_fetched_built_and_taken_up_without_missing_an_item(start_line, fleet, offer, heard, priorities):
    running = start_line()
    before = heard.status(pack="demo")["pack_sha256"]
    result = fleet("rollout", *offer("second", crops=80, min_score=0.45), "*", "--trial-s", 1)
    assert result.exit_code == 0, result.output
    assert [line.split(": ")[2].partition(";")[0] for line in result.output.splitlines()] == [
        "fetching",
        "building",
        "second runs in shadow beside demo for 1 s of sorting",
        "second is on trial for 1 s of sorting",
        "sorting with second, whose min_score is 0.45",
    ]
    assert heard.status(pack="second", on_trial=False, min_score=0.45)["pack_sha256"] != before
    assert (running.line.inspector.pack.folder / REPORT).is_file()
    assert 19 in priorities
    stats = running.close()
    assert (stats["items"], stats["unseen_mm"]) == (running.camera.loops * len(loop()[0]), 0)
    running = start_line()
    assert running.pack == "second"
    assert fleet("send", "one", "roll-back").exit_code == 0
    heard.status(pack="demo", pack_sha256=before)


@pytest.mark.usefixtures("priorities")
def test_a_pack_that_cannot_be_gated_is_refused(start_line, fleet, offer):
    running = start_line()
    result = fleet("rollout", *offer("thin"), "one")
    assert "failed: the build failed: " in result.output
    assert "too few images" in result.output
    assert (result.exit_code, running.pack, shelved(running)) == (1, "demo", [])


@pytest.mark.usefixtures("unbuilt")
def test_the_rest_follow_only_a_canary_that_kept_the_pack(start_line, fleet, offer):
    lines = [start_line(name) for name in "abc"]
    result = fleet("rollout", *offer("odd", labels=["x", "y", "z"]), "*", "--canary", "b")
    assert "no route for 'x', 'y', 'z'" in result.output
    assert "no other unit was touched" in result.output
    assert not {"default/a", "default/c"} & {line.split(":")[0] for line in result.output.splitlines()}
    result = fleet("rollout", *offer("good"), "*", "--trial-s", 0)
    assert [line.split(":")[0] for line in result.output.splitlines()][:3] == ["default/a"] * 3
    assert [(each.pack, shelved(each)) for each in lines] == [("good", ["good"])] * 3


@pytest.mark.usefixtures("unbuilt")
def test_a_pack_that_fails_on_the_belt_is_dropped_unaided(start_line, fleet, offer, heard, stack, monkeypatch):
    monkeypatch.setattr(rollout, "LIVE_TRIAL_S", 9999)
    monkeypatch.setattr(rollout.Rollout, "_compare", lambda *_: "")
    running = start_line()
    result = stack.enter_context(ThreadPoolExecutor()).submit(fleet, "rollout", *offer("bad"), "one", "--trial-s", 9999)
    heard.status(pack="bad")
    running.line.inspector.task.runner.run = lambda images: np.zeros(0)[1]
    assert "went back from bad to demo: inference failed" in result.result().output
    heard.alarm("rollout")
    heard.status(pack="demo", on_trial=False, state="running")
    running.close()
    assert (start_line().pack, shelved(running)) == ("demo", [])


def test_a_power_cut_at_any_step_starts_on_a_whole_pack(start_line, fleet, offer, heard, tmp_path, monkeypatch, stack):
    def photograph(step):
        with running.unit.journal.store():
            shutil.copytree(running.unit.home, tmp_path / "cuts" / step)

    monkeypatch.setattr(pack_store.PackStore, "build", lambda self, pack: None)
    running = start_line()
    assert fleet("rollout", *offer("old"), "one", "--trial-s", 0).exit_code == 0
    unpack, passed = pack_store.unpack, threading.Event()
    monkeypatch.setattr(pack_store, "unpack", lambda *args: photograph("fetched") or unpack(*args))
    monkeypatch.setattr(pack_store.PackStore, "build", lambda self, pack: photograph("building"))
    monkeypatch.setattr(PaceTrial, "passed", property(lambda self: passed.is_set()))
    result = stack.enter_context(ThreadPoolExecutor()).submit(fleet, "rollout", *offer("new"), "one", "--trial-s", 1)
    heard.status(pack="new", on_trial=True)
    photograph("on trial")
    passed.set()
    assert result.result().exit_code == 0
    photograph("done")
    running.close()
    home = running.unit.home
    for step, pack in [("fetched", "old"), ("building", "old"), ("on trial", "old"), ("done", "new")]:
        shutil.rmtree(home)
        shutil.copytree(tmp_path / "cuts" / step, home)
        running = start_line()
        assert (running.pack, running.unit.alarms) == (pack, [])
        running.close()
    until(lambda: [reply["message"] for reply in heard.of("reply")].count("the unit restarted, and kept its pack") == 3)


def test_a_chosen_pack_that_no_longer_loads_gives_way_until_it_is_rebuilt(start_line, fleet, offer, heard, monkeypatch):
    monkeypatch.setattr(pack_store.PackStore, "build", lambda self, pack: None)
    running = start_line()
    for name in ("old", "new"):
        assert fleet("rollout", *offer(name), "one", "--trial-s", 0).exit_code == 0
    graph = running.line.inspector.pack.folder / "model.onnx"
    running.close()
    whole, built = graph.read_bytes(), threading.Event()
    graph.write_bytes(whole[:100])
    monkeypatch.setattr(pack_store.PackStore, "build", lambda self, pack: built.wait(60) and graph.write_bytes(whole))
    running = start_line()
    assert "went back to old" in heard.alarm("pack")["message"]
    assert running.pack == "old"
    built.set()
    heard.alarm("pack", active=False)
    assert running.pack == "new"


def test_a_switch_can_be_called_off(start_line, fleet, heard, tmp_path, stack):
    running = start_line()
    for name in ("first", "second"):
        copy_of_demo(tmp_path / name)
    assert "no earlier pack" in fleet("send", "one", "roll-back").output
    assert fleet("send", "one", "switch-pack", "first", "--trial-s", 0).exit_code == 0
    assert fleet("send", "one", "min-score", "0.7").exit_code == 0
    heard.status(pack="first", min_score=0.7)
    assert fleet("send", "one", "switch-pack", "second", "--trial-s", 9999, "--wait-s", 1).exit_code == 1
    heard.status(pack="first", shadow_pack="second", on_trial=True)
    assert "another pack is on its way" in fleet("send", "one", "switch-pack", "demo").output
    assert "done: the change of pack was called off" in fleet("send", "one", "roll-back").output
    running.close()
    running = start_line()
    assert (running.pack, running.line.inspector.min_score) == ("first", 0.7)
    running.close()
    assert start_line(product={"pack": "second"}).pack == "second"


def test_a_trial_counts_seconds_with_items_and_fails_on_missed_deadlines():
    def stats(running_s, items, **changes):
        return {"running_s": running_s, "items": items, "dropped_views": 4, "pulses": 0, "late_pulses": 9} | changes

    trial, passed = PaceTrial(2, stats(10, 100)), []
    for each in (stats(11, 150), stats(11, 150), stats(12, 150), stats(13, 151, late_pulses=11)):
        assert trial.failure(each, ["broker"]) is None
        passed.append(trial.passed)
    assert passed == [False, False, False, True]
    assert trial.failure(stats(14, 200, dropped_views=5), []) == "the line fell behind the belt"
    assert trial.failure(stats(14, 200, late_pulses=14, pulses=100), []) == "5 pulses came late"
    assert trial.failure(stats(14, 200, late_pulses=14, pulses=1000), []) is None


def test_a_download_must_match_its_hash_and_its_limit(tmp_path, served, monkeypatch):
    (tmp_path / "a.zip").write_bytes(data := b"x" * 2000)
    packs, right = pack_store.PackStore(tmp_path / "packs", "cpu", threading.Event()), hashlib.sha256(data).hexdigest()
    for name, sha256, limit, told in [
        ("a.zip", "0" * 64, 2000, f"SHA-256 is {right}"),
        ("a.zip", right, 1999, "larger than"),
        ("a.zip", right, 2000, "not a usable zip file"),
        ("none.zip?token=secret", right, 2000, "404: File not found$"),
    ]:
        monkeypatch.setattr(pack_store, "MAX_ARCHIVE_BYTES", limit)
        with pytest.raises(EdgesortError, match=told):
            packs.fetch(f"{served}/{name}", sha256, print)
    assert not list((tmp_path / "packs").iterdir())


LINK = zipfile.ZipInfo("p/link.onnx")
LINK.external_attr = (stat.S_IFLNK | 0o777) << 16
BZIPPED = zipfile.ZipInfo("p/big.onnx")
BZIPPED.compress_type = zipfile.ZIP_BZIP2
NAMES = ["p/../x.onnx", "../x.onnx", "/x.onnx", "p\\..\\x.onnx", "p/check/../../x.png", "q/model.onnx", "p/model.pkl"]
NAMES += ["p/model.pt", "p/run.py", "p/tensorrt/a.engine", "p/model.engine", "p/check/a.engine", LINK, BZIPPED]


@pytest.mark.parametrize("name", NAMES, ids=lambda name: getattr(name, "filename", name))
def test_an_archive_with_anything_else_is_refused_whole(tmp_path, name):
    with pytest.raises(EdgesortError):
        archive.unpack(zipped({"p/pack.toml": "", name: "x"}), tmp_path / "in")
    assert not list(tmp_path.iterdir())


def test_an_archive_cannot_unpack_past_the_limit(tmp_path, monkeypatch):
    monkeypatch.setattr(archive, "MAX_UNPACKED_BYTES", 1000)
    honest = zipped({"p/pack.toml": "", "p/model.onnx": bytes(1_000_000)})
    with pytest.raises(EdgesortError, match="holds more than"):
        archive.unpack(honest, tmp_path)
    lying = honest.getvalue().replace((1_000_000).to_bytes(4, "little"), (500).to_bytes(4, "little"))
    with pytest.raises(EdgesortError, match="not a usable zip"):
        archive.unpack(io.BytesIO(lying), tmp_path)
    assert (tmp_path / "p/model.onnx").stat().st_size <= 500


def test_an_archive_needs_check_images_and_leaves_out_what_was_built(edgesort, tmp_path):
    pack = copy_of_demo(tmp_path / "mine")
    assert "keeps no images" in edgesort("fleet", "pack", pack.folder, tmp_path / "a.zip").output
    for name in ("check/intact/0.png", "tensorrt/a.engine"):
        (pack.folder / name).parent.mkdir(parents=True)
        (pack.folder / name).write_bytes(b"x")
    said = edgesort("fleet", "pack", pack.folder, tmp_path / "a.zip").output
    assert said.strip() == hashlib.sha256((tmp_path / "a.zip").read_bytes()).hexdigest()
    assert zipfile.ZipFile(tmp_path / "a.zip").namelist() == [
        f"mine/{name}" for name in ("check/intact/0.png", "model.onnx", "pack.toml")
    ]

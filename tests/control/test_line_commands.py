import csv
import stat

import cv2
import pytest

from benchmarks.mosquitto import until
from tests.control.rig import ROWS
from tests.line.rig import write_line


def test_a_line_publishes_what_it_sorts(start_line, heard):
    running = start_line()
    until(lambda: heard.of("stats") and heard.records())
    status = heard.status(state="running", pack="demo", backend="cpu", replay=True)
    assert len(status["pack_sha256"]) == 64
    stats = running.close()
    heard.status(state="stopped")
    until(lambda: len(heard.records()) == stats["items"] and heard.of("stats")[-1]["items"] == stats["items"])
    assert heard.records() == running.collected.items
    assert not heard.of("picks")


def test_a_line_with_a_robot_and_no_pins_publishes_picks_and_the_belt(start_line, heard):
    running = start_line(drive=True, ejector=[], gpio=None, robot={"distance_mm": 50_000})
    pick, belt = until(lambda: heard.of("picks"))[0], until(lambda: heard.of("belt"))[0]
    running.close()
    item = next(item for item in running.collected.items if item["id"] == pick["id"])
    assert (pick["label"], pick["replay"]) == (item["label"], True)
    assert belt["speed_mm_s"] == pytest.approx(800, rel=0.02)  # as measured in the pictures
    assert pick["pick_travel_mm"] == pytest.approx(item["along_mm"] + 50_000, abs=0.02)


def test_a_pause_holds_across_a_restart_until_it_is_lifted(start_line, fleet, heard):
    running = start_line()
    assert fleet("send", "one", "pause").output == "default/one: done: paused\n"
    heard.status(state="paused")
    assert not running.line.pulser.ready
    running.close()
    running = start_line()
    assert (running.line.reporter.state, running.collected.items) == ("paused", [])
    assert fleet("send", "default/*", "resume").exit_code == 0
    until(lambda: running.collected.items)
    assert fleet("send", "one", "pause").exit_code == 0
    heard.status(state="paused")
    running.unit.resume()  # as the page at the machine does
    heard.status(state="running")
    running.close()
    running = start_line()
    assert until(lambda: running.line.pulser.ready)


@pytest.mark.parametrize("fault", [False, True])
def test_a_pause_at_the_machine_holds_across_a_restart(start_line, heard, fault):
    running = start_line()
    if fault:
        running.line.report("disk", "full", fault=True)
        heard.status(state="fault")
    running.unit.pause()
    saved = running.unit.home / "choices.toml"
    until(lambda: saved.exists() and "paused = true" in saved.read_text())  # so it holds across a power cut too
    running.close()
    assert start_line().line.reporter.state == "paused"


def test_a_threshold_holds_until_the_settings_file_changes_it(start_line, fleet, heard):
    running = start_line()
    assert fleet("send", "one", "min-score", "1").exit_code == 0
    heard.status(min_score=1)
    until(lambda: sum(item["unsure"] for item in running.collected.items) > 5)
    running.close()
    for product, min_score in [({}, 1), ({"min_score": 0.6}, 0.6), ({}, 0.4)]:
        running = start_line(product=product)
        assert running.line.inspector.min_score == min_score
        running.close()


def test_a_lot_by_command_and_its_export_on_the_unit(start_line, fleet, edgesort, heard, tmp_path):
    running = start_line()
    assert fleet("send", "one", "start-lot", "=1+1").exit_code == 0
    until(lambda: running.unit.lot["items"] > 10)
    assert fleet("send", "one", "end-lot").exit_code == 0
    result = fleet("send", "one", "end-lot")
    assert (result.exit_code, "failed: no lot is open" in result.output) == (1, True)
    assert edgesort("fleet", "lots", write_line(tmp_path, unit="one"), "lots.csv").exit_code == 0
    rows = list(csv.DictReader((tmp_path / "lots.csv").read_text("utf-8-sig").splitlines()))
    until(lambda: heard.records("lots")[1:])  # which follows its items
    counted = sum(len(message["items"]) for message in heard.of("items") if "lot" in message)
    assert ({row["lot"] for row in rows}, sum(int(row["items"]) for row in rows)) == ({"'=1+1"}, counted)


def test_a_snapshot_is_saved(start_line, fleet, tmp_path):
    start_line()
    assert fleet("send", "one", "snapshot").exit_code == 0
    (path,) = tmp_path.glob("snapshot-default-one-*.jpg")
    assert cv2.imread(str(path)).shape == (ROWS, 400, 3)


def test_a_journal_that_fails_drops_ready_while_sorting_goes_on(start_line, heard):
    running = start_line()
    line, journal = running.line, running.unit.journal
    with journal.store() as store:
        store._db.execute("PRAGMA max_page_count = 1")  # SQLite's own full disk
    until(lambda: line.reporter.state == "fault")
    assert "disk is full" in until(lambda: heard.status(state="fault")["alarms"])[0]["message"]
    sorted_before = len(running.collected.items)
    until(lambda: len(running.collected.items) > sorted_before + 20)
    until(lambda: not line.pulser.ready)
    with journal.store() as store:
        store._db.execute("PRAGMA max_page_count = 1000000")
    until(lambda: line.pulser.ready)
    running.close()
    until(lambda: heard.records() == running.collected.items)


def test_mistakes_at_the_command_line_are_named(start_line, fleet, edgesort, tmp_path):
    start_line().close()
    edgesort("fleet", "keys", "other.key")
    for args, told in [
        (["one", "pause"], "not sent, since the unit is stopped"),
        (["two", "pause"], "knows no unit default/two"),
        (["one", "min-score", "2"], "less than or equal to 1"),
        (["one", "min-score", "high"], "not a valid float"),
        (["one", "start-lot"], "takes one value"),
        (["one", "pause", "--key", "none.key"], "none.key: No such file"),
        (["one", "pause", "--key", "mosquitto.conf"], "not an unencrypted Ed25519 private key"),
    ]:
        result = fleet("send", *args)
        assert (result.exit_code > 0, told in result.output) == (True, True), result.output
    start_line()
    assert "refused: it is not signed" in fleet("send", "one", "pause", "--key", "other.key").output


def test_a_key_is_private_and_never_replaced(edgesort, tmp_path):
    first, second = (edgesort("fleet", "keys", tmp_path / "new.key").stdout for _ in range(2))
    assert first == second
    assert first.startswith('command_keys = ["')
    assert stat.S_IMODE((tmp_path / "new.key").stat().st_mode) == 0o600


def test_a_bad_broker_file_is_refused_before_anything_is_written(edgesort, tmp_path):
    line = write_line(tmp_path, mqtt={"host": "localhost", "ca_file": "none.pem"})
    result = edgesort("run", line, "--items", tmp_path / "items")
    assert (result.exit_code, f"{line}: mqtt.ca_file" in result.output) == (1, True)
    assert not (tmp_path / "items").exists()

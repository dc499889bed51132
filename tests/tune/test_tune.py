"""`edgesort tune`, and a line that runs on what it prints."""

import json
import re
import shutil

import cv2
import pytest
import tomli
from edge_tools.fleet.packing import write_archive

from edge.control.archive import unpack
from edge.errors import EdgesortError
from edge.packs.pack import load_pack
from edge.simulator.kernels import write_photos
from tests.line.rig import loaded, sort, write_frames, write_line


@pytest.fixture(scope="module")
def photos(tmp_path_factory):
    write_photos(folder := tmp_path_factory.mktemp("photos"), 30, seed=5)
    return folder


@pytest.fixture
def tuned(edgesort, photos, tmp_path, monkeypatch):
    """The two sets of keys that it prints for a tolerance of 60%."""
    monkeypatch.chdir(tmp_path)
    result = edgesort("tune", "demo", photos, "--keep", "intact", "--tolerance", "60%", "--incoming", "70")
    assert result.exit_code == 0 and "70.0% are defects, as given" in result.stdout
    assert cv2.imread("tune-demo/tradeoff.png") is not None
    return [tomli.loads(text) for text in re.findall(r":\n\n(t\w+ = .*?)\n\n", result.stdout, re.DOTALL)]


def test_a_line_lets_through_what_the_tolerance_allows(tuned):
    fixed, moving = tuned
    assert fixed.keys() == {"thresholds"} and moving["tolerance_pct"] == {"total": 60}
    run = sort([loaded(3, 100, width_px=960)[1]], product=moving)
    assert not run.alarms and run.stats["tolerances"]["total"]["held"]
    assert {item["ejector"] for item in run.items if item["label"] != "intact"} == {None}
    assert {item["reason"] for item in run.items if item["label"] == "broken"} == {"tolerated"}
    assert "tolerances" not in sort([loaded(0.2)[1]], product=fixed).stats


def test_a_line_says_when_a_tolerance_cannot_be_held(tuned, tmp_path):
    path = tmp_path / "tune-demo/sample.json"
    sample = json.loads(path.read_text())
    sample["scores"]["broken"] += sample["scores"]["intact"]  # half of them look perfect
    path.write_text(json.dumps(sample))
    run = sort([loaded(3, 100, width_px=960)[1]], product=tuned[1] | {"tolerance_pct": {"broken": 0.1}})
    alarm = run.alarms[0]
    assert (alarm["code"], alarm["fault"]) == ("tolerance", False) and "can't be held to 0.1%" in alarm["message"]


@pytest.mark.parametrize(
    ("spoil", "keys", "cause"),
    [
        (lambda text: text[:99], {}, "is not a sample"),
        (lambda text: text.replace('"model": "', '"model": "x'), {}, "scored by another model"),
        (lambda text: text.replace('"broken"', '"other"'), {}, "is not a sample"),
        (str, {"sample": "absent.json"}, "No such file"),
        (str, {"thresholds": {"broken": 0.5}}, "leave product.thresholds out"),
        (str, {"unsure": "none"}, "while unsure items join the good ones"),
    ],
)
def test_a_line_refuses_what_it_could_not_hold_a_tolerance_by(tuned, tmp_path, spoil, keys, cause):
    path = tmp_path / "tune-demo/sample.json"
    path.write_text(spoil(path.read_text()))
    with pytest.raises(EdgesortError, match=cause):
        sort([loaded(0.1)[1]], product=tuned[1] | keys)


def film(folder, only=None):
    belt, camera = loaded(1.2, 60)
    if only:
        kinds = [kernel for kernel in belt.kernels if kernel.label == only]
        belt.kernels = [kinds[i % len(kinds)]._replace(top_px=800 + 150 * i, left_px=200) for i in range(20)]
    write_frames(folder, [frame.load() for frame in camera.frames(0)])
    return belt.kernels


def test_recordings_give_the_sample_and_the_incoming_quality(edgesort, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    kernels, counts = (
        film(tmp_path / "mixed"),
        {label: len(film(tmp_path / label, label)) for label in ("intact", "broken")},
    )
    line = write_line(tmp_path, camera={"source": "mixed"}, ejector={"takes": ["broken"]})
    result = edgesort("tune", line, "--class", "intact=intact", "--class", "broken=broken", "--tolerance", "broken=5")
    assert f"{counts['broken']} broken, {counts['intact']} intact" in result.stdout
    assert f"in the {len(kernels)} items recorded" in result.stdout
    assert 'sample = "tune-demo/sample.json"' in result.stdout
    assert "has no sample, so give labelled items" in edgesort("tune", line, "--tolerance", "5").output
    unlabelled = edgesort("tune", line, "--out", "own").stdout
    assert "only the model's own word" in unlabelled and not (tmp_path / "own/sample.json").exists()
    share = float(re.search(r"([\d.]+)% are defects", unlabelled)[1])
    assert share == pytest.approx(100 * sum(each.label == "broken" for each in kernels) / len(kernels), abs=5)
    line = write_line(tmp_path, camera={"source": "mixed"}, product={"sample": "tune-demo/sample.json"})
    assert "| broken | 5% " in edgesort("tune", line, "--tolerance", "broken=5", "--out", "again").stdout


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ([], "--keep: missing"),
        (["--keep", "intact", "--tolerance", "brokn=2"], "did you mean 'broken'"),
        (["--keep", "intact", "--tolerance", "broken=two"], "not a percentage"),
        (["--keep", "intact", "--class", "broken=a.mp4"], "need a line"),
    ],
)
def test_bad_options_are_named(edgesort, photos, options, cause):
    result = edgesort("tune", "demo", photos, *options)
    assert result.exit_code and cause in result.output


def test_a_packs_own_sample_travels_with_it(tuned, photos, tmp_path):
    mine = shutil.copytree(load_pack("demo").folder, tmp_path / "mine")
    shutil.copy("tune-demo/sample.json", mine)
    shutil.copytree(photos, mine / "check")
    write_archive(load_pack(mine), tmp_path / "mine.zip")
    sent = unpack(tmp_path / "mine.zip", tmp_path / "unit")
    assert sort([loaded(0.1)[1]], product={"pack": str(sent), "tolerance_pct": {"total": 2}}).items

"""The README's commands are run as they stand, and every example of settings is checked."""

import re
import shlex
import shutil
import subprocess
import sys
from contextlib import ExitStack, closing, contextmanager
from pathlib import Path
from urllib.request import urlopen

import cv2
import numpy as np
import pytest
import tomli
import torch

from benchmarks.fleet_faults import query
from benchmarks.mosquitto import HOST, Mosquitto, until
from edge.settings import LineSettings
from edge.simulator.belt import DrawnBelt, DrawnCamera
from edge.simulator.kernels import write_photos
from edge.station.settings import StationSettings
from edge.strict import read_toml, validated

ROOT = Path(__file__).resolve().parents[1]
README = (ROOT / "README.md").read_text()
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
COMMANDS = re.findall(r"^edgesort .*", README.partition("```")[2], re.MULTILINE)
MBPOLL = re.findall(r"^mbpoll .*", README, re.MULTILINE)


def examples(text):
    return re.findall(r"```toml\n(.*?)```", text, re.DOTALL)


LINE = examples(README)[0].replace("8080", "0")  # any free port


def words(start):
    [command] = [each for each in COMMANDS if each.startswith(f"edgesort {start}")]
    return shlex.split(command)[1:]


def write_video(name, belt, seconds):
    video = cv2.VideoWriter(name, cv2.VideoWriter.fourcc(*"mp4v"), 30, (960, 540))
    for frame in DrawnCamera(belt, lambda at_s: 800 * at_s, seconds, fps=30).frames(0):
        video.write(frame.load())
    video.release()


@pytest.fixture(scope="module")
def drawn(tmp_path_factory):
    folder = tmp_path_factory.mktemp("plant")
    write_photos(photos := folder / "photos", 60, seed=0)
    (photos / "intact").rename(photos / "good")
    (photos / "skin_damaged").rename(photos / "bad")
    shutil.rmtree(photos / "broken")
    belt = DrawnBelt(150, 150, 1400)
    belt.kernels = [kernel for kernel in belt.kernels if kernel.label != "broken"]
    write_video(str(folder / "belt.mp4"), belt, 2)
    (folder / "line.toml").write_text(LINE)
    return folder, sum(kernel.label != "intact" for kernel in belt.kernels)


@pytest.fixture
def plant(drawn, tmp_path, monkeypatch):
    """A folder with what the README's reader has. Gives the number of bad kernels in the recording."""
    monkeypatch.chdir(shutil.copytree(drawn[0], tmp_path, dirs_exist_ok=True))
    return drawn[1]


@pytest.fixture
def ok(edgesort):
    def run(start, *more):
        result = edgesort(*words(start), *more)
        assert result.exit_code == 0, result.output
        return result.output

    return run


@contextmanager
def running(name, *args):
    command = [sys.executable, "-u", "-m", "edge", *args]
    with Path(f"{name}.log").open("w") as log, subprocess.Popen(command, stdout=log, stderr=log) as process:
        try:
            yield
        finally:
            process.terminate()


def ejected():
    return Path("items.jsonl").read_text().count('"ejector":"reject"')


class PaleSpots(torch.nn.Module):
    """Calls a kernel bad if any patch of it has more green than skin has."""

    def forward(self, planes):
        palest = torch.nn.functional.avg_pool2d(planes[:, 1:2], 2).amax((1, 2, 3))
        return 20 * torch.stack([palest - 0.85, 0.85 - palest], 1)


def test_a_plant_with_photos(plant, ok):
    assert "Accuracy" in ok("train", "--steps", 120, "--batch", 32)
    ok("run", "--fast")
    assert ejected() == pytest.approx(plant, abs=3)
    assert "top speed at this loading" in ok("bench")


def test_a_plant_that_teaches(plant, ok):
    for seed, (name, label) in enumerate({"empty": None, "good": "intact", "bad": "skin_damaged"}.items(), 1):
        belt = DrawnBelt(50 if name == "good" else 300, 150, 600, seed=seed)
        belt.kernels = [kernel for kernel in belt.kernels if kernel.label == label]
        write_video(f"{name}.mp4", belt, 0.8)
    assert "report.html" in ok("teach", "--steps", 80)
    assert not Path("my-pack/belt.onnx").exists()
    ok("run", "--fast")
    assert ejected() == pytest.approx(plant, abs=3)


@pytest.mark.filterwarnings("ignore::DeprecationWarning")
def test_a_plant_with_a_model(plant, ok):
    torch.onnx.export(PaleSpots(), (torch.zeros(1, 3, 64, 64),), "net.onnx", dynamo=False)
    ok("build")
    ok("run", "--fast")
    assert ejected() == pytest.approx(plant, abs=3)


def test_a_manager_with_three_units_and_a_plc(plant, ok, tmp_path, monkeypatch):
    def plc(number):
        return subprocess.check_output(shlex.split(MBPOLL[number].replace("5020", port), comments=True), text=True)

    keys = ok("fleet keys").splitlines()[-1]
    # The lines must outlast the commands, however busy the machine is.
    subprocess.run(shlex.split("ffmpeg -v error -stream_loop 14 -i belt.mp4 -c copy long.mp4"), check=True)
    with ExitStack() as stack:
        broker = stack.enter_context(closing(Mosquitto(tmp_path)))
        tables = examples(README)[1].replace("5020", "0").replace("command_keys = []", f"{keys}\nport = {broker.port}")
        Path("broker.toml").write_text(tables)
        monkeypatch.setenv("EDGESORT_BROKER", "broker.toml")
        stack.enter_context(running("collector", *words("fleet collect")))
        until(lambda: broker.subscribed("edgesort/+/+/lots"))
        slow = LINE.replace("my-pack", "demo").replace('"bad"', '"broken"').replace("800", "80")
        slow = slow.replace("belt.mp4", "long.mp4")
        for unit in ("line-1", "line-2", "line-3"):
            Path(f"{unit}.toml").write_text(slow.replace("line-1", unit).replace("travel", "fps = 3\ntravel") + tables)
            stack.enter_context(running(unit, "run", f"{unit}.toml"))
        until(lambda: len(re.findall(r"line-\d.*running", ok("fleet units"))) == 3)
        port = re.findall(r"Modbus is on \S+ port (\d+)", Path("line-1.log").read_text())[0]
        for write, state in ((1, 2), (2, 1)):
            plc(write)
            until(lambda state=state: f"[0]: \t{state}\n" in plc(0))
        assert "done" in ok("fleet send line-1 start-lot")
        assert "done" in ok("fleet send line-1 end-lot")
        until(lambda: query(tmp_path / "fleet.db", "SELECT 1 FROM lots WHERE revision > 1"))
        until(lambda: len(query(tmp_path / "fleet.db", "SELECT DISTINCT unit FROM items")) == 3)
    ok("fleet lots")
    assert '"line-1","Farm 12"' in Path("lots.csv").read_text()


def test_grading_by_hand(ok, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    cv2.imwrite("photo.jpg", np.full((300, 400, 3), 200, np.uint8))
    assert "can't grade" in ok("grade")
    with running("serve", *words("serve"), "--host", HOST, "--port", "0"):  # a test stays on loopback
        [url] = until(lambda: re.findall(r"The page is at (\S+)\n", Path("serve.log").read_text()))
        with urlopen(f"{url}healthz") as reply:
            assert reply.status == 200


def test_every_command_of_the_readme_is_run_here():
    used = re.findall(r'(?:ok|words)\("([^"]+)"', Path(__file__).read_text())
    assert {shlex.join(words(start)) for start in used} == {shlex.join(shlex.split(each)[1:]) for each in COMMANDS}


@pytest.mark.parametrize("page", [page for page in PAGES if examples(page.read_text())], ids=lambda page: page.name)
def test_example_settings_are_valid(page):
    """A part of a file is tried in the README's line."""
    line = tomli.loads(examples(README)[0])
    for text in examples(page.read_text()):
        part = tomli.loads(text)
        merged = line | part | {"belt": line["belt"] | part.get("belt", {})}
        assert validated(LineSettings, merged, page).unit


def test_the_example_station_is_valid():
    path = ROOT / "examples/field-unit.toml"
    assert validated(StationSettings, read_toml(path), path).camera


@pytest.mark.parametrize("page", [*PAGES, ROOT / "CHANGELOG.md"], ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for path, _, anchor in (link.partition("#") for link in re.findall(r"]\((?!http)([^)]+)\)", page.read_text())):
        target = page.parent / path if path else page
        assert target.exists(), path
        headings = re.findall(r"^#+ (.*)", target.read_text(), re.MULTILINE) if anchor else [""]
        assert anchor in [re.sub(r"[^\w -]", "", each).lower().replace(" ", "-") for each in headings], (path, anchor)

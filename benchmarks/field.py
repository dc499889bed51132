"""`python -m benchmarks field`: the figures of docs/field-packs.md."""

import math
import statistics
import time
from collections import Counter
from collections.abc import Iterator
from contextlib import ExitStack, closing
from pathlib import Path

import click
import cv2
import numpy as np

from edge.errors import EdgesortError
from edge.images import Image, decode_image, list_images, read_image
from edge.packs.marbling import MarblingTask
from edge.packs.pack import load_pack
from edge.packs.task import Task
from edge.packs.tasks import open_task
from edge.vision.masks import disc
from tools.datasets import Classes, class_photos, read_classes
from tools.train.produce.fat import fat_overlap, paler_than_lean
from tools.train.produce.fruit import lift_mango
from tools.train.produce.mango import read_mangoes
from tools.train.produce.masked import read_masked
from tools.train.produce.paper_defects import paper_ratio
from tools.train.produce.sources import calibration_error
from tools.train.produce.stages import score_stages
from tools.train.scenes.camera import filmed, relit
from tools.train.scenes.drawing import draw_backdrop

Graders = dict[str, Task]

SAMPLE = 100  # photos of each kind, for the refusals
UNSPLIT = ("banana-phone", "banana-web", "mango-diseased", "labelimg-samples", "peanut-line-scan", "fruit-rot/images")
PATCH_SHARES = (0.02, 0.05, 0.1, 0.2, 0.35)
PATCH_BGR = (25, 30, 45)
PHONE_PX = (4000, 3000)
TIMINGS = 30


def _stages(data: Path, graders: Graders) -> Iterator[str]:
    for name in ("banana", "beef"):
        labels = graders[name].pack.labels
        val = [photo for photos in class_photos(data / name / "val").values() for photo in photos]
        yield f"{name}:\n{score_stages(graders[name].pack, Classes(labels, read_classes(data / name).train, val))}\n"


def _fat(data: Path, graders: Graders) -> Iterator[str]:
    if not isinstance(beef := graders["beef"], MarblingTask):
        raise EdgesortError(f"the pack {beef.pack.name} does not measure fat")
    held_out = read_masked(data / "pork-marbling")[1]
    for name, find in (("the network", beef.fat), ("a threshold", lambda meat: paler_than_lean(meat)[..., 0] // 255)):
        yield f"{name}: {fat_overlap(find, held_out)}, on {len(held_out)} loins"


def _defects(data: Path, graders: Graders) -> Iterator[str]:
    grader = graders["mango"]
    held_out = read_mangoes(data / "mango-graded", ["P", "1", "2"])[1]
    every = [(mango.grade, read_image(path)) for mango in held_out for path in mango.sides]
    sound = [photo for grade, photo in every if grade == 0]
    diseased = [read_image(path) for path in list_images(data / "mango-diseased")]
    rotten = read_masked(data / "fruit-rot")[1]
    painted = [_painted(photo, share, seed) for seed, photo in enumerate(sound) for share in PATCH_SHARES]

    def pack_ratio(photo: Image) -> float:
        return next((item.measures["defect_ratio"] for item in grader.grade(photo).items), math.nan)

    for name, measure in (("the pack", pack_ratio), ("the paper's method", paper_ratio)):
        bad, best, any_grade, shaded, rot, patched = (
            np.array([measure(photo) for photo in photos])
            for photos in (
                diseased,
                sound,
                [photo for _, photo in every],
                [_shaded(photo) for photo in sound],
                [each.photo for each in rotten],
                [photo for photo, _ in painted],
            )
        )
        yield f"\n{name} (a tie or a refusal counts against it):"
        for kind, others in ((f"{len(best)} of the best grade", best), (f"{len(any_grade)} of any grade", any_grade)):
            yield f"  {len(bad)} diseased above {kind}: {np.mean(bad[:, None] > others):.1%} of pairs"
        yield f"  painted patches: {_errors(patched, [share for _, share in painted])}"
        yield f"  change under a drawn shadow: {_errors(shaded, best)}"
        yield f"  fruit-rot: {_errors(rot, [each.marked.sum() / each.item.sum() for each in rotten])}"


def _retakes(data: Path, graders: Graders) -> Iterator[str]:
    """Whether a mango's score is the chance that another photo of it gets the same grade. The retakes are drawn."""
    rng, answers = np.random.default_rng(0), []
    samples = _samples(data)
    for photo in samples["mango"] + samples["mango-diseased"]:
        scale = rng.uniform(0.8, 1.25)
        again = cv2.resize(np.ascontiguousarray(np.rot90(photo, int(rng.integers(1, 4)))), None, fx=scale, fy=scale)
        first, second = (graders["mango"].grade(each).items for each in (photo, filmed(rng, relit(rng, again, 0.5))))
        answers += [(first[0].score, first[0].label == second[0].label)] if first and second else []
    scores, same = np.array(answers, float).T
    yield (
        f"of {len(same)} retakes, {same.mean():.1%} keep their grade; the mean score is {scores.mean():.1%}, "
        f"and the calibration error {calibration_error(scores, same):.1%}"
    )


def _errors(measured: np.ndarray, true: np.ndarray | list[float]) -> str:
    errors = np.nan_to_num(np.abs(measured - true), nan=1)
    return f"mean error {errors.mean():.4f}, worst {errors.max():.4f}, on {len(errors)}"


def _painted(photo: Image, share: float, seed: int) -> tuple[Image, float]:
    """The photo with a dark disc somewhere on the fruit, and the share of the fruit that it covers."""
    if not (fruit := lift_mango(photo)):
        raise EdgesortError("a photo in mango-graded shows no fruit")
    places = np.argwhere(cv2.erode(fruit.mask, disc(math.sqrt(share * fruit.mask.sum()))))
    y, x = np.random.default_rng(seed).choice(places).tolist()
    radius_px = round(math.sqrt(share * fruit.mask.sum() / math.pi))
    patch = cv2.circle(np.zeros_like(fruit.mask), (x, y), radius_px, 1, cv2.FILLED) & fruit.mask
    return np.where(patch[..., None], np.array(PATCH_BGR, np.uint8), photo), patch.sum() / fruit.mask.sum()


def _shaded(photo: Image) -> Image:
    """The left half has half the light."""
    across = np.linspace(-0.5, 0.5, photo.shape[1])
    return (photo * (0.75 + 0.25 * np.tanh(30 * across))[:, None]).astype(np.uint8)


def _samples(data: Path) -> dict[str, list[Image]]:
    """Photos that their own product's pack was not trained on, but for `banana-phone` and `banana-web`."""
    held_out = read_mangoes(data / "mango-graded", ["P", "1", "2"])[1]
    paths = {
        name: list_images(data / name / "val", recursive=True) for name in ("banana", "beef", "peanut", "shellfish")
    }
    paths["mango"] = [path for mango in held_out for path in mango.sides]
    paths |= {name: list_images(data / name, recursive=True) for name in UNSPLIT}
    return {name: [read_image(path) for path in found[:: -(-len(found) // SAMPLE)]] for name, found in paths.items()}


def _refusals(data: Path, graders: Graders) -> Iterator[str]:
    samples, rng = _samples(data), np.random.default_rng(2**31)
    samples["drawn tables"] = [filmed(rng, draw_backdrop(rng, (224, 224))) for _ in range(SAMPLE)]
    for name, grader in graders.items():
        own = samples[name]
        spoilt = {
            "at a tenth of the light": [photo // 10 for photo in own],
            "blurred by 2% of its side": [cv2.GaussianBlur(p, (0, 0), min(p.shape[:2]) / 50) for p in own],
        }
        yield f"{name} refuses:"
        for kind, photos in (samples | spoilt).items():
            codes = Counter(code for photo in photos if (code := grader.grade(photo).reason_code))
            yield f"  {kind}: {codes.total()} of {len(photos)} {dict(codes) or ''}"


def _speed(data: Path, graders: Graders) -> Iterator[str]:
    """On a photo of the product, enlarged to 12 megapixels and given a sensor's grain."""
    samples, grain = _samples(data), np.random.default_rng(0).integers(0, 9, (*PHONE_PX[::-1], 1), np.uint8)
    for name in ("banana", "beef", "mango"):
        grader = graders[name]
        phone = cv2.add(cv2.resize(samples[name][0], PHONE_PX, interpolation=cv2.INTER_CUBIC), grain.repeat(3, 2))
        jpeg = cv2.imencode(".jpg", phone, [cv2.IMWRITE_JPEG_QUALITY, 92])[1].tobytes()
        times_ms = []
        for _ in range(TIMINGS):
            began_s = time.perf_counter()
            photo = decode_image(jpeg, short_side_px=grader.short_side_px)
            decoded_s = time.perf_counter()
            grade = grader.grade(photo)
            times_ms.append((1000 * (decoded_s - began_s), 1000 * (time.perf_counter() - decoded_s)))
        decoding, grading = map(statistics.median, zip(*times_ms, strict=True))
        answer = grade.reason or grade.items[0].label
        yield f"{name}: {len(jpeg) / 1e6:.1f} MB decoded in {decoding:.1f} ms, graded in {grading:.1f} ms ({answer})"


PARTS = {
    "stages": _stages,
    "fat": _fat,
    "defects": _defects,
    "retakes": _retakes,
    "refusals": _refusals,
    "speed": _speed,
}


@click.command()
@click.argument("data", type=click.Path(exists=True, file_okay=False, path_type=Path))
@click.option("--only", multiple=True, type=click.Choice(list(PARTS)), help="Default: every part.")
@click.option("--banana", default="banana", metavar="PACK")
@click.option("--beef", default="beef", metavar="PACK")
@click.option("--mango", default="mango", metavar="PACK")
@click.option("--peanut", default="peanut", metavar="PACK")
@click.option("--shellfish", default="shellfish-fast", metavar="PACK")
def field(data: Path, only: tuple[str, ...], **names: str) -> None:
    """Score the hand-fed packs on the CPU. DATA holds the public sets that docs/field-packs.md lists."""
    with ExitStack() as stack:
        packs = {product: load_pack(name) for product, name in sorted(names.items())}
        graders = {key: stack.enter_context(closing(open_task(p, "cpu"))) for key, p in packs.items()}
        for part in only or PARTS:
            print(f"\n## {part}\n")
            for line in PARTS[part](data, graders):
                print(line, flush=True)

"""What every training ends with: write the pack, gate it, score it on what was held out, and write its card."""

import logging
import random
import tempfile
from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from itertools import count
from pathlib import Path

import cv2
import onnx

from edge.errors import EdgesortError
from edge.files import write_atomically
from edge.images import Image
from edge.packs.pack import Manifest, Pack, load_pack
from edge.packs.store import CHECK

from ..build.pipeline import build_pack
from ..build.report import REPORT
from ..build.sample import IMAGE_COUNTS
from ..fingerprints import RECORD, record_of
from .export import CARD, write_pack

log = logging.getLogger(__name__)


def finish_pack(
    out: Path,
    manifest: Manifest,
    graph: onnx.ModelProto,
    made_by: str,
    learnt: Sequence[tuple[Path | Image, str]],
    *,
    pictures: Sequence[Path] = (),
    files: Mapping[str, bytes] | None = None,
    adjust: Callable[[Pack], Manifest] | None = None,
    score: Callable[[Pack], str] | None = None,
) -> Pack:
    """`learnt` is what it was trained on, with the labels: photos, or inputs that are already fitted, which
    came from `pictures`.

    `files` are the pack's others, by name. `adjust` sets what can only be measured with the pack, before the gate.
    """
    card = f"# {out.resolve().name}\n\n{made_by}\n"
    pack = write_pack(out, manifest, graph, {CARD: card.encode(), **(files or {})})
    if paths := [*pictures, *(each for each, _ in learnt if isinstance(each, Path))]:
        write_atomically(out / RECORD, record_of(pack, paths).encode())
    if adjust:
        pack = Pack(out, adjust(pack))
        pack.save()
    _gate(pack, learnt)
    pack = load_pack(out.resolve())
    if score:
        figures = score(pack)
        write_atomically(out / CARD, f"{card}\n## On what was held out\n\n{figures}\n".encode())
        print(f"\nOn what was held out:\n\n{figures}")
    print(f"\nWrote the pack {out}")
    return pack


def _gate(pack: Pack, learnt: Sequence[tuple[Path | Image, str]]) -> None:
    """On a folder like the one that a build keeps, whose inputs are not cut out a second time."""
    turns: defaultdict[str, count[int]] = defaultdict(count)
    in_turn = sorted(random.Random(0).sample(learnt, len(learnt)), key=lambda each: next(turns[each[1]]))
    with tempfile.TemporaryDirectory() as work:
        Path(work, REPORT).touch()
        (check := Path(work, CHECK)).mkdir()
        for number, (picture, label) in enumerate(in_turn[: 2 * IMAGE_COUNTS[1]]):
            (folder := check / label.strip(".").replace("/", "")).mkdir(exist_ok=True)
            if isinstance(picture, Path):
                (folder / f"{number:04}{picture.suffix}").symlink_to(picture.resolve())
            else:
                (folder / f"{number:04}.png").write_bytes(cv2.imencode(".png", picture)[1])
        try:
            print(build_pack(pack, check))
        except EdgesortError as error:  # the training is worth keeping
            cause = str(error).replace(str(check), "the training photos")
            log.warning("The pack works, but stays in FP32 until `edgesort build` succeeds: %s", cause)

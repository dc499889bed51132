"""What every classifier recipe ends with: export, build, score on the held-out photos, and write the card."""

import logging
import tempfile
from collections import Counter
from contextlib import closing
from pathlib import Path

from torch import Tensor, nn

from edge.errors import EdgesortError
from edge.files import write_atomically
from edge.packs.pack import Manifest, Pack, load_pack
from edge.packs.tasks import open_task

from ..build.pipeline import build_pack
from ..datasets import Classes, Photo
from ..evaluate.classifier import score_photos
from ..evaluate.metrics import as_markdown
from .export import CARD, export_graph, write_pack

log = logging.getLogger(__name__)


class _Scores(nn.Module):
    """Outputs beyond the labels mean "not the product": they take their share of the softmax, and are dropped."""

    def __init__(self, model: nn.Module, labels: int) -> None:
        super().__init__()
        self.model, self.labels = model, labels

    def forward(self, planes: Tensor) -> Tensor:
        return self.model(planes).softmax(1)[:, : self.labels]


def deliver(model: nn.Module, manifest: Manifest, classes: Classes, out: Path, how: str, *, rgb: bool = True) -> None:
    """`model` gives logits; `how` is the recipe and its options, for the card; `rgb` is as in `export_graph`."""
    graph = export_graph(_Scores(model, len(manifest.labels)), manifest.input, rgb=rgb)
    counts = ", ".join(f"{label} {count}" for label, count in Counter(each.label for each in classes.train).items())
    card = f"# {out.resolve().name}\n\nMade by `edgesort train {how}` from {len(classes.train)} photos: {counts}.\n"
    _build(write_pack(out, manifest, graph, card), classes.train)
    if classes.val:
        pack = load_pack(out.resolve())
        with closing(open_task(pack)) as task:
            report = as_markdown(score_photos(task, classes.val).summary())
        write_atomically(out / CARD, f"{card}\n## On held-out photos\n\n{report}\n".encode())
        print(f"\nOn held-out photos:\n\n{report}")
    print(f"\nWrote the pack {out}")


def _build(pack: Pack, photos: list[Photo]) -> None:
    with tempfile.TemporaryDirectory() as links:  # the user's folder may also hold the held-out photos
        for index, photo in enumerate(photos):
            Path(links, photo.label).mkdir(exist_ok=True)
            Path(links, photo.label, f"{index}{photo.path.suffix}").symlink_to(photo.path.resolve())
        try:
            print(build_pack(pack, Path(links)))
        except EdgesortError as error:  # the training is worth keeping
            cause = str(error).replace(links, "the training photos")
            log.warning("The pack works, but stays in FP32 until `edgesort build` succeeds: %s", cause)

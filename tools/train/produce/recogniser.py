"""Teaching a pack for belts to refuse photos of other products."""

import shutil
from collections.abc import Iterable, Sequence
from contextlib import closing
from pathlib import Path

import tomlkit
import torch
from numpy.random import Generator

from edge.errors import EdgesortError
from edge.files import write_atomically
from edge.images import Image, list_images
from edge.packs.pack import FORMAT, MANIFEST, Recogniser, load_pack
from edge.packs.tasks import open_task
from edge.packs.trays import TrayTask, sample_of
from edge.vision.fit import resized
from edge.vision.segment import find_in_photo

from ...datasets import read_each, read_others, split_folders
from ..export import CARD
from ..names import SMALL_BACKBONE
from ..scenes.drawing import pick
from ..scenes.things import Thing, lift
from .frozen import Alike, Features, Recognising, WithoutColours, learn_product
from .networks import INPUT, as_graph
from .scenes import SIZE, retaken, stage
from .sources import VIEWS, see_others

SIDE_PX = 128
MAX_PHOTOS = 600


def train_recogniser(data: Path, base: str, out: Path, product: str, others: Sequence[Path], seed: int) -> None:
    """A copy of the pack `base` whose graphs, and so whose grades, are as they were."""
    if out.exists():
        raise EdgesortError(f"--out {out}: exists; name a new folder")
    if not (others and product):
        raise EdgesortError("give --product a name, and --others a folder of photos to refuse")
    pack, paths = load_pack(base), list_images(split_folders(data)[0], recursive=True)
    torch.manual_seed(seed)
    features, things = Features(SMALL_BACKBONE, SIDE_PX, INPUT, whole=False), list[Thing]()
    with closing(open_task(pack, "cpu")) as task:
        if not isinstance(task, TrayTask):
            raise EdgesortError(f"--pack {base}: knows its product already; train it again with --others")

        def found_in(photos: Iterable[Image]) -> list[Image]:
            return [resized(crop, *SIZE) for each in photos for crop in sample_of(each, task.unchecked(each).items)]

        own, foreign, mistaken = [], [], []
        for _, photo in read_each(paths[:: 1 + len(paths) // MAX_PHOTOS], Path, "Finding items"):
            own += found_in([photo])
            if task.spec.fit == "cutout":  # its photos have one belt, or none, so the items are also laid on others
                things += [lift(photo, blob.outline) for blob in find_in_photo(photo)[:3]]
        if not own:
            raise EdgesortError(f"{data}: the pack finds no item in these photos")
        for photo in read_others(others, 2 * INPUT.width_px):
            foreign.append(resized(photo, *SIZE))
            mistaken += found_in([photo])[:2]

    def view(_: int, rng: Generator) -> Image:
        if things and rng.random() < 0.6:
            return stage(pick(rng, things), foreign, rng)
        return retaken(pick(rng, own), rng)

    right = [(features.of(own), 0.25), (features.of_views(view, VIEWS // 2, seed), 0.75)]
    wrong = see_others(features, foreign, foreign, seed) + ([(features.of(mistaken), 0.7)] if mistaken else [])
    graph, settings = (
        as_graph(Recognising(WithoutColours(features), learn_product(right, wrong), Alike(1)), 1),
        Recogniser(product=product),
    )

    shutil.copytree(pack.folder, out, copy_function=shutil.copyfile)
    write_atomically(out / settings.graph, graph.SerializeToString())
    document = tomlkit.parse((out / MANIFEST).read_text("utf-8-sig"))
    document.update(format=FORMAT, recogniser=settings.model_dump())
    write_atomically(out / MANIFEST, tomlkit.dumps(document).encode())
    with (out / CARD).open("a", encoding="utf-8") as card:
        card.write(f"\n`{settings.graph}` is by `edgesort train recogniser --seed {seed}`, from {len(own)} items.\n")
    print(f"Wrote the pack {out}")

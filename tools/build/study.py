"""What the user's photos say before a build: whether the source is right, and how its items are framed."""

from pathlib import Path

from edge.packs.pack import MANIFEST, Pack, load_pack
from edge.packs.store import read_reference
from edge.packs.tasks import task_for
from edge.vision.inputs import Framing, Input

from .bare import BareModel
from .examples import read_examples
from .framing import measure_framing
from .hints import Hints
from .pipeline import is_kept_sample
from .truth import check_truth


def study_pack(pack: Pack, images: Path | None) -> list[str]:
    """Notes for the report. A pack that measures the item does not grade by its graph's scores alone."""
    manifest = pack.manifest
    if not images or is_kept_sample(images) or len(task_for(manifest).graphs(manifest)) > 1:
        return []
    return [check_truth(manifest, read_reference(pack), read_examples(images, manifest))]


def study_import(
    pack: Pack, graph: bytes, images: Path | None, model: BareModel, flags: Hints
) -> tuple[Pack, list[str]]:
    """The pack with its framing, and notes for the report."""
    manifest, framing, shows_items = pack.manifest, None, not task_for(pack.manifest).gives_boxes
    notes = [_feeding(manifest.input, model, flags)]
    if model.was_fp16:
        notes.append("The model is FP16. It was widened to FP32, which loses nothing, and that is the source here.")
    if images and not is_kept_sample(images):
        examples = read_examples(images, manifest)
        notes.append(check_truth(manifest, graph, examples, (model, flags)))
        framing = measure_framing(examples) if shows_items else None
    elif ((earlier := images.parent if images else pack.folder) / MANIFEST).is_file():
        framing = load_pack(earlier).manifest.input.framing  # the images that it kept are cropped, and can't tell
    if not shows_items:
        return pack, notes
    spec = manifest.input.model_copy(update={"framing": framing})
    return Pack(pack.folder, manifest.model_copy(update={"input": spec})), [*notes, _on_a_belt(framing)]


def _feeding(spec: Input, model: BareModel, flags: Hints) -> str:
    size, middle = f"{spec.width_px}x{spec.height_px}", f", and the middle {spec.width_px}x{spec.height_px} is kept"
    resize = "x".join(map(str, spec.resize_px)) if spec.resize_px else size
    how = {"stretch": "stretched to", "crop": "scaled to cover", "letterbox": "scaled and padded to"}[spec.fit]
    note = f"A photo is {how} {resize} ({spec.resample}){middle if spec.fit == 'crop' or spec.resize_px else ''}."
    if model.sources:
        note += f" Read from {' and '.join(model.sources)}."
    if not (model.stated.fit or flags.fit or flags.resize_px):
        note += " If it was trained on a photo's middle, as with torchvision's Resize and CenterCrop, give --resize."
    return note


def _on_a_belt(framing: Framing | None) -> str:
    if not framing:
        return "On a belt, an item is shown whole in its box, since these photos don't show one on a plain ground."
    turned = "as it lies" if framing.angle_deg is None else "turned as they lie"
    note = f"On a belt, an item is shown alone, {turned}, at the size and place and on the ground that the photos have."
    return note + " A fixed camera seems to have taken them, so a small item is shown small." * bool(framing.usual_px)

"""`python -m benchmarks build`: how much faster than its source a built ResNet-18 runs on the CPU."""

import tempfile
import warnings
from contextlib import closing
from pathlib import Path

import click
import numpy as np
import onnxruntime

from edge.errors import EdgesortError
from edge.images import Image, list_images, read_image
from edge.packs.pack import Input, Pack, load_pack
from edge.packs.tasks import open_task
from edge.progress import track
from edge.vision.fit import fit_picture
from tools.build.bare import BareModel, Hints
from tools.build.pipeline import Settings, build_pack
from tools.build.timing import time_ms

SPEC = Input(width_px=224, height_px=224)
MEAN, STD = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)
BATCH = 16


@click.command()
@click.argument("data", type=click.Path(path_type=Path))
@click.option("--model", type=click.Path(path_type=Path), help="Keep the fine-tuned ONNX file here, and reuse it.")
def build(data: Path, model: Path | None) -> None:
    """Fine-tune ResNet-18 on DATA/train, build it, and compare it with plain onnxruntime on DATA/val."""
    labels = sorted({path.parent.name for path in list_images(data / "train", recursive=True)})
    images, truth = _load(data / "val", labels)
    with tempfile.TemporaryDirectory() as scratch:
        model = model or Path(scratch, "resnet18.onnx")
        if not model.exists():
            _fine_tune(*_load(data / "train", labels), len(labels), model)
        manifest, reference = BareModel(model).convert(Hints(labels, MEAN, STD))
        report = build_pack(
            Pack(Path(scratch, "pack"), manifest), data / "train", Settings(backend="cpu"), reference=reference
        )
        print(f"{report}\n")
        session = onnxruntime.InferenceSession(model, providers=["CPUExecutionProvider"])
        with closing(open_task(load_pack(Path(scratch, "pack")), "cpu")) as task:
            source = np.array([session.run(None, {"x": _scaled(image[None])})[0].argmax() for image in images])
            built = task.answer(images)["scores"].argmax(1)
            feed = {"x": _scaled(images[:1])}  # the source's time leaves its scaling out, and ours includes it
            source_ms, built_ms = time_ms([lambda: session.run(None, feed), lambda: task.answer(images[:1])], 31, 0.2)
    print(f"FP32 source: {source_ms:.2f} ms an image, {np.mean(source == truth):.1%} right on {len(truth)} val images")
    print(f"Built pack:  {built_ms:.2f} ms an image, {np.mean(built == truth):.1%} right")
    print(f"{source_ms / built_ms:.2f} times as fast, with the same label on {np.mean(source == built):.1%}")


def _load(folder: Path, labels: list[str]) -> tuple[Image, np.ndarray]:
    paths = [path for path in list_images(folder, recursive=True) if path.parent.name in labels]
    if not paths:
        raise EdgesortError(f"{folder}: no images in folders named after the classes")
    images = [fit_picture(read_image(path), SPEC)[0] for path in track(paths, "Reading images")]
    return np.stack(images), np.array([labels.index(path.parent.name) for path in paths])


def _scaled(images: Image) -> np.ndarray:
    return ((images[..., ::-1] / 255 - MEAN) / STD).transpose(0, 3, 1, 2).astype(np.float32, order="C")


def _fine_tune(images: Image, truth: np.ndarray, classes: int, path: Path) -> None:
    """One pass over the images, with every layer free."""
    import timm
    import torch

    torch.manual_seed(0)
    net = timm.create_model("resnet18.a1_in1k", pretrained=True, num_classes=classes)
    steps = np.array_split(np.random.default_rng(0).permutation(len(images)), max(1, len(images) // BATCH))
    optimizer = torch.optim.AdamW(net.parameters())
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimizer, 1e-3, total_steps=len(steps))
    for step in track(steps, "Fine-tuning"):
        optimizer.zero_grad()
        logits = net(torch.from_numpy(_scaled(images[step])))
        torch.nn.functional.cross_entropy(logits, torch.from_numpy(truth[step])).backward()
        optimizer.step()
        schedule.step()
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        torch.onnx.export(net.eval(), (torch.from_numpy(_scaled(images[:1])),), path, input_names=["x"], dynamo=False)

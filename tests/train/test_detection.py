import cv2
import numpy as np
import onnx
import pytest
import timm
import torch
from edge_tools.labels.folder import read_labelled
from edge_tools.train.detection.backbone import FusedBackbone
from edge_tools.train.detection.design import BACKBONES, DetectorDesign
from edge_tools.train.detection.loop import Training
from edge_tools.train.detection.losses import Truth
from edge_tools.train.detection.models import build_model
from edge_tools.train.detection.pipeline import export_detector
from edge_tools.train.detection.scenes import DetectorScenes
from edge_tools.train.detection.sizing import input_size, tile_side
from edge_tools.train.detection.stock import load_stock
from edge_tools.train.scenes.canvas import Canvas, Lighting, placement
from edge_tools.train.scenes.things import NOT_PRODUCT, Thing

from edge.inference.cpu import CpuRunner
from edge.packs.pack import Input, load_pack
from edge.vision.boxes import iou
from tests.build import rtx
from tests.labels.files import labelme, write

SIZE = (96, 64)
QUICK = ("--size", *SIZE, "--batch", 2)
SQUARE = np.array([[0, 0], [20, 0], [20, 20], [0, 20]], np.float32)


@pytest.fixture(autouse=True)
def offline_and_on_one_thread(monkeypatch):
    """No ImageNet download; and on a busy machine, torch's threads mostly wait for each other."""
    create, threads = timm.create_model, torch.get_num_threads()
    monkeypatch.setattr(timm, "create_model", lambda name, pretrained, **rest: create(name, **rest))
    torch.manual_seed(0)
    torch.set_num_threads(1)
    yield
    torch.set_num_threads(threads)


@pytest.fixture
def data(tmp_path):
    """White ovals on black, under two names."""
    for number in range(6):
        outline = cv2.ellipse2Poly((60 + 15 * number, 50), (36, 20), 30 * number, 0, 360, 10)
        write(tmp_path / f"data/{number}.json", labelme([(["扇贝", "[b]"][number % 2], "polygon", outline.tolist())]))
        picture = cv2.fillPoly(np.zeros((100, 200, 3), np.uint8), [outline], (255, 255, 255))
        cv2.imwrite(str(tmp_path / f"data/{number}.png"), picture)
    return tmp_path / "data"


@pytest.mark.parametrize(("backbone", "two_stage"), [("densenet121", True), ("mobilenetv4", False)])
def test_the_export_builds_in_tensorrt_and_matches_pytorch(backbone, two_stage):
    model = build_model(DetectorDesign(backbone, two_stage, SIZE, 1, 1), 3, 5)
    images = np.random.default_rng(0).integers(0, 256, (4, *SIZE[::-1], 3), np.uint8)
    rgb = torch.from_numpy(images).flip(-1).permute(0, 3, 1, 2) / 255
    with torch.no_grad():
        for weights in model.parameters():
            if weights.ndim > 1:  # so that the heads' outputs depend on the picture
                torch.nn.init.normal_(weights, std=weights[0].numel() ** -0.5)
        torch.optim.swa_utils.update_bn([rgb], model)
        boxes, scores = (each[0].numpy() for each in model.eval()(rgb[:1]))

    graph = export_detector(model, Input(width_px=SIZE[0], height_px=SIZE[1]))

    assert "RoiAlign" not in {node.op_type for node in graph.graph.node}
    assert rtx.builds(graph)
    outputs = CpuRunner(graph.SerializeToString(), 1).run(images[:1])
    overlap = iou(boxes, outputs["boxes"][0])
    assert np.median(overlap.max(1)) > 0.99
    assert overlap.max(1).min() > 0.85  # a random network magnifies the rounding of its stored weights
    assert scores.std() > 0.002
    assert np.mean(np.isclose(outputs["scores"][0][overlap.argmax(1)], scores, rtol=0.1)) > 0.9


def test_densenet_keeps_its_four_blocks_and_its_arithmetic():
    stock = timm.create_model(BACKBONES["densenet121"], False, features_only=True, out_indices=(1, 2, 3, 4)).eval()
    torch.manual_seed(0)
    images = torch.rand(1, 3, 64, 64, generator=torch.Generator())
    ours = FusedBackbone("densenet121", 16, False).body(images)
    assert [level.shape[1] for level in ours] == [256, 512, 1024, 1024]
    torch.testing.assert_close(ours, stock(images), atol=1e-4, rtol=1e-3)


@pytest.mark.parametrize("two_stage", [True, False])
def test_a_detector_learns_where_and_what_an_item_is(two_stage):
    model = build_model(DetectorDesign("mobilenetv4", two_stage, (64, 64), 1, 2), 2, 1).train()
    images = 0.1 * torch.rand(3, 3, 64, 64)
    images[0, 0, 8:40, 4:28] = images[1, 1, 30:56, 24:60] = 1
    truth = Truth(
        torch.tensor([[[4.0, 8, 28, 40]], [[24, 30, 60, 56]], [[0, 0, 0, 0]]]), torch.tensor([[0], [1], [-1]])
    )
    optimizer = torch.optim.Adam(model.parameters(), 1e-3)
    for _ in range(50):
        optimizer.zero_grad()
        model.loss(images, truth).backward()
        optimizer.step()
    boxes, scores = (each.detach().numpy() for each in model(images))
    for index in (0, 1):
        row, kind = np.unravel_index(scores[index].argmax(), scores[index].shape)
        assert kind == index
        assert iou(boxes[index, [row]], truth.boxes[index].numpy()) > 0.7
    assert scores[2].max() < 0.4 < scores[:2].max((1, 2)).min()


def paste(canvas, kind, x, y, max_cover=1):
    thing = Thing(np.full((20, 20, 3), 255, np.uint8), SQUARE, kind)
    return canvas.paste(thing, placement(SQUARE[0], np.array([x, y]), 1, 0, False), max_cover)


def test_boxes_are_of_what_stays_in_view():
    canvas = Canvas(np.zeros((100, 100, 3), np.uint8), Lighting())
    assert paste(canvas, 0, 10, 10)
    assert not paste(canvas, NOT_PRODUCT, 22, 10, max_cover=0.1)
    assert paste(canvas, NOT_PRODUCT, 22, 10)
    assert paste(canvas, 1, 90, 50)
    assert paste(canvas, 2, 50, 98)
    kinds, boxes = zip(*canvas.truth(), strict=True)
    assert kinds == (0, 1)
    np.testing.assert_allclose(boxes, [[10, 10, 22, 30], [90, 50, 100, 70]], atol=1)


def test_a_turned_item_s_box_fits_its_pixels(data):
    thing = load_stock(read_labelled(data).train, ["扇贝", "[b]"], [], SIZE).things[0][0]
    for angle_deg in range(0, 360, 50):
        canvas = Canvas(np.zeros((100, 100, 3), np.uint8), Lighting())
        canvas.paste(thing, placement(thing.outline.mean(0), np.array([50, 50]), 0.8, angle_deg, True))
        x, y, width, height = cv2.boundingRect((canvas.pixels[..., 0] > 127).astype(np.uint8))
        np.testing.assert_allclose(canvas.truth()[0][1], [x, y, x + width, y + height], atol=1.3)


def test_a_step_always_gives_the_same_scenes(data):
    stock = load_stock(read_labelled(data).train, ["扇贝", "[b]"], [data], SIZE)
    scenes = DetectorScenes(stock, DetectorDesign("mobilenetv4", False, SIZE, 1, 60))
    images, boxes, classes = scenes[3]
    assert np.array_equal(scenes[3][0], images)
    assert not np.array_equal(scenes[4][0], images)
    assert set(classes.flat) == {-1, 0, 1}
    assert boxes.min() > -0.01
    assert (boxes < np.array(SIZE * 2) + 0.01).all()


def test_small_items_get_a_larger_input_and_are_learnt_from_tiles(tmp_path):
    picture = np.zeros((600, 1000, 3), np.uint8)
    picture[200:260, 700:750] = 255
    cv2.imwrite(str(tmp_path / "a.png"), picture)
    write(tmp_path / "a.json", labelme([("nut", "rectangle", [[700, 200], [750, 260]])], size=(1000, 600)))
    photos = read_labelled(tmp_path).train
    size = input_size(photos)
    assert (size, tile_side(photos, size), tile_side(photos, (416, 320))) == ((864, 544), 160, None)
    design = DetectorDesign("mobilenetv4", False, size, 1, 6, tile_px=160)
    images, boxes, classes = DetectorScenes(load_stock(photos, ["nut"], [], size), design)[0]
    assert images.shape[1:3] == (320, 320) and (classes == 0).sum() > 12
    middles = [
        images[i, int(boxes[i, j, 1::2].mean()), int(boxes[i, j, ::2].mean())] for i, j in np.argwhere(classes == 0)
    ]
    assert np.quantile(middles, 0.1) > 80


def test_an_interrupted_training_resumes_and_gives_a_pack(edgesort, data, tmp_path, monkeypatch):
    learn, steps = Training._learn, []

    def interrupted_once(training, loss):
        steps.append(training.step)
        if len(steps) == 3:
            raise KeyboardInterrupt
        return learn(training, loss)

    monkeypatch.setattr(Training, "_learn", interrupted_once)
    command = ("train", "detector", data, "--out", tmp_path / "pack", "--steps", 4, "--length-mm", 20, 90, *QUICK)
    assert edgesort(*command).exit_code == 1
    assert not (tmp_path / "pack").exists()
    assert "unfinished training" in edgesort(*command, "--size", 64, 64).output

    result = edgesort(*command)

    assert result.exit_code == 0
    assert steps == [0, 1, 2, 2, 3]
    assert sorted(path.name for path in tmp_path.glob("pack*")) == ["pack"]
    pack = load_pack(tmp_path / "pack")
    assert (pack.labels, pack.manifest.item.max_length_mm) == (["[b]", "扇贝"], 90)
    assert "| [b] " in result.output
    assert "leave out the 4 pictures" in edgesort("eval", pack.folder, data, "--out", tmp_path / "report").stdout


def test_the_paper_s_baseline_trains_on_real_labelimg_files(edgesort, shared, tmp_path):
    options = ("--backbone", "resnet50", "--nms", "hard", "--minutes", 1e-6, *QUICK)
    result = edgesort("train", "shellfish", shared / "data/labelimg-samples", "--out", tmp_path / "pack", *options)
    assert result.exit_code == 0
    manifest = load_pack(tmp_path / "pack").manifest
    assert (manifest.labels, manifest.suppression.method) == (["cockle", "tuatua"], "hard")
    assert "TopK" in {node.op_type for node in onnx.load(tmp_path / "pack/model.onnx").graph.node}


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        (("--size", 100, 64), "multiples of 32"),
        (("--length-mm", 9, 3), "must be less than"),
        (("--others", "nowhere"), "nowhere: no such folder"),
        (("--out", __file__), "is not a pack"),
    ],
)
def test_mistakes_are_refused_before_training(edgesort, data, tmp_path, options, cause):
    result = edgesort("train", "shellfish", data, "--out", tmp_path / "pack", *options)
    assert result.exit_code != 0
    assert cause in result.output


def test_missing_imagenet_weights_are_explained(edgesort, data, tmp_path, monkeypatch):
    def unreachable(*args, **options):
        raise FileNotFoundError

    monkeypatch.setattr(timm, "create_model", unreachable)
    assert "connect to the internet once" in edgesort("train", "shellfish", data, "--out", tmp_path / "pack").output

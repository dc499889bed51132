"""From bare exports to packs."""

import warnings

import numpy as np
import onnx
import onnxruntime
import pytest
from edge_tools.build.graph import MAX_MODEL_MB
from edge_tools.build.hints import Hints
from edge_tools.build.lint import lint

from edge.inference.cpu import CpuRunner
from edge.packs.pack import ItemSize, Pack, load_pack
from tests.build import models
from tests.build.models import BARE, HEIGHT, LABELS, WIDTH, classifier, import_model

MEAN, STD = (0.5, 0.4, 0.3), (0.2, 0.3, 0.4)
IMAGES = models.pictures(5)
RGB = IMAGES[..., ::-1].transpose(0, 3, 1, 2).astype(np.float32) / 255
NHWC = {"given": f"float[N,{HEIGHT},{WIDTH},3] images", "before": "x = Transpose<perm=[0,3,1,2]>(images)"}


def run(model, values):
    session = onnxruntime.InferenceSession(model.SerializeToString())
    return session.run(None, {session.get_inputs()[0].name: values.astype(np.float32)})


def imported(tmp_path, model, hints, **options):
    onnx.save(model, tmp_path / "model.onnx", **options)
    manifest, graph = import_model(tmp_path / "model.onnx", hints)
    onnx.checker.check_model(graph, full_check=True)
    return manifest, onnx.load_from_string(graph), CpuRunner(graph).run(IMAGES)


@pytest.mark.parametrize(
    "form",
    [
        {},
        {"batch": 1},
        {"batch": 4},
        {"opset": 11},
        {"after": "scores = Softmax(logits)"},
        {"after": "y = LogSoftmax(logits)"},
        {"given": "float[N,3,H,W] x"},
        NHWC | {"given": "float[N,H,W,C] images"},
        NHWC | {"after": "y = Softmax(logits)"},
    ],
    ids=str,
)
def test_every_form_of_classifier_gives_the_same_probabilities(tmp_path, form):
    hints = Hints(LABELS, MEAN, STD, (WIDTH, HEIGHT))
    _, graph, got = imported(tmp_path, classifier(**form), hints, save_as_external_data=True, location="weights")
    powers = np.exp(run(classifier(), (RGB - np.reshape(MEAN, (3, 1, 1))) / np.reshape(STD, (3, 1, 1)))[0])
    np.testing.assert_allclose(got["scores"], powers / powers.sum(1, keepdims=True), rtol=1e-3, atol=1e-7)
    assert graph.graph.input[0].type.tensor_type.shape.dim[0].dim_param
    assert lint(graph) == []


def test_a_batch_that_cannot_be_freed_stays_fixed(tmp_path):
    model = classifier(batch=2, after="y = Add(logits, zeros)", extra={"zeros": np.zeros((2, 3))})
    _, graph, got = imported(tmp_path, model, Hints(LABELS, (0,), (1,)))
    assert graph.graph.input[0].type.tensor_type.shape.dim[0].dim_value == 2
    assert list(got["scores"].argmax(1)) == [0, 1, 2, 0, 1]


def test_bgr_and_grey_inputs(tmp_path):
    _, _, got = imported(tmp_path, classifier(), Hints(LABELS, (0, 0, -9), (1,), bgr=True))
    assert set(got["scores"].argmax(1)) == {0}  # blue, whose mean was given last, is the model's first channel
    grey = classifier(
        given=f"float[N,1,{HEIGHT},{WIDTH}] g", before="x = Concat<axis=1>(g, g, g)", after="y = Sigmoid(logits)"
    )
    _, _, got = imported(tmp_path, grey, Hints(LABELS, (0,), (1,)))
    luma = np.einsum("nchw,c->nhw", RGB, [0.299, 0.587, 0.114])[:, None]
    np.testing.assert_allclose(got["scores"], run(grey, luma)[0], rtol=1e-4)


@pytest.mark.parametrize("last", ["Sigmoid", "Identity"])
def test_one_output_is_the_second_of_two_classes(tmp_path, last):
    model = classifier(after=f"z = MatMul(logits, red)\ny = {last}(z)", gives=1, extra={"red": [[1.0], [-1.0], [-1.0]]})
    scores = imported(tmp_path, model, Hints(["other", "red"], (0,), (1,)))[2]["scores"]
    assert list(scores.argmax(1)) == [1, 0, 0, 1, 0]
    np.testing.assert_allclose(scores.sum(1), 1, rtol=1e-5)


def yolo(table, before="", task="detect"):
    """Gives `table` whatever it sees, with the metadata that Ultralytics writes."""
    model = models.parse(
        f"""(float[1,3,{HEIGHT},{WIDTH}] images) => (float[1,A,B] output0) {{
            top = ReduceMax<keepdims=0>(images)
            nothing = Sub(top, top)
            {before or "rows = Identity(table)"}
            output0 = Add(rows, nothing)
        }}""",
        table=np.array([table], float),
        two=[2],
    )
    onnx.helper.set_model_props(model, {"names": "{0: 'clam', 1: 'conch, large'}", "stride": "32", "task": task})
    return model


@pytest.mark.parametrize(
    "model",
    [
        yolo(np.transpose([[10, 8, 4, 6, 0, 0.8]] * 9)),
        yolo([[10, 8, 4, 6, 0.8, 0, 1]] * 9),
        yolo([[8, 5, 12, 11, 0.8, 1]] * 9, "rows, at = TopK<axis=1>(table, two)"),
    ],
    ids=["v8", "v5", "end-to-end"],
)
def test_yolo_exports(tmp_path, model):
    manifest, _, got = imported(tmp_path, model, Hints())
    assert (manifest.task, manifest.labels, manifest.input.fit) == ("detect", ["clam", "conch, large"], "letterbox")
    np.testing.assert_allclose(got["boxes"][4, 1], [8, 5, 12, 11])
    np.testing.assert_allclose(got["scores"][4, 1], [0, 0.8])


def test_torchvision_faster_rcnn_runs_on_the_cpu_and_the_way_to_tensorrt_is_named(edgesort, tmp_path, images):
    import torch
    from torchvision.models.detection import FasterRCNN, faster_rcnn, rpn
    from torchvision.ops import MultiScaleRoIAlign

    torch.manual_seed(0)
    backbone = torch.nn.Conv2d(3, 8, 4, 4)
    backbone.out_channels = 8
    net = FasterRCNN(
        backbone,
        min_size=HEIGHT,
        max_size=WIDTH,
        rpn_anchor_generator=rpn.AnchorGenerator(((8,),), ((1.0,),)),
        box_roi_pool=MultiScaleRoIAlign(["0"], 2, 2),
        box_head=faster_rcnn.TwoMLPHead(32, 16),
        box_predictor=faster_rcnn.FastRCNNPredictor(16, 4),
    ).eval()
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        torch.onnx.export(
            net, ([torch.from_numpy(RGB[0].copy())],), tmp_path / "rcnn.onnx", opset_version=11, dynamo=False
        )
    command = ["build", tmp_path / "rcnn.onnx", "--images", images, "--labels"]
    assert "has 3 classes, but --labels lists 2" in edgesort(*command, "a,b").output
    assert edgesort(*command, "a,b,c", "--precision", "fp16").exit_code == 1
    result = edgesort(*command, "background,a,b,c")
    assert result.exit_code == 0
    assert "can't suit TensorRT" in result.stdout and "edgesort train shellfish" in result.stdout
    [wanted] = net(torch.from_numpy(RGB[1:2].copy()))
    got, count = CpuRunner(tmp_path / "rcnn/model.onnx").run(IMAGES[1:2]), len(wanted["boxes"])
    assert count > 5 and not got["scores"][0, count:].any()
    np.testing.assert_allclose(got["boxes"][0, :count], wanted["boxes"].detach(), atol=1e-3)
    assert list(got["scores"][0, :count].argmax(1) + 1) == wanted["labels"].tolist()


def test_one_command_makes_a_pack_and_a_second_keeps_its_item_sizes(edgesort, tmp_path, images):
    onnx.save(classifier(), tmp_path / "net.onnx")
    (tmp_path / "labels.txt").write_bytes("\ufeffred\r\ngreen\r\n[b]蓝\r\n\r\n".encode())
    assert (
        edgesort(
            "build", tmp_path / "net.onnx", "--images", images, *BARE, "--labels", tmp_path / "labels.txt"
        ).exit_code
        == 0
    )
    pack, item = load_pack(tmp_path / "net"), ItemSize(min_length_mm=5, max_length_mm=9)
    assert pack.labels == ["red", "green", "[b]蓝"]
    Pack(pack.folder, pack.manifest.model_copy(update={"item": item})).save()
    assert (
        edgesort("build", tmp_path / "net.onnx", "--images", images, *BARE, "--labels", "red, green, blue").exit_code
        == 0
    )
    assert load_pack(tmp_path / "net").manifest.item == item


def with_side_file(path, keep_bytes):
    onnx.save(classifier(), path, save_as_external_data=True, location="weights")
    side = path.with_name("weights")
    side.write_bytes(side.read_bytes()[:keep_bytes]) if keep_bytes else side.unlink()


def oversized(path):
    with path.open("wb") as file:
        file.truncate((MAX_MODEL_MB << 20) + 1)


@pytest.mark.parametrize(
    ("model", "options", "cause"),
    [
        (lambda path: None, BARE, "No such file"),
        (lambda path: path.write_bytes(b""), BARE, "not an ONNX model"),
        (lambda path: path.write_bytes(b"PK\3\4 a checkpoint"), BARE, "not an ONNX model"),
        (lambda path: path.write_bytes(classifier().SerializeToString()[:2000]), BARE, "cut short"),
        (lambda path: with_side_file(path, 0), BARE, "weights, which is missing"),
        (lambda path: with_side_file(path, 100), BARE, "side file of weights can't be read"),
        (oversized, BARE, "larger than the limit of 512 MB"),
        (classifier(after="y = Frobnicate(logits)"), BARE, "Frobnicate"),
        (classifier(opset=99), BARE, "can't be loaded"),
        (classifier(given="float[N,3,9000,9000] x"), BARE, "past the limits"),
        (classifier(given="float[N,3,H,W] x"), BARE, "--size WxH"),
        (classifier(), [*BARE, "--size", "99"], "fixed at 24x16"),
        (classifier(given="float[N,3,16,24] x, float[1] other"), BARE, "2 inputs"),
        (models.parse("(float[N,7] x) => (float[N,7] y) { y = Relu(x) }"), BARE, "is not an image"),
        (models.parse("(float[N,3,8,8] x) => (float[N,3,8,8] y) { y = Relu(x) }"), BARE, "not those of a classifier"),
        (yolo([[0] * 6], task="segment"), [], "segment model is not supported"),
        (yolo([[0] * 9] * 6), ["--labels", '"conch, large",clam'], "another order"),
        (classifier(), BARE[:2], "--mean and --std"),
        (classifier(), BARE[2:], "use for --labels"),
        (classifier(), [*BARE, "--labels", "a,b"], "has 3 classes, but --labels lists 2"),
        (classifier(), [*BARE, "--labels", "a,a,b"], "listed twice"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_bad_model_gets_a_one_line_cause(edgesort, tmp_path, images, model, options, cause):
    path = tmp_path / "net.onnx"
    model(path) if callable(model) else onnx.save(model, path)
    result = edgesort("build", path, "--images", images, *options)
    [line] = result.output.splitlines()
    assert result.exit_code == 1 and cause in line and "net.onnx" in line
    assert not (tmp_path / "net").exists()


@pytest.mark.parametrize("option", [("--mean", "123,116,103"), ("--mean", "nan"), ("--std", "0"), ("--std", "1,2")])
def test_impossible_scaling_is_refused(edgesort, option):
    result = edgesort("build", "net.onnx", *BARE, *option)
    assert result.exit_code == 2 and option[0] in result.output


def test_a_folder_of_other_things_is_not_made_into_a_pack(edgesort, tmp_path, images):
    onnx.save(classifier(), tmp_path / "net.onnx")
    result = edgesort("build", tmp_path / "net.onnx", "--images", images, *BARE, "--out", tmp_path)
    assert result.exit_code == 1 and "is not a pack" in result.output

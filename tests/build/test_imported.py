"""Other frameworks' models: fed as their own tools feed them, and checked against the truth."""

import json

import cv2
import numpy as np
import onnx
import PIL.Image
import PIL.ImageOps
import pytest
from edge_tools.build.examples import Example
from edge_tools.build.framing import measure_framing
from edge_tools.build.hints import Hints

from edge.errors import EdgesortError
from edge.inference.cpu import open_session, run_session
from edge.packs.found import Found
from edge.packs.pack import Manifest, Pack, load_pack
from edge.packs.task import Task
from edge.vision.fit import fit_picture
from edge.vision.inputs import Input
from edge.vision.segment import find_in_photo
from tests.build import models
from tests.build.models import BARE, LABELS, classifier, import_model

SIDE = 32
MEAN, STD = [0.485, 0.456, 0.406], [0.229, 0.224, 0.225]
PHOTOS = [
    cv2.resize(np.random.default_rng(0).integers(0, 256, (9, 9, 3), np.uint8), size)
    for size in ((120, 217), (301, 200), (64, 64), (20, 27))
]
GROUND, BELT = (250, 5, 5), (40, 110, 30)


def saved(folder, model, **files):
    onnx.save(model, folder / "net.onnx")
    for name, values in files.items():
        (folder / f"{name}.json").write_text(json.dumps(values))
    return folder / "net.onnx"


def square():
    return classifier(given=f"float[N,3,{SIDE},{SIDE}] x")


def assert_fed_as(path, transform, flags=None):
    """`transform` is the framework's own, from a Pillow image to what the model is given."""
    manifest, data = import_model(path, flags or Hints())
    graph = onnx.load_from_string(data)
    graph.graph.output.append(onnx.helper.make_tensor_value_info("x", onnx.TensorProto.FLOAT, None))
    inputs = np.stack([fit_picture(photo, manifest.input)[0] for photo in PHOTOS])
    fed = run_session(open_session(graph.SerializeToString()), {"images": inputs})[-1]
    wanted = [np.asarray(transform(PIL.Image.fromarray(photo[..., ::-1]))) for photo in PHOTOS]
    np.testing.assert_allclose(fed, wanted, atol=1e-4)
    return manifest


def test_an_ultralytics_classifier_sees_the_middle_of_a_photo(tmp_path):
    from torchvision import transforms

    theirs = transforms.Compose([transforms.Resize(SIDE), transforms.CenterCrop(SIDE), transforms.ToTensor()])
    assert assert_fed_as(saved(tmp_path, models.ultralytics(square(), "classify")), theirs).labels == LABELS


def test_a_torchvision_classifier_needs_only_its_presets_numbers(tmp_path):
    from torchvision.transforms._presets import ImageClassification

    flags = Hints(LABELS, tuple(MEAN), tuple(STD), resize_px=(37, 37))
    assert_fed_as(saved(tmp_path, square()), ImageClassification(crop_size=SIDE, resize_size=37), flags)


@pytest.mark.parametrize("mode", ["center", "squash", "border"])
def test_timm_is_followed_from_its_config(tmp_path, mode):
    from timm.data import create_transform

    config = {"input_size": (3, SIDE, SIDE), "mean": MEAN, "std": STD, "crop_pct": 0.9, "crop_mode": mode}
    config["interpolation"] = "bicubic"
    path = saved(tmp_path, square(), config={"architecture": "net", "label_names": LABELS, "pretrained_cfg": config})
    assert assert_fed_as(path, create_transform(**config)).labels == LABELS


def middle(photo, short_px, resample):
    width, height = (short_px * side // min(photo.size) for side in photo.size)
    left, top = (width - SIDE) // 2, (height - SIDE) // 2
    return photo.resize((width, height), resample).crop((left, top, left + SIDE, top + SIDE))


@pytest.mark.parametrize(
    ("processor", "resize"),
    [
        ({"size": SIDE, "resample": 2}, lambda photo: photo.resize((SIDE, SIDE), 2)),
        ({"size": SIDE, "resample": 3, "crop_pct": 0.875}, lambda photo: middle(photo, 36, 3)),
        ({"size": SIDE, "image_processor_type": "ConvNextImageProcessor"}, lambda photo: middle(photo, 36, 2)),
        ({"size": {"shortest_edge": 39}, "crop_size": SIDE, "resample": 3}, lambda photo: middle(photo, 39, 3)),
    ],
    ids=["vit", "resnet", "convnext", "dinov2"],
)
def test_hugging_face_is_followed_from_its_two_files(tmp_path, processor, resize):
    config = {"id2label": {"2": "crane", "0": "crane", "1": "tench, Tinca tinca"}}
    processor = processor | {"image_mean": MEAN, "image_std": STD}
    path = saved(tmp_path, classifier(given="float[N,C,H,W] x"), config=config, preprocessor_config=processor)
    manifest = assert_fed_as(path, lambda photo: ((np.array(resize(photo)) / 255 - MEAN) / STD).transpose(2, 0, 1))
    assert manifest.labels == ["crane", "tench, Tinca tinca", "crane (2)"]


def test_teachable_machine_needs_no_flags(tmp_path):
    name = "sequential_1_input"
    model = classifier(given=f"float[N,224,224,3] {name}", before=f"x = Transpose<perm=[0,3,1,2]>({name})")
    (tmp_path / "labels.txt").write_text("0 Class 1\n1 2nd grade\n2 坏\n")

    def theirs(photo):
        return (np.array(PIL.ImageOps.fit(photo, (224, 224), PIL.Image.LANCZOS)) / 127.5 - 1).transpose(2, 0, 1)

    manifest, data = import_model(saved(tmp_path, model), Hints())
    assert manifest.labels == ["Class 1", "2nd grade", "坏"]
    for photo in PHOTOS:  # theirs crops between pixels, so the two differ a little
        ours = fit_picture(photo, manifest.input)[0][..., ::-1].transpose(2, 0, 1) / 127.5 - 1
        assert np.abs(ours - theirs(PIL.Image.fromarray(photo[..., ::-1]))).mean() < 0.02
    assert data == import_model(tmp_path / "net.onnx", Hints(mean=(0.5,), std=(0.5,)))[1]


def test_another_models_labels_beside_it_are_named(tmp_path):
    path = saved(tmp_path, square(), config={"id2label": {"0": "cat", "1": "dog"}})
    with pytest.raises(EdgesortError, match=r"3 classes, but config\.json lists 2; give the right ones with --labels"):
        import_model(path, Hints(mean=(0,), std=(1,)))


def test_an_fp16_model_becomes_int8(edgesort, tmp_path, images):
    path = saved(tmp_path, models.halved(classifier()))
    result = edgesort("build", path, "--images", images, *BARE, "--precision", "int8")
    assert "The model is FP16" in result.stdout and "100.0% of 68" in result.stdout
    assert load_pack(tmp_path / "net").manifest.graphs.cpu


def test_labels_out_of_order_are_refused_whatever_the_folders_case(edgesort, tmp_path):
    images = models.write_pictures(tmp_path / "images")
    for folder in list(images.iterdir()):
        folder.rename(folder.with_name(folder.name.title()))
    result = edgesort("build", saved(tmp_path, classifier()), "--images", images, *BARE, "--labels", "blue,red,green")
    assert result.exit_code == 1 and "100% with the labels in the order red,green,blue" in result.output
    assert not (tmp_path / "net").exists()


def test_wrong_scaling_is_refused_with_the_scaling_that_works(edgesort, tmp_path, images):
    """Its classes are cut off at zero, so pixels that are all far below the mean look alike."""
    result = edgesort("build", saved(tmp_path, classifier()), "--images", images, *BARE, "--mean", "1.5")
    assert result.exit_code == 1 and "but 100% with --mean" in result.output and "not fed as" in result.output


def oval(size, middle, length_px, angle_deg, ground):
    photo = np.full((*size[::-1], 3), ground, np.uint8)
    return cv2.ellipse(photo, middle, (length_px // 2, length_px // 4), angle_deg, 0, 360, (60, 160, 230), -1)


def upright(length_px):
    """As a fixed camera shows an item that has tripped a beam."""
    return oval((120, 200), (70, 20 + length_px // 2), length_px, 90, GROUND)


@pytest.mark.parametrize("zoom", [1, 0.6, 2.5])
def test_on_a_belt_items_look_as_in_their_photos_and_a_small_one_stays_small(tmp_path, zoom):
    lengths_px = [100, 70, 130, 90, 110, 80, 120]
    framing = measure_framing(Example(upright(length_px), ["x"]) for length_px in lengths_px)
    spec = Input(width_px=120, height_px=200, framing=framing)
    task, shown = Task(Pack(tmp_path, Manifest(task="classify", labels=LABELS, input=spec)), None), []
    task.answer = lambda inputs: {"scores": shown.extend(inputs)}
    for index, length_px in enumerate(2 * lengths_px):
        belt = oval((400, 400), (200, 200), round(zoom * length_px), 25 * index, BELT)
        task.judge(Found.of(belt, find_in_photo(belt)))
    for length_px, got in zip(lengths_px, shown[len(lengths_px) :], strict=True):
        boxes = [cv2.boundingRect(cv2.inRange(each[..., 2], 115, 255)) for each in (got, upright(length_px))]
        assert boxes[0] == pytest.approx(boxes[1], abs=6) and tuple(got[0, 0]) == GROUND


def test_photos_that_were_each_cut_round_their_item_keep_no_scale():
    photos = [oval((3 * side, 2 * side), (3 * side // 2, side), 2 * side, 0, GROUND) for side in range(30, 60, 5)]
    framing = measure_framing(Example(photo, ["x"]) for photo in photos)
    assert framing.usual_px is None and abs(framing.angle_deg) < 5

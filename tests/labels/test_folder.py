import numpy as np
import pytest
from edge_tools.labels.folder import labels_of, read_labelled

from edge.errors import EdgesortError
from tests.labels.files import CLASSES, ITEMS, coco, labelme, photo, voc, write, yolo

NAMES = "\n".join(CLASSES) + "\n"
LAYOUTS = {
    "labelimg": {"a.JPG": None, "a.XML": voc()},
    "voc": {"JPEGImages/a.jpg": None, "Annotations/a.xml": voc(), "ImageSets/Main/train.txt": "a\n"},
    "voc with no size": {"a.jpg": None, "a.xml": voc(size=(0, 0))},
    "labelimg yolo": {"照片 1.5.jpg": None, "照片 1.5.txt": yolo(), "classes.txt": NAMES, "README.txt": "hello"},
    "ultralytics": {"images/a.png": None, "labels/a.txt": yolo(), "data.yaml": "names:\n  0: 扇贝\n  1: conch\n"},
    "labelme": {"a.jpg": None, "a.json": labelme(), "notes.json": "[1]"},
    "coco with numbers as text": {"a.jpg": None, "labels.json": coco(iscrowd="0")},
    "coco": {"pictures/a.jpg": None, "labels.json": coco("C:\\me\\a.jpg")},
}
SPLIT_LAYOUTS = {
    "folders that number their classes differently": {
        "train/a.jpg": None,
        "train/a.txt": yolo(),
        "train/classes.txt": NAMES,
        "Val/a.jpg": None,
        "Val/a.txt": yolo(CLASSES[::-1]),
        "Val/classes.txt": "\n".join(CLASSES[::-1]),
    },
    "ultralytics": {
        **{f"images/{side}/a.jpg": None for side in ("train", "val", "test")},
        **{f"labels/{side}/a.txt": yolo() for side in ("train", "val", "test")},
        "data.yaml": "names: [扇贝, conch]",
    },
    "coco": {
        **{f"{side}2017/a.jpg": None for side in ("train", "val")},
        **{f"annotations/instances_{side}2017.json": coco() for side in ("train", "val")},
    },
    "coco with one folder": {
        "b.jpg": None,
        "val.jpg": None,
        "train.json": coco("b.jpg"),
        "x_val.json": coco("val.jpg"),
    },
}


def lay(folder, files, save=str.encode):
    for name, text in files.items():
        if text is None:
            photo(folder / name)
        else:
            write(folder / name, save(text))


def items_of(labelled):
    return [(shape.label, tuple(shape.box.round(3).tolist())) for shape in labelled.shapes]


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize("save", [str.encode, lambda text: text.replace("\n", "\r\n").encode("utf-8-sig")])
def test_every_format_gives_the_same_items(tmp_path, layout, save):
    lay(tmp_path, LAYOUTS[layout], save)
    for junk in ("._a.xml", "._a.jpg", "._data.yaml", "__MACOSX/a.json"):
        write(tmp_path / junk, b"\0\5\x16\7\xff")
    (labelled,) = read_labelled(tmp_path).train
    assert items_of(labelled) == ITEMS
    assert not any(shape.outlined for shape in labelled.shapes)


@pytest.mark.parametrize("layout", SPLIT_LAYOUTS)
def test_the_user_s_split_is_kept(tmp_path, layout):
    lay(tmp_path, SPLIT_LAYOUTS[layout])
    found = read_labelled(tmp_path).split()
    assert [items_of(each) for each in found.train + found.val] == [ITEMS, ITEMS]
    assert "val" in str(found.val[0].path.relative_to(tmp_path)).lower()


def test_without_a_split_every_class_is_on_both_sides(tmp_path):
    for number in range(20):
        lay(tmp_path, {f"{number}.jpg": None, f"{number}.xml": voc([ITEMS[number // 10]])})
    found = read_labelled(tmp_path).split()
    assert (len(found.train), len(found.val)) == (16, 4)
    assert labels_of(found.train) == labels_of(found.val) == sorted(CLASSES)


def test_outlines_are_kept_and_clipped(tmp_path):
    shapes = [("a", "polygon", [[-5, 10], [50, 20], [30, 60]]), ("b", "circle", [[100, 50], [100, 70]])]
    lay(tmp_path, {"1.jpg": None, "1.json": labelme(shapes), "classes.txt": "a"})
    lay(tmp_path, {"2.jpg": None, "2.txt": "0 0 .1 .25 .2 .15 .6"})
    first, second = read_labelled(tmp_path).train
    assert items_of(first) == [("a", (0, 10, 50, 60)), ("b", (80, 30, 120, 70))]
    assert items_of(second) == items_of(first)[:1]
    assert all(shape.outlined for shape in first.shapes + second.shapes)


def test_an_unlabelled_photo_is_not_taken_for_an_empty_one(tmp_path, caplog):
    lay(tmp_path, {"empty.jpg": None, "empty.xml": voc([]), "forgotten.jpg": None, "lost.xml": voc()})
    assert [(each.path.name, each.shapes) for each in read_labelled(tmp_path).train] == [("empty.jpg", [])]
    assert "forgotten.jpg" in caplog.text
    assert "lost.xml" in caplog.text


@pytest.mark.parametrize(("size", "upright"), [((200, 100), False), ((100, 200), True)])
def test_the_stated_size_tells_which_way_up_for_half_turns_too(tmp_path, size, upright):
    for name, orientation, stated in (("quarter", 6, size), ("half", 3, (200, 100))):
        photo(tmp_path / f"{name}.jpg", orientation)
        write(tmp_path / f"{name}.xml", voc(ITEMS[:1], stated))
    half, quarter = read_labelled(tmp_path).train
    assert (half.upright, quarter.upright) == (upright, upright)
    assert quarter.read().shape[1::-1] == quarter.size_px == size


def test_a_guess_at_the_way_up_is_announced(tmp_path, caplog):
    photo(tmp_path / "a.jpg", 3)
    write(tmp_path / "a.xml", voc())
    assert not read_labelled(tmp_path).train[0].upright
    assert "a.jpg as stored" in caplog.text


def test_real_labelimg_files(shared):
    photos = read_labelled(shared / "data/labelimg-samples").train
    assert [len(each.shapes) for each in photos] == [3, 1, 45, 9, 7]
    assert [each.read().shape[1::-1] for each in photos] == [(1008, 756)] * 3 + [(586, 322), (310, 364)]
    assert not any(each.upright for each in photos)
    assert np.array_equal(photos[0].shapes[0].box, [145, 324, 294, 455])


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        ("a.xml", voc()[:-9], "damaged"),
        ("a.xml", voc().encode("gbk"), "not UTF-8"),
        ("a.xml", voc().replace("<ymax>50</ymax>", ""), "no <bndbox/ymax>"),
        ("a.xml", voc([("conch", (1, 2, "x", 4))]), "'x'"),
        ("a.xml", voc([("conch", (1, 2, "nan", 4))]), "not a number"),
        ("a.xml", voc([("conch", (300, 0, 400, 50))]), "no area"),
        ("a.xml", voc(size=(800, 400)), "800x400, but a.jpg is 200x100"),
        ("a.xml", voc([*ITEMS, ("Conch", (1, 1, 9, 9))]), "spell them alike"),
        ("a.xml", voc([*ITEMS, ("\uff43onch.", (1, 1, 9, 9))]), "spell them alike"),
        ("a.json", "", "damaged"),
        ("a.json", labelme().encode("gbk"), "not UTF-8"),
        ("a.json", labelme([("a", "point", [[1, 1]])]), "shape_type 'point'"),
        ("a.json", labelme([("a", "polygon", [[1, 1], [9, 9]])]), "fewer than three"),
        ("a.json", '{"shapes": [{"label": "a"}]}', "'points' is missing"),
        ("a.json", '{"shapes": 3}', "not laid out"),
        ("all.json", coco(category_id=1), "category_id 1"),
        ("all.json", coco(bbox=[50, 50, 9, 9, 1]), "not x, y, width, height"),
        ("a.txt", "0 .5 .5 .1 .1\n2 .5 .5 .1 .1", "line 2: class 2"),
        ("a.txt", "0 50 50 20 20", "from 0 to 1"),
        ("a.txt", "0 .5 .5 .1", "has 4 numbers"),
        ("a.txt", yolo().encode("utf-16"), "not UTF-8"),
    ],
    ids=lambda value: value if len(value) < 40 and isinstance(value, str) else "",
)
def test_a_bad_file_is_named_with_its_cause(tmp_path, name, content, cause):
    lay(tmp_path, {"a.jpg": None, "classes.txt": NAMES})
    write(tmp_path / name, content)
    with pytest.raises(EdgesortError) as caught:
        read_labelled(tmp_path)
    assert str(caught.value).startswith(str(tmp_path / name))
    assert cause in str(caught.value)
    assert "\n" not in str(caught.value)


@pytest.mark.parametrize(
    ("files", "cause"),
    [
        ({}, "no pictures"),
        ({"a.jpg": None}, "no photo has"),
        ({"x/y/a.jpg": None, "x/y/a.txt": yolo()}, "classes.txt or data.yaml"),
        ({"a.jpg": None, "a.png": None, "a.xml": voc()}, "fits both"),
    ],
)
def test_an_unusable_folder_says_why(tmp_path, files, cause):
    lay(tmp_path, files)
    with pytest.raises(EdgesortError, match=cause):
        read_labelled(tmp_path)


def test_names_that_look_the_same_are_one_class(tmp_path):
    names = ["moule ab\u00eem\u00e9e", "moule\u00a0abi\u0302me\u0301e", "moule\u3000ab\u00eem\u00e9e\u00a0"]
    lay(tmp_path, {"a.jpg": None, "a.xml": voc([(name, (1, 1, 9, 9)) for name in names])})
    assert [shape.label for shape in read_labelled(tmp_path).train[0].shapes] == names[:1] * 3

"""Labels as CVAT, Label Studio, detectors and spreadsheets write them give the clean file's boxes."""

import math
import shutil

import numpy as np
import pytest
from edge_tools.labels.folder import read_labelled
from edge_tools.labels.photo import Shape
from hypothesis import given, settings
from hypothesis import strategies as st

from edge.errors import EdgesortError
from tests.labels.files import ITEMS, coco, voc, yolo
from tests.labels.test_folder import NAMES, items_of, lay


def read(folder, files):
    lay(folder, {"a.jpg": None, "classes.txt": NAMES, **files})
    return read_labelled(folder).train


def rows(row, items=ITEMS):
    lines = []
    for label, (x1, y1, x2, y2) in items:
        pixels = {"x1": x1, "y1": y1, "x2": x2, "y2": y2, "w": x2 - x1, "h": y2 - y1}
        pixels |= {"xc": (x1 + x2) / 2, "yc": (y1 + y2) / 2}
        shares = {name.upper(): value / (200 if name[0] in "xw" else 100) for name, value in pixels.items()}
        lines.append(row.format(label=label, **pixels, **shares) + "\n")
    return "".join(lines)


def cvat(drawn):
    return f'<annotations><image id="0" name="day 1/a.jpg" width="200" height="100">{drawn}</image></annotations>'


BOX = '<box label="{label}" xtl="{x1}" ytl="{y1}" xbr="{x2}" ybr="{y2}"/>'
TRACK = (
    '<track label="{label}"><box frame="3" outside="0" xtl="{x1}" ytl="{y1}" xbr="{x2}" ybr="{y2}"/>'
    '<box frame="4" outside="1" xtl="{x1}" ytl="{y1}" xbr="{x2}" ybr="{y2}"/></track>'
)
PLAIN = "a.jpg,{x1},{y1},{x2},{y2},{label}"
TABLES = [
    ("", PLAIN),
    ("", "C:\\me\\a.jpg,{label},{x1},{y1},{w},{h}"),
    ("", "a.jpg,{x1},{x2},{y1},{y2},{label}"),
    ("", "a.jpg,{x1},{y1},{x2},{y2},0.9,{label}"),
    ("", "a.jpg,200,100,{label},{x1},{y1},{x2},{y2}"),
    ("", "{label},{x1},{y1},{w},{h},a.jpg,200,100"),
    ("", "a.jpg,{label},{XC},{YC},{W},{H}"),
    ("文件,左,上,右,下,类别", PLAIN),
    ("filename,width,height,class,xmin,ymin,xmax,ymax", "a.jpg,200,100,{label},{x1},{y1},{x2},{y2}"),
    ("file,xmin,ymin,xmax,ymax,width,height,class", "a.jpg,{x1},{y1},{x2},{y2},{w},{h},{label}"),
    ('"image","xmin","ymin","xmax","ymax","label"', '"a.jpg",{x1},{y2},{x2},{y1},"{label}"'),
    ("label_name,bbox_x,bbox_y,bbox_width,bbox_height,image_name", "{label},{x1},{y1},{w},{h},a.jpg"),
    ("ImageID,LabelName,XMin,XMax,YMin,YMax", "a,{label},{X1},{X2},{Y1},{Y2}"),
    ("file,ymin,xmin,ymax,xmax,class,name", "a.jpg,{y1},{x1},{y2},{x2},{label},me"),
    ("path,x0,y0,x1,y1,label", PLAIN),
    ("file,label,x,y,width,height", "a.jpg,{label},{x1},{y1},{w},{h}"),
    ("file,label,x,y,w,h", "a.jpg,{label},{xc},{yc},{w},{h}"),
    ("file\tlabel\tx_center\ty_center\tw\th", "a.jpg\t{label}\t{XC}\t{YC}\t{W}\t{H}"),
    ("Boxes\n\nFile;Left (px);Top (px);Right (px);Bottom (px);Class", "a.jpg;{x1},0;{y1},0;{x2};{y2};{label}\n;;;;;"),
]


@pytest.mark.parametrize(("header", "row"), TABLES)
def test_a_table_in_any_usual_order(tmp_path, header, row):
    [photo] = read(tmp_path, {"boxes.csv": f"{header}\n{rows(row)}"})
    assert items_of(photo) == ITEMS


def test_a_table_can_name_an_empty_photo_and_the_split(tmp_path):
    text = f"file,x1,y1,x2,y2,label,split\n{rows(PLAIN + ',train')}b.jpg,,,,,,VALID\n"
    lay(tmp_path, {"a.jpg": None, "b.jpg": None, "boxes.csv": text})
    found = read_labelled(tmp_path)
    assert [items_of(each) for each in (*found.train, *found.val)] == [ITEMS, []]
    assert len(found.val) == 1


def test_tables_about_other_things_are_passed_over(tmp_path):
    files = {"a.xml": voc(), "mass.csv": "a.jpg,310,12,9,4,7,ripe\n", "frames.csv": "file,at_s\na.jpg,1\n"}
    assert items_of(read(tmp_path, files)[0]) == ITEMS


@pytest.mark.parametrize(
    "files",
    [
        {"all.xml": cvat(rows(BOX) + '<tag label="dusk"/>')},
        {"all.xml": cvat(rows('<polygon label="{label}" points="{x1},{y1};{x2},{y1};{xc},{y2}"/>'))},
        {"all.xml": cvat(rows('<mask label="{label}" rle="0" left="{x1}" top="{y1}" width="{w}" height="{h}"/>'))},
        {"a.txt": yolo().replace("\n", " 0.87\n")},
        {"a.txt": "1 .1 .1 .3 .1 .2 .5 .9\n0 .5 .2 .9 .2 .7 .9 .3"},
        {"a.xml": voc([(label, box[2:] + box[:2]) for label, box in ITEMS])},
    ],
)
def test_other_ways_to_write_the_same_boxes(tmp_path, files):
    assert items_of(read(tmp_path, files)[0]) == ITEMS


def test_a_box_drawn_upwards(tmp_path):
    assert items_of(read(tmp_path, {"all.json": coco(bbox=[60, 50, -40, -40])})[0])[0] == ITEMS[0]


def test_cvat_s_tracks_label_a_video_s_frames(tmp_path):
    files = {"frame_000003.PNG": None, "frame_000004.PNG": None, "all.xml": f"<annotations>{rows(TRACK)}</annotations>"}
    assert [items_of(each) for each in read(tmp_path, files)] == [ITEMS, []]


ROTATION = "<attributes><attribute><name>rotation</name><value>30</value></attribute></attributes></object>"
RO_BOX = f"<robndbox><cx>100</cx><cy>50</cy><w>60</w><h>20</h><angle>{math.pi / 6}</angle></robndbox>"


@pytest.mark.parametrize(
    "files",
    [
        {"all.json": coco(bbox=[70, 40, 60, 20], attributes={"rotation": 30})},
        {"all.xml": cvat('<box label="conch" xtl="70" ytl="40" xbr="130" ybr="60" rotation="30"/>')},
        {"a.xml": voc([("conch", (70, 40, 130, 60))]).replace("</object>", ROTATION)},
        {"a.xml": f"<annotation><object><name>conch</name>{RO_BOX}</object></annotation>"},
        {"a.txt": "1 .3951 .2634 .6549 .5634 .6049 .7366 .3451 .4366"},
    ],
)
def test_a_turned_box_keeps_its_corners(tmp_path, files):
    shape = read(tmp_path, files)[0].shapes[0]
    corners = [[79.02, 26.34], [130.98, 56.34], [120.98, 73.66], [69.02, 43.66]]
    np.testing.assert_allclose(shape.points, corners, atol=0.02)
    assert not shape.outlined  # or its corners of belt would be pasted as part of the item


@settings(max_examples=50, derandomize=True, database=None)
@given(st.floats(-720, 720), st.integers(1, 500), st.integers(1, 500))
def test_the_bounds_of_a_turned_box(angle_deg, width, height):
    cos, sin = abs(math.cos(math.radians(angle_deg))), abs(math.sin(math.radians(angle_deg)))
    reach = np.array([width * cos + height * sin, width * sin + height * cos]) / 2
    box = Shape.from_centre("a", 7, 9, width, height).turned(angle_deg).box
    np.testing.assert_allclose(box, np.r_[-reach, reach] + np.array([7, 9, 7, 9]), atol=1e-3)


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        ("b.csv", "a.jpg,10,20,30,40,conch", "what the four numbers mean"),
        ("b.csv", "a.jpg,500,20,930,40,conch", "what the four numbers mean"),
        ("b.csv", "a.jpg,20,10,60,50,3", "which cells are the box and the label"),
        ("b.csv", rows(PLAIN) + "a.jpg,1,2,,4,conch", "line 3: a box needs"),
        ("b.csv", rows(PLAIN) + "a.jpg,1,2,n/a,4,conch", "line 3: 'n/a' is not a plain number"),
        ("b.csv", "file,x1,y1,x2,y2\na.jpg,1,2,30,40", "no column is headed label"),
        ("b.csv", "file,x1,y1,x2,y2,label\na.jpg,1,5,2,5,30,40,conch", "decimal commas"),
        ("b.csv", "file,cx,cy,w,h,angle,label\na.jpg,50,50,20,20,1,conch", "angles"),
        ("b.csv", "file,width,height,x1,y1,x2,y2,label\na.jpg,400,200,1,2,30,40,conch", "400x200, but a.jpg"),
        ("b.xml", cvat('<points label="conch" points="1,2"/>'), "<points>, which is no area"),
        ("a.txt", "0 .87 .5 .6 .1 .2", "not class, x, y, width, height and a score"),
        ("a.txt", "0 .5 .5 .1 .1 45", "not class, x, y, width, height and a score"),
        ("a.txt", "0 .5 .5 .1 .1 .002", "a model's guess"),
    ],
)
def test_what_could_be_misread_is_refused_with_its_cause(tmp_path, name, content, cause):
    with pytest.raises(EdgesortError, match=cause) as caught:
        read(tmp_path, {name: content})
    assert str(caught.value).startswith(str(tmp_path / name))


@pytest.mark.parametrize("case", ["cvat-xml", "drawn-upwards", "with-scores", "turned-boxes"])
def test_real_files_of_each_tool(shared, tmp_path, case):
    shutil.copytree(shared / "cases/labels" / case, tmp_path / "data", copy_function=shutil.copyfile)
    shutil.copy(shared / "data/shellfish/val/m_191.jpg", tmp_path)
    [photo] = read_labelled(tmp_path).train
    beyond = np.array([shape.box for shape in photo.shapes]) - [[412, 316, 478, 444], [445, 214, 565, 364]]
    beyond[:, :2] *= -1
    assert [shape.label for shape in photo.shapes] == ["mussel"] * 2
    assert -1.5 < beyond.min() <= beyond.max() < (25 if case == "turned-boxes" else 1.5)


def test_the_pistachios_table(shared):
    photos = read_labelled(shared / "data/pistachio").train
    assert len(photos) == 339
    [first] = [each for each in photos if each.path.stem == "50-20_199"]
    assert items_of(first)[0] == (
        "closed",
        (740, 109, 825, 178),
    )

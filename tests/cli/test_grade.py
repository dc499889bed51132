import json

import pytest

from tests.cli.colours import write_colour_pack, write_patches


@pytest.fixture
def pack(tmp_path):
    return write_colour_pack(tmp_path / "colours")


def lines(result):
    return [json.loads(line) for line in result.stdout.splitlines()]


def test_each_item_gets_its_label_and_box(pack, tmp_path, edgesort):
    photo = write_patches(tmp_path / "两 个.png", "red", "green")
    [line] = lines(edgesort("grade", pack, photo, "--json"))
    red, green = sorted(line["items"], key=lambda item: item["box"])
    assert line["image"] == str(photo)
    assert (red["label"], green["label"], red["unsure"], red["measures"]) == ("red", "green", False, {})
    assert red["score"] == pytest.approx(0.9, abs=0.01)
    assert green["box"] == pytest.approx([120, 30, 180, 70], abs=4)


def test_a_bare_classifier_sees_the_whole_photo(tmp_path, edgesort):
    pack = write_colour_pack(tmp_path / "colours", "stretch")
    [line] = lines(edgesort("grade", pack, write_patches(tmp_path / "a.png", "red", "blue", "red"), "--json"))
    assert [(item["label"], item["box"]) for item in line["items"]] == [("blue", [0, 0, 300, 100])]


def test_doubt_is_marked_and_the_label_stays_a_class(pack, tmp_path, edgesort):
    photo = write_patches(tmp_path / "[b].png", "dull")
    assert edgesort("grade", pack, photo).stdout == f"{photo}: red 0.31 (unsure)\n"
    assert edgesort("grade", pack, photo, "--min-score", 0.2).stdout == f"{photo}: red 0.31\n"


def test_photos_that_cannot_be_graded_give_a_reason_and_the_rest_go_on(pack, tmp_path, edgesort):
    write_patches(tmp_path / "photos/2.png")
    write_patches(tmp_path / "photos/more/10.png", "red")
    (tmp_path / "photos/1.jpg").write_text("not a picture")
    result = edgesort("grade", pack, tmp_path / "photos", tmp_path / "absent.jpg", "--json")
    assert result.exit_code == 1
    assert [(len(line["items"]), line.get("reason")) for line in lines(result)] == [
        (0, "not a picture in a known format"),
        (0, "no item found"),
        (1, None),
        (0, "No such file or directory"),
    ]


def test_a_mistyped_pack_and_an_empty_folder_are_explained(pack, tmp_path, edgesort):
    assert "did you mean 'peanut'?" in edgesort("grade", "peanuts", "a.jpg").output
    assert "no pictures in" in edgesort("grade", pack, tmp_path).output

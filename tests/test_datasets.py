import pytest
from edge_tools.datasets import read_classes, read_each

from edge.errors import EdgesortError
from tests.train.beans import SOUND, SPOTTED, write_beans


def test_a_folder_without_val_gives_up_the_first_of_each_class(tmp_path):
    write_beans(tmp_path, 20)
    for junk in ("Thumbs.db", f"{SOUND}/._0.JPG", "__MACOSX/a.jpg", ".cache/a.jpg", "notes/read me.txt"):
        (tmp_path / junk).parent.mkdir(exist_ok=True)
        (tmp_path / junk).write_text("junk")
    classes = read_classes(tmp_path)
    assert classes.labels == [SPOTTED, SOUND]
    assert [photo.path.stem for photo in classes.val] == ["0", "1", "2"] * 2
    assert len(classes.train) == 34
    assert not set(classes.train) & set(classes.val)


@pytest.mark.parametrize(("train", "val"), [("train", "val"), ("Train", "Validation"), ("训练集", "测试集")])
def test_the_users_own_split_is_kept(tmp_path, train, val):
    write_beans(tmp_path / train, 3)
    write_beans(tmp_path / val, 2, seed=1)
    classes = read_classes(tmp_path)
    assert [photo.path.parts[-3] for photo in classes.train + classes.val] == [train] * 6 + [val] * 4


def test_folders_that_cannot_be_trained_on_are_refused(tmp_path):
    write_beans(tmp_path / "train", 1)
    (write_beans(tmp_path / "val", 1) / SOUND).rename(tmp_path / "val/other")
    with pytest.raises(EdgesortError, match=r"other: .* has no such class"):
        read_classes(tmp_path)
    with pytest.raises(EdgesortError, match="no class folders"):
        read_classes(tmp_path / "train" / SOUND)
    (tmp_path / "train" / SOUND / "0.JPG").unlink()
    with pytest.raises(EdgesortError, match="two or more"):
        read_classes(tmp_path)
    with pytest.raises(EdgesortError, match="no such folder"):
        read_classes(tmp_path / "absent")


def test_an_unreadable_picture_is_named_and_left_out(tmp_path, caplog):
    paths = sorted((write_beans(tmp_path, 2) / SOUND).iterdir())
    paths[0].write_text("not a picture")
    assert [path for path, _ in read_each(paths, lambda path: path, "")] == paths[1:]
    assert str(paths[0]) in caplog.text

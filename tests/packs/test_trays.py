"""Photos of trays that nobody could grade, on drawn kernels."""

from contextlib import closing

import cv2
import numpy as np
import pytest

from edge.images import list_images, read_image
from edge.packs.pack import Pack, load_pack
from edge.packs.tasks import open_task
from edge.simulator.kernels import write_photos


@pytest.fixture(scope="module")
def tray(tmp_path_factory):
    write_photos(folder := tmp_path_factory.mktemp("kernels"), 2, seed=3)
    photos = [read_image(path) for path in list_images(folder, recursive=True)]
    belt = np.full((300, 200 * len(photos), 3), photos[0][0, 0])
    for place, photo in enumerate(photos):
        belt[60 : 60 + photo.shape[0], 200 * place + 20 :][:, : photo.shape[1]] = photo
    return belt


@pytest.fixture(scope="module")
def demo():
    with closing(open_task(load_pack("demo"), "cpu", 1)) as task:
        yield task


def test_a_tray_is_graded_unless_it_is_dark_washed_out_or_blurred(demo, tray):
    assert len(demo.grade(tray).items) == len(demo.grade(tray // 2).items) == 6
    washed_out = 255 - cv2.absdiff(tray, np.full_like(tray, tray[0, 0])) // 4
    spoilt = tray // 10, washed_out, cv2.GaussianBlur(tray, (0, 0), 8), np.full_like(tray, 255)
    assert [demo.grade(photo).reason_code for photo in spoilt] == ["dark", "glare", "blurred", "no_item"]


def test_a_few_foreign_things_are_unsure_items_and_only_those_are_the_wrong_product(demo, tray):
    strays = np.full_like(tray, tray[0, 0])
    for photo in (strays, mixed := tray.copy()):
        cv2.rectangle(photo, (40, 230), (110, 280), (40, 200, 40), cv2.FILLED)
    assert sorted(item.unsure for item in demo.grade(mixed).items) == [False] * 6 + [True]
    assert demo.grade(strays).reason_code == "wrong_product"


def test_a_model_of_anything_is_asked_about_every_photo(demo, tray):
    pack = Pack(demo.pack.folder, demo.pack.manifest.model_copy(update={"item": None}))
    assert type(demo)(pack, demo.runner).grade(tray // 6).reason_code != "dark" == demo.grade(tray // 6).reason_code

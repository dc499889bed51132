import io

import cv2
import numpy as np
import PIL.Image
import PIL.ImageOps
import pytest

from edge.images import ImageError, decode_image, list_images, read_image


@pytest.fixture
def picture():
    y, x = np.mgrid[:120, :200]
    return PIL.Image.fromarray(np.dstack([x, 2 * y, 255 - x]).astype(np.uint8))


def saved(picture, kind, **options):
    picture.save(file := io.BytesIO(), kind, **options)
    return file.getvalue()


def assert_looks_like(image, picture):
    expected = np.array(picture.convert("RGB"))[..., ::-1]
    assert image.shape == expected.shape
    assert np.abs(image.astype(int) - expected).mean() < 3


@pytest.mark.parametrize(
    ("mode", "kind"),
    [("RGB", "JPEG"), ("L", "JPEG"), ("CMYK", "JPEG"), ("RGBA", "PNG"), ("P", "PNG"), ("RGB", "TIFF"), ("RGB", "WEBP")],
)
def test_every_mode_becomes_bgr(picture, mode, kind):
    assert_looks_like(decode_image(saved(picture.convert(mode), kind)), picture.convert(mode))


@pytest.mark.parametrize("kind", [".png", ".tif", ".ppm"])
@pytest.mark.parametrize("bits", [8, 10, 12, 14, 16])
def test_sixteen_bit_files_become_eight_however_many_bits_they_hold(picture, kind, bits):
    deep = (np.array(picture)[..., ::-1] / 255 * (2**bits - 1)).round().astype(np.uint16)
    assert_looks_like(decode_image(cv2.imencode(kind, deep)[1].tobytes()), picture)


@pytest.mark.parametrize("bits", [10, 12, 14, 16])
def test_eight_bits_that_were_shifted_up_come_back_whole(picture, bits):
    deep = np.array(picture).astype(np.uint16) << bits - 8
    assert np.array_equal(decode_image(cv2.imencode(".tif", deep)[1].tobytes()), np.array(picture))


@pytest.mark.parametrize("factor", [256, 257])
def test_a_dark_picture_that_fills_its_samples_from_the_top_stays_dark(picture, factor):
    dark = np.array(picture) // 20
    assert np.array_equal(decode_image(cv2.imencode(".png", dark.astype(np.uint16) * factor)[1].tobytes()), dark)


def test_float_samples_are_refused():
    with pytest.raises(ImageError, match="float32"):
        decode_image(cv2.imencode(".tif", np.ones((8, 8), np.float32))[1].tobytes())


@pytest.mark.parametrize("orientation", range(1, 9))
def test_exif_rotation_is_applied_unless_declined(picture, orientation):
    exif = PIL.Image.Exif()
    exif[0x0112] = orientation
    data = saved(picture, "JPEG", exif=exif)
    assert_looks_like(decode_image(data), PIL.ImageOps.exif_transpose(PIL.Image.open(io.BytesIO(data))))
    assert_looks_like(decode_image(data, upright=False), picture)


def test_a_large_jpeg_is_decoded_smaller_but_never_too_small(picture):
    data = saved(picture, "JPEG")
    assert [len(decode_image(data, short_side_px=side)) for side in (10, 30, 31, 61)] == [15, 30, 60, 120]


@pytest.mark.parametrize("rows", [0, 1])
def test_a_jpeg_that_lost_bytes_is_refused_but_not_one_that_lacks_its_end_mark(picture, rows):
    data = saved(picture, "JPEG", restart_marker_rows=rows)
    assert_looks_like(decode_image(data[:-2]), picture)
    with pytest.raises(ImageError, match="damaged"):
        decode_image(data[:-300] + data[-150:])


def test_stray_bytes_in_a_jpeg_are_forgiven_in_silence(picture, capfd):
    data = saved(picture, "JPEG", restart_marker_rows=1)
    for marker in (b"\xff\xd9", b"\xff\xd3"):  # a Logitech C270 has them before its restart markers
        assert marker in data
        assert_looks_like(decode_image(data.replace(marker, b"stray bytes" * 4 + marker)), picture)
    assert capfd.readouterr().err == ""


@pytest.mark.parametrize("kind", ["JPEG", "PNG"])
def test_half_a_file_is_refused_by_name(picture, kind, tmp_path):
    data = saved(picture, kind)
    (tmp_path / "半.jpg").write_bytes(data[: len(data) * 2 // 3])
    with pytest.raises(ImageError, match=r"半\.jpg: a damaged"):
        read_image(tmp_path / "半.jpg")


@pytest.mark.parametrize("side", [9000, 30000])
def test_too_many_pixels_are_refused_from_the_header(side):
    with pytest.raises(ImageError, match="64 megapixels"):
        decode_image(b"P5 %d %d 255\n" % (side, side))


def test_folders_are_listed_in_natural_order_without_junk(tmp_path):
    for name in ["s_10.JPG", "s_9.jpg", "s_2.png", "._s_1.jpg", "Thumbs.db"]:
        (tmp_path / name).touch()
    assert [path.name for path in list_images(tmp_path)] == ["s_2.png", "s_9.jpg", "s_10.JPG"]

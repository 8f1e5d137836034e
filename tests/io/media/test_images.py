import struct
import zlib

import numpy as np
import pillow_heif
import pytest
from fixtures.media import STORED, difference, picture, save_photo
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

from mmdgcl.errors import InputError
from mmdgcl.io.media import images
from mmdgcl.io.media.images import as_rgb, image_header, image_size, read_image, turn_upright

pillow_heif.register_heif_opener()
SCENE = picture()
GREY = np.array(Image.fromarray(SCENE).convert("L"))
GREY_RGB = np.dstack([GREY] * 3)
SUFFIXES = ["jpg", "png", "tif", "webp", "heic", "bmp", "gif", "ppm", "jp2"]


@pytest.mark.parametrize("orientation", range(1, 9))
@pytest.mark.parametrize("suffix", SUFFIXES[:5])
def test_rotated_photos_come_out_upright(tmp_path, suffix, orientation):
    path = save_photo(tmp_path / f"a.{suffix}", SCENE, orientation, quality=95)
    assert difference(read_image(path), SCENE) < 4
    assert image_size(path) == (48, 64)


@pytest.mark.parametrize(
    ("mode", "suffix"),
    [
        ("RGBA", "png"),
        ("RGBA", "webp"),
        ("P", "png"),
        ("P", "gif"),
        ("CMYK", "jpg"),
        ("CMYK", "tif"),
        ("YCbCr", "tif"),
        ("LAB", "tif"),
        ("RGB", "bmp"),
    ],
)
def test_colour_modes(tmp_path, mode, suffix):
    path = tmp_path / f"Straße 人.v1.2.{suffix.upper()}"
    Image.fromarray(SCENE).convert(mode, palette=Image.Palette.ADAPTIVE).save(path)
    image = read_image(path)
    assert image.dtype == np.uint8 and image.flags.writeable and image.flags.c_contiguous
    assert difference(image, SCENE) < 5


@pytest.mark.parametrize(
    ("pixels", "suffix"),
    [
        (GREY, "png"),
        (np.dstack([GREY, np.full_like(GREY, 255)]), "png"),
        (GREY.astype(np.uint16) * 257, "png"),
        (GREY.astype(np.uint16) * 257, "pgm"),
        ((GREY.astype(np.uint16) * 257).astype(">u2"), "tif"),
        (GREY.astype(np.uint16) * 16, "tif"),
        (GREY.astype(np.int32), "tif"),
        (GREY.astype(np.float32) / 255, "tif"),
    ],
)
def test_grey_of_any_depth(tmp_path, pixels, suffix):
    assert difference(read_image(save_photo(tmp_path / f"a.{suffix}", pixels)), GREY_RGB) < 1


def test_only_erased_pixels_go_black(tmp_path, monkeypatch):
    monkeypatch.setattr(images, "_STRIP_PIXELS", 7 * 64)
    alpha = np.full((48, 64), 128, np.uint8)
    alpha[:10] = 0
    expected = SCENE.copy()
    expected[:10] = 0
    for opacity, seen in [(alpha, expected), (alpha * 0, SCENE)]:
        rgba = np.dstack([SCENE, opacity])
        assert np.array_equal(read_image(save_photo(tmp_path / "a.png", rgba, 6)), seen)
        assert np.array_equal(as_rgb(rgba), seen)


@pytest.mark.parametrize(
    "array",
    [SCENE / 255, SCENE.astype(np.float32), SCENE.astype(np.uint16) * 257, SCENE.astype(int)],
)
def test_arrays_of_any_depth(array):
    assert np.array_equal(as_rgb(array), SCENE)


def test_grey_arrays_and_pil_images(tmp_path):
    assert np.array_equal(as_rgb(GREY), GREY_RGB)
    for name in ("a.png", "a.tif"):
        with Image.open(save_photo(tmp_path / name, SCENE, 6)) as image:
            assert np.array_equal(as_rgb(image), SCENE)


@pytest.mark.parametrize(
    "array", [SCENE.transpose(2, 0, 1), SCENE[:0], SCENE / 127.5 - 1, SCENE * np.nan, None]
)
def test_arrays_that_are_no_images(array):
    with pytest.raises(InputError):
        as_rgb(array)


@pytest.mark.parametrize("suffix", SUFFIXES)
@pytest.mark.parametrize("kept", [0, 0.02, 0.8])
def test_a_cut_file_is_an_error(tmp_path, suffix, kept):
    path = save_photo(tmp_path / f"cut.{suffix}", picture(200, 300))
    path.write_bytes(path.read_bytes()[: int(kept * path.stat().st_size)])
    with pytest.raises(InputError, match=r"^\S*cut\.\w+: [^\n]*again"):
        read_image(path)


def png_header(path, width, height):
    def chunk(data):
        return struct.pack(">I", len(data) - 4) + data + struct.pack(">I", zlib.crc32(data))

    header = b"IHDR" + struct.pack(">IIBBBBB", width, height, 8, 2, 0, 0, 0)
    path.write_bytes(b"\x89PNG\r\n\x1a\n" + chunk(header) + chunk(b"IDAT"))
    return path


@pytest.mark.filterwarnings("error")
def test_the_pixel_limit_is_judged_from_the_header(tmp_path):
    assert image_size(png_header(tmp_path / "phone.png", 16320, 12240)) == (12240, 16320)
    for side in (16_000, 25_000, 1_000_000):
        with pytest.raises(InputError, match=r"huge\.png: .*250 megapixels"):
            read_image(png_header(tmp_path / "huge.png", side, side))


@given(st.sampled_from(sorted(STORED)), st.integers(0, 63), st.integers(0, 47))
def test_points_turn_with_their_pixels(orientation, x, y):
    marked = Image.new("L", (64, 48))
    marked.putpixel((x, y), 255)
    stored_xy = np.argwhere(np.asarray(marked.transpose(STORED[orientation])))[:, ::-1] + 0.5
    assert turn_upright(stored_xy, (48, 64), orientation).tolist() == [[x + 0.5, y + 0.5]]


@given(st.sampled_from(SUFFIXES[:4]), st.integers(0, 400), st.integers(0, 255))
@pytest.mark.filterwarnings("ignore")
def test_a_damaged_file_gives_an_image_or_an_input_error(tmp_path_factory, suffix, at, byte):
    path = save_photo(tmp_path_factory.getbasetemp() / f"damaged.{suffix}", SCENE, 6)
    data = bytearray(path.read_bytes())
    data[at % len(data)] = byte
    path.write_bytes(data)
    try:
        assert read_image(path).shape == (*image_header(path)[0], 3)
    except InputError as error:
        assert path.name in str(error)


@pytest.mark.parametrize(
    ("name", "options"),
    [("a.jpg", {}), ("a.png", {}), ("a.tif", {}), ("a.tif", {"compression": "tiff_lzw"})],
)
def test_pillows_own_limit_is_neither_changed_nor_applied(tmp_path, monkeypatch, name, options):
    path = save_photo(tmp_path / name, orientation=6, **options)
    expected = read_image(path)
    monkeypatch.setattr(Image, "MAX_IMAGE_PIXELS", 1000)
    monkeypatch.setattr(images, "_STRIP_PIXELS", 500)
    images._formats.cache_clear()
    assert (read_image(path) == expected).all() and Image.MAX_IMAGE_PIXELS == 1000

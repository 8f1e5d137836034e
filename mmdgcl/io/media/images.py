"""Photos, however they were saved, as upright RGB uint8 arrays of shape (height, width, 3)."""

import io
import os
import struct
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from functools import cache
from typing import IO, Any

import numpy as np
from PIL import ExifTags, Image

from mmdgcl.errors import InputError
from mmdgcl.io.atomic import atomic_path

# Pillow opens more than these, and hands some of the others (EPS) to outside programs.
_FORMATS = {
    "JPEG": (".jpg", ".jpeg", ".jpe", ".jfif", ".mpo"),
    "PNG": (".png",),
    "WEBP": (".webp",),
    "TIFF": (".tif", ".tiff"),
    "BMP": (".bmp",),
    "GIF": (".gif",),
    "PPM": (".ppm", ".pgm", ".pnm"),
    "JPEG2000": (".jp2",),
    "AVIF": (".avif",),
    "HEIF": (".heic", ".heif", ".hif"),
}
IMAGE_SUFFIXES = frozenset(suffix for suffixes in _FORMATS.values() for suffix in suffixes)
MAX_PIXELS = 250_000_000
_STRIP_PIXELS = 4_000_000

# EXIF orientation: flip the stored rows, flip the stored columns, then transpose.
_UPRIGHT = {
    1: (False, False, False),
    2: (False, True, False),
    3: (True, True, False),
    4: (True, False, False),
    5: (False, False, True),
    6: (True, False, True),
    7: (True, True, True),
    8: (False, True, True),
}


def read_image(path: str | os.PathLike[str] | IO[bytes]) -> np.ndarray:
    """Decode a photo as a viewer shows it. Of several pages or frames, the first is taken.

    Args:
        path: A path, or a seekable binary file, which is read from its start and left open.

    Returns:
        Upright RGB uint8, of shape (height, width, 3).

    Raises:
        InputError: The file is missing, damaged, no image, or over `MAX_PIXELS`.
    """
    with _opened(path) as image:
        # Pillow turns a TIFF itself while it loads it.
        is_tiff = image.format == "TIFF"
        orientation = 1 if is_tiff else _orientation(image)
        if is_tiff and image.width * image.height > (Image.MAX_IMAGE_PIXELS or np.inf):
            # Pillow applies its own limit where it allocates a TIFF's pixels, so that is done here.
            image.im = Image.new(image.mode, _tiff_size(image), None).im
        image.load()
        return _pixels(image, orientation)


def image_size(path: str | os.PathLike[str]) -> tuple[int, int]:
    """Return the (height, width) of `read_image(path)`, from the header alone."""
    return image_header(path)[0]


def image_header(path: str | os.PathLike[str]) -> tuple[tuple[int, int], int]:
    """Return the upright (height, width), and the stored pixels' EXIF orientation (1 to 8)."""
    with _opened(path) as image:
        orientation = _orientation(image)
        width, height = _tiff_size(image) if image.format == "TIFF" else image.size
    return ((width, height) if _UPRIGHT[orientation][2] else (height, width)), orientation


def turn_upright(xy: np.ndarray, size_hw: tuple[int, int], orientation: int) -> np.ndarray:
    """Move points given on the stored pixels to the upright image, whose size is `size_hw`."""
    flip_rows, flip_columns, transposed = _UPRIGHT[orientation]
    stored_wh = np.array(size_hw if transposed else size_hw[::-1], dtype=xy.dtype)
    flipped = np.where([flip_columns, flip_rows], stored_wh - xy, xy)
    return np.ascontiguousarray(flipped[:, ::-1]) if transposed else flipped


def as_rgb(image: Any) -> np.ndarray:
    """Bring a PIL image, or a grey, RGB or RGBA array of any depth, to `read_image`'s form.

    Raises:
        InputError: Its shape, type, size or range of values is not that of an image.
    """
    if isinstance(image, Image.Image):
        image.load()
        return _pixels(image, _orientation(image))
    array = np.asarray(image)
    shape = array.shape
    if array.ndim == 2:
        array = array[..., None]
    if array.ndim != 3 or array.shape[2] > 4 or not array.size or array.dtype.kind not in "buif":
        raise InputError(
            f"an array of shape {shape} and type {array.dtype} is no image; pass numbers as "
            "(height, width) or (height, width, channels), and several images as a list"
        )
    check_pixels(shape[1], shape[0])
    channels = array.shape[2]
    colour = _to_uint8(array[..., : 1 if channels < 3 else 3])
    if channels in (2, 4) and array[..., -1].any():
        colour = colour * (array[..., -1:] > 0)
    return np.ascontiguousarray(
        np.broadcast_to(colour, (*shape[:2], 3)).copy() if channels < 3 else colour
    )


def write_image(path: str | os.PathLike[str], image: np.ndarray, private: bool = False) -> None:
    """Save an RGB array in one step, replacing any file at its path.

    Args:
        path: Its suffix names the format.
        image: RGB uint8.
        private: Let only the file's owner read it.
    """
    with atomic_path(path, private) as partial:
        encode_image(partial, image)


def encode_image(path: str | os.PathLike[str], image: np.ndarray) -> None:
    """Write an RGB array straight to a path, such as the temporary one of an `Output`."""
    Image.fromarray(image).save(path, quality=92)


def image_format(prefix: bytes) -> str | None:
    """Return Pillow's name for the format of a file that starts with these 16 bytes, or None."""
    for name in _formats():
        accepts = Image.OPEN[name][1]
        with suppress(IndexError, struct.error):
            if accepts and accepts(prefix) is True:
                return name
    return None


def check_pixels(width: int, height: int) -> None:
    """Refuse a picture that is too large to decode.

    Raises:
        InputError: It has over `MAX_PIXELS`.
    """
    if width * height > MAX_PIXELS:
        raise InputError(
            f"the picture is over the limit of {MAX_PIXELS // 10**6} megapixels; shrink or split it"
        )


@cache
def _formats() -> list[str]:
    import pillow_heif

    pillow_heif.register_heif_opener()
    Image.init()
    return [name for name in _FORMATS if name in Image.OPEN]


@contextmanager
def _opened(path: str | os.PathLike[str] | IO[bytes]) -> Iterator[Image.Image]:
    """Open an image; whatever fails within the block is told as a fault of that file."""
    _formats()  # A broken installation is no fault of the file.
    name = f"{path}: " if isinstance(path, str | os.PathLike) else ""
    try:
        with ExitStack() as stack:
            if isinstance(path, str | os.PathLike):
                file: IO[bytes] = stack.enter_context(open(path, "rb"))
                file = file if file.seekable() else io.BytesIO(file.read())
            else:
                file = path
            file.seek(0)
            if not (kind := image_format(prefix := file.read(16))):
                cause = "not an image that can be read" if prefix else "the file is empty"
                raise InputError(f"{cause}; save it again as JPEG or PNG")
            file.seek(0)
            # `Image.open` would apply Pillow's limit, which is the host program's to set, and is
            # below what phones take.
            image = stack.enter_context(Image.OPEN[kind][0](file, ""))
            check_pixels(*image.size)
            yield image
    except InputError as error:
        raise InputError(f"{name}{error}") from None
    except (Image.DecompressionBombError, Image.DecompressionBombWarning):
        cause = "has more megapixels than Pillow reads in this format"
        raise InputError(f"{name}{cause}; shrink it, or save it as JPEG") from None
    except (FileNotFoundError, PermissionError, IsADirectoryError) as error:
        raise InputError(f"{name}{error.strerror}; check the path and its permissions") from None
    except MemoryError:
        raise InputError(f"{name}too little memory to decode it; shrink it") from None
    except Exception as error:  # The decoders raise errors of many types.
        cause = " ".join(str(error).split())
        raise InputError(f"{name}damaged or cut short ({cause}); copy or save it again") from None


def _tiff_size(image: Any) -> tuple[int, int]:
    """Whether `size` is already turned depends on Pillow's version; the tags never are."""
    return image.tag_v2[256], image.tag_v2[257]


def _orientation(image: Image.Image) -> int:
    try:
        # PNG's own `getexif` decodes the pixels to look behind them, where viewers do not look.
        value = Image.Image.getexif(image).get(ExifTags.Base.Orientation)
    except SyntaxError:  # Viewers show a photo whose EXIF block is garbled as it is stored.
        return 1
    return int(value) if value in _UPRIGHT else 1


def _pixels(image: Image.Image, orientation: int) -> np.ndarray:
    flip_rows, flip_columns, transposed = _UPRIGHT[orientation]
    width, height = image.size
    upright = np.empty((width, height, 3) if transposed else (height, width, 3), np.uint8)
    stored = upright.swapaxes(0, 1) if transposed else upright
    stored = stored[:: -1 if flip_rows else 1, :: -1 if flip_columns else 1]
    if image.mode.startswith(("I", "F")):
        # Pillow's conversion would clip these at 255.
        stored[:] = _to_uint8(np.asarray(image))[..., None]
        return upright
    if image.mode == "CMYK" and image.info.get("icc_profile"):
        image = _print_colours_to_rgb(image)
    if image.has_transparency_data and image.mode != "RGBA":
        image = image.convert("RGBA")
    # An alpha channel that is all zero is one that its writer never filled.
    masked = image.mode == "RGBA" and image.getbbox() is not None
    # Strip by strip, so that a huge photo is in memory twice rather than four times.
    rows = max(1, _STRIP_PIXELS // width)
    for top in range(0, height, rows):
        strip = image.crop((0, top, width, min(top + rows, height)))
        stored[top : top + rows] = np.asarray(
            strip if strip.mode == "RGB" else strip.convert("RGB")
        )
        if masked:
            stored[top : top + rows][np.asarray(strip.getchannel("A")) == 0] = 0
    return upright


def _print_colours_to_rgb(image: Image.Image) -> Image.Image:
    from PIL import ImageCms

    try:
        profile = ImageCms.ImageCmsProfile(io.BytesIO(image.info["icc_profile"]))
        srgb = ImageCms.createProfile("sRGB")
        return ImageCms.profileToProfile(image, profile, srgb, outputMode="RGB") or image
    except (OSError, ImageCms.PyCMSError):  # Converters leave an RGB profile on CMYK pixels.
        return image


def _to_uint8(array: np.ndarray) -> np.ndarray:
    """Scale by the narrowest usual range that holds the values: 0..1, or 8, 12 or 16 bits."""
    if array.dtype == np.uint8:
        return array
    low, high = float(array.min()), float(array.max())
    whites = (255, 4095, 65535) if array.dtype.kind in "ui" else (1, 255, 4095, 65535)
    # Resampling leaves floats a little outside their range.
    slack = 0.25 if array.dtype.kind == "f" else 0.0
    for white in whites:
        if -slack * min(white, max(high, 0)) <= low and high <= (1 + slack) * white:
            scaled = array.astype(np.float32)
            scaled *= 255 / white
            return np.rint(scaled, out=scaled).clip(0, 255, out=scaled).astype(np.uint8)
    raise InputError(
        f"pixel values run from {low:g} to {high:g}; scale them to 0..1, 0..255 or 0..65535"
    )

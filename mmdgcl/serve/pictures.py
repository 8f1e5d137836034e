"""The pictures that are served. With people hidden, no pixel of the frame is in them."""

import base64
import io
from typing import Any, Literal

import numpy as np
from PIL import Image

from mmdgcl.visualization.density import draw_density

Overlay = Literal["all", "density", "none"]

MAX_SIDE = 1280
_BACKDROP, _GRID = (17, 24, 43), (30, 40, 66)


def reduction(size_hw: tuple[int, ...], max_side: int = MAX_SIDE) -> int:
    """Return the whole factor by which `render` shrinks a picture."""
    return -(-max(size_hw[:2]) // max_side)


def render(
    image: np.ndarray,
    result: Any = None,
    people: bool = False,
    overlay: Overlay = "density",
    max_side: int = MAX_SIDE,
) -> bytes:
    """Return a JPEG of a frame, or of a plain grid in its place, under a counter's result.

    Args:
        image: The RGB frame.
        result: Its `CountResult`, if it has one.
        people: Show the frame itself.
        overlay: The density map alone, or with zones and counts as `--overlay` draws them.
        max_side: The picture is shrunk by a whole factor to fit.
    """
    step = reduction(image.shape, max_side)
    if result and overlay == "all":
        image = result.draw(image if people else _grid(image.shape))
        picture = np.array(Image.fromarray(image).reduce(step))
    else:
        shape = image[::step, ::step].shape
        picture = np.array(Image.fromarray(image).reduce(step)) if people else _grid(shape)
        if result and overlay == "density":
            picture = draw_density(picture, result.density[::step, ::step] * step**2)
    Image.fromarray(picture).save(encoded := io.BytesIO(), "JPEG", quality=85)
    return encoded.getvalue()


def data_url(jpeg: bytes) -> str:
    """Return a picture as an address of its own, so that the server need not keep it."""
    return "data:image/jpeg;base64," + base64.b64encode(jpeg).decode()


def _grid(shape: tuple[int, ...]) -> np.ndarray:
    picture = np.empty((*shape[:2], 3), np.uint8)
    picture[:], cell = _BACKDROP, max(max(shape[:2]) // 16, 8)
    picture[cell::cell] = picture[:, cell::cell] = _GRID
    return picture

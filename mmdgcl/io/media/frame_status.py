"""Whether a frame shows the scene, so that a dead camera does not read as an empty venue."""

import numpy as np
from PIL import Image

OK, BLANK, FROZEN, UNDECODABLE, OFFLINE = "ok", "blank", "frozen", "undecodable", "offline"
FROZEN_SECONDS = 10.0
# In grey levels of a thumbnail. Encoding one picture over and over moves it by up to 3.
_STILL, _FLAT = 3, 6


def thumbnail(image: np.ndarray) -> np.ndarray:
    """Grey levels, up to about 160 across; the averaging takes out most of a sensor's noise."""
    # A large photo is thinned first, so as not to copy it whole.
    step = max(1, max(image.shape[:2]) // 1280)
    picture = Image.fromarray(image[::step, ::step])
    return np.asarray(picture.reduce(max(4, max(picture.size) // 160)).convert("L"), np.int16)


def is_still(first: np.ndarray, second: np.ndarray) -> bool:
    """Whether two thumbnails are of one picture."""
    return first.shape == second.shape and bool(np.abs(first - second).max() <= _STILL)


def _is_blank(small: np.ndarray) -> bool:
    """One shade, but for a few lines of text such as a clock or NO SIGNAL."""
    marked = np.abs(small - np.median(small)) > _FLAT
    return bool(marked.mean() <= 0.05 and marked.any(1).mean() <= 0.25)


class FrameWatch:
    """Called with one source's frames and their times in seconds, it gives each one's status."""

    def __init__(self) -> None:
        self._changed: tuple[np.ndarray, float] | None = None

    def __call__(self, image: np.ndarray, seconds: float | None = None) -> str:
        small = thumbnail(image)
        if _is_blank(small):
            self._changed = None
            return BLANK
        if seconds is None:
            return OK
        if self._changed is None or not is_still(small, self._changed[0]):
            self._changed = small, seconds
        return FROZEN if seconds - self._changed[1] >= FROZEN_SECONDS else OK

"""Whether a frame shows the scene, so that a dead camera does not read as an empty venue."""

from collections.abc import Iterator

import numpy as np
from PIL import Image

OK, BLANK, NOISE, FROZEN = "ok", "blank", "noise", "frozen"
UNDECODABLE, OFFLINE = "undecodable", "offline"
# The statuses of a picture in which there is nothing to count.
NO_SCENE = (BLANK, NOISE)
FROZEN_SECONDS = 10.0
# In grey levels of a thumbnail. Encoding one picture over and over moves it by up to 3.
_STILL, _FLAT, _FAINT, _STATIC = 3, 6, 0.15, 3
# The part of its contrast that a picture keeps when it is shrunk four times. Noise averages out,
# to 0.25, or 0.5 if it was enlarged. Scenes have detail at all scales, and keep about all of it;
# but a wall of distant heads may keep only 0.45, so a picture in colour must keep less than that.
_KEPT_BY_NOISE, _KEPT_BY_COLOURED_NOISE = 0.56, 0.4
# Where cameras write their clock and name, and how high that is, as parts of the picture's height.
_MARGIN, _LINES = 0.2, 0.12


def thumbnail(image: np.ndarray) -> np.ndarray:
    """Return grey levels, up to about 160 across; averaging takes out most of a sensor's noise."""
    return np.rint(np.asarray(_reduced(_grey(image)))).astype(np.int16)


def is_still(first: np.ndarray, second: np.ndarray) -> bool:
    """Return whether two thumbnails are of one picture, apart from a clock written over it."""
    if first.shape != second.shape:
        return False
    height = len(first)
    rows = np.flatnonzero((np.abs(first - second) > _STILL).any(1))
    from_edge = np.minimum(rows + 1, height - rows)
    return bool(len(rows) <= _LINES * height and (from_edge <= _MARGIN * height).all())


def picture_status(image: np.ndarray) -> str:
    """Return `OK` for a scene, however dark or bare; `NOISE` for static; `BLANK` for one shade.

    Lines of text, such as a clock or NO SIGNAL, make no scene.

    Args:
        image: RGB uint8.
    """
    grey = _grey(image)
    small = np.asarray(_reduced(grey))
    if min(small.shape) < 16:  # Too small to judge by its texture.
        return BLANK if np.ptp(small) <= _FLAT else OK
    coarse = _shrunk(small, 4)
    fine_grain, coarse_grain = _grain(small), _grain(coarse)
    is_coloured = np.median(np.ptp(image[:: len(image) // 16, :: image.shape[1] // 16], 2)) > _FLAT
    kept = _KEPT_BY_COLOURED_NOISE if is_coloured else _KEPT_BY_NOISE
    is_grainy = coarse_grain < kept * fine_grain
    if not is_grainy and coarse_grain > _STATIC:
        return OK
    if is_grainy and fine_grain > _STATIC:
        # Less the bars and borders of an analogue picture. What stands out may be people on gravel.
        top, left = (max(1, side // 8) for side in coarse.shape)
        coarse = coarse[top:-top, left:-left]
        coarse = coarse - np.median(coarse, 1, keepdims=True)
        coarse = coarse - np.median(coarse, 0)
        marks = _marks(np.abs(coarse) > 6 * max(coarse_grain, coarse.std() / 1.5))
        return NOISE if all(_is_wide(mark) for mark in marks) else OK

    shade = np.median(small)
    marked = np.abs(small - shade) > max(_FLAT, 6 * fine_grain)
    bare, scale = small.copy(), grey.height / len(small)
    for rows, columns in _marks(marked):
        box = [round(scale * edge) for edge in (columns.start, rows.start, columns.stop, rows.stop)]
        patch = np.asarray(grey)[box[1] : box[3], box[0] : box[2]]
        is_line = _is_wide((rows, columns)) and rows.stop - rows.start <= _MARGIN * len(small)
        if not (is_line and _is_lettered(np.abs(patch - shade))):
            return OK
        bare[
            max(rows.start - 1, 0) : rows.stop + 1, max(columns.start - 1, 0) : columns.stop + 1
        ] = shade
    # A dark scene is within a few levels of one shade, but has detail at all scales.
    finer, coarser = (np.abs(_corners(_shrunk(bare, factor))).mean() / 2 for factor in (2, 8))
    return OK if coarser > max(_FAINT, _KEPT_BY_NOISE * finer) else BLANK


class FrameWatch:
    """Gives each frame of one source its status."""

    def __init__(self) -> None:
        self._changed: tuple[np.ndarray, float] | None = None

    def __call__(self, image: np.ndarray, seconds: float | None = None) -> str:
        """Return `picture_status`, or `FROZEN` if a scene has not changed for `FROZEN_SECONDS`.

        Args:
            image: The source's next frame, in RGB uint8.
            seconds: Its time; None for a photo.
        """
        status = picture_status(image)
        small = thumbnail(image) if status == OK and seconds is not None else None
        return FROZEN if self.is_frozen(small, seconds or 0.0) else status

    def is_frozen(self, small: np.ndarray | None, seconds: float) -> bool:
        """Take the next frame as its `thumbnail`, or as None if it shows no scene."""
        if small is None:
            self._changed = None
            return False
        if self._changed is None or not is_still(small, self._changed[0]):
            self._changed = small, seconds
        return seconds - self._changed[1] >= FROZEN_SECONDS


def _grey(image: np.ndarray) -> Image.Image:
    # A large photo is thinned first, so as not to copy it whole.
    step = max(1, max(image.shape[:2]) // 1280)
    return Image.fromarray(image[::step, ::step]).convert("F")


def _reduced(grey: Image.Image) -> Image.Image:
    return grey.reduce(max(4, max(grey.size) // 160))


def _shrunk(levels: np.ndarray, factor: int) -> np.ndarray:
    return np.asarray(Image.fromarray(levels).reduce(factor))


def _corners(levels: np.ndarray) -> np.ndarray:
    """Return the diagonal detail, to which slopes and straight bars add nothing."""
    return np.diff(np.diff(levels, axis=0), axis=1)


def _grain(levels: np.ndarray) -> float:
    """Return the standard deviation of white noise with as much detail, whatever text is on it."""
    return float(np.median(np.abs(_corners(levels)))) / 1.35


def _runs(flags: np.ndarray, gap: int) -> list[slice]:
    places = np.flatnonzero(flags)
    runs = np.split(places, np.flatnonzero(np.diff(places) > gap) + 1)
    return [slice(int(run[0]), int(run[-1]) + 1) for run in runs if run.size]


def _marks(marked: np.ndarray) -> Iterator[tuple[slice, slice]]:
    """Yield the rows and columns of each mark, but for specks. The words of a line are one mark."""
    for band in _runs(marked.max(1), 1):
        for columns in _runs(marked[band].max(0), band.stop - band.start + 1):
            for rows in _runs(marked[band, columns].max(1), 1):
                rows = slice(band.start + rows.start, band.start + rows.stop)
                if marked[rows, columns].sum() > 2:
                    yield rows, columns


def _is_wide(mark: tuple[slice, slice]) -> bool:
    height, width = (side.stop - side.start for side in mark)
    return bool(width >= 1.6 * height)


def _is_lettered(contrast: np.ndarray) -> bool:
    """A column through letters meets several strokes, and one through a person a single body."""
    for ink in (contrast > contrast.max() / 3, contrast > contrast.max() / 1.5):
        strokes = np.diff(ink.astype(np.int8), axis=0, prepend=0).clip(0).sum(0)
        if strokes.any() and strokes[strokes > 0].mean() > 1.25:
            return True
    return False

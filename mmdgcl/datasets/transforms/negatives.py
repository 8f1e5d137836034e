"""Transforms that show a counter what is not a person: surfaces, clutter and empty photos."""

import math
from functools import cached_property
from pathlib import Path

import cv2
import numpy as np

from mmdgcl.datasets.generated import LIGHTS, draw_scene
from mmdgcl.datasets.transforms.formatting import Results, with_heads
from mmdgcl.datasets.transforms.geometric import inside, log_uniform
from mmdgcl.errors import MissingDataError
from mmdgcl.io.media.images import IMAGE_SUFFIXES, read_image
from mmdgcl.registry import TRANSFORMS

rng = np.random


def _surface(height: int, width: int) -> np.ndarray:
    """A flat or shaded surface, mostly with panels, lines, discs and lettering on it."""

    def colour() -> list[float]:
        return (rng.uniform(-30, 285) + rng.normal(0, rng.choice([0, 10, 50]), 3)).tolist()

    def spot() -> tuple[int, int]:
        return int(rng.uniform(-0.2, 1.2) * width), int(rng.uniform(-0.2, 1.2) * height)

    shades = np.add(colour(), rng.normal(0, rng.choice([0, 0, 8, 30]), (3, 3, 1)))
    picture = cv2.resize(shades.clip(0, 255).astype(np.uint8), (width, height))
    for _ in range(rng.choice([0, 3, 10, 30])):
        shape, thickness = rng.randint(5), int(rng.randint(1, 8))
        if shape == 0:
            cv2.rectangle(picture, spot(), spot(), colour(), int(rng.choice([-1, thickness])))
        elif shape == 1:
            cv2.line(picture, spot(), spot(), colour(), thickness, cv2.LINE_AA)
        elif shape == 2:
            cv2.fillPoly(picture, [np.array([spot() for _ in range(4)])], colour(), cv2.LINE_AA)
        elif shape == 3:
            axes = (int(rng.randint(2, 30)), int(rng.randint(2, 30)))
            cv2.ellipse(picture, spot(), axes, 0, 0, 360, colour(), -1, cv2.LINE_AA)
        else:
            text = "".join(map(chr, rng.randint(48, 123, 10)))
            cv2.putText(picture, text, spot(), 0, rng.uniform(0.4, 2), colour(), 2, cv2.LINE_AA)
    return picture


def _palette(colours: int) -> np.ndarray:
    """Related colours, from nearly one grey to many hues."""
    base = rng.uniform(40, 215) + rng.normal(0, rng.choice([0, 15, 45]), 3)
    shades = rng.normal(0, rng.uniform(15, 70), (colours, 1))
    return (base + shades + rng.normal(0, rng.choice([0, 8, 50]), (colours, 3))).clip(0, 255)


def _noise(height: int, width: int, grain: float, channels: int = 1) -> np.ndarray:
    shape = int(height / grain) + 2, int(width / grain) + 2, channels
    coarse = rng.standard_normal(shape).astype(np.float32)
    return cv2.resize(coarse, (width, height), interpolation=cv2.INTER_CUBIC).reshape(
        height, width, -1
    )


def _static(height: int, width: int) -> np.ndarray:
    """Noise of one grain or of several, sometimes cut into blotches."""
    grain, channels = log_uniform(1, 14), rng.choice([1, 1, 3])
    field = sum(_noise(height, width, grain * 2**n, channels) for n in range(rng.randint(1, 4)))
    field = np.tanh(log_uniform(0.3, 5) * (field + rng.uniform(-1, 1) * rng.randint(2))) / 2 + 0.5
    dark, light = _palette(2) if rng.rand() < 0.6 else np.array([[0.0] * 3, [255.0] * 3])
    return (dark + field * (light - dark)).astype(np.uint8)


def _blobs(height: int, width: int) -> np.ndarray:
    """Shaded ellipses, heaped like pebbles, scattered like spots, or in rows like dots."""
    radius, colours = log_uniform(2.5, 26), _palette(rng.choice([2, 4, 40]))
    picture = np.full((height, width, 3), colours[0] * rng.uniform(0.2, 1), np.uint8)
    step, jitter = radius * log_uniform(1.1, 4.5), rng.choice([0, 0.15, 1, 1])
    centres = np.mgrid[0 : width + step : step, 0 : height + step : step].reshape(2, -1).T
    centres[:, 0] += centres[:, 1] / step % 2 * step * rng.choice([0, 0.5])
    squash, shadow, shine = rng.uniform(0.5, 1), rng.rand() < 0.6, rng.rand() < 0.5
    for centre in rng.permutation(centres + rng.normal(0, jitter * step / 2, centres.shape))[:3000]:
        size = 2 * radius * rng.lognormal(0, 0.3 * jitter) * np.array([1, squash])
        angle, colour = 180 * jitter * rng.rand(), colours[rng.randint(1, len(colours))]
        layers = [(0.2, 1.1, 0.45)] * shadow + [(0, 1, 1)] + [(-0.25, 0.5, 1.25)] * shine
        for shift, share, light in layers:
            ellipse = (centre + shift * radius).tolist(), (size * share).tolist(), angle
            cv2.ellipse(picture, ellipse, (colour * light).tolist(), -1, cv2.LINE_AA)
    grain = _noise(height, width, log_uniform(1, 4)) * rng.uniform(0, 14)
    return (picture + grain).clip(0, 255).astype(np.uint8)


def _window(photo: np.ndarray, height: int, width: int, zoom: float) -> np.ndarray:
    """A random part of a photo, turned by any angle, and mirrored where the photo ends."""
    for _ in range(int(-math.log2(min(zoom, 1)))):
        photo, zoom = cv2.pyrDown(photo), zoom * 2
    centre = rng.rand(2) * photo.shape[1::-1]
    matrix = cv2.getRotationMatrix2D(centre.tolist(), rng.uniform(0, 360) * rng.randint(2), zoom)
    matrix = matrix + np.c_[np.zeros((2, 2)), (width / 2, height / 2) - centre]
    return cv2.warpAffine(photo, matrix, (width, height), borderMode=cv2.BORDER_REFLECT)


@TRANSFORMS.register_module()
class RandomEmptyRegion:
    """Covers one side of the crop, or all of it, with a generated surface, and drops its heads.

    Crowd photos hold few bare walls and no blank frames; this shows that they are empty.

    Args:
        prob: The chance of a cover.
    """

    def __init__(self, prob: float = 0.1) -> None:
        self.prob = prob

    def picture(self, height: int, width: int) -> np.ndarray:
        """Return RGB bytes without people."""
        return _surface(height, width)

    def __call__(self, results: Results) -> Results:
        if rng.rand() >= self.prob:
            return results
        image = results["img"].copy()
        corner, extent = [0, 0], [image.shape[1], image.shape[0]]
        axis = rng.randint(2)
        covered = math.ceil(extent[axis] * min(rng.uniform(0.3, 1.2), 1))
        corner[axis] = rng.randint(2) * (extent[axis] - covered)
        extent[axis] = covered
        (left, top), (width, height) = corner, extent
        image[top : top + height, left : left + width] = self.picture(height, width)
        visible = ~inside(results["points"], left, top, width, height)
        return with_heads(results | {"img": image}, visible)


@TRANSFORMS.register_module()
class RandomClutter(RandomEmptyRegion):
    """Covers a crop, or part of it, with hard negatives: textures and photos without people.

    It also scatters small pieces of them between people, so that a crowd nearby does not make
    every blob a head. That needs `LoadHeadSizes`.

    Args:
        prob: The chance of a cover.
        photos: A folder of photos without people; None uses generated textures alone.
        scatter: The chance of scattered pieces.
    """

    def __init__(self, prob: float = 0.2, photos: str | None = None, scatter: float = 0.0) -> None:
        super().__init__(prob)
        self.folder, self.scatter = photos, scatter

    @cached_property
    def _photos(self) -> list[np.ndarray]:
        if self.folder is None:
            return []
        paths = [p for p in Path(self.folder).rglob("*") if p.suffix.lower() in IMAGE_SUFFIXES]
        if not paths:
            raise MissingDataError(f"No photos in {self.folder}; put some without people there.")
        return [read_image(path) for path in sorted(paths)]

    def _photo(self, height: int, width: int, longest: tuple[int, int]) -> np.ndarray:
        photo = self._photos[rng.randint(len(self._photos))]
        return _window(photo, height, width, log_uniform(*longest) / max(photo.shape))

    def picture(self, height: int, width: int) -> np.ndarray:
        kind = rng.rand() * (1 if self._photos else 0.45)
        if kind < 0.45:
            draw = _surface if kind < 0.06 else _static if kind < 0.18 else _blobs
            return draw(height, width)
        if kind < 0.85:
            return self._photo(height, width, (300, 3000))
        # A small piece, repeated, makes a pattern as on cloth or tiles.
        piece = self._photo(rng.randint(8, 64), rng.randint(8, 64), (60, 1000))
        if rng.rand() < 0.5:
            piece = np.tile(piece, (height // len(piece) + 2, width // piece.shape[1] + 2, 1))
        return _window(piece, height, width, log_uniform(0.7, 1.5))

    def __call__(self, results: Results) -> Results:
        if rng.rand() < self.scatter:
            results = self._scattered(results)
        return super().__call__(results)

    def _scattered(self, results: Results) -> Results:
        image, sizes = results["img"].copy(), results["head_sizes"][:, None]
        bodies = np.tile(results["points"], 2) + sizes * (-1, -1, 1, 3)
        side = min(image.shape[:2]) // 3
        for _ in range(rng.randint(2, 12)):
            extent = np.array([int(log_uniform(8, side)) for _ in "xy"])
            corner = rng.randint(image.shape[1::-1] - extent + 1)
            if ((bodies[:, :2] < corner + extent) & (bodies[:, 2:] > corner)).all(1).any():
                continue
            (left, top), (width, height) = corner, extent.tolist()
            ys, xs = np.ogrid[-1 : 1 : height * 1j, -1 : 1 : width * 1j]
            rim = 0.9 + 0.2 * _noise(height, width, max(extent) / 3)
            alpha = ((rim - np.hypot(xs, ys)[..., None]) * 6).clip(0, 1)
            under = image[top : top + height, left : left + width]
            under[:] = under * (1 - alpha) + self.picture(height, width) * alpha
        return results | {"img": image}


@TRANSFORMS.register_module()
class RandomDrawnScene:
    """Replaces the crop with drawn people, so that generated clutter does not hide drawings.

    Args:
        prob: The chance of a replacement.
    """

    def __init__(self, prob: float = 0.03) -> None:
        self.prob = prob

    def __call__(self, results: Results) -> Results:
        if rng.rand() >= self.prob:
            return results
        height, width = results["img"].shape[:2]
        tall = log_uniform(24, 0.6 * height)
        heights = tall * rng.uniform(0.8, 1.2, rng.randint(1, 2 + height * width / tall**2 / 2))
        state = rng.RandomState(rng.randint(2**31))
        image, xywh = draw_scene(state, rng.choice(list(LIGHTS)), (width, height), heights)
        heads = xywh[:, :2] + xywh[:, 2:] * (0.5, 0.1)
        return results | {"img": np.array(image), "points": heads, "head_sizes": heights / 6}

"""Transforms that change how a scene looks and leave its heads where they are."""

from collections.abc import Sequence
from typing import Any

import cv2
import numpy as np
from mmengine.dataset import Compose
from PIL import Image, ImageEnhance
from torchvision.transforms import ColorJitter

from mmdgcl.datasets.transforms.formatting import Results
from mmdgcl.registry import TRANSFORMS

_LEVELS = np.arange(256, dtype=np.float32)[:, None] / 255


def _curve(image: np.ndarray, levels: np.ndarray) -> np.ndarray:
    """Maps each byte through `levels`, (256, 1) or (256, 3) in 0..1."""
    table = (np.broadcast_to(levels, (256, 3)).clip(0, 1) * 255).round().astype(np.uint8)
    return cv2.LUT(image, np.ascontiguousarray(table[None]))


class _Photometric:
    """Applies `change` at random, at a random strength.

    Args:
        prob: The probability of applying it.
        strength: A number, or a (min, max) range to sample it from; the default suits the
            transform. With `prob=1`, one number makes a shifted copy of a validation set.
    """

    STRENGTH = (0.0, 1.0)

    def __init__(self, prob: float = 0.5, strength: float | Sequence[float] | None = None) -> None:
        self.prob = prob
        self.low, self.high = np.broadcast_to(self.STRENGTH if strength is None else strength, 2)

    def change(self, image: np.ndarray, strength: float) -> np.ndarray:
        raise NotImplementedError

    def __call__(self, results: Results) -> Results:
        if np.random.rand() >= self.prob:
            return results
        image = np.ascontiguousarray(results["img"])
        return results | {"img": self.change(image, np.random.uniform(self.low, self.high))}


@TRANSFORMS.register_module()
class Greyscale(_Photometric):
    """Turns the image grey. The strength has no effect."""

    def change(self, image: np.ndarray, strength: float) -> np.ndarray:
        return cv2.cvtColor(cv2.cvtColor(image, cv2.COLOR_RGB2GRAY), cv2.COLOR_GRAY2RGB)


@TRANSFORMS.register_module()
class ColourJitter(_Photometric):
    """Applies torchvision's `ColorJitter`, by default with MPCount's ranges.

    Args:
        brightness: The largest relative change of brightness.
        contrast: The largest relative change of contrast.
        saturation: The largest relative change of saturation.
        hue: The largest shift of hue, as a fraction of the colour circle.
    """

    def __init__(
        self,
        prob: float = 0.8,
        brightness: float = 0.5,
        contrast: float = 0.2,
        saturation: float = 0.2,
        hue: float = 0.1,
    ) -> None:
        super().__init__(prob)
        self.jitter = ColorJitter(brightness, contrast, saturation, hue)

    def change(self, image: np.ndarray, strength: float) -> np.ndarray:
        return np.asarray(self.jitter(Image.fromarray(image)))


@TRANSFORMS.register_module()
class Exposure(_Photometric):
    """Changes gamma, gain, white balance and saturation at random. The strength scales all four."""

    def change(self, image: np.ndarray, strength: float) -> np.ndarray:
        gamma, gain, saturation = np.exp(strength * np.random.uniform(-1, 1, 3) * (0.6, 0.4, 0.8))
        balance = np.exp(strength * np.random.uniform(-0.2, 0.2, 3))
        mixing = saturation * np.eye(3) + (1 - saturation) * np.array([0.299, 0.587, 0.114])
        return _curve(cv2.transform(image, mixing), gain * balance * _LEVELS**gamma)


@TRANSFORMS.register_module()
class Blur(_Photometric):
    """Applies a Gaussian blur. The strength is its sigma.

    Args:
        kernel: The window's odd side in pixels; with 0 it follows from sigma.
    """

    STRENGTH = (0.5, 1.5)

    def __init__(self, kernel: int = 0, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.kernel = kernel

    def change(self, image: np.ndarray, strength: float) -> np.ndarray:
        return cv2.GaussianBlur(image, (self.kernel, self.kernel), strength)


@TRANSFORMS.register_module()
class Sharpen(_Photometric):
    """Sharpens the image. The strength is Pillow's sharpness factor; 1 changes nothing."""

    STRENGTH = (2.0, 6.0)

    def change(self, image: np.ndarray, strength: float) -> np.ndarray:
        return np.asarray(ImageEnhance.Sharpness(Image.fromarray(image)).enhance(strength))


@TRANSFORMS.register_module()
class Haze(_Photometric):
    """Adds haze. The strength is the share of light grey that is mixed in."""

    STRENGTH = (0.1, 0.55)

    def change(self, image: np.ndarray, strength: float) -> np.ndarray:
        return _curve(image, (1 - strength) * _LEVELS + strength * 0.8)


@TRANSFORMS.register_module()
class Darken(_Photometric):
    """Darkens the image. The strength is the share of the light that is lost."""

    STRENGTH = (0.3, 0.75)

    def change(self, image: np.ndarray, strength: float) -> np.ndarray:
        return _curve(image, (1 - strength) * _LEVELS)


@TRANSFORMS.register_module()
class SensorNoise(_Photometric):
    """Adds Gaussian noise. The strength is its standard deviation, in levels of 255."""

    STRENGTH = (1.0, 8.0)

    def change(self, image: np.ndarray, strength: float) -> np.ndarray:
        noise = np.random.normal(0.5, strength, (*image.shape[:2], 1)).astype(np.float32)
        return (image + noise).clip(0, 255).astype(np.uint8)


@TRANSFORMS.register_module()
class Compress(_Photometric):
    """Adds JPEG compression artefacts. The strength is the JPEG quality."""

    STRENGTH = (20.0, 80.0)

    def change(self, image: np.ndarray, strength: float) -> np.ndarray:
        bgr = cv2.cvtColor(image, cv2.COLOR_RGB2BGR)
        _, encoded = cv2.imencode(".jpg", bgr, [cv2.IMWRITE_JPEG_QUALITY, round(strength)])
        decoded: Any = cv2.imdecode(encoded, cv2.IMREAD_COLOR)
        return cv2.cvtColor(decoded, cv2.COLOR_BGR2RGB)


@TRANSFORMS.register_module()
class LowResolution(Compress):
    """Shrinks and compresses the image, and enlarges it again. The strength is the factor."""

    STRENGTH = (1.3, 3.0)

    def change(self, image: np.ndarray, strength: float) -> np.ndarray:
        shrink = 1 / strength
        small = cv2.resize(image, None, fx=shrink, fy=shrink, interpolation=cv2.INTER_AREA)
        return cv2.resize(super().change(small, np.random.uniform(40, 95)), image.shape[1::-1])


@TRANSFORMS.register_module()
class Bleach(_Photometric):
    """Lifts the shadows towards brown or grey, since ShanghaiTech has little fair hair."""

    STRENGTH = (0.2, 1.0)

    def change(self, image: np.ndarray, strength: float) -> np.ndarray:
        tint = 1 - np.random.rand() * np.array([0, 0.25, 0.6])
        bump = 1.2 * np.sqrt(_LEVELS) * (1 - _LEVELS) ** 2.5
        return _curve(image, _LEVELS + strength * tint * bump)


@TRANSFORMS.register_module()
class SecondView:
    """Adds `img2`, an augmented second view of the image.

    Args:
        transforms: The configs of the photometric transforms that make it.
    """

    def __init__(self, transforms: Sequence[dict[str, Any]]) -> None:
        self.transforms = Compose(transforms)

    def __call__(self, results: Results) -> Results:
        return results | {"img2": self.transforms(dict(results))["img"]}

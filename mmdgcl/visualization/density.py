"""Density maps and head positions, drawn over RGB images."""

import numpy as np
from matplotlib import colormaps
from PIL import Image, ImageDraw


def draw_density(
    image: np.ndarray, density: np.ndarray, scale_of: np.ndarray | None = None
) -> np.ndarray:
    """Return the image under a heat map of the density, on its own scale or `scale_of`'s."""
    height, width = density.shape
    step = max(round((height * width / 1e6) ** 0.5), 1)
    coarse = density[::step, ::step]
    # The floor is the peak of one large head, so that faint noise is not stretched to look hot.
    reference = coarse if scale_of is None else scale_of[::step, ::step]
    top = max(float(np.quantile(reference, 0.999)), 2000 / (height * width))
    level = np.sqrt(np.clip(coarse / top, 0, 1))
    heat = colormaps["turbo"](0.15 + 0.8 * level, bytes=True)
    heat[..., 3] = 180 * np.clip(2.5 * level - 0.2, 0, 1)
    layer = Image.fromarray(heat).resize((width, height), Image.Resampling.BILINEAR)
    picture = Image.fromarray(image).copy()
    picture.paste(layer, mask=layer)
    return np.array(picture)


def draw_points(image: np.ndarray, points: np.ndarray) -> np.ndarray:
    """Return the image with a dot at each (x, y)."""
    picture = Image.fromarray(image).copy()
    radius = max(min(picture.size) / 250, 2)
    canvas = ImageDraw.Draw(picture)
    for x, y in points.tolist():
        box = (x - radius, y - radius, x + radius, y + radius)
        canvas.ellipse(box, fill=(255, 40, 40), outline=(255, 255, 255))
    return np.array(picture)

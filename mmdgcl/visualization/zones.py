"""Zones, drawn over RGB images."""

from collections.abc import Mapping

import numpy as np
from PIL import Image, ImageDraw, ImageFont

from mmdgcl.io.records import printable
from mmdgcl.io.zones import View


def draw_zones(image: np.ndarray, view: View, texts: Mapping[str, str]) -> np.ndarray:
    """Return the image with each zone's outline, name and text; excluded areas are darkened."""
    picture = Image.fromarray(image).copy()
    size = max(12, min(picture.size) // 30)
    canvas, font = ImageDraw.Draw(picture, "RGBA"), ImageFont.load_default(size)
    for xy in view.excluded:
        canvas.polygon(xy.ravel().tolist(), fill=(0, 0, 0, 160))
    for name, zone in view.zones.items():
        for xy in zone.polygons:
            canvas.line(np.vstack([xy, xy[:1]]).ravel().tolist(), "yellow", max(1, size // 8))
        centre, text = tuple(zone.polygons[0].mean(0)), f"{printable(name)}: {texts[name]}"
        canvas.text(centre, text, "yellow", font, "mm", stroke_width=2, stroke_fill="black")
    return np.array(picture)

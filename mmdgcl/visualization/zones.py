"""Zones and counting lines, drawn over RGB images."""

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


def draw_lines(
    image: np.ndarray, lines: Mapping[str, np.ndarray], texts: Mapping[str, str]
) -> np.ndarray:
    """Return the image with each (2, 2) line, its name and text, and an arrow that points in."""
    picture = Image.fromarray(image).copy()
    size = max(12, min(picture.size) // 30)
    canvas, font = ImageDraw.Draw(picture), ImageFont.load_default(size)
    for name, line in lines.items():
        along = size * (line[1] - line[0]) / np.linalg.norm(line[1] - line[0])
        middle, inward = line.mean(0), np.array([along[1], -along[0]])
        canvas.line(line.ravel().tolist(), "cyan", max(1, size // 8))
        arrow = np.array([middle - along / 2, middle + inward, middle + along / 2])
        canvas.polygon(arrow.ravel().tolist(), "cyan")
        text = f"{printable(name)}: {texts[name]}"
        half = np.array([canvas.textlength(text, font), size]) / 2 + 2
        centre = np.clip(0.9 * line[0] + 0.1 * line[1], half, picture.size - half)
        canvas.text(tuple(centre), text, "cyan", font, "mm", stroke_width=2, stroke_fill="black")
    return np.array(picture)

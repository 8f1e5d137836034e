"""Bounding boxes on a picture."""

from collections.abc import Sequence

import numpy as np
from PIL import Image, ImageDraw, ImageFont

# Bright enough to carry black text.
_COLOURS = ("#00E676", "#FFD600", "#40C4FF", "#FF80AB", "#FFAB40", "#B388FF")


def draw_boxes(
    image: np.ndarray, xyxy: np.ndarray, texts: Sequence[str], kinds: Sequence[int]
) -> np.ndarray:
    """Return a copy of the RGB image with each box and its text. Earlier boxes lie on top."""
    picture = Image.fromarray(image)
    draw = ImageDraw.Draw(picture)
    size = max(10, min(picture.size) // 50)
    font, line = ImageFont.load_default(size), max(1, size // 5)
    # Full-body boxes may cross the border; drawn there, their text would be lost.
    inside = xyxy.clip(0, np.tile(picture.size, 2) - 1).tolist()
    for box, text, kind in reversed(list(zip(inside, texts, kinds, strict=True))):
        colour = _COLOURS[kind % len(_COLOURS)]
        draw.rectangle(box, outline=colour, width=line)
        left, top = box[0], max(box[1] - size - line, 0)
        right = left + draw.textlength(text, font) + 2 * line
        draw.rectangle((left, top, right, top + size + line), fill=colour)
        draw.text((left + line, top + (size + line) / 2), text, "black", font, anchor="lm")
    return np.array(picture)

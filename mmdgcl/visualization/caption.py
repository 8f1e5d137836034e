"""A line of text on a picture."""

import numpy as np
from PIL import Image, ImageDraw, ImageFont


def draw_caption(image: np.ndarray, text: str) -> np.ndarray:
    """Return a copy of the RGB image with white text on black in its top left corner."""
    picture = Image.fromarray(image)
    size = max(12, min(picture.size) // 24)
    font, margin = ImageFont.load_default(size), size // 3
    draw = ImageDraw.Draw(picture)
    right, bottom = draw.textbbox((margin, margin), text, font=font, anchor="lt")[2:]
    draw.rectangle((0, 0, right + margin, bottom + margin), fill="black")
    draw.text((margin, margin), text, font=font, anchor="lt", fill="white")
    return np.array(picture)

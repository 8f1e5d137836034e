"""Counting lines as users type them: `NAME:X1,Y1,X2,Y2`, in pixels."""

from collections.abc import Iterable
from typing import Any

import numpy as np

from mmdgcl.errors import InputError

_FORM = "give NAME:X1,Y1,X2,Y2 in pixels, such as door:384,0,384,576"
# A shorter line is in other units, or a slip.
_MIN_PIXELS = 2


def parse_lines(texts: Iterable[str]) -> dict[str, np.ndarray]:
    """Return each line's (2, 2) ends by its name. A line without a name is called by its number.

    Raises:
        InputError: A line is malformed, or two have one name.
    """
    lines = {}
    for number, text in enumerate(texts, 1):
        name, _, ends = text.rpartition(":" if ":" in text else "=")
        name = name.strip() or f"line{number}"
        if name in lines:
            raise InputError(f"two lines are called {name!r}; give each its own name")
        lines[name] = checked_line(name, ends.replace(",", " ").split())
    return lines


def checked_line(name: str, ends: Any) -> np.ndarray:
    """Return four numbers, or two points, as (2, 2) xy.

    Raises:
        InputError: They are not the ends of a line in pixels.
    """
    try:
        line = np.array(ends, float).reshape(2, 2)
    except (ValueError, TypeError):
        raise InputError(f"the line {name!r} is not four numbers; {_FORM}") from None
    if not (np.abs(line).max() < 1e7 and np.linalg.norm(line[1] - line[0]) >= _MIN_PIXELS):
        raise InputError(f"the line {name!r} has no length, or is not in pixels; {_FORM}")
    return line


def require_on_picture(name: str, line: np.ndarray, size_hw: tuple[int, int]) -> None:
    """Raise `InputError` if nobody could cross a line, since it lies off the picture's inside."""
    points = np.linspace(line[0], line[1], 10_000) / size_hw[::-1]
    if not (np.abs(points - 0.5) < 0.49).all(1).any():
        raise InputError(
            f"the line {name!r} lies outside the {size_hw[1]}x{size_hw[0]} picture or on its "
            "border, where nobody is seen on both sides; draw it further in"
        )

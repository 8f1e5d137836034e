"""Where people stand, and when they cross a line. Coordinates are pixels, with y downward.

A line runs from its first point to its second. Crossing one that runs down the picture is `in`
from left to right; crossing one that runs to the right is `in` upward.
"""

import math
from dataclasses import dataclass, replace

import numpy as np

IN, OUT = 1, -1
# Distances from a line, in heights of the person's box. Within NEAR, which a box's jitter spans,
# the side is unknown. CLEAR is beyond the sway of someone who stands on the line.
NEAR, CLEAR = 0.05, 0.25
# Shapes drawn by hand stop a little short of the border, where cut-off people have their feet.
_BORDER = 0.01

Point = tuple[float, float]


def feet(xyxy: np.ndarray, size_hw: tuple[int, int]) -> np.ndarray:
    """Return the bottom centre of each bounding box as (N, 2) xy, kept inside the picture."""
    size_wh = np.array(size_hw[::-1])
    points = np.stack([(xyxy[:, 0] + xyxy[:, 2]) / 2, xyxy[:, 3]], 1)
    return points.clip(_BORDER * size_wh, (1 - _BORDER) * size_wh)


def line_coordinates(line: np.ndarray, point: Point) -> tuple[float, float]:
    """Return a point's place along a (2, 2) line, from 0 to 1, and its distance on the in side."""
    (x0, y0), (x1, y1) = line.tolist()
    dx, dy, x, y = x1 - x0, y1 - y0, point[0] - x0, point[1] - y0
    length = math.hypot(dx, dy)
    return (x * dx + y * dy) / length**2, (x * dy - y * dx) / length


@dataclass(frozen=True)
class Passage:
    """What is known of one person at one line. `step` and `leave` advance it."""

    side: int = 0  # IN or OUT, once the person has been seen off the line
    along: float = 0.0
    across: float = 0.0
    height: float = 0.0
    time: float | None = None  # of the last sighting
    passed: float | None = None  # when they last changed sides, if that was between the ends


def step(
    passage: Passage, line: np.ndarray, point: Point, height: float, time: float
) -> tuple[Passage, tuple[int, float] | None]:
    """Follow a person to their next position.

    A crossing counts once the person is clear of the line (hysteresis), so lingering on it counts
    once at most. Going round an end changes the side and counts nothing.

    Args:
        passage: The state so far; `Passage()` for a new person.
        line: Its two ends, as (2, 2) xy.
        point: The person's feet.
        height: The height of their bounding box.
        time: In seconds.

    Returns:
        The new state, and any crossing that now counts: its direction and when it happened.
    """
    along, across = line_coordinates(line, point)
    passed = passage.passed
    if passage.time is not None and (across > 0) != (passage.across > 0):
        part = passage.across / (passage.across - across)
        between_ends = 0 <= passage.along + part * (along - passage.along) <= 1
        passed = passage.time + part * (time - passage.time) if between_ends else None
    moved = Passage(passage.side, along, across, height, time, passed)
    return _settle(moved, CLEAR if passage.side else NEAR)


def leave(passage: Passage) -> tuple[int, float] | None:
    """Return the crossing of a person who went out of view just past the line, if they did."""
    return _settle(passage, NEAR)[1]


def _settle(passage: Passage, margin: float) -> tuple[Passage, tuple[int, float] | None]:
    side = IN if passage.across > 0 else OUT
    if side == passage.side or abs(passage.across) <= margin * passage.height:
        return passage, None
    crossing = (side, passage.passed) if passage.side and passage.passed is not None else None
    return replace(passage, side=side), crossing

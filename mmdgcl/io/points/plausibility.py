"""Whether labels can be what they are taken for: heads, in the pixels of their images."""

import math
import re
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import numpy as np

from mmdgcl.io.class_names import is_person
from mmdgcl.io.labels.marks import ImageLabels
from mmdgcl.io.labels.meaning import state

# How unlikely evenly spread points must be to lie in so small a corner. Single cameras and images
# get the stricter limit, since there are many, and people do gather.
_CHANCE_OF_ALL, _CHANCE_OF_SOME = 4e-3, 1e-14
_THUMBNAIL = 160  # On a smaller image, pixels cannot be told from percentages.
_HEAD_WORD = re.compile("head|face|helmet|kopf|t[eê]te|cabeza|头|頭", re.IGNORECASE)


class Placed(NamedTuple):
    """An image's heads as (N, 2) xy, on the picture of `size_hw` that the labels refer to."""

    xy: np.ndarray
    size_hw: tuple[int, int]
    labels: ImageLabels


def misplaced(images: dict[Path, Placed], folder: Path) -> Iterator[tuple[str, list[Path]]]:
    """Yield a fault for each group of images whose points seem not to be in their pixels.

    The groups are each format's images, then each of its folders, then each image.

    Yields:
        The fault, and the images that it concerns.
    """
    left = {i: p for i, p in images.items() if len(p.xy) and p.labels.units != "fractions"}
    for level in range(3):
        groups = defaultdict(list)
        for image, placed in left.items():
            groups[placed.labels.format, (None, image.parent, image)[level]].append(image)
        for members in groups.values():
            if cause := _cause([left[image] for image in members], whole=level == 0):
                files = {left.pop(image).labels.file for image in members}
                where = files.pop() if len(files) == 1 else members[0].parent if level else folder
                others = f" and {len(members) - 1} more" * (len(members) > 1)
                yield f"{where}: the points of {members[0].name}{others} {cause}.", members


def _cause(group: list[Placed], whole: bool) -> str | None:
    xy = np.concatenate([placed.xy for placed in group])
    if (np.abs(xy - 0.5) <= 0.7).all() and (xy % 1).any():
        return f"look like fractions; if they are, state {state('fractions')}, or else give pixels"
    shares = np.concatenate([placed.xy / placed.size_hw[::-1] for placed in group])
    right, bottom = shares.max(0).clip(1e-3, None).tolist()
    reach, height, width = max(right, bottom), *group[0].size_hw
    if reach > 0.81 or max(height, width) < _THUMBNAIL:
        return None
    # A labelling tool that states the image's size has shown the points on it.
    drawn = all(placed.labels.units == "pixels" and placed.labels.size_hw for placed in group)
    count = len(np.unique(xy, axis=0))
    limit = _CHANCE_OF_ALL if whole and not drawn else _CHANCE_OF_SOME
    tiny = reach < 0.04 and bool((xy % 0.5).any()) and not drawn
    cornered = (
        count >= 3 and right * bottom < 0.3 and count * math.log(right * bottom) < math.log(limit)
    )
    if_right = f"; if the people really are all there, state {state('pixels')}"
    if tiny and xy.max() < 60 and (whole or count > 2):
        return (
            f"all lie within {xy.max():.1f} px of the corner, so they are not in pixels. For "
            f"inches at 72 dpi, as ImageJ may measure, state {state('scale=72')}{if_right}"
        )
    if cornered and xy.max() <= 102:
        return f"look like percentages. If they are, state {state('percent')}{if_right}"
    if drawn:
        return None
    # A copy of up to four fifths the size leaves like margins at the right and the bottom alone.
    from_left = shares[:, 0].min() < (1 - right) / 3
    shrunk = len(group) >= 3 and count >= 50 and abs(right - bottom) < 0.1
    if (cornered and (whole or from_left)) or (shrunk and from_left):
        factor = min(f for f in (0.125, 0.25, 1 / 3, 0.5, 2 / 3, 0.75, 0.81) if f > reach - 0.01)
        size = f"{round(width * min(factor, 0.8))}x{round(height * min(factor, 0.8))}"
        return (
            f"all lie in the left {right:.0%} and the top {bottom:.0%} of the image, as if made on "
            f"a smaller copy. If so, state its size, such as {state(size)}, or scale=2 for half "
            f"the size{if_right}"
        )
    return None


def why_not_heads(name: str, sizes_wh: np.ndarray, short_sides: np.ndarray) -> str | None:
    """Say whether the boxes of a class are too `tall` or too `large` to be heads; None if not.

    Args:
        name: The class's name.
        sizes_wh: (N, 2), in pixels.
        short_sides: (N,), of each box's image.
    """
    widths, heights = np.maximum(sizes_wh, 1e-3).T
    tallness = np.median(heights / widths)
    size = np.median(np.sqrt(widths * heights) / short_sides)
    if _HEAD_WORD.search(name):
        return "tall" if tallness > 2.2 else None
    # SCUT-HEAD and unnamed YOLO classes call heads people, so a name alone proves nothing.
    if is_person(name) or not name or name.isdecimal():
        return "tall" if tallness > 1.45 else "large" if size > 0.25 else None
    return "tall" if tallness > 1.6 and size < 0.25 else "large" if size > 0.1 else None

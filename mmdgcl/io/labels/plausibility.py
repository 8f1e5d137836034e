"""Whether four numbers can be what they are taken for: x, y, width and height in pixels."""

import numpy as np

from mmdgcl.errors import InputError
from mmdgcl.io.labels.meaning import Meaning, state


def require_plausible_boxes(
    xywh: np.ndarray, sizes_hw: np.ndarray, raw: np.ndarray, source: object, meaning: Meaning
) -> None:
    """Refuse boxes that are plainly in other units, or given by their corners or centres.

    Args:
        xywh: (N, 4), as read.
        sizes_hw: (N, 2), of each box's image; 0 where unknown.
        raw: (N,), whether the box's file leaves the order of its numbers to convention.
        source: The labels' file or folder, for messages.
        meaning: What the user stated about the labels.

    Raises:
        InputError: They are, and `meaning` does not say otherwise.
    """
    if not meaning.units and len(xywh) and (np.abs(xywh) <= 1.2).all() and (xywh % 1).any():
        raise InputError(
            f"{source}: the boxes look like fractions; if they are, state {state('fractions')}, "
            "or else give pixels."
        )
    known = raw & (sizes_hw > 0).all(axis=1)
    if not known.any():
        return
    start, extent, size = xywh[known, :2], xywh[known, 2:], sizes_hw[known, ::-1]
    reach = ((start + extent) / size).max()
    if not meaning.units and reach < 0.52 and len(np.unique(start, axis=0)) >= 10:
        raise InputError(
            f"{source}: all boxes lie in the top left {reach:.0%} of their images' sides. If they "
            f"are percentages, state {state('percent')}; if they were drawn on a smaller copy, its "
            f"size as WxH; if the people really are all there, {state('pixels')}."
        )
    margin = 2 + 0.01 * size
    # Full bodies do cross the border, but on every side, and they are not all wider than their x.
    beyond = (start + extent > size + margin).any(axis=1)
    if meaning.layout or not beyond.any() or (start < 0).any():
        return
    if_right = f"if they are x, y, width and height, state {state('xywh')}"
    if len(start) >= 3 and (extent > start).all() and (extent <= size + margin).all():
        raise InputError(
            f"{source}: {beyond.sum()} of {len(start)} boxes reach past their image, and all fit "
            f"it as two corners. If they are corners, state {state('xyxy')}; {if_right}."
        )
    centred = (start - extent / 2 >= -margin) & (start + extent / 2 <= size + margin)
    if beyond.sum() >= max(3, len(start) / 50) and centred.all():
        raise InputError(
            f"{source}: {beyond.sum()} of {len(start)} boxes reach past their image, and all fit "
            f"it if x and y are centres. If so, state {state('cxcywh')}; {if_right}."
        )

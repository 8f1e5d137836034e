"""The greedy matcher that the miss-rate protocols share.

N: labelled boxes. D: detections. P: pairs of the two that overlap enough to matter. The pairs
are found once, for the whole data set at a time, and then serve every subset.
"""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from mmdgcl.io.boxes import Detections, Truth, owners, to_xywh, to_xyxy

THRESHOLD = 0.5
_PAIRS_AT_ONCE = 1 << 16


@dataclass(frozen=True)
class Overlaps:
    """Pairs in which the labelled box covers at least half of the detection."""

    detection: np.ndarray  # (P,)
    box: np.ndarray  # (P,)
    iou: np.ndarray  # (P,)
    cover: np.ndarray  # (P,) the intersection over the detection's area


def clip_boxes(xywh: np.ndarray, sizes_hw: np.ndarray) -> np.ndarray:
    """Clip each box to its image, as CrowdHuman does. A size of 0 is unknown and bounds nothing."""
    limit = np.where(sizes_hw > 0, sizes_hw, np.inf)[:, ::-1]
    return to_xywh(to_xyxy(xywh).clip(0, np.concatenate([limit - 1, limit], axis=1)))


def find_overlaps(truth: Truth, detections: Detections) -> Overlaps:
    """Return the pairs of a detection and a labelled box of its image that covers half of it."""
    dx, dy, dw, dh = np.ascontiguousarray(detections.xywh.T)
    tx, ty, tw, th = np.ascontiguousarray(truth.xywh.T)
    parts = [(np.empty(0, np.intp), np.empty(0, np.intp), np.empty(0), np.empty(0))]
    for d, t in _centres_inside(truth, detections):
        x, y, w, h, bx, by, bw, bh = dx[d], dy[d], dw[d], dh[d], tx[t], ty[t], tw[t], th[t]
        across = np.minimum(x + w, bx + bw) - np.maximum(x, bx)
        down = np.minimum(y + h, by + bh) - np.maximum(y, by)
        shared, area = across.clip(0) * down, w * h
        keep = np.flatnonzero((shared > 0) & (shared >= THRESHOLD * area) & (area > 0))
        shared, area = shared[keep], area[keep]
        parts.append((d[keep], t[keep], shared / (area + (bw * bh)[keep] - shared), shared / area))
    return Overlaps(*map(np.concatenate, zip(*parts, strict=True)))


def _centres_inside(truth: Truth, found: Detections) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """Batches of pairs (detection, box) in which the box holds the detection's centre.

    A box that covers half of a detection holds its centre. With the images laid side by side on
    one axis, the candidates for a box are a run of the detections sorted along that axis.
    """
    if not len(truth.xywh) or not len(found.xywh):
        return
    slack = 1e-6
    left, top, right, bottom = (to_xyxy(truth.xywh) + np.array([-1, -1, 1, 1]) * slack).T.copy()
    centre_x, centre_y = (found.xywh[:, :2] + found.xywh[:, 2:] / 2).T
    pitch = 2 * max(np.abs(edge).max() for edge in (left, right, centre_x)) + 1
    position = found.image * pitch + centre_x
    order = np.argsort(position)
    position, centre_y = position[order], centre_y[order]
    first = np.searchsorted(position, truth.image * pitch + left, "left")
    count = np.searchsorted(position, truth.image * pitch + right, "right") - first
    start = np.cumsum(count) - count
    shift = first - start
    cuts = np.flatnonzero(np.diff(start // _PAIRS_AT_ONCE)) + 1
    for boxes in np.split(np.arange(len(count)), cuts):
        box = boxes[0] + owners(count[boxes])
        place = np.arange(len(box)) + start[boxes[0]] + shift[box]
        y = centre_y[place]
        inside = np.flatnonzero((top[box] <= y) & (y <= bottom[box]))
        yield order[place[inside]], box[inside]


def match(
    overlaps: Overlaps, counted: np.ndarray, kept: np.ndarray, strict: bool
) -> tuple[np.ndarray, np.ndarray]:
    """Return masks (D,) of the true and the false positives among detections in falling score.

    `counted` (N,) marks the people to be found; all other boxes are ignore regions. Only the
    detections in `kept` (D,) take part. With `strict` an overlap must exceed one half and the
    earlier box wins a tie; without, one half is enough and the later box wins.
    """
    reaches = np.greater if strict else np.greater_equal
    person = counted[overlaps.box]
    usable = np.flatnonzero(person & kept[overlaps.detection] & reaches(overlaps.iou, THRESHOLD))
    # Pairs come in the order of their boxes, and the sort is stable.
    usable = usable if strict else usable[::-1]
    usable = usable[np.lexsort((-overlaps.iou[usable], overlaps.detection[usable]))]

    taken, hits, last = bytearray(len(counted)), [], -1
    pairs = zip(overlaps.detection[usable].tolist(), overlaps.box[usable].tolist(), strict=True)
    for detection, box in pairs:
        if not taken[box] and detection != last:
            taken[box], last = True, detection
            hits.append(detection)

    true = np.zeros(len(kept), bool)
    true[hits] = True
    false = kept & ~true
    false[overlaps.detection[~person & reaches(overlaps.cover, THRESHOLD)]] = False
    return true, false

"""MR^-2: the geometric mean of the miss rate at nine rates of false positives per image (FPPI)."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from mmdgcl.errors import InputError
from mmdgcl.functional.metrics.box_matching import Overlaps, clip_boxes, find_overlaps, match
from mmdgcl.functional.metrics.subsets import SUBSETS, Subset, SubsetSpec, resolve_subsets
from mmdgcl.io.boxes import Detections, ImageId, Truth

# Rounded as in both benchmarks' scripts; exact powers of ten would sample other positions.
FPPI_POINTS = np.array([0.01, 0.0178, 0.0316, 0.0562, 0.1, 0.1778, 0.3162, 0.5623, 1.0])
# A detection this much shorter or taller than a subset's range may still be one of its people.
_HEIGHT_MARGIN = 1.25


@dataclass(frozen=True)
class Protocol:
    name: str
    strict: bool  # see `box_matching.match`
    clip: bool
    max_per_image: float
    # Sample the first position at or past an FPPI point, not the last one up to it.
    sample_past: bool
    has_subsets: bool

    def subsets(self, spec: SubsetSpec | None = None) -> dict[str, Subset]:
        """The subsets to score, by the key that each one's MR^-2 is reported under."""
        if self.has_subsets:
            return resolve_subsets(spec or SUBSETS)
        if spec:
            raise InputError(
                f"The {self.name} protocol has no subsets; choose the citypersons protocol, "
                "which works on CrowdHuman's labels too."
            )
        return {"mr": Subset()}


PROTOCOLS = {
    "citypersons": Protocol(
        "citypersons",
        strict=False,
        clip=False,
        max_per_image=1000,
        sample_past=False,
        has_subsets=True,
    ),
    "crowdhuman": Protocol(
        "crowdhuman",
        strict=True,
        clip=True,
        max_per_image=np.inf,
        sample_past=True,
        has_subsets=False,
    ),
}


def get_protocol(name: str) -> Protocol:
    if name.lower() not in PROTOCOLS:
        raise InputError(f"There is no protocol {name!r}; choose {' or '.join(PROTOCOLS)}.")
    return PROTOCOLS[name.lower()]


@dataclass(frozen=True)
class Curve:
    """Running totals over the detections that count, in falling score."""

    subset: Subset
    people: int
    images: int
    score: np.ndarray
    true_positives: np.ndarray
    false_positives: np.ndarray

    @property
    def fppi(self) -> np.ndarray:
        return self.false_positives / self.images

    @property
    def miss_rate(self) -> np.ndarray:
        return 1 - self.true_positives / self.people


@dataclass(frozen=True)
class Comparison:
    """Boxes as a protocol sees them: clipped, cut to its limit, and pooled in falling score."""

    protocol: Protocol
    truth: Truth
    detections: Detections
    overlaps: Overlaps

    def curve(self, subset: Subset) -> Curve:
        truth, found = self.truth, self.detections
        counted = ~truth.ignore & subset.holds(truth.height, truth.visibility)
        (low, high), height = subset.height, found.xywh[:, 3]
        kept = (low / _HEIGHT_MARGIN <= height) & (height < high * _HEIGHT_MARGIN)
        true, false = match(self.overlaps, counted, kept, self.protocol.strict)
        tallied = true | false
        return Curve(
            subset,
            people=int(counted.sum()),
            images=len(truth.ids),
            score=found.score[tallied],
            true_positives=np.cumsum(true[tallied]),
            false_positives=np.cumsum(false[tallied]),
        )


def id_ranks(ids: Sequence[ImageId]) -> np.ndarray:
    """Each image's place by ascending id, which orders the detections of equal score."""
    return np.argsort(sorted(range(len(ids)), key=lambda i: (isinstance(ids[i], str), ids[i])))


def compare(truth: Truth, detections: Detections, protocol: Protocol) -> Comparison:
    """`truth` holds people and ignore regions only: see `Truth.people`."""
    order = np.argsort(id_ranks(truth.ids)[detections.image], kind="stable")
    found = detections[order[np.argsort(-detections.score[order], kind="stable")]]
    counts = np.bincount(found.image, minlength=1)
    if counts.max() > protocol.max_per_image:
        place = np.argsort(np.argsort(found.image, kind="stable"))
        found = found[place - (np.cumsum(counts) - counts)[found.image] < protocol.max_per_image]
    if protocol.clip:
        truth = replace(truth, xywh=clip_boxes(truth.xywh, truth.sizes_hw[truth.image]))
        found = replace(found, xywh=clip_boxes(found.xywh, truth.sizes_hw[found.image]))
    return Comparison(protocol, truth, found, find_overlaps(truth, found))


def log_average_miss_rate(curve: Curve, protocol: Protocol) -> float | None:
    """MR^-2 in percent, or None if the subset has no people."""
    if not curve.people:
        return None
    # Entry k is the miss rate after k detections; before the first, everyone is missed.
    missed = np.concatenate([[1.0], curve.miss_rate])
    if protocol.sample_past:
        taken = np.minimum(np.searchsorted(curve.fppi, FPPI_POINTS, "left") + 1, len(missed) - 1)
    else:
        taken = np.searchsorted(curve.fppi, FPPI_POINTS, "right")
    return float(100 * np.prod(missed[taken]) ** (1 / len(FPPI_POINTS)))

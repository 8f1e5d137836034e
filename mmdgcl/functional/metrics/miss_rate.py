"""MR^-2: the geometric mean of the miss rate at nine rates of false positives per image (FPPI)."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from mmdgcl.errors import InputError
from mmdgcl.functional.metrics.box_matching import Overlaps, clip_boxes, find_overlaps, match
from mmdgcl.functional.metrics.subsets import (
    CALTECH_SUBSETS,
    SUBSETS,
    Subset,
    SubsetSpec,
    resolve_subsets,
)
from mmdgcl.io.boxes import Detections, ImageId, Truth, to_xyxy

# Rounded as in CityPersons' and CrowdHuman's scripts; exact powers of ten sample other positions.
FPPI_POINTS = (0.01, 0.0178, 0.0316, 0.0562, 0.1, 0.1778, 0.3162, 0.5623, 1.0)
# A detection this much shorter or taller than a subset's range may still be one of its people.
_HEIGHT_MARGIN = 1.25


@dataclass(frozen=True)
class Protocol:
    """The details in which the benchmarks' evaluation scripts differ.

    Attributes:
        name: What users call it.
        named_subsets: The subsets that it defines; without any, it scores everyone as `mr`.
        strict: An overlap must exceed one half; see `box_matching.match`.
        clip: Boxes are clipped to the image.
        max_per_image: Only so many of an image's detections are scored.
        fppi_points: Where the curve is read.
        sample_past: It is read at the first position at or past a point, not the last up to it.
        aspect_ratio: The width over height that detections and counted people are given.
        border: People who reach within so many pixels of the image's edge are ignored.
        below_top_height: The upper end of a range of heights lies outside it.
        ignored_classes: Classes of the benchmark's labels that are ignore regions.
    """

    name: str
    named_subsets: Mapping[str, Subset] = field(default_factory=dict)
    strict: bool = False
    clip: bool = False
    max_per_image: float = math.inf
    fppi_points: Sequence[float] = FPPI_POINTS
    sample_past: bool = False
    aspect_ratio: float | None = None
    border: float | None = None
    below_top_height: bool = False
    ignored_classes: Sequence[str] = ()

    def subsets(self, spec: SubsetSpec | None = None) -> dict[str, Subset]:
        """Return the subsets to score, by the key that each one's MR^-2 is reported under.

        Raises:
            InputError: `spec` names no subset of this protocol, or gives bad ranges.
        """
        if self.named_subsets:
            return resolve_subsets(spec or self.named_subsets, self.named_subsets)
        if spec:
            raise InputError(
                f"The {self.name} protocol has no subsets; choose the citypersons protocol, "
                "which works on CrowdHuman's labels too."
            )
        return {"mr": Subset()}


PROTOCOLS = {
    "citypersons": Protocol("citypersons", SUBSETS, max_per_image=1000),
    "crowdhuman": Protocol("crowdhuman", strict=True, clip=True, sample_past=True),
    "caltech": Protocol(
        "caltech",
        CALTECH_SUBSETS,
        fppi_points=tuple(10 ** (step / 4) for step in range(-8, 1)),
        aspect_ratio=0.41,
        border=5,
        below_top_height=True,
        ignored_classes=("people", "person?"),
    ),
}


def get_protocol(name: str) -> Protocol:
    """Return the protocol of this name, in any letter case.

    Raises:
        InputError: There is none.
    """
    if name.lower() not in PROTOCOLS:
        raise InputError(f"There is no protocol {name!r}; choose {' or '.join(PROTOCOLS)}.")
    return PROTOCOLS[name.lower()]


@dataclass(frozen=True)
class Curve:
    """Running totals over the detections that a subset counts, in falling score."""

    protocol: Protocol
    subset: Subset
    people_by_image: np.ndarray
    image: np.ndarray
    score: np.ndarray
    true_positives: np.ndarray
    false_positives: np.ndarray

    @property
    def people(self) -> int:
        """The number of people to be found."""
        return int(self.people_by_image.sum())

    @property
    def images(self) -> int:
        """The number of images, with or without people."""
        return len(self.people_by_image)

    @property
    def fppi(self) -> np.ndarray:
        """The false positives per image after each detection."""
        return self.false_positives / self.images

    @property
    def miss_rate(self) -> np.ndarray:
        """The share of the people still missed after each detection."""
        return 1 - self.true_positives / self.people


@dataclass(frozen=True)
class Comparison:
    """Boxes as a protocol sees them: clipped, cut to its limit, and pooled in falling score."""

    protocol: Protocol
    truth: Truth
    detections: Detections
    overlaps: Overlaps

    def curve(self, subset: Subset) -> Curve:
        """Match the detections to one subset's people."""
        truth, found = self.truth, self.detections
        (low, high), height = subset.height, found.xywh[:, 3]
        counted = ~truth.ignore & subset.holds(truth.height, truth.visibility)
        if self.protocol.below_top_height:
            counted &= truth.height < high
        kept = (low / _HEIGHT_MARGIN <= height) & (height < high * _HEIGHT_MARGIN)
        true, false = match(self.overlaps, counted, kept, self.protocol.strict)
        tallied = true | false
        return Curve(
            self.protocol,
            subset,
            people_by_image=np.bincount(truth.image[counted], minlength=len(truth.ids)),
            image=found.image[tallied],
            score=found.score[tallied],
            true_positives=np.cumsum(true[tallied]),
            false_positives=np.cumsum(false[tallied]),
        )


def id_ranks(ids: Sequence[ImageId]) -> np.ndarray:
    """Return each image's place by ascending id, which orders the detections of equal score."""
    return np.argsort(sorted(range(len(ids)), key=lambda i: (isinstance(ids[i], str), ids[i])))


def compare(truth: Truth, detections: Detections, protocol: Protocol) -> Comparison:
    """Apply a protocol to the boxes, and find their overlaps once for all subsets.

    Args:
        truth: People and ignore regions only: see `Truth.people`.
        detections: Of people only.
        protocol: The rules.
    """
    order = np.argsort(id_ranks(truth.ids)[detections.image], kind="stable")
    found = detections[order[np.argsort(-detections.score[order], kind="stable")]]
    counts = np.bincount(found.image, minlength=1)
    if counts.max() > protocol.max_per_image:
        place = np.argsort(np.argsort(found.image, kind="stable"))
        found = found[place - (np.cumsum(counts) - counts)[found.image] < protocol.max_per_image]
    if protocol.clip:
        truth = replace(truth, xywh=clip_boxes(truth.xywh, truth.sizes_hw[truth.image]))
        found = replace(found, xywh=clip_boxes(found.xywh, truth.sizes_hw[found.image]))
    if protocol.border is not None:
        xyxy, size = to_xyxy(truth.xywh), truth.sizes_hw[truth.image, ::-1]
        room = np.minimum(xyxy[:, :2], np.where(size > 0, size, np.inf) - xyxy[:, 2:])
        truth = replace(truth, ignore=truth.ignore | (room < protocol.border).any(axis=1))
    if protocol.aspect_ratio is None:
        return Comparison(protocol, truth, found, find_overlaps(truth, found))

    # A box is reshaped where a subset counts it, and keeps its shape where it is ignored.
    found = replace(found, xywh=_reshaped(found.xywh, protocol.aspect_ratio))
    people = find_overlaps(replace(truth, xywh=_reshaped(truth.xywh, protocol.aspect_ratio)), found)
    regions = find_overlaps(truth, found)
    overlaps = Overlaps(
        np.r_[people.detection, regions.detection],
        np.r_[people.box, regions.box],
        iou=np.r_[people.iou, 0 * regions.iou],
        cover=np.r_[0 * people.cover, regions.cover],
    )
    return Comparison(protocol, truth, found, overlaps)


def _reshaped(xywh: np.ndarray, aspect_ratio: float) -> np.ndarray:
    x, y, w, h = xywh.T
    return np.column_stack([x + (w - aspect_ratio * h) / 2, y, aspect_ratio * h, h])


def log_average_miss_rate(curve: Curve) -> float | None:
    """Return MR^-2 in percent, or None if the subset has no people."""
    if not curve.people:
        return None
    points, length = curve.protocol.fppi_points, len(curve.true_positives)
    if curve.protocol.sample_past:
        taken = np.minimum(np.searchsorted(curve.fppi, points, "left") + 1, length)
    else:
        taken = np.searchsorted(curve.fppi, points, "right")
    # Entry k is the people found by k detections; before the first, everyone is missed.
    missed = 1 - np.r_[0, curve.true_positives][taken] / curve.people
    return float(100 * np.prod(missed) ** (1 / len(points)))

"""All the scores of a pedestrian detector: MR^-2, the two kinds of AP, and the Jaccard index."""

import contextlib
import io
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from mmdgcl.errors import InputError
from mmdgcl.functional.metrics.box_matching import THRESHOLD, Overlaps, find_overlaps
from mmdgcl.functional.metrics.miss_rate import (
    Comparison,
    Curve,
    compare,
    get_protocol,
    id_ranks,
    log_average_miss_rate,
)
from mmdgcl.functional.metrics.resampling import (
    MIN_IMAGES,
    draw_images,
    interval,
    resampled_miss_rate,
)
from mmdgcl.functional.metrics.subsets import SubsetSpec
from mmdgcl.io.boxes import Detections, Truth

# The scores beside MR^-2, by key.
OTHER_SCORES = {
    "ap": "AP at IoU 0.5",
    "ji": "Jaccard index",
    "coco_ap": "COCO AP",
    "coco_ap50": "COCO AP at IoU 0.5",
    "coco_ap75": "COCO AP at IoU 0.75",
}


@dataclass(frozen=True)
class Scores:
    """A detector's scores on one set of images.

    Attributes:
        protocol: The protocol's name.
        values: Each score in percent, or None where there is nobody to find.
        curves: The curve behind each MR^-2, under the same key.
        skipped: How many boxes were left out, by a phrase that says which and why.
    """

    protocol: str
    values: dict[str, float | None]
    curves: dict[str, Curve]
    skipped: Mapping[str, int] = field(default_factory=dict)

    @property
    def images(self) -> int:
        """The number of labelled images."""
        return next(iter(self.curves.values())).images

    @cached_property
    def _draws(self) -> dict[str, np.ndarray]:
        counts = draw_images(self.images)[: None if self.images >= MIN_IMAGES else 0]
        return {key: resampled_miss_rate(curve, counts) for key, curve in self.curves.items()}

    @property
    def intervals(self) -> dict[str, tuple[float, float]]:
        """The 95% bootstrap interval of each defined MR^-2; none for fewer than three images."""
        return {key: ends for key, draws in self._draws.items() if (ends := interval(draws))}

    def difference(self, baseline: "Scores") -> dict[str, tuple[float, float, float]]:
        """Compare this detector with another, by a paired bootstrap.

        Args:
            baseline: The other detector's scores on the same ground truth.

        Returns:
            For each MR^-2, this value less the baseline's, and the two ends of its 95% interval.

        Raises:
            InputError: The two were not scored on the same people and subsets.
        """
        differences = {}
        for key, curve in self.curves.items():
            other = baseline.curves.get(key)
            if other is None or not np.array_equal(curve.people_by_image, other.people_by_image):
                raise InputError("Score both detectors on the same labels, with the same subsets.")
            if ends := interval(self._draws[key] - baseline._draws[key]):
                differences[key] = ((self.values[key] or 0) - (baseline.values[key] or 0), *ends)
        return differences


def score_detections(
    truth: Truth,
    detections: Detections,
    protocol: str = "citypersons",
    subsets: SubsetSpec | None = None,
    *,
    jaccard: bool = False,
    coco: bool = False,
) -> Scores:
    """Score detections that are in memory.

    Args:
        truth: The ground truth, with people and ignore regions only; `Truth.people()` keeps those.
        detections: The detections of people.
        protocol: `citypersons`, `crowdhuman` or `caltech`.
        subsets: Names of subsets, `{name: dict(height=..., visibility=...)}`, or a list of both.
        jaccard: Add the Jaccard index.
        coco: Add COCO AP, which takes far longer than the rest.

    Returns:
        The scores in percent, with their curves and bootstrap intervals.

    Raises:
        InputError: The protocol or a subset is unknown or malformed.
    """
    rules = get_protocol(protocol)
    chosen = rules.subsets(subsets)
    if taken := sorted(chosen.keys() & OTHER_SCORES):
        raise InputError(f"{taken[0]!r} is the key of another score; rename that subset.")
    comparison = compare(truth, detections, rules)
    curves = {name: comparison.curve(subset) for name, subset in chosen.items()}
    values = {name: log_average_miss_rate(curve) for name, curve in curves.items()}
    if not rules.named_subsets:
        values["ap"] = trapezoid_ap(curves["mr"])
    if jaccard:
        values["ji"] = jaccard_index(comparison)
    if coco:
        values |= coco_ap(truth, detections)
    cut = len(detections.image) - len(comparison.detections.image)
    skipped = {f"detections past an image's best {rules.max_per_image:,}": cut} if cut else {}
    return Scores(rules.name, values, curves, skipped)


def trapezoid_ap(curve: Curve) -> float | None:
    """Return CrowdHuman's AP: the area under raw precision against recall."""
    if not curve.people:
        return None
    precision = curve.true_positives / (curve.true_positives + curve.false_positives)
    area = np.sum(np.diff(curve.true_positives) * (precision[1:] + precision[:-1]) / 2)
    return float(100 * area / curve.people)


def jaccard_index(comparison: Comparison) -> float | None:
    """Return CrowdHuman's JI: matches over people and detections, at the best of ten thresholds.

    It is a mean over the images that have either. Whatever stays unmatched and lies mostly inside
    an ignore region is left out.
    """
    from scipy.sparse import csr_matrix
    from scipy.sparse.csgraph import maximum_bipartite_matching

    truth, found, pairs = comparison.truth, comparison.detections, comparison.overlaps
    if truth.ignore.all():
        return None

    def excused(boxes: Detections, overlaps: Overlaps) -> np.ndarray:
        inside = truth.ignore[overlaps.box] & (overlaps.cover > THRESHOLD)
        return np.isin(np.arange(len(boxes.image)), overlaps.detection[inside])

    def per_image(image: np.ndarray) -> np.ndarray:
        return np.bincount(image, minlength=len(truth.ids))

    people = Detections(truth.image, truth.xywh, np.ones(len(truth.image)))
    must_be_found = ~truth.ignore & ~excused(people, find_overlaps(truth, people))
    must_match = ~excused(found, pairs)
    close = ~truth.ignore[pairs.box] & (pairs.iou >= THRESHOLD)
    graph = csr_matrix(
        (np.ones(close.sum(), bool), (pairs.detection[close], pairs.box[close])),
        shape=(len(found.image), len(truth.image)),
    )
    best = 0.0
    for threshold in 0.1 * np.arange(10):
        n = np.count_nonzero(found.score > threshold)
        partner = maximum_bipartite_matching(graph[:n], perm_type="column")
        missed = must_be_found.copy()
        missed[partner[partner >= 0]] = False
        matches = per_image(found.image[:n][partner >= 0])
        extra = per_image(found.image[:n][(partner < 0) & must_match[:n]])
        union = matches + extra + per_image(truth.image[missed])
        if union.any():
            best = max(best, float(np.mean(matches[union > 0] / union[union > 0])))
    return 100 * best


def coco_ap(truth: Truth, detections: Detections) -> dict[str, float | None]:
    """Return pycocotools' AP, on people of any size, with ignore regions as its crowds."""
    from pycocotools.coco import COCO
    from pycocotools.cocoeval import COCOeval

    def index(image: np.ndarray, xywh: np.ndarray, key: str, values: np.ndarray) -> COCO:
        rows = enumerate(zip(image.tolist(), xywh.tolist(), values.tolist(), strict=True), 1)
        coco = COCO()
        coco.dataset = {
            "images": [{"id": i} for i in range(len(truth.ids))],
            "categories": [{"id": 1}],
            "annotations": [
                {"id": n, "image_id": i, "category_id": 1, "bbox": b, "area": b[2] * b[3], key: v}
                for n, (i, b, v) in rows
            ],
        }
        coco.createIndex()
        return coco

    keys = ("coco_ap", "coco_ap50", "coco_ap75")
    if truth.ignore.all():
        return dict.fromkeys(keys)
    rank = id_ranks(truth.ids)
    with contextlib.redirect_stdout(io.StringIO()):
        evaluation = COCOeval(
            index(rank[truth.image], truth.xywh, "iscrowd", truth.ignore),
            index(rank[detections.image], detections.xywh, "score", detections.score),
            "bbox",
        )
        # Of COCO's twelve summaries only those over all sizes and 100 detections are wanted.
        evaluation.params.areaRng, evaluation.params.maxDets = [[0, np.inf]], [100]
        evaluation.evaluate()
        evaluation.accumulate()
    by_iou = 100 * evaluation.eval["precision"].mean(axis=(1, 2, 3, 4))
    return dict(zip(keys, map(float, (by_iou.mean(), by_iou[0], by_iou[5])), strict=True))

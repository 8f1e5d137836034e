"""All the scores of a pedestrian detector: MR^-2, the two kinds of AP, and the Jaccard index."""

import contextlib
import io
from dataclasses import dataclass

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
    protocol: str
    values: dict[str, float | None]  # percent; None where there is nobody to find
    curves: dict[str, Curve]  # under the keys of the miss rates


def score_detections(
    truth: Truth,
    detections: Detections,
    protocol: str = "citypersons",
    subsets: SubsetSpec | None = None,
    *,
    jaccard: bool = False,
    coco: bool = False,
) -> Scores:
    """Score detections of people. `truth` holds people and ignore regions: see `Truth.people`."""
    rules = get_protocol(protocol)
    chosen = rules.subsets(subsets)
    if taken := sorted(chosen.keys() & OTHER_SCORES):
        raise InputError(f"{taken[0]!r} is the key of another score; rename that subset.")
    comparison = compare(truth, detections, rules)
    curves = {name: comparison.curve(subset) for name, subset in chosen.items()}
    values = {name: log_average_miss_rate(curve, rules) for name, curve in curves.items()}
    if not rules.has_subsets:
        values["ap"] = trapezoid_ap(curves["mr"])
    if jaccard:
        values["ji"] = jaccard_index(comparison)
    if coco:
        values |= coco_ap(truth, detections)
    return Scores(rules.name, values, curves)


def trapezoid_ap(curve: Curve) -> float | None:
    """CrowdHuman's AP: the area under raw precision against recall, from the first detection on."""
    if not curve.people:
        return None
    precision = curve.true_positives / (curve.true_positives + curve.false_positives)
    area = np.sum(np.diff(curve.true_positives) * (precision[1:] + precision[:-1]) / 2)
    return float(100 * area / curve.people)


def jaccard_index(comparison: Comparison) -> float | None:
    """CrowdHuman's JI: matches over people and detections, at the best of ten score thresholds.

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
    """COCO's AP by pycocotools, on people of any size, with ignore regions as its crowds."""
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

"""Scoring a file of detections against a file of labels. Nothing here imports torch."""

import logging
import os
from dataclasses import replace
from pathlib import Path

import numpy as np

from mmdgcl.errors import InputError
from mmdgcl.functional.detection_scores import Scores, score_detections
from mmdgcl.functional.metrics.miss_rate import get_protocol
from mmdgcl.functional.metrics.plausibility import find_misreading, seems_unfinished
from mmdgcl.functional.metrics.subsets import SubsetSpec
from mmdgcl.io.boxes.detections import read_detections
from mmdgcl.io.boxes.labels import read_truth, with_image_sizes
from mmdgcl.io.class_names import PERSON, require_class

logger = logging.getLogger(__name__)


def evaluate_files(
    truth: str | os.PathLike[str],
    detections: str | os.PathLike[str],
    protocol: str = "citypersons",
    subsets: SubsetSpec | None = None,
    *,
    jaccard: bool = False,
    coco: bool = False,
    class_name: str = PERSON,
    category_id: int | None = None,
    images: str | os.PathLike[str] | None = None,
    unlabelled_is_empty: bool = False,
    labels_are: str | None = None,
    box_format: str | None = None,
    as_is: bool = False,
) -> Scores:
    """Score a detector's results over all of the labelled images.

    Args:
        truth: The ground truth, in any format of bounding boxes that mmdgcl reads.
        detections: A file of detections, or a folder of YOLO text.
        protocol: `citypersons`, `crowdhuman` or `caltech`.
        subsets: Names of subsets, `{name: dict(height=..., visibility=...)}`, or a list of both.
        jaccard: Add the Jaccard index.
        coco: Add COCO AP, which takes far longer than the rest.
        class_name: The class to score, if it has none of the usual names for people.
        category_id: That class's number in the detections, if it is not the one in the labels.
        images: The folder of images, for sizes that neither file gives.
        unlabelled_is_empty: With YOLO labels, take an image without a file as an empty scene.
        labels_are: What the labels' numbers are, where their file does not say, such as `xyxy`.
        box_format: What the detections' four numbers are, such as `xyxy`.
        as_is: Score the files as they are read, however badly they fit each other.

    Returns:
        The scores in percent, with their curves and bootstrap intervals.

    Raises:
        InputError: A file cannot be read, or seems to be misread or unfinished.
    """
    rules = get_protocol(protocol)
    rules.subsets(subsets)  # A typing slip is told before the files are read.
    folder = None if images is None else Path(images)
    labels = read_truth(truth, folder, unlabelled_is_empty, labels_are)
    require_class(class_name, labels.classes, truth, "name the one to score with --class")
    needs_sizes = rules.clip or rules.border is not None
    if folder and (needs_sizes or box_format or Path(detections).is_dir()):
        labels = with_image_sizes(labels, folder)
    results = read_detections(detections, labels, class_name, category_id, box_format)
    labels, found = replace(labels, sizes_hw=results.sizes_hw), results.detections
    if PERSON in (names := [name.lower() for name in labels.classes]):
        regions = ("ignore" if name in rules.ignored_classes else name for name in names)
        labels = replace(labels, classes=list(regions))
    people = labels.people(class_name)

    sized = np.r_[found.image, people.image if rules.border else people.image[:0]]
    sizeless = sized[~people.sizes_hw[sized].all(axis=1)]
    if needs_sizes and len(sizeless):
        raise InputError(
            f"{detections}: neither this nor {truth} gives the size of image "
            f"{people.names[sizeless.min()]!r}, which the {rules.name} protocol needs; add `width` "
            "and `height`, or name the folder of images with --images."
        )
    peopled = np.unique(people.image[~people.ignore])
    lacking = [people.names[i] for i in peopled[~results.listed[peopled]]]
    gaps = (
        f"{len(lacking):,} of the {len(labels.ids):,} labelled images have no record, though they "
        f"hold people ({', '.join(map(repr, lacking[:3]))}{', ...' * (len(lacking) > 3)})"
    )
    if not as_is:
        doubt = find_misreading(people, found, results.readings)
        if not doubt and seems_unfinished(people, found, results.listed):
            doubt = f"{gaps}, as when a run stops early; run the detector on all of them"
        if doubt:
            raise InputError(f"{detections}: {doubt}. If the files are right, give --as-is.")
    if lacking:
        logger.warning(f"{detections}: {gaps}; those count as missed.")

    scores = score_detections(people, found, protocol, subsets, jaccard=jaccard, coco=coco)
    skipped = {
        "detections of other classes": results.other_classes,
        "labelled boxes of other classes": len(labels.image) - len(people.image),
        **scores.skipped,
    }
    return replace(scores, skipped={why: number for why, number in skipped.items() if number})

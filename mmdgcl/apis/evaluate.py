"""Scoring a file of detections against a file of labels. Nothing here imports torch."""

import logging
import os
from dataclasses import replace
from pathlib import Path

import numpy as np

from mmdgcl.errors import InputError
from mmdgcl.functional.detection_scores import Scores, score_detections
from mmdgcl.functional.metrics.miss_rate import get_protocol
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
) -> Scores:
    """Score the detections of people over all of the labels' images.

    Args:
        jaccard: Add the Jaccard index.
        coco: Add COCO AP, which takes far longer than the rest.
        class_name: The class to score, if it has none of the usual names for people.
        category_id: That class's id in COCO results, if it is not the one in the labels.
        images: The folder of images, for sizes that neither file gives.
        unlabelled_is_empty: With YOLO labels, take an image without a file as an empty scene.
    """
    rules = get_protocol(protocol)
    rules.subsets(subsets)  # A typing slip is told before the files are read.
    folder = None if images is None else Path(images)
    labels = read_truth(truth, folder, unlabelled_is_empty)
    require_class(class_name, labels.classes, truth, "name the one to score with --class")
    results = read_detections(detections, labels, class_name, category_id)
    people = replace(labels.people(class_name), sizes_hw=results.sizes_hw)

    if rules.clip and folder:
        people = with_image_sizes(people, folder)
    sizeless = results.detections.image[
        (people.sizes_hw == 0).any(axis=1)[results.detections.image]
    ]
    if rules.clip and len(sizeless):
        raise InputError(
            f"{detections}: neither this nor {truth} gives the size of image "
            f"{people.names[np.min(sizeless)]!r}, to which the {rules.name} protocol clips its "
            "boxes; add `width` and `height`, or name the folder of images with --images."
        )
    if results.unlisted:
        logger.warning(
            f"{detections}: {results.unlisted:,} of the {len(labels.ids):,} labelled images have "
            "no record; their people count as missed."
        )
    return score_detections(
        people, results.detections, protocol, subsets, jaccard=jaccard, coco=coco
    )

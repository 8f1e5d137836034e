"""Whether detections were read as they were meant, judged by how well they fit the labels.

A misread file scores like a very bad detector. It gives itself away when another reading of the
same numbers fits far better, when its most confident boxes match nobody, or when whole images
lack results although the detector finds people elsewhere.
"""

from collections.abc import Iterator, Mapping
from dataclasses import replace

import numpy as np

from mmdgcl.functional.metrics.box_matching import THRESHOLD, find_overlaps, match
from mmdgcl.functional.metrics.miss_rate import id_ranks
from mmdgcl.io.boxes import Detections, Truth, to_xyxy
from mmdgcl.io.boxes.detections import BOX_FORMATS, as_xywh
from mmdgcl.io.labels.meaning import state

# Readings are compared on at most so many images, and a scale is fitted to so many detections.
_IMAGES, _FITTED = 300, 300
# Another reading must match so many times as many people.
_BETTER = 1.25
# The share of matches below which boxes may fit by chance.
_CHANCE = 0.1

Reading = tuple[str, Truth, Detections]  # the cause and its remedy, and the boxes if it is so


def find_misreading(
    truth: Truth, found: Detections, readings: Mapping[str, Detections] | None = None
) -> str | None:
    """Return the evidence, cause and remedy if the boxes seem to be misread, or else None.

    Args:
        truth: People and ignore regions only: see `Truth.people`.
        found: The detections of people, as they were read.
        readings: What else the file may mean, such as another class, by its cause and remedy.
    """
    if truth.ignore.all():
        return None
    peopled = np.unique(truth.image[~truth.ignore])
    images = peopled[:: -(-len(peopled) // _IMAGES)]
    people = np.count_nonzero(~truth.ignore & np.isin(truth.image, images))

    def confident(boxes: Detections) -> Detections:
        rows = np.flatnonzero(np.isin(boxes.image, images))
        return boxes[rows[np.argsort(-boxes.score[rows], kind="stable")[: 3 * people]]]

    def hits(labels: Truth, boxes: Detections) -> np.ndarray:
        """Which of the most confident boxes match, one box for each person."""
        boxes = confident(boxes)
        everything = np.ones(len(boxes.image), bool)
        true, false = match(find_overlaps(labels, boxes), ~labels.ignore, everything, False)
        return true[true | false][:people]

    as_read = hits(truth, found)
    matched = int(as_read.sum())
    if matched * _BETTER <= people:
        others = [(cause, truth, boxes) for cause, boxes in (readings or {}).items()]
        others += [*_other_images(truth, found), *_other_boxes(truth, confident(found))]
        tried = ((int(hits(labels, boxes).sum()), cause) for cause, labels, boxes in others)
        best, cause = max(tried, key=lambda pair: pair[0])
        # A small set cannot give a gain beyond the noise, so there a near-perfect fit will do.
        needed = 2 if best >= 0.75 * people and best >= 2 * matched else 3 * best**0.5
        if best >= max(_BETTER * matched, _CHANCE * people, matched + needed):
            return (
                f"the most confident boxes match {matched / people:.0%} of the people, and would "
                f"match {best / people:.0%} if {cause}"
            )
    first = as_read[: max(10, people // 5)]
    if len(first) >= 5 and first.mean() < _CHANCE:
        return (
            f"only {first.sum()} of the {len(first)} most confident boxes match anyone; check that "
            "both files are of the same images and class, with each box as x, y, width and height "
            "in pixels of the original image"
        )
    # Two files of corners fit each other well, but their boxes spill out of the images.
    size = truth.sizes_hw[truth.image, ::-1]
    spills = ((to_xyxy(truth.xywh)[:, 2:] > 1.1 * size) & (size > 0)).any(axis=1)
    if spills.sum() >= max(3, len(spills) / 10) and (truth.xywh[:, 2:] > truth.xywh[:, :2]).all():
        return (
            f"{spills.sum():,} labelled boxes spill out of their images, and all look like "
            f"{BOX_FORMATS['xyxy']}; give {state('xyxy')}"
        )
    return None


def _other_images(truth: Truth, found: Detections) -> Iterator[Reading]:
    rank = id_ranks(truth.ids)
    for step, wrong, remedy in ((1, "low", "add 1 to"), (-1, "high", "subtract 1 from")):
        image = np.roll(np.argsort(rank), -step)[rank[found.image]]
        cause = f"their image ids are one too {wrong}; {remedy} each"
        yield cause, truth, replace(found, image=image)


def _other_boxes(truth: Truth, found: Detections) -> Iterator[Reading]:
    for name, meaning in list(BOX_FORMATS.items())[1:]:
        xywh = as_xywh(found.xywh, name, truth.sizes_hw[found.image])
        yield f"they are {meaning}; give --box-format {name}", truth, replace(found, xywh=xywh)
        xywh = as_xywh(truth.xywh, name, truth.sizes_hw[truth.image])
        labels = replace(truth, xywh=np.c_[xywh[:, :2], xywh[:, 2:].clip(0)])
        words = name.replace("n", ",fractions")
        yield f"the labels' boxes are {meaning}; give {state(words)}", labels, found

    # A network sees an image stretched, scaled by its long or short side, or padded to a square.
    size = truth.sizes_hw[:, ::-1].clip(1)
    long, short = (np.repeat(side(size, 1)[:, None], 2, 1) for side in (np.max, np.min))
    views = [(size**0, 0 * size), *((unit, 0 * size) for unit in (size, long, short))]
    for unit, padding in [*views, (long, (long - size) / 2)]:
        unit, padding = np.tile(unit, 2), np.c_[padding, 0 * padding]
        scale = _fit_scale(
            replace(truth, xywh=(truth.xywh + padding[truth.image]) / unit[truth.image]), found
        )
        if scale is not None:
            factor = scale / unit[found.image]
            yield (
                f"they are drawn at about {np.median(factor[:, 1]):.3g} times the labels' scale, "
                "as at a network's input size; save both files in pixels of the original images",
                truth,
                replace(found, xywh=found.xywh / factor - padding[found.image]),
            )


def _fit_scale(truth: Truth, found: Detections) -> np.ndarray | None:
    """Return the factors (4,) from labelled boxes to detections that most pairs agree on."""
    found = found[np.arange(min(len(found.image), _FITTED))]
    pairs = [np.empty((0, 4))]
    with np.errstate(all="ignore"):
        for image in np.unique(found.image):
            ours, theirs = (
                np.log(np.c_[to_xyxy(xywh)[:, 2:], xywh[:, 2:]])
                for xywh in (found.xywh[found.image == image], truth.xywh[truth.image == image])
            )
            ratio = (ours[:, None] - theirs).reshape(-1, 4)
            # If the pair is one person, the far corner and the size grew alike.
            pairs.append(ratio[(np.abs(ratio[:, :2] - ratio[:, 2:]) < 0.25).all(axis=1)])
    corner = np.concatenate(pairs)[:, :2]
    bins, votes = np.unique((corner / 0.02).round(), axis=0, return_counts=True)
    if votes.max(initial=0) < 3:
        return None
    near = (np.abs(corner - 0.02 * bins[votes.argmax()]) < 0.03).all(axis=1)
    return np.tile(np.exp(np.median(corner[near], axis=0)), 2)


def seems_unfinished(truth: Truth, found: Detections, listed: np.ndarray) -> bool:
    """Return whether more images lack results than the detector's misses can explain.

    Most formats do not list an image in which nothing was found, so a run that died looks like a
    weak detector. Only people as large and visible as those found elsewhere are evidence.

    Args:
        truth: People and ignore regions only: see `Truth.people`.
        found: The detections of people.
        listed: For each image, whether the file mentions it, in any class.
    """
    if listed[truth.image[~truth.ignore]].all():
        return False
    pairs = find_overlaps(truth, found)
    seen = ~truth.ignore & np.isin(np.arange(len(truth.image)), pairs.box[pairs.iou >= THRESHOLD])
    if not seen.any():
        return False
    easy = ~truth.ignore & (truth.height >= np.quantile(truth.height[seen], 0.25))
    easy &= truth.visibility >= min(0.65, np.median(truth.visibility[seen]))
    people = np.bincount(truth.image[easy], minlength=len(listed))
    recall = min(seen[easy & listed[truth.image]].mean(), 0.9)
    lost = ~listed & (people > 0)
    by_chance = np.sum((1 - recall) ** people[people > 0])
    # One image's misses go together, as in fog, so chance gets a wide margin.
    if lost.sum() > 3 * by_chance + 4:
        return True
    # Fewer are enough if they are the last that a run would reach, or the first.
    for order in (np.arange(len(lost)), np.argsort(id_ranks(truth.ids)), np.argsort(truth.names)):
        in_turn = lost[order][people[order] > 0]
        run = np.arange(max(in_turn.argmin(), in_turn[::-1].argmin()))
        if len(run) >= 3 and np.prod((lost.sum() - run) / (len(in_turn) - run)) < 0.005:
            return True
    return False

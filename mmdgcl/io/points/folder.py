"""The heads in a folder of photos, from labels in any mix of formats."""

import os
from collections import defaultdict
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from mmdgcl.errors import InputError
from mmdgcl.io.class_names import class_key, is_mask
from mmdgcl.io.labels.marks import ImageLabels, Mark, corners
from mmdgcl.io.labels.meaning import Meaning, state
from mmdgcl.io.labels.pairing import LabelledFolder, scan_folder
from mmdgcl.io.labels.plausibility import require_plausible_boxes
from mmdgcl.io.media.images import image_header, read_image, turn_upright
from mmdgcl.io.points.plausibility import Placed, misplaced, why_not_heads

# A point outside the image by up to this part of its long side, or 8 pixels, is a head on the edge.
_EDGE = 0.02
_HEAD_IN_BODY = 0.1  # of a body's height, from its top


@dataclass
class PointFolder(LabelledFolder):
    """A folder's images with their heads.

    Attributes:
        points: For each image without a fault, (N, 2) float32 xy within the upright image.
        masks: For those with unlabelled regions, (corners, 2) polygons in the upright image.
        bodies: The labels are boxes of whole people, by their shape or as the user stated.
    """

    points: dict[Path, np.ndarray] = field(default_factory=dict)
    masks: dict[Path, list[np.ndarray]] = field(default_factory=dict)
    bodies: bool = False


def scan_point_folder(
    folder: str | os.PathLike[str],
    labels: str | None = None,
    classes: Sequence[str] | None = None,
    labels_are: str | Sequence[str] | None = None,
    unlabelled_is_empty: bool = False,
) -> PointFolder:
    """Find the heads of every image under `folder`, collecting faults rather than raising.

    Args:
        folder: The folder of images.
        labels: A file, folder or glob, relative to `folder`; by default all of `folder`.
        classes: The class names to count. Needed only if the labels hold several.
        labels_are: What the labels mean, where their files do not say, such as `percent,bodies`.
        unlabelled_is_empty: Take an image without labels for an empty scene.

    Raises:
        MissingDataError: The folder holds no images.
        InputError: `labels` matches nothing, or `labels_are` has an unknown word.
    """
    folder, meaning = Path(folder).expanduser(), Meaning.parse(labels_are)
    scan = PointFolder(**vars(scan_folder(folder, labels, meaning, unlabelled_is_empty)))
    _drop_uncorrected(scan, folder)
    counted = _counted_classes(scan, folder, classes)
    headers = {}
    for image in scan.labels:
        try:
            headers[image] = image_header(image)
        except InputError as error:
            scan.faults.append(str(error))
    refused = _check_boxes(scan, folder, headers, counted, meaning)
    scan.bodies |= meaning.boxes == "bodies"
    heads = {}
    for image in headers:
        try:
            heads[image] = _agreed_heads(
                image, scan.labels[image], headers[image][0], counted, meaning
            )
        except InputError as error:
            scan.faults.append(str(error))

    placed, orientations = {}, {}
    for image, orientation in _orientations(scan, heads, headers):
        entry, size_hw = scan.labels[image][0], headers[image][0]
        shown_hw = size_hw[::-1] if orientation >= 5 else size_hw
        try:
            placed[image] = Placed(heads[image], entry.size_hw or shown_hw, entry)
            orientations[image] = orientation, entry.scale_to(image, shown_hw)
        except InputError as error:
            scan.faults.append(str(error))
            refused.add(image)
    sound = {image: each for image, each in placed.items() if image not in refused}
    for fault, images in () if meaning.units else misplaced(sound, folder):
        scan.faults.append(fault)
        refused.update(images)
    for image, (orientation, scale) in orientations.items():
        if image not in refused:
            _place(scan, image, heads[image], headers[image][0], orientation, scale, counted)
    if scan.points and not (scan.faults or meaning.empty or any(map(len, scan.points.values()))):
        scan.faults.append(
            f"{folder}: no image has any head, as after an export that dropped the points; export "
            f"them again or, if nobody is in any, state {state('empty')}."
        )
    return scan


def decoding_faults(images: Sequence[Path]) -> Iterator[str | None]:
    """Decode each image in full, which a scan does not, and yield its fault if it has one."""

    def fault(image: Path) -> str | None:
        try:
            read_image(image)
        except InputError as error:
            return str(error)
        return None

    with ThreadPoolExecutor(4) as pool:
        yield from pool.map(fault, images)


Headers = dict[Path, tuple[tuple[int, int], int]]


def _drop_uncorrected(scan: PointFolder, folder: Path) -> None:
    """Trained or scored on its own answers, a counter would seem to be right."""
    uncorrected = [image for image, entries in scan.labels.items() if entries[0].uncorrected]
    for image in uncorrected:
        del scan.labels[image]
        scan.skipped.add(image, "uncorrected")
    remedy = "correct the points in LabelMe, or tick its flag `checked` if all are right"
    if uncorrected and not scan.labels:
        scan.faults.append(f"{folder}: no frame has been corrected; {remedy}.")
    else:
        scan.notes += (f"{image}: uncorrected, so left out; {remedy}." for image in uncorrected)


def _is_region(mark: Mark) -> bool:
    return mark.box is not None and (is_mask(mark.name) or (mark.ignore and not mark.problem))


def _counted_classes(scan: PointFolder, folder: Path, classes: Sequence[str] | None) -> set[str]:
    marks = (mark for entries in scan.labels.values() for e in entries for mark in e.marks)
    names = {mark.name for mark in marks if not _is_region(mark)} - {""}
    keys = {class_key(name) for name in names}
    held = ", ".join(map(repr, sorted(names)[:12])) or "none"
    option = "--classes (`classes` in a config)"
    if classes is None:
        if len(keys) > 1:
            scan.faults.append(
                f"{folder}: the labels have several classes ({held}); name those to count with "
                f"{option}."
            )
        return names | {""}
    wanted = {class_key(name) for name in ([classes] if isinstance(classes, str) else classes)}
    scan.faults += (
        f"{folder}: no label has the class {key!r}; choose {option} from these: {held}."
        for key in sorted(wanted - keys)
    )
    others = {name for name in names if class_key(name) not in wanted}
    if others:
        scan.notes.append(f"{folder}: not counted: {', '.join(map(repr, sorted(others)[:12]))}.")
    return names - others | {""}


def _check_boxes(
    scan: PointFolder, folder: Path, headers: Headers, counted: set[str], meaning: Meaning
) -> set[Path]:
    """Add a fault for each class whose boxes are no heads, and return the images concerned."""
    groups = defaultdict(list)
    for image, (size_hw, _) in headers.items():
        entry = scan.labels[image][0]
        height, width = size_hw if entry.units == "fractions" else entry.size_hw or size_hw
        x, y = (width, height) if entry.units == "fractions" else (1, 1)
        for mark in entry.marks:
            if mark.box and not mark.head and mark.name in counted and not _is_region(mark):
                row = *np.multiply(mark.box, (x, y, x, y)), height, width, entry.raw_boxes
                groups[entry.format, mark.name].append((image, row))
    refused: set[Path] = set()
    for (_, name), members in groups.items():
        rows = np.array([row for _, row in members])
        xywh, sizes_hw, file = rows[:, :4], rows[:, 4:6], scan.labels[members[0][0]][0].file
        try:
            require_plausible_boxes(xywh, sizes_hw, rows[:, 6] > 0, file, meaning)
        except InputError as error:
            scan.faults.append(str(error))
            refused.update(image for image, _ in members)
            continue
        if not meaning.boxes and (cause := why_not_heads(name, xywh[:, 2:], sizes_hw.min(1))):
            scan.bodies |= cause == "tall"
            refused.update(image for image, _ in members)
            what = "whole bodies" if cause == "tall" else "bodies, or zones for --zones"
            scan.faults.append(
                f"{folder}: the {f'{name!r} ' * bool(name)}shapes of "
                f"{file.name} are too {cause} for heads, and look "
                f"like {what}. To take a head near the top of each, state {state('bodies')}; to "
                f"take their centres, {state('heads')}."
            )
    return refused


def _heads(image: Path, entry: ImageLabels, counted: set[str], meaning: Meaning) -> np.ndarray:
    down = _HEAD_IN_BODY if meaning.boxes == "bodies" else 0.5
    heads = []
    for mark in entry.marks:
        if mark.name not in counted or _is_region(mark):
            continue
        if mark.problem:
            raise InputError(
                f"{entry.file}: in {image.name}, {mark.problem}; mark each head by itself."
            )
        x, y, width, height = mark.box or (0, 0, 0, 0)
        heads.append(mark.head or (x + width / 2, y + height * down))
    xy = np.array(heads, np.float64).reshape(-1, 2)
    if not (np.abs(xy) < 1e9).all():
        raise InputError(f"{entry.file}: a point of {image.name} is no position; fix it.")
    return xy


def _agreed_heads(
    image: Path,
    entries: list[ImageLabels],
    size_hw: tuple[int, int],
    counted: set[str],
    meaning: Meaning,
) -> np.ndarray:
    """The heads in the first entry, if every other entry has the same."""
    versions = [_heads(image, entry, counted, meaning) for entry in entries]
    for entry, xy in zip(entries[1:], versions[1:], strict=True):
        # An export in another format may hold fractions, or be rounded to whole pixels.
        first, other = (
            np.sort(heads, axis=0) * (size_hw[::-1] if each.units == "fractions" else 1)
            for heads, each in ((versions[0], entries[0]), (xy, entry))
        )
        if first.shape != other.shape or not np.allclose(first, other, atol=1.01):
            where = f"twice, and differently, in {entry.file}; keep one version"
            if entry.file != entries[0].file:
                where = (
                    f"differently in {entries[0].file} and {entry.file}; remove one, or choose "
                    "with --labels (`labels` in a config)"
                )
            raise InputError(f"{image}: labelled {where}.")
    return versions[0]


def _far_outside(xy: np.ndarray, size_hw: tuple[int, int]) -> np.ndarray:
    margin = max(8, _EDGE * max(size_hw))
    return ((xy < -margin) | (xy > np.array(size_hw[::-1]) + margin)).any(1)


def _on_stored_pixels(
    xy: np.ndarray, entry: ImageLabels, size_hw: tuple[int, int], orientation: int
) -> bool | None:
    """Whether the labelling tool ignored the photo's EXIF rotation; None if nothing tells."""
    height, width = size_hw
    if orientation < 5 or height == width or entry.resized:
        return None
    if entry.size_hw:
        return (entry.size_hw[0] > entry.size_hw[1]) != (height > width)
    upright, stored = (_far_outside(xy, size).sum() for size in (size_hw, (width, height)))
    return None if upright == stored else bool(stored < upright)


def _orientations(
    scan: PointFolder, heads: dict[Path, np.ndarray], headers: Headers
) -> Iterator[tuple[Path, int]]:
    """Each image, with the EXIF orientation that its labels have yet to be turned by."""
    stored = {i: _on_stored_pixels(heads[i], scan.labels[i][0], *headers[i]) for i in heads}
    # One tool labelled the folder, so the photos that tell speak for those that do not.
    habits = set(stored.values()) - {None}
    for image, turn in stored.items():
        orientation = headers[image][1]
        if turn is None and orientation != 1 and len(heads[image]):
            if len(habits) > 1:
                scan.faults.append(
                    f"{image}: some rotated photos were labelled upright and some as stored, and "
                    "this one fits both; save it as it was labelled, without EXIF rotation."
                )
                continue
            if not habits:
                scan.notes.append(f"{image}: has EXIF rotation; the points are taken as upright.")
            turn = habits == {True}
        yield image, orientation if turn else 1


def _place(
    scan: PointFolder,
    image: Path,
    xy: np.ndarray,
    size_hw: tuple[int, int],
    orientation: int,
    scale: tuple[float, float],
    counted: set[str],
) -> None:
    """Bring an image's heads and regions from the picture that was labelled to the upright one."""
    entry, (height, width) = scan.labels[image][0], size_hw
    if entry.size_hw and entry.units != "fractions" and scale != (1, 1) and not entry.resized:
        was = f"{entry.size_hw[1]}x{entry.size_hw[0]}"
        scan.notes.append(
            f"{image}: labelled at {was} but is {width}x{height}; the points are scaled."
        )
    if orientation != 1:
        scan.notes.append(f"{image}: labelled without its EXIF rotation; the points are turned.")
    xy = turn_upright(xy * scale, size_hw, orientation)
    far = _far_outside(xy, size_hw)
    if far.sum() > min(len(xy) / 2, max(2, len(xy) / 10)):
        scan.faults.append(
            f"{entry.file}: {far.sum()} of {len(xy)} points lie far outside {image.name} "
            f"({width}x{height}); check that it was not cropped, and that x comes first. If a "
            f"larger copy was labelled, state its size as {state('WxH')}."
        )
        return
    xy = xy[~far]
    for count, what in [
        (far.sum(), "far outside the image, left out"),
        (((xy < 0) | (xy > (width, height))).any(1).sum(), "just outside, moved to the edge"),
        (len(xy) - len(np.unique(xy, axis=0)), "repeated, each counted as a person"),
    ]:
        if count:
            scan.notes.append(f"{image}: {count} point{'s' * int(count > 1)} {what}.")
    scan.points[image] = xy.clip(0, (width - 0.01, height - 0.01)).astype(np.float32)
    for each in scan.labels[image]:
        factors = scale if each.units != "fractions" else each.scale_to(image, size_hw)
        factors = (1, 1) if each.units != "fractions" == entry.units else factors
        for mark in filter(_is_region, each.marks):
            polygon = np.array(corners(mark.box or ()) if mark.outline is None else mark.outline)
            wanted = is_mask(mark.name) or mark.name in counted
            if wanted and (np.abs(polygon) < 1e9).all() and np.ptp(polygon, axis=0).min() > 0:
                region = turn_upright(polygon * np.array(factors, float), size_hw, orientation)
                scan.masks.setdefault(image, []).append(region)

"""A folder of photos and their point labels, in any mix of the formats that we read."""

import glob
import os
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from mmdgcl.errors import InputError, MissingDataError
from mmdgcl.io.class_names import class_key
from mmdgcl.io.folders import list_files
from mmdgcl.io.labels.matching import ImageIndex
from mmdgcl.io.labels.tables import read_point_table
from mmdgcl.io.matlab import read_mat_points
from mmdgcl.io.media.images import IMAGE_SUFFIXES, image_header, read_image, turn_upright
from mmdgcl.io.points.labels import PointLabels
from mmdgcl.io.points.tools import read_cvat, read_point_json
from mmdgcl.io.typed_json import check_size


def _read_mat(path: Path) -> list[PointLabels]:
    check_size(path)
    return [PointLabels(path, coordinates={"": read_mat_points(path).ravel().tolist()})]


_READERS = {
    **dict.fromkeys((".csv", ".tsv", ".txt"), read_point_table),
    ".json": read_point_json,
    ".xml": read_cvat,
    ".mat": _read_mat,
}
# A point outside the image by up to this part of its long side, or 8 pixels, is a head on the edge.
_EDGE = 0.02


def read_point_file(path: Path) -> list[PointLabels]:
    """The labels in one file of any format, an entry for each image."""
    if path.suffix.lower() not in _READERS:
        raise InputError(f"{path}: not a label file; those end in {', '.join(_READERS)}.")
    try:
        return _READERS[path.suffix.lower()](path)
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}; check the path and its permissions.") from None


@dataclass
class PointFolder:
    images: list[Path]
    # For each image without a fault: (N, 2) float32 xy within the upright image.
    points: dict[Path, np.ndarray] = field(default_factory=dict)
    # For those of them with unlabelled regions: (corners, 2) polygons in the upright image.
    masks: dict[Path, list[np.ndarray]] = field(default_factory=dict)
    faults: list[str] = field(default_factory=list)  # what must be mended before training
    notes: list[str] = field(default_factory=list)  # what was unusual, and what was done with it
    skipped: dict[str, list[Path]] = field(default_factory=dict)

    def require_sound(self, folder: object) -> None:
        if self.faults:
            more = f" `mmdgcl check {folder}` lists all {len(self.faults)} faults."
            raise InputError(self.faults[0] + more * (len(self.faults) > 1))


def scan_point_folder(
    folder: str | os.PathLike[str],
    labels: str | None = None,
    classes: Sequence[str] | None = None,
    labels_are: str | None = None,
    unlabelled_is_empty: bool = False,
) -> PointFolder:
    """Pair every image under `folder` with its labels, collecting faults rather than raising.

    Args:
        labels: A file, folder or glob, relative to `folder`; by default all of `folder`.
        classes: The class names to count. Needed only if the labels hold several.
    """
    folder = Path(folder).expanduser()
    errors: list[InputError] = []
    scan = PointFolder(list_files(folder, IMAGE_SUFFIXES, errors.append))
    if not scan.images:
        raise MissingDataError(
            f"No images in {folder.absolute()}. Name a folder that holds photos and their labels."
        )
    files = _label_files(folder, labels, errors)
    scan.faults += dict.fromkeys(map(str, errors))
    paired = _pair(scan, files, ImageIndex(folder, scan.images))
    uncorrected = [image for image in paired if paired[image][0].uncorrected]
    for image in uncorrected:
        del paired[image]
    # Trained or scored on its own answers, a counter would seem to be right.
    remedy = "correct the points in LabelMe, or tick its flag `checked` if all are right"
    if uncorrected and not paired:
        scan.faults.append(f"{folder}: no frame has been corrected; {remedy}.")
    else:
        scan.notes += (f"{image}: uncorrected, so left out; {remedy}." for image in uncorrected)
    counted = _counted_classes(scan, folder, paired, classes)

    headers, points = {}, {}
    for image, entries in paired.items():
        try:
            headers[image] = image_header(image)
            points[image] = _agreed_points(image, entries, counted)
        except InputError as error:
            scan.faults.append(str(error))
    stored = {i: _on_stored_pixels(points[i], paired[i][0], *headers[i]) for i in points}
    # One tool labelled the folder, so the photos that tell speak for those that do not.
    habits = set(stored.values()) - {None}
    for image, xy in points.items():
        entry, (size_hw, orientation) = paired[image][0], headers[image]
        turn = stored[image]
        if turn is None and orientation != 1 and len(xy):
            if len(habits) > 1:
                scan.faults.append(
                    f"{image}: some rotated photos were labelled upright and some as stored, and "
                    "this one fits both; save it as it was labelled, without EXIF rotation."
                )
                continue
            if not habits:
                scan.notes.append(f"{image}: has EXIF rotation; the points are taken as upright.")
            turn = habits == {True}
        try:
            place = _placing(scan, image, xy, entry, size_hw, orientation if turn else 1)
            scan.points[image] = _within(scan, image, place(xy), entry.file, size_hw)
            if masks := [polygon for each in paired[image] for polygon in each.masks]:
                scan.masks[image] = list(map(place, masks))
        except InputError as error:
            scan.faults.append(str(error))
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


def _label_files(folder: Path, labels: str | None, errors: list[InputError]) -> list[Path]:
    pattern = os.path.expanduser(labels or "")
    matches = [folder / pattern]
    if not matches[0].exists():
        matches = [folder / m for m in sorted(glob.glob(pattern, root_dir=folder, recursive=True))]
    if not matches:
        raise InputError(f"{folder / pattern}: no such labels; give their path from {folder}.")
    found = (list_files(m, _READERS, errors.append) if m.is_dir() else [m] for m in matches)
    return list(dict.fromkeys(file for files in found for file in files))


def _pair(scan: PointFolder, files: list[Path], index: ImageIndex) -> dict[Path, list[PointLabels]]:
    paired: dict[Path, list[PointLabels]] = {}
    broken = set()
    strays: list[str] = []
    for file in files:
        try:
            entries = read_point_file(file)
        except InputError as error:
            try:
                image = index.find(file, None)
            except InputError:
                image = None
            broken.add(image)
            (scan.faults if image else strays).append(str(error))
            continue
        for entry in entries:
            try:
                if image := index.find(file, entry.image):
                    paired.setdefault(image, []).append(entry)
                elif entry.image or entry.coordinates:
                    which = repr(entry.image) if entry.image else "of the same name"
                    scan.faults.append(f"{file}: no image {which}; add it, or remove its labels.")
            except InputError as error:
                scan.faults.append(str(error))
    unlabelled = [image for image in scan.images if image not in paired and image not in broken]
    # A read-me is no fault; but while images lack labels, a file that will not open may be why.
    if unlabelled:
        scan.faults += strays
    else:
        scan.notes += (f"Passed over {stray}" for stray in strays)
    scan.faults += (
        f"{image}: no labels; label or remove it, or add an empty {image.stem}.txt if nobody is "
        "in it."
        for image in unlabelled
    )
    # Labels made in another tool replace the predictions that were exported beside the image.
    return {
        image: [entry for entry in paired[image] if not entry.uncorrected] or paired[image]
        for image in scan.images
        if image in paired
    }


def _counted_classes(
    scan: PointFolder,
    folder: Path,
    paired: dict[Path, list[PointLabels]],
    classes: Sequence[str] | None,
) -> set[str]:
    entries = [entry for entries in paired.values() for entry in entries]
    names = {name for entry in entries for name in (*entry.coordinates, *entry.unusable)} - {""}
    keys = {class_key(name) for name in names}
    held = ", ".join(map(repr, sorted(names)[:12])) or "none"
    if classes is None:
        if len(keys) > 1:
            scan.faults.append(
                f"{folder}: the labels have several classes ({held}); name those to count in "
                "`classes`."
            )
        return names | {""}
    wanted = {class_key(name) for name in ([classes] if isinstance(classes, str) else classes)}
    scan.faults += (
        f"{folder}: no label has the class {key!r}; choose `classes` from these: {held}."
        for key in sorted(wanted - keys)
    )
    others = {name for name in names if class_key(name) not in wanted}
    if others:
        scan.notes.append(f"{folder}: not counted: {', '.join(map(repr, sorted(others)[:12]))}.")
    return names - others | {""}


def _agreed_points(image: Path, entries: list[PointLabels], counted: set[str]) -> np.ndarray:
    versions = []
    for entry in entries:
        for name, cause in entry.unusable.items():
            if name in counted:
                raise InputError(f"{entry.file}: in {image.name}, {cause}; mark each head instead.")
        values = [v for name, xy in entry.coordinates.items() if name in counted for v in xy]
        versions.append(np.array(values, np.float64).reshape(-1, 2))
        if not (np.abs(versions[-1]) < 1e9).all():
            raise InputError(f"{entry.file}: a point of {image.name} is no position; mend it.")
        first, last = (np.sort(xy, axis=0) for xy in (versions[0], versions[-1]))
        if first.shape != last.shape or not np.allclose(first, last, atol=0.1):
            raise InputError(
                f"{image}: labelled differently in {entries[0].file} and {entry.file}; remove one, "
                "or choose with `labels`."
            )
    return versions[0]


def _far_outside(xy: np.ndarray, size_hw: tuple[int, int]) -> np.ndarray:
    margin = max(8, _EDGE * max(size_hw))
    return ((xy < -margin) | (xy > np.array(size_hw[::-1]) + margin)).any(1)


def _on_stored_pixels(
    xy: np.ndarray, entry: PointLabels, size_hw: tuple[int, int], orientation: int
) -> bool | None:
    """Whether the labelling tool ignored the photo's EXIF rotation; None if nothing tells."""
    height, width = size_hw
    if orientation < 5 or height == width:
        return None
    if entry.size_hw:
        return (entry.size_hw[0] > entry.size_hw[1]) != (height > width)
    upright, stored = (_far_outside(xy, size).sum() for size in (size_hw, (width, height)))
    return None if upright == stored else bool(stored < upright)


def _placing(
    scan: PointFolder,
    image: Path,
    xy: np.ndarray,
    entry: PointLabels,
    size_hw: tuple[int, int],
    orientation: int,
) -> Callable[[np.ndarray], np.ndarray]:
    """From the picture that the labelling tool showed to the upright image."""
    if len(xy) and ((xy >= 0) & (xy <= 1)).all() and (xy % 1).any():
        raise InputError(f"{entry.file}: the points of {image.name} are fractions; give pixels.")
    height, width = size_hw[::-1] if orientation >= 5 else size_hw
    scale = 1.0, 1.0
    if entry.size_hw not in (None, (height, width)):
        assert entry.size_hw
        scale = width / entry.size_hw[1], height / entry.size_hw[0]
        was = f"labelled at {entry.size_hw[1]}x{entry.size_hw[0]} but is {width}x{height}"
        if abs(scale[0] / scale[1] - 1) > 0.01:
            raise InputError(f"{image}: {was}; use the image that {entry.file} was made on.")
        scan.notes.append(f"{image}: {was}; the points are scaled.")
    if orientation != 1:
        scan.notes.append(f"{image}: labelled without its EXIF rotation; the points are turned.")
    return lambda drawn: turn_upright(drawn * scale, size_hw, orientation)


def _within(
    scan: PointFolder, image: Path, xy: np.ndarray, file: Path, size_hw: tuple[int, int]
) -> np.ndarray:
    height, width = size_hw
    far = _far_outside(xy, size_hw)
    if far.sum() > min(len(xy) / 2, max(2, len(xy) / 10)):
        raise InputError(
            f"{file}: {far.sum()} of {len(xy)} points lie far outside {image.name} "
            f"({width}x{height}); check that it was not resized or cropped, and that x comes first."
        )
    xy = xy[~far]
    for count, what in [
        (far.sum(), "far outside the image, left out"),
        (((xy < 0) | (xy > (width, height))).any(1).sum(), "just outside, moved to the edge"),
        (len(xy) - len(np.unique(xy, axis=0)), "repeated, each counted as a person"),
    ]:
        if count:
            scan.notes.append(f"{image}: {count} point{'s' * int(count > 1)} {what}.")
    return xy.clip(0, (width - 0.01, height - 0.01)).astype(np.float32)

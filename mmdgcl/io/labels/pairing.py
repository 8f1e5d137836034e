"""A folder's label files, in any mix of formats, paired with its images."""

import glob
import os
import re
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path, PurePath
from typing import Any

from mmdgcl.errors import InputError, MissingDataError
from mmdgcl.io.folders import Skipped, list_files
from mmdgcl.io.labels.document import LABEL_SUFFIXES, NotLabelsError
from mmdgcl.io.labels.formats import read_label_file
from mmdgcl.io.labels.marks import ImageLabels
from mmdgcl.io.labels.matching import ImageIndex, name_key, split_of
from mmdgcl.io.labels.meaning import Meaning
from mmdgcl.io.labels.yolo import NAME_FILES
from mmdgcl.io.media.images import IMAGE_SUFFIXES

# What readers consult beside the labels.
_SIDE_SUFFIXES = (".yaml", ".yml", ".names", ".labels", ".ini")
Entries = dict[Path, list[ImageLabels] | InputError]


@dataclass
class LabelledFolder:
    """Images with their labels, and all that was wrong or unusual.

    Attributes:
        images: All the images, in natural order.
        labels: For each labelled image, its entry in each file that labels it.
        splits: `train`, `val` or `test`, for each image whose folder or label file says so.
        faults: What must be fixed before the labels are used.
        notes: What was unusual, and what was done about it.
        skipped: The files that were not used, and why.
    """

    images: list[Path]
    labels: dict[Path, list[ImageLabels]] = field(default_factory=dict)
    splits: dict[Path, str] = field(default_factory=dict)
    faults: list[str] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    skipped: Skipped = field(default_factory=Skipped)

    def require_sound(self, folder: object) -> None:
        """Raise `InputError` with the first fault, if there is any."""
        if self.faults:
            more = f" `mmdgcl check {folder}` lists all {len(self.faults)} faults."
            raise InputError(self.faults[0] + more * (len(self.faults) > 1))


def scan_folder(
    folder: Path, labels: str | None, meaning: Meaning, unlabelled_is_empty: bool = False
) -> LabelledFolder:
    """Pair every image under `folder` with its labels, collecting faults rather than raising.

    Args:
        folder: The folder of images.
        labels: A file, folder or glob, relative to `folder`; by default all of `folder`.
        meaning: What the user stated about the labels.
        unlabelled_is_empty: Take an image without labels for an empty scene.

    Raises:
        MissingDataError: The folder holds no images.
        InputError: `labels` matches nothing.
    """
    errors: list[InputError] = []
    skipped = Skipped()
    suffixes = {*IMAGE_SUFFIXES, *LABEL_SUFFIXES, *_SIDE_SUFFIXES}
    found = list_files(folder, suffixes, errors.append, skipped)
    images = [path for path in found if path.suffix.lower() in IMAGE_SUFFIXES]
    if not images:
        raise MissingDataError(
            f"No images in {folder.absolute()}. Name a folder that holds photos and their labels."
        )
    files = [path for path in found if path.suffix.lower() in LABEL_SUFFIXES]
    if labels:
        files = _chosen_files(folder, os.path.expanduser(labels), errors)
    scan = LabelledFolder(images, faults=list(dict.fromkeys(map(str, errors))), skipped=skipped)
    pair(scan, folder, read_files(files, meaning), unlabelled_is_empty or bool(meaning.empty))
    return scan


def _chosen_files(folder: Path, pattern: str, errors: list[InputError]) -> list[Path]:
    matches = [folder / pattern]
    if not matches[0].exists():
        matches = [folder / m for m in sorted(glob.glob(pattern, root_dir=folder, recursive=True))]
    if not matches:
        raise InputError(f"{folder / pattern}: no such labels; give their path from {folder}.")
    found = (list_files(m, LABEL_SUFFIXES, errors.append) if m.is_dir() else [m] for m in matches)
    return list(dict.fromkeys(file for files in found for file in files))


def read_files(files: Sequence[Path], meaning: Meaning) -> Entries:
    """Return each file's entries, or the error that it raised. Lists of classes are left out."""
    entries: Entries = {}
    cache: dict[Any, Any] = {}
    for file in files:
        try:
            entries[file] = read_label_file(file, meaning, cache)
        except InputError as error:
            if not (isinstance(error, NotLabelsError) and file.name in NAME_FILES):
                entries[file] = error
    return entries


def pair(scan: LabelledFolder, folder: Path, files: Entries, unlabelled_is_empty: bool) -> None:
    """Fill in `scan` with the labels of its images, which lie under `folder`."""
    index = ImageIndex(folder, scan.images)
    paired: dict[Path, list[ImageLabels]] = {}
    broken: set[Path] = set()
    strays: dict[Path, InputError] = {}
    for file, entries in files.items():
        if isinstance(entries, InputError):
            image = None
            with suppress(InputError):
                image = index.find(file, None)
            if image:
                broken.add(image)
                scan.faults.append(str(entries))
            else:
                strays[file] = entries
            continue
        scan.notes += dict.fromkeys(f"{file}: {entry.note}." for entry in entries if entry.note)
        cameras = {_named_folder(entry) for entry in entries}
        for entry in entries:
            try:
                image = index.find(file, entry.image)
            except InputError as error:
                scan.faults.append(str(error))
                continue
            # One table may hold north/1.jpg and south/2.jpg, while only north is scanned.
            if image and _named_folder(entry) and len(cameras) > 1:
                own = name_key(image.absolute().parent.name)
                image = None if own in cameras and own != _named_folder(entry) else image
            if image:
                paired.setdefault(image, []).append(entry)
            elif entry.image or entry.marks:
                which = repr(entry.image) if entry.image else "of the same name"
                scan.faults.append(
                    f"{file}: no image {which} in {folder}; add it, fix the name, or remove its "
                    "labels."
                )

    unlabelled = [image for image in scan.images if image not in paired and image not in broken]
    # A read-me is no fault; but while images lack labels, a file that will not open may be why.
    suspects = [file for file, cause in strays.items() if not isinstance(cause, NotLabelsError)]
    if not (paired or unlabelled_is_empty):
        suspects = suspects or list(strays)
    for file, cause in strays.items():
        if unlabelled and file in suspects:
            scan.faults.append(str(cause))
        else:
            scan.notes.append(f"Skipped {cause}")
            scan.skipped.add(file, "unreadable" if file in suspects else "without labels")
    if unlabelled_is_empty and not suspects:
        paired |= {image: [ImageLabels(image)] for image in unlabelled}
    elif paired or not suspects:
        scan.faults += (
            f"{image}: no labels; label or remove it. If nobody is in it, add an empty "
            f"{image.stem}.txt, or set --unlabelled-is-empty (unlabelled_is_empty=True in a "
            "config)."
            for image in unlabelled
        )
    for image in filter(paired.__contains__, scan.images):
        # Labels made in another tool replace the predictions that were exported beside the image.
        scan.labels[image] = [e for e in paired[image] if not e.uncorrected] or paired[image]
    _find_splits(scan, folder)


def _named_folder(entry: ImageLabels) -> str:
    return "".join(name_key(entry.image or "").replace("\\", "/").split("/")[-2:-1])


def split_of_labels(entry: ImageLabels, folder: Path) -> str | None:
    """Return the split that an entry's file or its image's path names: `labels/val`, val.json."""
    parts = list(PurePath(os.path.relpath(entry.file, folder)).parent.parts)
    if entry.image:
        parts += re.split("[-_.]", entry.file.stem) + re.split(r"[/\\]", entry.image)[:-1]
    return split_of(PurePath(*parts, "file"))


def _find_splits(scan: LabelledFolder, folder: Path) -> None:
    stated = {
        image: {split_of_labels(entry, folder) for entry in entries} - {None}
        for image, entries in scan.labels.items()
    }
    # A lone test.csv is just a name.
    several = len(set().union(*stated.values())) > 1
    for image in scan.images:
        split = split_of(image.relative_to(folder))
        if not split and several and (said := stated.get(image)):
            split = next(name for name in ("test", "val", "train") if name in said)
        if split:
            scan.splits[image] = split

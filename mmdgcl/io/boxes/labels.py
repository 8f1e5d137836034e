"""Ground truth boxes, from a file or a folder in any format of labels that holds boxes."""

import os
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path, PurePosixPath

import numpy as np

from mmdgcl.errors import InputError, MissingDataError
from mmdgcl.io.boxes import ImageId, Truth, box_array, checked, owners
from mmdgcl.io.class_names import PERSON
from mmdgcl.io.folders import list_files
from mmdgcl.io.labels import citypersons
from mmdgcl.io.labels.document import LABEL_SUFFIXES, NotLabelsError
from mmdgcl.io.labels.formats import read_label_file
from mmdgcl.io.labels.marks import ImageLabels, Mark
from mmdgcl.io.labels.matching import ImageIndex, is_image_name
from mmdgcl.io.labels.meaning import Meaning
from mmdgcl.io.labels.pairing import LabelledFolder, pair, read_files, scan_folder, split_of_labels
from mmdgcl.io.labels.plausibility import require_plausible_boxes
from mmdgcl.io.media.images import IMAGE_SUFFIXES, image_size
from mmdgcl.io.points.folder import scan_point_folder

Words = str | Sequence[str] | None
# What tools call a folder of labels, and the folder of its images.
_TWINS = (
    ("labels", "images"),
    ("Annotations", "JPEGImages"),
    ("annotations", "images"),
    ("ann", "img"),
    ("gt", "img1"),
)


def read_truth(
    path: str | os.PathLike[str],
    images: Path | None = None,
    unlabelled_is_empty: bool = False,
    labels_are: Words = None,
    class_names: Sequence[str] | None = None,
) -> Truth:
    """Read the boxes of a data set.

    Args:
        path: A file that labels all the images, or a folder with a file for each.
        images: The folder of images. By default they are sought beside the labels, and in a twin
            folder such as `images/val` for `labels/val`. Only labels in fractions need them.
        unlabelled_is_empty: Where each image has its own file, take one without for an empty scene.
        labels_are: What the labels mean, where their files do not say, such as `xyxy`.
        class_names: The names of YOLO's class numbers, if no file has them.

    Raises:
        MissingDataError: The labels, or images that they need, are not there.
        InputError: The labels cannot be read, hold no boxes, or do not fit their images.
    """
    path, meaning = Path(path), Meaning.parse(labels_are, class_names=class_names)
    if not path.exists():
        raise MissingDataError(f"{path}: not found; expected labels, such as COCO JSON.")
    if not path.is_dir():
        if path.suffix.lower() in (".yaml", ".yml"):
            raise InputError(f"{path}: holds no labels; name one split's folder, such as val.")
        entries = [e for e in read_label_file(path, meaning) if e.image or e.marks or e.size_hw]
        return _listed(entries, path, images, meaning)

    if not (found := _files(path, LABEL_SUFFIXES)):
        images, path = images or path, label_folder(path)
        found = _files(path, LABEL_SUFFIXES)
    files = read_files(found, meaning)
    entries = [entry for each in files.values() if isinstance(each, list) for entry in each]
    if len(splits := {split_of_labels(e, path) for e in entries if e.marks} - {None}) > 1:
        raise InputError(
            f"{path}: holds the splits {sorted(map(str, splits))}; name the folder of one."
        )
    folder = images or _image_folder(path)
    by_file = any(not e.image and e.marks for e in entries) or not any(e.image for e in entries)
    if by_file and (pictures := _files(folder, IMAGE_SUFFIXES)):
        scan = LabelledFolder(pictures)
        pair(scan, folder, files, unlabelled_is_empty and bool(entries))
        return _paired(scan, folder, path, meaning)
    for error in files.values():
        if isinstance(error, InputError) and not (entries and isinstance(error, NotLabelsError)):
            raise error
    return _listed([e for e in entries if by_file or e.image], path, images, meaning)


def read_box_folder(
    folder: str | os.PathLike[str],
    labels: str | None = None,
    labels_are: Words = None,
    unlabelled_is_empty: bool = False,
) -> tuple[Truth, list[str | None]]:
    """Read the boxes of every image under a folder, with `scan_point_folder`'s arguments.

    Returns:
        The boxes, with sizes and with names relative to `folder`, and each image's split.

    Raises:
        InputError: The folder has a fault; the message names the first.
    """
    folder, meaning = Path(folder).expanduser(), Meaning.parse(labels_are)
    scan = scan_folder(folder, labels, meaning, unlabelled_is_empty)
    return _paired(scan, folder, folder, meaning), [scan.splits.get(i) for i in scan.labels]


def holds_bodies(
    folder: str | os.PathLike[str],
    labels: str | None = None,
    classes: Sequence[str] | None = None,
    labels_are: Words = None,
) -> bool:
    """Tell whether a folder's labels are boxes of whole people, rather than heads."""
    return scan_point_folder(folder, labels, classes, labels_are).bodies


def with_image_sizes(truth: Truth, folder: Path) -> Truth:
    """Fill in, from the images' headers, the sizes that the labels leave out."""
    sizes_hw = truth.sizes_hw.copy()
    for i in (sizes_hw == 0).any(axis=1).nonzero()[0]:
        sizes_hw[i] = image_size(folder / truth.names[i])
    return replace(truth, sizes_hw=sizes_hw)


def label_folder(images: Path) -> Path:
    """Return the folder of labels for a folder of images: its twin if it has one, or itself."""
    return _twin(images, [pair[::-1] for pair in _TWINS])


def _image_folder(labels: Path) -> Path:
    inside = (labels / name for _, name in _TWINS if (labels / name).is_dir())
    return next(inside, None) or _twin(labels, _TWINS)


def _twin(folder: Path, names: Sequence[tuple[str, ...]]) -> Path:
    parts = folder.absolute().parts
    for i in reversed(range(len(parts))):
        for old, new in names:
            if parts[i] == old and (twin := Path(*parts[:i], new, *parts[i + 1 :])).is_dir():
                return twin
    return folder


def _files(folder: Path, suffixes: Sequence[str] | frozenset[str]) -> list[Path]:
    def stop(error: InputError) -> None:
        raise error

    return list_files(folder, suffixes, stop)


def _paired(scan: LabelledFolder, folder: Path, source: Path, meaning: Meaning) -> Truth:
    if scan.faults:
        raise InputError(scan.faults[0] + f" ({len(scan.faults)} faults)" * (len(scan.faults) > 1))
    entries = []
    for image, (entry, *others) in scan.labels.items():
        size_hw = image_size(image)
        for other in others:
            first, second = (_sorted_boxes(e, image, size_hw) for e in (entry, other))
            if first.shape != second.shape or not np.allclose(first, second, atol=1.01):
                raise InputError(
                    f"{image}: labelled differently in {entry.file} and {other.file}; keep one."
                )
        entry.image, entry.id = image.relative_to(folder).as_posix(), None
        entries.append((entry, size_hw))
    return _gather(entries, source, meaning)


def _sorted_boxes(entry: ImageLabels, image: Path, size_hw: tuple[int, int]) -> np.ndarray:
    boxes = box_array(mark.box for mark in entry.marks if mark.box)
    return np.sort(boxes, axis=0) * np.tile(entry.scale_to(image, size_hw), 2)


def _listed(
    entries: list[ImageLabels], source: Path, images: Path | None, meaning: Meaning
) -> Truth:
    """The images that the labels name, whether or not they are on disk."""
    root = source if source.is_dir() else source.parent
    folder, index, sized = images or _image_folder(root), None, []
    if entries and entries[0].format == citypersons.FORMAT.name:
        # The benchmark's results number the images from 1, in the order of their names.
        entries.sort(key=lambda entry: entry.image or "")
        for number, entry in enumerate(entries, 1):
            entry.id = number
    for entry in entries:
        name = (entry.image or _own_name(entry, root)).replace("\\", "/")
        needs_size = entry.units == "fractions" or entry.resized
        found = os.path.isfile(folder / name) if images or needs_size else None
        if found is False and folder.is_dir():
            index = index or ImageIndex(folder, _files(folder, IMAGE_SUFFIXES))
            if image := index.find(entry.file, entry.image):
                name, found = image.relative_to(folder).as_posix(), True
        if needs_size and not found and not (entry.units == "fractions" and entry.size_hw):
            raise MissingDataError(
                f"{entry.file}: its boxes are relative to the size of {name!r}, which is not in "
                f"{folder}; put the images there, or name their folder (--images)."
            )
        entry.image = name
        sized.append((entry, image_size(folder / name) if needs_size and found else entry.size_hw))
    return _gather(sized, source, meaning)


def _own_name(entry: ImageLabels, root: Path) -> str:
    name = entry.file.relative_to(root).with_suffix("").as_posix()
    suffix = PurePosixPath(entry.stated_name).suffix if is_image_name(entry.stated_name) else ".jpg"
    return name if is_image_name(name) else name + suffix


def _gather(
    sized: Sequence[tuple[ImageLabels, tuple[int, int] | None]], source: Path, meaning: Meaning
) -> Truth:
    """Join the entries, each scaled to the size that comes with it."""
    entries = [entry for entry, _ in sized]
    boxed = _boxed_marks(entries, source)
    marks = [mark for each in boxed for mark in each]
    image = owners(map(len, boxed))
    scales = [entry.scale_to(entry.image, size) if size else (1, 1) for entry, size in sized]
    scale = np.tile(np.array(scales, np.float64).reshape(-1, 2), 2)[image]
    xywh = box_array(mark.box or () for mark in marks)
    with np.errstate(all="ignore"):
        # Six decimals of a fraction leave a 50-pixel person 49.9997 tall, and out of `reasonable`.
        xywh = np.where(scale == 1, xywh, (xywh * scale).round(2))
    heights = [mark.height for mark in marks]

    lists = {id(entry.classes): entry for entry in entries if entry.classes or entry.category_ids}
    declared = {(tuple(e.classes), tuple(e.category_ids)) for e in lists.values()}
    own = len(declared) == 1  # One list of classes keeps its order, its ids and its repeats.
    classes = [name for names, _ in sorted(declared) for name in names]
    classes = classes if own else list(dict.fromkeys(classes))
    used = dict.fromkeys(mark.name for mark in marks)
    classes += dict.fromkeys(
        n or PERSON for n in used or [""] * (not classes) if (n or PERSON) not in classes
    )
    index = {name: classes.index(name or PERSON) for name in used}
    label = [m.category if own and m.category is not None else index[m.name] for m in marks]
    category_ids = declared.pop()[1] if own else ()

    truth = Truth(
        ids=_ids(entries),
        names=[entry.image or "" for entry in entries],
        sizes_hw=np.array([size or (0, 0) for _, size in sized], np.intp).reshape(-1, 2),
        image=image,
        xywh=xywh,
        ignore=np.array([mark.ignore or mark.difficult for mark in marks], bool),
        height=np.where([h is None for h in heights], xywh[:, 3], np.array(heights, np.float64)),
        visibility=np.array([mark.visibility for mark in marks], np.float64),
        label=np.array(label, np.intp),
        classes=classes,
        category_ids=category_ids if len(category_ids) == len(classes) else (),
    )
    raw = np.array([entry.raw_boxes for entry in entries], bool)[image]
    require_plausible_boxes(xywh, truth.sizes_hw[image], raw, source, meaning)
    return checked(truth, source)


def _boxed_marks(entries: list[ImageLabels], source: Path) -> list[list[Mark]]:
    """Each entry's marks with a box. A class of points alone, such as heads, is left out."""
    boxed = [[mark for mark in entry.marks if mark.box] for entry in entries]
    names = {mark.name for marks in boxed for mark in marks}
    for entry in entries:
        for mark in entry.marks:
            if not mark.box and (mark.name in names or not names):
                cause = mark.problem or "a point stands where a box belongs"
                raise InputError(
                    f"{entry.file}: in {entry.image}, {cause}; draw a box around each person."
                )
    return boxed


def _ids(entries: list[ImageLabels]) -> list[ImageId]:
    names = [entry.image or "" for entry in entries]
    stems = [name.rpartition(".")[0] if is_image_name(name) else name for name in names]
    # Several files may each number their images from 1.
    files = Counter(str(id_) for _, id_ in {(entry.file, entry.id) for entry in entries})
    own = all(entry.id is not None for entry in entries) and max(files.values(), default=0) < 2
    return [
        entry.id if own and entry.id is not None else s
        for entry, s in zip(entries, stems, strict=True)
    ]

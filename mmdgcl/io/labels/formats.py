"""The table of label formats, each of which is recognised by its content."""

import re
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

from mmdgcl.errors import InputError
from mmdgcl.io.labels import (
    cclabeler,
    citypersons,
    coco,
    createml,
    crowdhuman,
    cvat,
    label_studio,
    labelme,
    mat,
    mot,
    supervisely,
    tables,
    via,
    voc,
    vott,
    yolo,
)
from mmdgcl.io.labels.document import Document, Format, NotLabelsError
from mmdgcl.io.labels.marks import ImageLabels
from mmdgcl.io.labels.meaning import Meaning

# The first format that recognises a file reads it, so the most general come last.
FORMATS: tuple[Format, ...] = (
    labelme.FORMAT,
    coco.FORMAT,
    crowdhuman.FORMAT,
    citypersons.FORMAT,
    label_studio.FORMAT,
    via.FORMAT,
    createml.FORMAT,
    supervisely.FORMAT,
    vott.FORMAT,
    cclabeler.FORMAT,
    cvat.FORMAT,
    voc.FORMAT,
    mat.FORMAT,
    yolo.FORMAT,
    mot.FORMAT,
    tables.FORMAT,
)
FORMAT_NAMES = ", ".join(row.name for row in FORMATS)

Test = Callable[[Document], object]


def _starts(pattern: str) -> Test:
    return lambda file: file.lines and re.match(pattern, file.lines[0], re.IGNORECASE)


_TO_COCO = "export it as COCO JSON"
_CONVERT = "convert it to COCO JSON or YOLO text"
# Labels that are not read: whose they are, their sign, and the way to a format that is.
_FOREIGN: tuple[tuple[str, Test, str], ...] = (
    (
        "ImageJ Cell Counter's markers",
        lambda file: file.root.tag == "CellCounter_Marker_File",
        "press its Measure button, and save the Results table as CSV under the image's name",
    ),
    (
        "CVAT's tracks of a video",
        lambda file: file.root.tag == "annotations" and file.root.find("track") is not None,
        "export single images as 'CVAT for images 1.1', or 'MOT 1.1'",
    ),
    ("dlib imglab's labels", lambda file: file.root.find("images/image") is not None, _CONVERT),
    ("Datumaro's labels", lambda file: file.has("items", "categories"), _TO_COCO),
    ("V7 Darwin's labels", lambda file: file.has("item", "annotations"), _TO_COCO),
    ("SuperAnnotate's labels", lambda file: file.has("metadata", "instances"), _TO_COCO),
    ("Labelbox's labels", lambda file: file.has("data_row") or file.has("External ID"), _CONVERT),
    ("a SageMaker Ground Truth manifest", lambda file: file.has("source-ref"), _CONVERT),
    ("Scalabel's or BDD100K's labels", lambda file: file.has("name", "labels"), _CONVERT),
    ("Label Studio's CSV", _starts(r".*\bannotation_id\b.*\blead_time\b"), "export it as JSON"),
    ("Keras YOLO text", _starts(r".+\.\w{3,4}( [0-9]+(,[0-9]+){4})+$"), _TO_COCO),
    ("KITTI's labels", _starts(r"[a-z_]+( -?[0-9.]+){14,15}$"), _CONVERT),
    ("Caltech's bbGt text", lambda file: "bbGt version" in "".join(file.lines[:1]), _CONVERT),
)
# Files that lie among labels and are none.
_OTHERS: tuple[tuple[str, Test], ...] = (
    ("zones, for --zones", lambda file: file.has("version", "cameras")),
    ("a detector's results", lambda file: file.has("bbox", "score") or file.has("dtboxes")),
    ("a detector's results", lambda file: file.has("version", "path", "boxes")),
    ("a list of images", lambda file: file.path.parent.parent.name == "ImageSets"),
)


def read_label_file(
    path: Path, meaning: Meaning | None = None, cache: dict[Any, Any] | None = None
) -> list[ImageLabels]:
    """Read a file of any format.

    Args:
        path: The label file.
        meaning: What the user stated about the labels.
        cache: One dict for all the files of a folder, so that class names are sought once.

    Returns:
        An entry for each image that the file labels.

    Raises:
        NotLabelsError: The file holds something else.
        InputError: It is damaged, or holds the labels of a tool that is not read.
    """
    try:
        with np.errstate(all="ignore"):
            return _read(Document(path, meaning or Meaning(), {} if cache is None else cache))
    except OSError as error:
        where = error.filename or path
        raise InputError(
            f"{where}: {error.strerror}; check the path and its permissions."
        ) from None


def _read(file: Document) -> list[ImageLabels]:
    for what, test in _OTHERS:
        if test(file):
            raise NotLabelsError(f"{file.path}: holds {what}, not labels.")
    for what, test, remedy in _FOREIGN:
        if test(file):
            raise InputError(f"{file.path}: holds {what}, which cannot be read; {remedy}.")
    row = next((row for row in FORMATS if row.recognises(file)), None)
    if row is None:
        raise NotLabelsError(f"{file.path}: holds no labels; expected one of {FORMAT_NAMES}.")
    try:
        entries = row.read(file)
    except InputError:
        raise
    except (ArithmeticError, LookupError, TypeError, ValueError) as error:
        raise InputError(
            f"{file.path}: {row.name} with a bad or missing value ({str(error)[:80]!r}); export "
            "it again."
        ) from None
    for entry in entries:
        entry.format = row.name
        file.meaning.apply(entry)
    return entries

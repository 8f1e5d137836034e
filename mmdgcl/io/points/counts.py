"""Tables of true counts: how many people each image holds, with no positions."""

import csv
import io
import os
import re
from dataclasses import dataclass, field
from itertools import islice
from pathlib import Path

from mmdgcl.errors import InputError, MissingDataError
from mmdgcl.io.delimited import SEPARATORS, TITLE_LINES, data_rows, read_numbers
from mmdgcl.io.folders import list_files
from mmdgcl.io.labels.matching import ImageIndex, name_key
from mmdgcl.io.media.images import IMAGE_SUFFIXES
from mmdgcl.io.typed_json import read_text

MAX_COUNT = 1_000_000
_SUFFIXES = (".csv", ".tsv", ".txt")
_PEOPLE = "(people|persons?|heads?|pedestrians?|crowd)"
_COUNT = f"{_PEOPLE}?(counts?|total)|(n|no|num|number)(of)?{_PEOPLE}|people|persons|heads"
_TRUE = "(true|gt|groundtruth|actual|real|manual)"
# Matched against a header cell's letters. Of a role's patterns, the first that fits decides.
_HEADERS = {
    "image": ["(image|img|photo|picture|file)(file)?(name|path)?|path", "(image|img)id|name"],
    "count": [f"{_TRUE}({_COUNT})?|({_COUNT}){_TRUE}|truth", _COUNT],
    "camera": ["cam(era)?(name|id)?"],
    "zone": ["zone(name)?"],
    "x": ["x"],
    "status": ["status"],
}
_WHOLE_VIEW = ("", "(whole view)", "whole view")
_EXPECTED = "a table whose header names the columns `image` and `count`"


@dataclass
class TrueCounts:
    """The rows of a table of true counts, paired with the images of a folder.

    Attributes:
        table: The file that was read.
        counts: The people in each whole image, in the folder's natural order.
        zones: For each image, the people in the zones that a `zone` column names.
        cameras: Each image's camera, if a `camera` column names it.
        unlabelled: The images with no row, or with a blank count.
    """

    table: Path
    counts: dict[Path, float] = field(default_factory=dict)
    zones: dict[Path, dict[str, float]] = field(default_factory=dict)
    cameras: dict[Path, str] = field(default_factory=dict)
    unlabelled: list[Path] = field(default_factory=list)


def find_true_counts(
    folder: str | os.PathLike[str], labels: str | os.PathLike[str] | None = None
) -> TrueCounts | None:
    """Read the table of true counts for the images under a folder, if there is one.

    Args:
        folder: The images, in any subfolders.
        labels: The table, relative to `folder`. By default it is sought directly in `folder`,
            and in subfolders if it has `count` in its name.

    Returns:
        The counts, or None if no file is such a table, as when the labels are points.

    Raises:
        InputError: There are several tables, or a row cannot be read or names no one image.
    """
    folder = Path(folder).expanduser()
    if labels:
        files = [folder / Path(labels).expanduser()]
    else:
        files = list_files(folder, _SUFFIXES, lambda error: None)  # The images' listing tells.
        files = [path for path in files if path.parent == folder or "count" in path.name.lower()]
    tables = [path for path in files if path.suffix.lower() in _SUFFIXES and _is_table(path)]
    if len(tables) > 1:
        raise InputError(
            f"{tables[0]} and {tables[1]} both hold counts; choose the true ones with --labels."
        )
    return read_true_counts(tables[0], folder) if tables else None


def read_true_counts(table: Path, folder: Path) -> TrueCounts:
    """Read a table with the columns `image` and `count`, and optionally `camera` and `zone`.

    Args:
        table: CSV or text, with any usual separator. A title may stand above the header.
        folder: Where the images are. Rows name them by file name or by the end of their path.

    Raises:
        InputError: A count is no number of people, or a row names no image or contradicts another.
    """
    errors: list[InputError] = []
    images = list_files(folder, IMAGE_SUFFIXES, errors.append)
    if errors or not images:
        raise errors[0] if errors else MissingDataError(f"No images in {folder.absolute()}.")
    index, result = ImageIndex(folder, images), TrueCounts(table)
    for line, row, count in _read_rows(table):
        name, camera, zone = row["image"], row.get("camera", ""), row.get("zone", "")
        # Cameras' folders may hold frames of the same names.
        image = index.find(table, f"{camera}/{name}" if camera and "/" not in name else name)
        if image is None and camera:
            image = index.find(table, name)
        if image is None and name_key(name) in ("total", "sum", "mean", "average"):
            continue
        if image is None:
            raise InputError(
                f"{table}, line {line}: there is no image {name!r} in {folder}; add it, or remove "
                "the row."
            )
        if name_key(zone) in _WHOLE_VIEW:
            earlier = result.counts.setdefault(image, count)
        else:
            earlier = result.zones.setdefault(image, {}).setdefault(zone, count)
        if earlier != count:
            raise InputError(
                f"{table}, line {line}: {name!r} has the counts {earlier:g} and {count:g}; "
                "keep one."
            )
        if camera:
            result.cameras[image] = camera
    result.counts = {image: result.counts[image] for image in images if image in result.counts}
    result.unlabelled = [i for i in images if i not in result.counts and i not in result.zones]
    return result


def _read_rows(path: Path) -> list[tuple[int, dict[str, str], float]]:
    """Return each counted row's line number, its cells by role, and its count."""
    text = read_text(path)
    try:
        if not (header := _find_header(text)):
            raise InputError(f"{path}: holds no counts; expected {_EXPECTED}.")
        separator, (header_line, names), columns = header
        table = [row for row in data_rows(text, separator) if row[0] > header_line]
    except csv.Error as error:
        raise InputError(f"{path}: not a table ({error}); save it as CSV.") from None
    if len(columns["count"]) > 1:
        raise InputError(f"{path}: several columns hold counts; name the right one `true count`.")
    rows = []
    for line, cells in table:
        if len(cells) > len(names):
            raise InputError(
                f"{path}, line {line}: {len(cells)} values where {len(names)} belong; fix it."
            )
        row = {role: "".join(cells[at[0] : at[0] + 1]) for role, at in columns.items()}
        if row["count"] and cells != names:
            rows.append((line, row))
    if not rows:
        raise InputError(f"{path}: no row has a count; fill in the people of each image.")
    counts = read_numbers(path, [(line, row["count"]) for line, row in rows], separator)
    whole = any(row["count"].isdigit() for _, row in rows)
    for (line, row), count in zip(rows, counts, strict=True):
        if whole and re.fullmatch(r"[1-9][0-9]{0,2}\.[0-9]{3}", row["count"]):
            raise InputError(
                f"{path}, line {line}: {row['count']!r} may have a thousands mark; drop it."
            )
        if not 0 <= count <= MAX_COUNT:
            raise InputError(
                f"{path}, line {line}: {count:g} is no number of people; give 0 to {MAX_COUNT:,}, "
                "or leave the cell blank."
            )
    return [(line, row, count) for (line, row), count in zip(rows, counts, strict=True)]


def _is_table(path: Path) -> bool:
    try:
        return path.is_file() and _find_header(read_text(path)) is not None
    except (InputError, csv.Error):
        return False


def _find_header(text: str) -> tuple[str, tuple[int, list[str]], dict[str, list[int]]] | None:
    """Return the separator, the first row that names an image and a count, and its columns."""
    lines = "".join(line.lstrip("# ") for line in islice(io.StringIO(text), TITLE_LINES))
    for separator in SEPARATORS:
        for line, cells in data_rows(lines, separator):
            words = [re.sub(r"[^a-z]", "", cell.lower()) for cell in cells]
            columns = {}
            for role, patterns in _HEADERS.items():
                fits = ([i for i, w in enumerate(words) if re.fullmatch(p, w)] for p in patterns)
                if found := next(filter(None, fits), None):
                    columns[role] = found
            if {"image", "count"} <= columns.keys() and "x" not in columns:
                # What `mmdgcl count --csv` wrote is no truth until a column is named as such.
                if "status" in columns and words[columns["count"][0]] == "count":
                    return None
                return separator, (line, cells), columns
    return None

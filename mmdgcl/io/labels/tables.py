"""Head positions in CSV or text: a file for each image, or one table for all."""

import csv
import io
import re
from collections.abc import Iterable, Iterator, Sequence
from itertools import islice
from pathlib import Path
from typing import NamedTuple

from mmdgcl.errors import InputError
from mmdgcl.io.media.images import IMAGE_SUFFIXES
from mmdgcl.io.points.labels import PointLabels
from mmdgcl.io.typed_json import read_text

_SEPARATORS = "\t;|, "
_TITLE_LINES = 50
_JHU_COLUMNS = 6  # x, y, width, height, occlusion, blur
# Matched against a header cell's letters alone, so "X (px)" and "center_x" are both found.
_AXIS = "(c|cent(er|re)|head|point|pos)?{}(cent(er|re)|coord(inate)?|pos)?(px|pixels?)?"
_HEADERS = {
    "x": re.compile(_AXIS.format("x")),
    "y": re.compile(_AXIS.format("y")),
    "image": re.compile("(image|img|photo|picture|file)(file)?(name|path|id)?|path"),
    "name": re.compile("(class|label|category)(name)?"),
}
_NUMBER = (
    r"[+-]?(?=[.,]?[0-9])([1-9][0-9]{{0,2}}([{thousands}][0-9]{{3}})+|[0-9]*)"
    r"([{decimal}][0-9]*)?([eE][+-]?[0-9]+)?"
)
_DECIMAL_POINT = re.compile(_NUMBER.format(thousands=",", decimal="."))
_DECIMAL_COMMA = re.compile(_NUMBER.format(thousands=".", decimal=","))

Row = tuple[int, list[str]]  # the line's number, and its cells


class _Layout(NamedTuple):
    separator: str
    header: Row | None
    width: int
    x: int
    y: int
    image: int | None = None
    name: int | None = None


def read_point_table(path: Path) -> list[PointLabels]:
    """A file without an image column gives one entry. Blank x and y mark an empty image."""
    text = read_text(path)
    try:
        layout = _find_header(text) or _guess_columns(path, text)
        if layout is None:
            return [PointLabels(path)]
        header_line, header = layout.header or (0, None)
        rows = [
            row
            for row in _data_rows(text, layout.separator)
            if row[0] > header_line and row[1] != header
        ]
    except csv.Error as error:
        raise InputError(f"{path}: not a table ({error}); save it as CSV.") from None
    if layout.image is None and rows:
        column = next((i for i, cell in enumerate(rows[0][1]) if _is_image_name(cell)), None)
        layout = layout._replace(image=column, name=None if layout.name == column else layout.name)

    images: dict[str | None, PointLabels] = (
        {None: PointLabels(path)} if layout.image is None else {}
    )
    owners, numbers = [], []
    for line, cells in rows:
        if len(cells) > layout.width or (header is None and 1 < len(cells) < layout.width):
            raise InputError(
                f"{path}, line {line}: {len(cells)} values where {layout.width} belong; mend it."
            )
        cells = cells + [""] * (layout.width - len(cells))
        image = None if layout.image is None else cells[layout.image]
        if image == "":
            raise InputError(f"{path}, line {line}: no image is named; name one on every row.")
        if image not in images:
            images[image] = PointLabels(path, image)
        if cells[layout.x] or cells[layout.y] or image is None:
            owners.append((images[image], "" if layout.name is None else cells[layout.name]))
            numbers += [(line, cells[layout.x]), (line, cells[layout.y])]
    values = _numbers(path, numbers, layout.separator)
    for (labels, name), x, y in zip(owners, values[::2], values[1::2], strict=True):
        labels.add(name, x, y)
    return list(images.values())


def _rows(lines: Iterable[str], separator: str) -> Iterator[Row]:
    """The rows that hold something, without their trailing empty cells."""
    reader = csv.reader(lines, delimiter=separator, skipinitialspace=True)
    for row in reader:
        cells = [cell.strip() for cell in row]
        while cells and not cells[-1]:
            cells.pop()
        if cells:
            yield reader.line_num, cells


def _data_rows(text: str, separator: str) -> Iterator[Row]:
    lines = (line.strip(" ") for line in io.StringIO(text))
    for line, cells in _rows(lines, separator):
        # Not every leading # opens a comment: #DIV/0! is a lost point, and #1.jpg an image.
        if not re.match(r"#+(\s|$)", cells[0]):
            yield line, cells


def _find_header(text: str) -> _Layout | None:
    """The first row that names x and y; what stands above it is a title."""
    lines = [line.lstrip("# ") for line in islice(io.StringIO(text), _TITLE_LINES)]
    for number, line in enumerate(lines, 1):
        for separator in _SEPARATORS:
            for _, cells in _rows([line], separator):
                words = [re.sub(r"[^a-z0-9]", "", cell.lower()) for cell in cells]
                found = {
                    role: [i for i, word in enumerate(words) if pattern.fullmatch(word)]
                    for role, pattern in _HEADERS.items()
                }
                if len(found["x"]) == len(found["y"]) == 1:
                    # Of image_id and file_name, the name is what finds the file.
                    found["image"].sort(key=lambda i: words[i].endswith("id"))
                    columns = {role: at[0] for role, at in found.items() if at}
                    return _Layout(separator, (number, cells), len(cells), **columns)
        tokens = re.findall(r"[^\s,;|]+", line)
        if len(tokens) > 1 and all(map(_DECIMAL_POINT.fullmatch, tokens)):
            break  # Points are no title.
    return None


def _guess_columns(path: Path, text: str) -> _Layout | None:
    """The layouts that are plain without a header. None if the file holds nothing."""
    lines = (line for line in io.StringIO(text) if not line.lstrip().startswith("#"))
    sample = "".join(islice((line for line in lines if line.strip(_SEPARATORS + "\n")), 20))
    if not sample:
        return None
    separator = next((mark for mark in _SEPARATORS if mark in sample), " ")
    rows = [cells for _, cells in _data_rows(sample, separator)]
    width = max(map(len, rows), default=0)
    if rows and _is_image_name(rows[0][0]) and width in (1, 3):
        return _Layout(separator, None, 3, x=1, y=2, image=0)
    if rows and len(rows[0]) in (2, _JHU_COLUMNS) and re.search("[0-9]", rows[0][0]):
        return _Layout(separator, None, len(rows[0]), x=0, y=1)
    raise InputError(
        f"{path}: cannot tell which columns are x and y; add a first line that names the columns, "
        "such as x,y or image,x,y."
    )


def _is_image_name(cell: str) -> bool:
    return "." + cell.rpartition(".")[2].lower() in IMAGE_SUFFIXES and "." in cell


def _numbers(path: Path, cells: Sequence[tuple[int, str]], separator: str) -> list[float]:
    """Read all the cells with a decimal point, or all with a decimal comma."""
    not_point = next((cell for cell in cells if not _DECIMAL_POINT.fullmatch(cell[1])), None)
    not_comma = next((cell for cell in cells if not _DECIMAL_COMMA.fullmatch(cell[1])), None)
    if not_point and not_comma:
        line, text = max(not_point, not_comma, key=cells.index)
        raise InputError(
            f"{path}, line {line}: {text[:40]!r} is not a number like the others; give x and y in "
            "pixels."
        )
    if not_point:
        return [float(text.replace(".", "").replace(",", ".")) for _, text in cells]
    if not not_comma:
        # Semicolons are the separator of the countries that write 1.234 for 1234.
        for line, text in cells:
            if "," in text or ("." in text and separator == ";"):
                raise InputError(
                    f"{path}, line {line}: {text!r} may be a decimal or have a thousands mark; "
                    "save the table with commas between plain numbers."
                )
    return [float(text.replace(",", "")) for _, text in cells]

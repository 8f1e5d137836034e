"""The rows and numbers of CSV and text tables, as spreadsheets of any country save them."""

import csv
import io
import re
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

from mmdgcl.errors import InputError

SEPARATORS = "\t;|, "
TITLE_LINES = 50  # that may stand above a header
_NUMBER = (
    r"[+-]?(?=[.,]?[0-9])([1-9][0-9]{{0,2}}([{thousands}][0-9]{{3}})+|[0-9]*)"
    r"([{decimal}][0-9]*)?([eE][+-]?[0-9]+)?"
)
DECIMAL_POINT = re.compile(_NUMBER.format(thousands=",", decimal="."))
_DECIMAL_COMMA = re.compile(_NUMBER.format(thousands=".", decimal=","))

Row = tuple[int, list[str]]  # the line's number, and its cells


def split_rows(lines: Iterable[str], separator: str) -> Iterator[Row]:
    """Yield the rows that hold something, without their trailing empty cells."""
    reader = csv.reader(lines, delimiter=separator, skipinitialspace=True)
    for row in reader:
        cells = [cell.strip() for cell in row]
        while cells and not cells[-1]:
            cells.pop()
        if cells:
            yield reader.line_num, cells


def data_rows(text: str, separator: str) -> Iterator[Row]:
    """Yield the rows that are neither blank nor comments."""
    lines = (line.strip(" ") for line in io.StringIO(text))
    for line, cells in split_rows(lines, separator):
        # Not every leading # opens a comment: #DIV/0! is a lost point, and #1.jpg an image.
        if not re.match(r"#+(\s|$)", cells[0]):
            yield line, cells


def read_numbers(path: Path, cells: Sequence[tuple[int, str]], separator: str) -> list[float]:
    """Read all the cells with a decimal point, or all with a decimal comma.

    Args:
        path: The file, for messages.
        cells: Each cell after the number of its line.
        separator: The table's column separator.

    Raises:
        InputError: A cell is no number, or could be either of two.
    """
    not_point = next((cell for cell in cells if not DECIMAL_POINT.fullmatch(cell[1])), None)
    not_comma = next((cell for cell in cells if not _DECIMAL_COMMA.fullmatch(cell[1])), None)
    if not_point and not_comma:
        line, text = max(not_point, not_comma, key=cells.index)
        raise InputError(
            f"{path}, line {line}: {text[:40]!r} is not a number like the others; fix it."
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

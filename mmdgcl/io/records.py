"""Rows of results as a table, JSON lines or CSV, each written as soon as it is known."""

import csv
import json
from collections.abc import Mapping, Sequence
from typing import Any, Literal, TextIO

Format = Literal["table", "json", "csv"]


class RecordWriter:
    """Writes rows; a table and CSV show `columns`, and JSON shows every key of the row.

    Args:
        stream: Where they go.
        format: "table", "json" or "csv".
        columns: Each name's format in a table, such as ".1f"; "<12" or "" is text.
    """

    def __init__(self, stream: TextIO, format: Format, columns: Mapping[str, str]) -> None:
        self._stream = stream
        self._format = format
        self._columns = dict(columns)
        self._started = False
        # Quotes keep a name with a semicolon in one cell where spreadsheets split at those.
        self._csv = csv.writer(stream, lineterminator="\n", quoting=csv.QUOTE_NONNUMERIC)
        if format == "csv":
            stream.write(",".join(columns) + "\n")

    def write(self, row: Mapping[str, Any]) -> None:
        """Write one row, and flush it."""
        if self._format == "json":
            self._stream.write(json.dumps(row) + "\n")
        elif self._format == "csv":
            self._csv.writerow(self._cell(name, row.get(name)) for name in self._columns)
        else:
            if not self._started:
                self._line(list(self._columns))
            self._line(
                [
                    "" if row.get(name) is None else format(row[name], spec)
                    for name, spec in self._columns.items()
                ]
            )
        self._started = True
        self._stream.flush()

    def _line(self, cells: Sequence[str]) -> None:
        # Later rows are unknown, so text of any length goes last, where it shifts no column.
        numbers, padded, texts = [], [], []
        for cell, (name, spec) in zip(cells, self._columns.items(), strict=True):
            if spec.startswith("<"):
                padded.append(format(encodable(printable(cell), self._stream), spec))
            elif spec:
                numbers.append(cell.rjust(max(len(name), 8)))
            else:
                texts.append(encodable(printable(cell), self._stream))
        self._stream.write("  ".join(numbers + padded + texts).rstrip() + "\n")

    def _cell(self, name: str, value: Any) -> Any:
        if not isinstance(value, str):
            return value
        if value[:1].isspace() or value.startswith(("=", "+", "-", "@")):
            # A spreadsheet would run it. A path that gains ./ still opens the same file.
            value = ("./" if name == "path" else "'") + value
        return encodable(value, self._stream)


def encodable(text: str, stream: TextIO) -> str:
    """Spell out the characters that the stream's encoding lacks."""
    encoding = stream.encoding or "utf-8"
    return text.encode(encoding, "backslashreplace").decode(encoding)


def printable(text: str) -> str:
    """Spell out control characters, which would break a line or steer the terminal."""
    return "".join(c if c.isprintable() else ascii(c)[1:-1] for c in text)

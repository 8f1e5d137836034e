"""The CSV that `mmdgcl count` and `mmdgcl track` print, read back as observations."""

import csv
import io
import re
import sqlite3
import statistics
from collections import Counter, defaultdict
from collections.abc import Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass, field
from datetime import datetime, timedelta, timezone, tzinfo
from itertools import islice, pairwise
from pathlib import Path

from mmdgcl.errors import InputError
from mmdgcl.io.delimited import TITLE_LINES, data_rows, read_numbers
from mmdgcl.io.folders import Skipped
from mmdgcl.io.history.store import (
    FILE_NAME,
    Observation,
    Series,
    connect,
    covered_seconds,
    insert,
    reading,
)
from mmdgcl.io.history.summary import WHOLE_VIEW
from mmdgcl.io.points.counts import MAX_COUNT
from mmdgcl.io.typed_json import read_text

_EXPECTED = "the columns `camera`, `clock` and `count`, as `mmdgcl count --csv` prints them"
# Past this share of unreadable rows, they are no accidents of a crash.
_MAX_BAD = 0.05


@dataclass
class Log:
    """What a CSV file holds.

    Attributes:
        observations: Its rows.
        zone: The time zone that it was written in; None if that is this computer's.
    """

    observations: list[Observation] = field(default_factory=list)
    zone: tzinfo | None = None


@contextmanager
def opened(
    path: Path, skipped: Skipped, start: datetime | None = None, zone: tzinfo | None = None
) -> Iterator[tuple[sqlite3.Connection, tzinfo | None]]:
    """Yield a store, the one in a folder, or a CSV file as a temporary one; and its time zone.

    The arguments are those of `read_log`.
    """
    path = path / FILE_NAME if path.is_dir() else path
    with path.open("rb") as file:
        is_store = file.read(16) == b"SQLite format 3\0"
    if is_store:
        with reading(path) as db:
            yield db, zone
        return
    log = read_log(path, skipped, start, zone)
    with closing(connect("")) as db:
        with db:
            insert(db, log.observations)
        yield db, zone or log.zone


def read_log(
    path: Path, skipped: Skipped, start: datetime | None = None, zone: tzinfo | None = None
) -> Log:
    """Read counts or crossings. Runs may follow each other in one file, each under its header.

    Args:
        path: The file.
        skipped: Is given each row that cannot be read, such as one that a crash cut short.
        start: When a video began, for rows that have its `time` and no `clock`.
        zone: The time zone of clocks that state none; by default this computer's.

    Raises:
        InputError: It is no such table, or many of its rows cannot be read.
    """
    found: dict[Series, list[Observation]] = defaultdict(list)
    offsets: Counter[timedelta] = Counter()
    bad, local = [], True
    for line, row in _rows(path):
        if "clock" not in row and "time" in row and start is None:
            raise InputError(f"{path}: has a video's times; say when it began, with --start")
        try:
            clock = _clock(row, start, zone)
            one = _observation(row, round(clock.timestamp() * 1000))
        except (ValueError, KeyError, OverflowError) as error:
            bad.append((line, "cells are missing" if isinstance(error, KeyError) else str(error)))
            continue
        found[one.series].append(one)
        if (offset := clock.utcoffset()) is not None:
            offsets[offset] += 1
            local = local and offset == clock.astimezone().utcoffset()
    good = sum(map(len, found.values()))
    if not good or len(bad) > max(1, _MAX_BAD * good):
        cause = f", line {bad[0][0]}: {bad[0][1][:80]}" if bad else ": has no rows"
        raise InputError(f"{path}{cause}; expected {_EXPECTED}, with clocks as 2027-01-31T09:30:00")
    for line, _ in bad:
        skipped.add(f"{path}, line {line}", "unreadable")
    log = Log(zone=None if local else timezone(offsets.most_common(1)[0][0]))
    for series, rows in found.items():
        rows.sort(key=lambda one: one.ms)
        log.observations += _crossings(rows) if series.kind == "line" else _timed(rows)
    return log


def _rows(path: Path) -> Iterator[tuple[int, dict[str, str]]]:
    """Yield each row by the names of the header above it; empty if it does not fit that."""
    # A crash may cut a row short, and the next run's header then follows on the same line.
    text = re.sub(r'(?m)^(".*?)(camera,clock,)', r"\1\n\2", read_text(path))
    top = "".join(islice(io.StringIO(text[:100_000]), TITLE_LINES))
    try:
        fitting = (s for s in ",;\t|" if any(_header(cells) for _, cells in data_rows(top, s)))
        if not (separator := next(fitting, None)):
            raise InputError(f"{path}: holds no counts over time; expected {_EXPECTED}")
        names: list[str] = []
        for line, written in enumerate(io.StringIO(text), 1):
            for _, cells in data_rows(written, separator):
                if header := _header(cells):
                    names = header
                elif names:
                    fits = len(cells) <= len(names) and written.count('"') % 2 == 0
                    padded = cells + [""] * (len(names) - len(cells))
                    yield line, dict(zip(names, padded, strict=True)) if fits else {}
    except csv.Error as error:
        raise InputError(f"{path}: not a table ({error}); save it as CSV") from None


def _header(cells: list[str]) -> list[str] | None:
    names = [cell.lower() for cell in cells]
    timed, counted = {"clock", "time"} & {*names}, {"count", "direction"} & {*names}
    return names if timed and counted and {"camera", "path"} & {*names} else None


def _clock(row: dict[str, str], start: datetime | None, zone: tzinfo | None) -> datetime:
    if "clock" not in row and start:
        clock = start + timedelta(seconds=_number(row["time"]) or 0)
    else:
        clock = datetime.fromisoformat(re.sub("Z$", "+00:00", row["clock"].upper()))
    if not 1970 < clock.year < 3000:
        raise ValueError(f"the year is {clock.year}")
    return clock if clock.tzinfo else clock.replace(tzinfo=zone)


def _observation(row: dict[str, str], ms: int) -> Observation:
    camera = _name(row.get("camera") or row["path"])
    if "direction" in row:
        entries = {"in": 1, "out": 0}[row["direction"].lower()]
        line = Series(camera, "line", _name(row["line"]))
        return Observation(line, ms, "ok", 0, entries=entries, exits=1 - entries)
    name, status = _name(row.get("zone", "")), row.get("status", "ok").lower()
    if not status:
        raise ValueError("the status is missing")
    if (count := _number(row["count"])) is not None and not 0 <= count <= MAX_COUNT:
        raise ValueError(f"{count:g} is no number of people")
    is_whole = " ".join(name.lower().split()) in ("", WHOLE_VIEW)
    series = Series(camera) if is_whole else Series(camera, "zone", name)
    return Observation(series, ms, "offline" if count is None else status, 0, count)


def _name(cell: str) -> str:
    """Without the mark that keeps a spreadsheet from running it."""
    return re.sub(r"^'(?=[\s=+@-])", "", cell)


def _number(cell: str) -> float | None:
    try:
        return read_numbers(Path(), [(0, cell)], ",")[0] if cell else None
    except InputError:
        raise ValueError(f"{cell!r} is not a number, or may be either of two") from None


def _timed(rows: list[Observation]) -> Iterator[Observation]:
    gaps = [(later.ms - earlier.ms) / 1000 for earlier, later in pairwise(rows)]
    every = statistics.median_low([gap for gap in gaps if gap] or [1.0])
    for row, gap in zip(rows, [None, *gaps], strict=True):
        yield row._replace(seconds=covered_seconds(gap, every))


def _crossings(rows: list[Observation]) -> Iterator[Observation]:
    """Two people may cross in one millisecond, which the store would take for one row."""
    last = -1
    for row in rows:
        yield row._replace(ms=(last := max(row.ms, last + 1)))

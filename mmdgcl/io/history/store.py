"""The history store: one SQLite file, which several processes may write and read at once.

A trigger adds each observation to its minute, quarter and hour, in the same transaction. Queries
read those sums, so a year takes no longer than its hours do.
"""

import json
import os
import sqlite3
import threading
import time
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import closing, contextmanager
from datetime import datetime
from pathlib import Path
from typing import Any, NamedTuple

from mmdgcl.errors import InputError
from mmdgcl.io.zones import View

VERSION = 1
FILE_NAME = "history.sqlite"
APPLICATION_ID = int.from_bytes(b"mdgh", "big")
STEPS = (60, 900, 3600)
DAY = 86_400
# Single observations are kept this long. Their sums by the minute outlast them.
OBSERVATION_DAYS = 30
# Rows wait in memory while the disk is full; about half a day of six cameras with no zones.
MAX_WAITING = 250_000
_RETRY_SECONDS, _PRUNE_SECONDS = 2.0, 600.0

_OK = "new.status = 'ok'"
_ADD_TO_SUMS = """
    INSERT INTO sums VALUES (
        {step}, new.series, new.ms / 1000 / {step} * {step},
        ({ok} AND new.count IS NOT NULL), iif({ok}, coalesce(new.count, 0), 0),
        iif({ok}, new.count, NULL), new.ms, iif({ok}, new.seconds, 0),
        iif({ok} AND new.count > new.capacity, new.seconds, 0),
        coalesce(new.entries, 0), coalesce(new.exits, 0))
    ON CONFLICT (step, series, start) DO UPDATE SET
        n = n + excluded.n, total = total + excluded.total,
        peak_ms = iif(excluded.peak > coalesce(peak, -1), excluded.peak_ms, peak_ms),
        peak = iif(excluded.peak > coalesce(peak, -1), excluded.peak, peak),
        seconds = seconds + excluded.seconds, over = over + excluded.over,
        entries = entries + excluded.entries, exits = exits + excluded.exits;
"""
_SCHEMA = f"""
BEGIN IMMEDIATE;
CREATE TABLE IF NOT EXISTS series (
    id INTEGER PRIMARY KEY, camera TEXT NOT NULL, kind TEXT NOT NULL, name TEXT NOT NULL,
    UNIQUE (camera, kind, name));
CREATE TABLE IF NOT EXISTS observations (
    series INTEGER NOT NULL REFERENCES series, ms INTEGER NOT NULL, status TEXT NOT NULL,
    seconds REAL NOT NULL, count REAL, low INTEGER, high INTEGER, capacity INTEGER,
    entries INTEGER, exits INTEGER, PRIMARY KEY (series, ms)) WITHOUT ROWID;
CREATE TABLE IF NOT EXISTS sums (
    step INTEGER, series INTEGER, start INTEGER, n INTEGER, total REAL, peak REAL,
    peak_ms INTEGER, seconds REAL, over REAL, entries INTEGER, exits INTEGER,
    PRIMARY KEY (step, series, start)) WITHOUT ROWID;
CREATE TABLE IF NOT EXISTS alerts (ms INTEGER NOT NULL, alert TEXT NOT NULL);
CREATE TRIGGER IF NOT EXISTS add_to_sums AFTER INSERT ON observations BEGIN
    {"".join(_ADD_TO_SUMS.format(step=step, ok=_OK) for step in STEPS)}
END;
PRAGMA application_id = {APPLICATION_ID};
PRAGMA user_version = {VERSION};
COMMIT;
"""


class Series(NamedTuple):
    """What is measured: a camera's whole "view", whose `name` is empty, a "zone" or a "line"."""

    camera: str
    kind: str = "view"
    name: str = ""


class Observation(NamedTuple):
    """One row of the store.

    Attributes:
        series: What was measured.
        ms: When, in milliseconds since 1970 in UTC.
        status: The camera's. Only with "ok" does the row count as time that was covered.
        seconds: The time that it stands for.
        count: The people in a view or zone, with `low`, `high` and the zone's `capacity`.
        entries: The crossings of a line since the row before, with `exits`.
    """

    series: Series
    ms: int
    status: str
    seconds: float
    count: float | None = None  # type: ignore[assignment]
    low: int | None = None
    high: int | None = None
    capacity: int | None = None
    entries: int | None = None
    exits: int | None = None


def covered_seconds(since_last: float | None, every: float) -> float:
    """Return the time that an observation stands for: since the last one, unless that is a gap."""
    if since_last is not None and 0 <= since_last <= max(3 * every, 30):
        return since_last
    return every


def connect(path: str | os.PathLike[str]) -> sqlite3.Connection:
    """Open a store, and give an empty file its tables. An empty path gives a temporary one.

    Raises:
        InputError: The file is another program's, is damaged, or has a later version.
        sqlite3.OperationalError: It cannot be read or written now.
    """
    db = sqlite3.connect(path, timeout=2, check_same_thread=False)
    try:
        owner, version, tables = db.execute(
            "SELECT *, (SELECT count(*) FROM sqlite_master) "
            "FROM pragma_application_id, pragma_user_version"
        ).fetchone()
        if not tables:
            db.execute("PRAGMA journal_mode = WAL")
            db.executescript(_SCHEMA)
        elif owner != APPLICATION_ID:
            raise InputError(f"{path}: is another program's database; choose another file")
        elif version != VERSION:
            raise InputError(f"{path}: has format version {version}; upgrade mmdgcl")
    except BaseException as error:
        db.close()
        if type(error) is sqlite3.DatabaseError:
            raise InputError(f"{path}: is no history ({error}); choose another file") from None
        raise
    return db


def insert(db: sqlite3.Connection, rows: Iterable[Observation]) -> None:
    """Add rows within the caller's transaction. A row that is there already counts once."""
    ids: dict[Series, int] = {}
    for row in rows:
        if row.series not in ids:
            db.execute("INSERT OR IGNORE INTO series VALUES (NULL, ?, ?, ?)", row.series)
            found = "SELECT id FROM series WHERE (camera, kind, name) = (?, ?, ?)"
            (ids[row.series],) = db.execute(found, row.series).fetchone()
        add = f"INSERT OR IGNORE INTO observations VALUES (?{', ?' * (len(row) - 1)})"
        db.execute(add, (ids[row.series], *row[1:]))


@contextmanager
def reading(path: Path) -> Iterator[sqlite3.Connection]:
    """Yield a connection for queries. A store that does not exist yet reads as empty.

    Raises:
        InputError: The file is no store, or cannot be read.
    """
    try:
        with closing(connect(path if path.exists() else "")) as db:
            yield db
    except sqlite3.DatabaseError as error:
        raise InputError(f"{path}: {error}; check the disk and the file's permissions") from None


class History:
    """Writes to a store, from any thread. A failed write stops nothing: its rows wait.

    Args:
        path: The file. It is made if need be, and only its owner may read it.
        every: The usual seconds between two observations of a camera.
        keep_days: Delete everything older. By default only single observations expire.
        tell: Is given a line of text when writing fails, and when it works again.

    Attributes:
        problem: Why rows are waiting, or None.
        lost: The rows that were dropped because more than `MAX_WAITING` were waiting.

    Raises:
        InputError: The file is no store, or may not be written.
    """

    def __init__(
        self,
        path: str | os.PathLike[str],
        every: float = 1.0,
        keep_days: float | None = None,
        tell: Callable[[str], None] = lambda line: None,
    ) -> None:
        self.path, self.lost = Path(path).expanduser(), 0
        self.problem: str | None = None
        self._every, self._keep_days, self._tell = every, keep_days, tell
        self._waiting: deque[Observation | dict[str, Any]] = deque(maxlen=MAX_WAITING)
        self._last: dict[Series, int] = {}
        self._db: sqlite3.Connection | None = None
        self._lock, self._next_try, self._next_prune = threading.Lock(), 0.0, 0.0
        self._write()
        # A full disk may be freed, but a wrong path stays wrong.
        if self.problem and not any(word in self.problem for word in ("disk", "space", "locked")):
            raise InputError(f"{self.path}: {self.problem}; choose a file that you may write")

    @property
    def waiting(self) -> int:
        """How many rows have not been written yet."""
        return len(self._waiting)

    def add(self, record: Mapping[str, Any], view: View | None = None) -> None:
        """Store a camera's record, as `mmdgcl count --json` prints it, with `view`'s capacities."""
        capacities = {name: zone.capacity for name, zone in view.zones.items()} if view else {}
        parts = {Series(record["camera"]): record}
        parts |= {
            Series(record["camera"], "zone", k): v for k, v in record.get("zones", {}).items()
        }
        self._add(
            record,
            {
                series: {key: part.get(key) for key in ("count", "low", "high")}
                | {"capacity": capacities.get(series.name)}
                for series, part in parts.items()
            },
        )

    def add_crossings(self, record: Mapping[str, Any]) -> None:
        """Store `camera`, `clock`, `status`, and in `lines` each one's new `in` and `out`."""
        self._add(
            record,
            {
                Series(record["camera"], "line", name): {"entries": n["in"], "exits": n["out"]}
                for name, n in record["lines"].items()
            },
        )

    def add_alert(self, alert: dict[str, Any]) -> None:
        """Store an alert, which is JSON data with a `clock`."""
        with self._lock:
            self._queue(alert)
            self._write()

    def close(self) -> None:
        """Try once more to write the rows that wait, and close the file."""
        with self._lock:
            self._next_try = 0.0
            self._write()
            if self._db:
                self._db.close()
                self._db = None
        if missing := self.waiting + self.lost:
            self._tell(f"{self.path}: {missing} rows could not be written; free some space")

    def _add(self, record: Mapping[str, Any], parts: dict[Series, dict[str, Any]]) -> None:
        ms = milliseconds(record["clock"])
        with self._lock:
            for series, values in parts.items():
                since = (ms - self._last[series]) / 1000 if series in self._last else None
                self._last[series], seconds = ms, covered_seconds(since, self._every)
                self._queue(Observation(series, ms, record["status"], seconds, **values))
            self._write()

    def _queue(self, row: Observation | dict[str, Any]) -> None:
        self.lost += len(self._waiting) == self._waiting.maxlen
        self._waiting.append(row)

    def _write(self) -> None:
        if (now := time.monotonic()) < self._next_try:
            return
        try:
            if self._db is None:
                self.path.parent.mkdir(parents=True, exist_ok=True)
                if not self.path.exists():
                    self.path.touch(0o600)
                self._db = connect(self.path)
            if now >= self._next_prune:
                self._next_prune = now + _PRUNE_SECONDS
                self._prune(self._db)
            with self._db:
                insert(self._db, (row for row in self._waiting if isinstance(row, Observation)))
                alerts = (row for row in self._waiting if isinstance(row, dict))
                rows = [(milliseconds(alert["clock"]), json.dumps(alert)) for alert in alerts]
                self._db.executemany("INSERT INTO alerts VALUES (?, ?)", rows)
        except (sqlite3.DatabaseError, OSError) as error:
            cause = getattr(error, "strerror", None) or str(error)
            if self.problem is None and self._waiting:
                self._tell(f"{self.path}: {cause}; rows wait in memory until it can be written")
            # A try takes longer as more rows wait, and must not take the cameras' time.
            self.problem = cause
            self._next_try = now + _RETRY_SECONDS * (1 + self.waiting / 10_000)
        else:
            if self.problem:
                self._tell(f"{self.path}: is written again, with the {self.waiting} waiting rows")
            self.problem = None
            self._waiting.clear()

    def _prune(self, db: sqlite3.Connection) -> None:
        now, each = time.time(), "series IN (SELECT id FROM series)"
        days = min(self._keep_days or OBSERVATION_DAYS, OBSERVATION_DAYS)
        with db:
            db.execute(
                f"DELETE FROM observations WHERE {each} AND ms < ?", [(now - days * DAY) * 1e3]
            )
            if self._keep_days:
                oldest = now - self._keep_days * DAY
                db.execute(
                    f"DELETE FROM sums WHERE step IN {STEPS} AND {each} AND start < ?", [oldest]
                )
                db.execute("DELETE FROM alerts WHERE ms < ?", [oldest * 1e3])


def milliseconds(clock: str) -> int:
    """Return an ISO 8601 clock as the store keeps it."""
    return round(datetime.fromisoformat(clock).timestamp() * 1000)

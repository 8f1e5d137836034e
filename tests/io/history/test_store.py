"""The history store. Expected figures are worked out by hand, or by NumPy from the same rows."""

import os
import shutil
import signal
import sqlite3
import subprocess
import sys
import time
from datetime import date, datetime, timedelta, timezone
from pathlib import Path
from zoneinfo import ZoneInfo

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from mmdgcl.errors import InputError
from mmdgcl.io.history import store
from mmdgcl.io.history.store import History, Observation, Series, connect, insert, reading
from mmdgcl.io.history.summary import daily_summary, midnights, recent_alerts, timeline
from mmdgcl.io.zones import View, Zone

UTC = timezone.utc
DAY = date(2026, 3, 29)  # Europe's clocks go forward.
NOON = datetime(2026, 3, 29, 12, tzinfo=UTC)


def record(seconds, count, status="ok", start=NOON, **zones):
    clock = (start + timedelta(seconds=seconds)).isoformat()
    each = {name: {"count": people} for name, people in zones.items()}
    return {"camera": "north", "clock": clock, "count": count, "status": status, "zones": each}


def rows_in(path):
    with reading(path) as db:
        return db.execute("SELECT count(*) FROM observations").fetchone()[0]


def write_day(path):
    history = History(path, every=20)
    for seconds, count, bar in [(0, 10, 4), (20, 20, 6), (40, 60, 8)]:
        history.add(record(seconds, count, bar=bar), View(path, (9, 9), {"bar": Zone(capacity=5)}))
    history.add(record(60, None, "offline", bar=None))
    history.add(record(120, 99, "frozen", bar=99))
    history.add(record(600, 0, bar=0))
    history.add_crossings(record(0, None) | {"lines": {"door": {"in": 3, "out": 1}}})
    history.add_crossings(record(60, None, "offline") | {"lines": {"door": {"in": 0, "out": 0}}})
    history.add_alert({"clock": NOON.isoformat(), "kind": "capacity"})
    history.close()


@pytest.mark.parametrize("written", ["now", "by version 1"])
def test_a_day_has_its_figures_and_its_gaps(tmp_path, written):
    path = tmp_path / "h.sqlite"
    if written == "now":
        write_day(path)
        assert path.stat().st_mode & 0o077 == 0
    else:
        shutil.copy(Path(__file__).parents[2] / "samples/history_v1.sqlite", path)
    with reading(path) as db:
        whole, bar, door, *next_day = daily_summary(db, DAY, DAY + timedelta(1), zone=UTC)
        view, _, line = timeline(db, DAY, DAY, zone=UTC)["series"]
        assert recent_alerts(db)[0]["kind"] == "capacity"
    assert (whole["mean"], whole["peak"], whole["peak_time"]) == (22.5, 60, "12:00:40")
    assert whole["hours_counted"] == round(80 / 3600, 3)
    assert (bar["zone"], bar["mean"], bar["minutes_over_capacity"]) == ("bar", 4.5, 0.67)
    assert (door["line"], door["entries"], door["exits"]) == ("door", 3, 1)
    assert [(row["mean"], row["entries"]) for row in next_day] == [(None, None)] * 3
    assert view["mean"][719:731] == [None, 30, *[None] * 9, 0]
    assert line["entries"][720:722] == [3, None]


@given(
    st.dictionaries(st.integers(0, 3 * 86400), st.integers(0, 500), min_size=1, max_size=40),
    st.sampled_from(["Europe/Paris", "Asia/Kathmandu", "America/St_Johns"]),
)
def test_days_are_the_local_ones(counts, name):
    zone, start, db = ZoneInfo(name), int(NOON.timestamp()) - 2 * 86400, connect("")
    rows = [Observation(Series("a"), (start + s) * 1000, "ok", 1, n) for s, n in counts.items()]
    insert(db, rows + rows)
    for row in daily_summary(db, DAY - timedelta(3), DAY + timedelta(2), zone=zone):
        days = {s: str(datetime.fromtimestamp(start + s, zone).date()) for s in counts}
        own = [n for s, n in counts.items() if days[s] == row["date"]]
        assert row["peak"] == max(own, default=None)
        assert row["mean"] == (pytest.approx(np.mean(own), abs=0.006) if own else None)


def test_a_day_on_which_the_clocks_change_is_shorter():
    start, end = midnights(DAY, DAY, ZoneInfo("Europe/Paris"))
    assert end - start == 23 * 3600


def test_rare_counts_show_no_false_gaps():
    db, start = connect(""), int(NOON.timestamp())
    insert(
        db, [Observation(Series("a"), (start + 600 * n) * 1000, "ok", 600, 5) for n in range(12)]
    )
    found = timeline(db, DAY, DAY, zone=UTC)
    assert found["step"] == 900 and found["series"][0]["mean"][48:57] == [5] * 8 + [None]


def test_retention(tmp_path):
    path, now = tmp_path / "h.sqlite", datetime.now(UTC)
    history = History(path)
    for days in (400, 40, 0):
        history.add(record(-days * 86400, 7, start=now))
    history.close()

    def kept(**options):
        History(path, **options).close()
        with reading(path) as db:
            rows = daily_summary(db, now.date() - timedelta(401), now.date(), zone=UTC)
        return rows_in(path), sum(row["mean"] == 7 for row in rows)

    assert kept() == (1, 3)
    assert kept(keep_days=100) == (1, 2)


def test_rows_wait_while_the_disk_is_full(tmp_path, monkeypatch):
    resource = pytest.importorskip("resource")
    monkeypatch.setattr(store, "_RETRY_SECONDS", 0)
    told, limits = [], resource.getrlimit(resource.RLIMIT_FSIZE)
    history = History(tmp_path / "h.sqlite", tell=told.append)
    history.add(record(0, 1))
    # The kernel then refuses to let any file grow, as a full disk does.
    resource.setrlimit(resource.RLIMIT_FSIZE, (1, limits[1]))
    try:
        for second in range(1, 5):
            history.add(record(second, 1))
        state = history.waiting, history.problem, rows_in(history.path)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert state[0] == 4 and state[1] and state[2] == 1
    history.add(record(5, 1))
    assert (history.problem, rows_in(history.path), len(told)) == (None, 6, 2)


def test_a_killed_writer_loses_no_row(tmp_path):
    program = (
        "import itertools, sys; from datetime import datetime as d\n"
        "from mmdgcl.io.history.store import History; history = History(sys.argv[1])\n"
        "for n in itertools.count(1):\n"
        "    clock = d.fromtimestamp(2e9 + n).isoformat()\n"
        "    history.add(dict(camera='a', clock=clock, count=1, status='ok')); print(n, flush=True)"
    )
    path = tmp_path / "h.sqlite"
    with subprocess.Popen([sys.executable, "-c", program, path], stdout=subprocess.PIPE) as writer:
        writer.stdout.readline()
        time.sleep(0.2)
        os.kill(writer.pid, signal.SIGKILL)
        promised = 1 + len(writer.stdout.readlines())
    with reading(path) as db:
        assert db.execute("PRAGMA integrity_check").fetchone() == ("ok",)
        (summed,) = db.execute("SELECT sum(n) FROM sums WHERE step = 3600").fetchone()
    assert promised <= summed == rows_in(path) <= promised + 1


def test_other_files_are_refused_and_left_alone(tmp_path):
    (text := tmp_path / "counts.csv").write_text("camera,clock,count\n" * 20)
    sqlite3.connect(other := tmp_path / "other.db").execute("CREATE TABLE t (x)")
    History(later := tmp_path / "later.sqlite").close()
    sqlite3.connect(later).execute("PRAGMA user_version = 2").connection.close()
    causes = {text: "no history", other: "another program", later: "upgrade", text / "x": "choose"}
    for path, cause in causes.items():
        before = path.exists() and path.read_bytes()
        with pytest.raises(InputError, match=cause):
            History(path)
        assert before == (path.exists() and path.read_bytes())

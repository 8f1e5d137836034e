"""`mmdgcl report` on logs whose figures are worked out by hand."""

import csv
import json
from pathlib import Path

import pytest
from PIL import Image

from mmdgcl.cli.main import main
from mmdgcl.io.history.store import History

HEADER = "camera,clock,zone,count,per_m2,status\n"
ROWS = [
    f'"north","2026-05-01T{clock}+09:00","{zone}",{count},"","{status}"\n'
    for clock, whole, status in [
        ("23:57:00.000", 10.5, "ok"),
        ("23:58:00.000", 20.5, "ok"),
        ("23:59:00.000", '""', "offline"),
    ]
    for zone, count in [("(whole view)", whole), ("'=bar$", whole if status != "ok" else 2.25)]
]
LOG = HEADER + "".join(ROWS)


@pytest.fixture
def report(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)

    def run(text, *options, code=0, name="counts.csv"):
        if text is not None:
            Path(name).write_text(text, encoding="utf-8")
        assert main(["report", name, *options]) == code
        out, err = capsys.readouterr()
        return [json.loads(line) for line in out.splitlines()] if "--json" in options else out, err

    return run


@pytest.mark.parametrize(
    "text",
    [
        LOG,
        HEADER + "".join(ROWS[:2]) + "\n" + HEADER + "".join(ROWS[2:]) + "".join(ROWS[:2]),
        HEADER + "".join(ROWS[:2]) + ROWS[2][:40] + HEADER + "".join(ROWS[2:]),
        "\ufeffFriday\r\n"
        + (HEADER.upper() + "".join(ROWS[::-1]))
        .replace(",", ";")
        .replace("0.5", "0,5")
        .replace("\n", "\r\n"),
    ],
    ids=["clean", "appended", "cut by a crash", "saved by a spreadsheet"],
)
def test_a_log_gives_the_days_of_its_own_time_zone(report, text):
    (whole, bar), _ = report(text, "--json")
    assert (whole["date"], whole["mean"], whole["peak"]) == ("2026-05-01", 15.5, 20.5)
    assert (whole["peak_time"], whole["hours_counted"]) == ("23:58:00", 0.033)
    assert (bar["zone"], bar["mean"]) == ("=bar$", 2.25)


def test_the_chart_and_a_summary_in_which_names_stay_text(report):
    out, err = report(LOG, "--csv", "--timezone", "Pacific/Auckland")
    rows = list(csv.DictReader(out.splitlines()))
    assert (rows[1]["date"], rows[1]["zone"]) == ("2026-05-02", "'=bar$")
    assert Image.open("outputs/counts.csv.chart.png").width == 1500 and "Skipped 0" in err


def test_a_thousands_mark_is_never_taken_for_a_decimal_one(report):
    assert report(LOG.replace("20.5", '"1,204.5"'), "--json")[0][0]["peak"] == 1204.5
    rows, err = report(LOG.replace("20.5", '"1,204"'), "--json")
    assert rows[0]["peak"] == 10.5 and "1 unreadable (counts.csv, line 4)" in err


def test_the_folder_of_a_server(report):
    history = History("venue/history.sqlite")
    history.add({"camera": "a", "clock": "2026-05-01T10:00:00", "count": 4, "status": "ok"})
    out, _ = report(None, name="venue")
    assert out.splitlines()[1].split()[:6] == ["2026-05-01", "a", "(whole", "view)", "4.0", "4.0"]
    assert "runs from 2026-05-01" in report(None, "--camera", "b", name="venue", code=1)[1]


def test_crossings_at_one_moment_all_count(report):
    rows = [f"a,2026-05-01T10:00:00,1.0,door,{way},1\n" for way in ("in", "in", "out")]
    (door,), _ = report("camera,clock,time,line,direction,track\n" + "".join(rows), "--json")
    assert (door["entries"], door["exits"]) == (2, 1)


def test_a_video_needs_its_start(report):
    text = 'path,frame,time,count,status\n"a.mp4",0,0.0,3,"ok"\n"a.mp4",50,2.0,5,"ok"\n'
    assert "--start" in report(text, code=1)[1]
    (row,), _ = report(text, "--json", "--start", "2026-05-01T09:30")
    assert (row["mean"], row["peak_time"]) == (4, "09:30:02")


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("", "holds no counts"),
        (HEADER, "has no rows"),
        (LOG.replace("2026-05-01T", "01/05/2026 "), "line 2"),
        (LOG.replace("2.25", "nan"), "'nan' is not a number"),
    ],
)
def test_what_cannot_be_read_is_refused(report, text, cause):
    assert cause in report(text, code=1)[1]

"""`mmdgcl track` on scenes of rectangles, whose crossings and times are worked out by hand."""

import csv
import json
import shutil
from datetime import datetime
from pathlib import Path

import numpy as np
import pytest
from fixtures.blobs import save_detector, scene
from fixtures.counting import ROOT
from fixtures.media import save_photo, save_video

from mmdgcl.apis import TrackInferencer
from mmdgcl.cli.main import main
from mmdgcl.errors import InputError
from mmdgcl.io.media.video import read_video

DOOR = "--line", "door:100,0,100,100"


def walk(index):
    """At 10 frames a second: to the right, to the left, and to the right beyond the line's end."""
    feet = [(22 + 4 * index, 30), (170 - 4 * index, 75), (30 + 4 * index, 120)]
    return scene(feet, person_hw=(28, 16))


FRAMES = [walk(index) for index in range(35)]


@pytest.fixture(scope="module")
def detector(tmp_path_factory):
    return save_detector(tmp_path_factory.mktemp("blobs"))


@pytest.fixture
def track(detector, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    save_video(Path("north.mkv"), FRAMES, "ffv1")

    def run(*arguments, code=0):
        options = ["--weights", detector[0], "--config", detector[1], *arguments]
        assert main(["track", *map(str, options)]) == code
        out, err = capsys.readouterr()
        return out.splitlines(), err

    return run


def test_crossings_as_json_with_mot_text_and_an_overlay(track):
    out, err = track("north.mkv", *DOOR, "--json", "--mot", "--overlay")
    crossings = [json.loads(line) for line in out]
    assert [(one["line"], one["direction"], one["time"]) for one in crossings] == [
        ("door", "out", 1.75),
        ("door", "in", 1.95),
    ]
    assert "door" in err and err.splitlines()[-1] == "Skipped 0 inputs."
    mot = np.loadtxt("outputs/north.mkv.mot.txt", delimiter=",")
    assert mot.shape == (3 * 34, 10) and set(mot[:, 1]) == {1, 2, 3}
    last = mot[(mot[:, 0] == 35) & (mot[:, 1] == crossings[1]["track"])]
    assert last[:, 2:6].tolist() == [[150, 2, 16, 28]]
    assert len(list(read_video("outputs/north.mkv.overlay.mp4"))) == 35


def test_lines_and_dwell_times_from_the_zones_file(track):
    # Its door runs upward at x=100, its bar is left of x=96, and y<32 left of x=48 is excluded.
    zones = "--zones", ROOT / "tests/samples/zones_v2.json"
    (line,), _ = track("north.mkv", *zones, "--totals", "--json", "--visits")
    totals = json.loads(line)
    assert totals["lines"] == {"door": {"in": 1, "out": 2}} and totals["complete"]
    with open("outputs/north.mkv.visits.csv") as file:
        stays = [float(row["seconds"]) for row in csv.DictReader(file) if row["zone"] == "bar"]
    # From the second frame in view: 0.8 to 1.85 s, 1.85 to 3.4 s, and 0.1 to 1.65 s.
    assert sorted(stays) == [1.05, 1.55, 1.55]
    bar = {"visits": 3, "seconds": 4.15, "mean_seconds": 1.383, "max_seconds": 1.55}
    assert totals["zones"]["bar"] == bar
    rows = list(csv.DictReader(track("north.mkv", *zones, "--totals", "--csv")[0]))
    assert [(row["line"], row["out"], row["zone"], row["seconds"]) for row in rows[:2]] == [
        ("door", "2", "", ""),
        ("", "", "bar", "4.15"),
    ]


def test_each_video_starts_afresh_and_a_table_ends_with_the_totals(track):
    shutil.copy("north.mkv", "south.mkv")
    out, _ = track("north.mkv", "south.mkv", *DOOR)
    assert [line.split() for line in out[-3:]] == [
        ["in", "out", "missed_seconds", "line", "path"],
        ["1", "1", "0.0", "door", "north.mkv"],
        ["1", "1", "0.0", "door", "south.mkv"],
    ]


def test_too_few_frames_are_an_error_and_more_are_the_remedy(track, caplog):
    (line,), err = track("north.mkv", *DOOR, "--every", "1s", "--totals", "--json", code=1)
    assert "too slowly" in err and "too slowly" in caplog.text and "shorter --every" in err
    assert (json.loads(line)["missed_seconds"], json.loads(line)["complete"]) == (3, False)
    assert len(track("north.mkv", *DOOR, "--every", "0.2s", "--json")[0]) == 2


def test_a_sped_up_video_is_not_taken_for_a_quiet_one(detector):
    places = np.random.default_rng(0).uniform((10, 30), (630, 480), (40, 3, 2))
    frames = (scene(feet, (480, 640), (28, 16)) for feet in places)
    last = TrackInferencer(*detector, fps=25)(frames)[-1]
    assert last.status == "slow" and not last.totals["complete"]


def test_lingering_an_occlusion_and_a_last_step_in_python(detector):
    tracker = TrackInferencer(*detector, lines={"door": (100, 0, 100, 128)}, fps=10)
    sway = 100 + 7 * np.sin(np.arange(60) / 3)
    lingering = [[(x, 60)] for x in (*range(60, 100, 4), *sway, *range(104, 150, 4))]
    hidden = [[(x, 60)] * (abs(x - 100) > 14) for x in range(20, 180, 4)]
    last_step = [[(x, 60)] for x in range(60, 108, 4)]
    streams = [tracker.stream(map(scene, path)) for path in (lingering, hidden, last_step)]
    for stream in streams:
        next(stream)
    for *_, last in streams:
        assert (last.totals["lines"]["door"], last.totals["tracks"]) == ({"in": 1, "out": 0}, 1)


def test_a_folder_of_frames_needs_its_rate(track):
    for index, frame in enumerate(FRAMES):
        save_photo(Path(f"img1/{index + 1}.png"), frame)
    Path("img1/6.png").write_text("damaged")
    assert track("img1", *DOOR, code=1)[1].count("--fps") == 1
    out, err = track("img1", *DOOR, "--fps", 10, "--json", "--mot", code=1)
    assert [json.loads(line)["time"] for line in out] == [1.75, 1.95] and "6.png" in err
    frames = np.loadtxt("outputs/img1.mot.txt", delimiter=",")[:, 0]
    assert set(frames) == set(range(2, 36)) - {6}


def test_a_live_camera(track):
    out, err = track("gate=loop:north.mkv", *DOOR, "--duration", "3.2s", "--json", "--mot")
    crossings = [json.loads(line) for line in out]
    assert sorted((one["camera"], one["direction"]) for one in crossings) == [
        ("gate", "in"),
        ("gate", "out"),
    ]
    assert datetime.fromisoformat(crossings[0]["clock"]).tzinfo and "gate: ok" in err
    (mot,) = Path("outputs").glob("gate.*.mot.txt")
    assert set(np.loadtxt(mot, delimiter=",")[:, 1]) == {1, 2, 3}


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ([], "nothing to count"),
        (["--line", "door:1,2,3"], "not four numbers"),
        (["--line", "door:0.5,0,0.5,1"], "not in pixels"),
        (["--line", "door:nan,0,5,100"], "not in pixels"),
        (["--line", "door:384,0,384,576"], "outside the 192x128 picture"),
        (["--line", "door:0,128,192,128"], "on its border"),
        ([*DOOR, *DOOR], "two lines are called 'door'"),
        ([*DOOR, "--zones", ROOT / "tests/samples/zones_v2.json"], "'door' too"),
        ([*DOOR, "--fps", "0"], "--fps is 0"),
    ],
)
def test_mistakes(track, options, message):
    assert message in track("north.mkv", *options, code=1)[1]


def test_arrays_need_a_rate(detector):
    with pytest.raises(InputError, match="fps"):
        TrackInferencer(*detector)(FRAMES)

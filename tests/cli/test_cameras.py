import csv
import io
import json
import logging
import sys
from datetime import datetime
from pathlib import Path

import av
import numpy as np
import pytest
from fixtures.media import picture, save_photo, save_video
from fixtures.stream import http_camera, numbered
from fixtures.zone import ZONES

from mmdgcl.apis import CountInferencer
from mmdgcl.cli.main import main
from mmdgcl.io.media import live
from mmdgcl.io.media.images import image_size

QUICK = ["--full-size", "--precision", "fp32"]
SCENE = picture(64, 96) // 2 + np.random.default_rng(0).integers(0, 128, (64, 96, 1), np.uint8)


@pytest.fixture(autouse=True)
def in_tmp_path(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(live, "RETRY_SECONDS", 0.1)


class Pipe(io.StringIO):
    """Shows `react` each row as it is flushed, and presses Ctrl-C when that says so."""

    def __init__(self, react):
        super().__init__()
        self.react, self.rows = react, []

    def flush(self):
        self.rows.append(json.loads(self.getvalue().splitlines()[-1]))
        if self.react(self.rows[-1]):
            raise KeyboardInterrupt


def test_two_cameras_with_one_cut_and_restored(monkeypatch, capfd, caplog):
    caplog.set_level(logging.DEBUG)
    av.logging.set_level(av.logging.DEBUG)
    with http_camera() as north, http_camera(lambda index: 0 * numbered(index)) as south:
        Path("cameras.txt").write_text(f"south={south.address}/mjpeg?pwd=hunter2")
        awaited = [("north", "ok"), ("south", "blank"), ("north", "offline"), ("north", "ok")]
        overlay = Path("outputs/north.live.overlay.jpg")

        def react(row):
            if [(row["camera"], row["status"])] == awaited[:1]:
                awaited.pop(0)
                north.on = len(awaited) != 2
            if not awaited:
                assert image_size(overlay) == (64, 96) and overlay.stat().st_mode & 0o077 == 0
            return not awaited

        monkeypatch.setattr(sys, "stdout", pipe := Pipe(react))
        inputs = ["--cameras", "cameras.txt", "--zones", str(ZONES), f"north={north.address}/h264"]
        options = ["--json", "--every", "0.1s", "--duration", "1m", "--overlay", *QUICK]
        assert main(["count", *inputs, *options]) == 130
    for row in pipe.rows:
        assert datetime.fromisoformat(row["clock"]).tzinfo
        assert row["path"] == f"http://{(north if row['camera'] == 'north' else south).host}"
        if row["status"] == "ok":
            bar, door = row["zones"]["bar"], row["zones"]["door"]
            assert bar["count"] + door["count"] == pytest.approx(row["count"], rel=1e-4)
        else:
            assert row["count"] is None and not any(z["count"] for z in row["zones"].values())
    assert not overlay.exists()
    err = capfd.readouterr().err
    assert "north: offline" in err
    assert err.splitlines()[-1].startswith("Skipped") and "blank (south)" in err.splitlines()[-1]
    assert "hunter2" not in err + pipe.getvalue() + caplog.text + str(list(Path().rglob("*")))


def test_a_failed_overlay_stops_no_camera(monkeypatch, capsys):
    Path("outputs/north.live.overlay.jpg").mkdir(parents=True)

    def enough(row):
        seen = [row["camera"] for row in pipe.rows if row["status"] == "ok"]
        return min(seen.count("north"), seen.count("south")) == 3

    monkeypatch.setattr(sys, "stdout", pipe := Pipe(enough))
    with http_camera() as feed:
        cameras = [f"{name}={feed.address}/mjpeg" for name in ("north", "south")]
        options = ["--json", "--every", "0.1s", "--duration", "1m", "--overlay", *QUICK]
        assert main(["count", *cameras, *options]) == 130
    assert capsys.readouterr().err.count("mmdgcl: error") == 1


def test_wrong_settings_end_the_run_with_their_cause(capfd):
    tall = {"north": {"size": [50, 99], "exclude": [[[0, 0], [40, 0], [40, 40]]]}}
    Path("tall.json").write_text(json.dumps({"version": 1, "cameras": tall}))
    with http_camera() as feed:
        for inputs, cause in [
            ([f"http://admin:hunter2@{feed.host}/h264"], "refused the user or password"),
            ([f"north={feed.address}/mjpeg", "--zones", "tall.json"], "another aspect ratio"),
            ([f"east={feed.address}/mjpeg", "--zones", str(ZONES)], "no zones for 'east'"),
            ([f"{feed.address}/mjpeg", "--every", "10"], "give a time"),
            ([f"{feed.address}/mjpeg", f"admin:hunter2@{feed.host}"], "input 2 is no camera"),
        ]:
            assert main(["count", *inputs, "--duration", "1m", *QUICK]) == 1
            out, err = capfd.readouterr()
            assert cause in err and "hunter2" not in out + err


@pytest.mark.parametrize("command", [[], ["demo"]])
def test_a_forgotten_or_wrong_command_quotes_no_address(command, capsys):
    with pytest.raises(SystemExit):
        main([*command, "rtsp://admin:hunter2@127.0.0.1:1/a"])
    assert "hunter2" not in capsys.readouterr().err


@pytest.mark.parametrize("option", ["--zones", "--precision", "--every", "--size-range", "--no="])
def test_usage_errors_quote_no_address(option, capsys):
    address = "rtsp://admin:hunter2@127.0.0.1:1/a"
    with pytest.raises(SystemExit):
        main(["count", *([option + address] if "=" in option else [option, address, "1"])])
    assert "hunter2" not in capsys.readouterr().err


def test_zones_on_photos_and_videos(capsys):
    photo = save_photo(Path("north/a.png"), SCENE)
    (plain,) = CountInferencer(precision="fp32", size_range="full")(photo)
    plain.density[:16, :24] = 0
    halves = plain.density[:, :48].sum(), plain.density[:, 48:].sum()
    save_video(Path("clip.mp4"), [SCENE] * 11 + [0 * SCENE], rate=1)
    save_photo(Path("north/square.png"), SCENE[:, :64])

    options = ["--zones", str(ZONES), "--csv", "--overlay", *QUICK]
    assert main(["count", "north", *options, "north=clip.mp4"]) == 1
    out, err = capsys.readouterr()
    assert "square.png: the picture is 64x64" in err
    whole, bar, door, *frames = csv.DictReader(io.StringIO(out))
    assert [row["zone"] for row in (whole, bar, door)] == ["(whole view)", "bar", "door"]
    counts = [float(row["count"]) for row in (whole, bar, door)]
    assert counts == pytest.approx([sum(halves), *halves], rel=1e-4) and counts[0] < plain.count
    assert float(bar["per_m2"]) == pytest.approx(halves[0] / 12.5, rel=1e-4) and not door["per_m2"]
    statuses = [row["status"] for row in frames if row["zone"] == "bar"]
    assert (len(statuses), statuses[0], statuses[-1]) == (12, "ok", "blank")


def test_a_frozen_recording_is_marked():
    save_video(Path("a.mkv"), [picture()] * 12, "ffv1", rate=1)
    results = CountInferencer(size_range="full")("a.mkv", every="5s")
    assert [result.status for result in results] == ["ok", "ok", "frozen"]

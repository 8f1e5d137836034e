import csv
import io
import json
from pathlib import Path

import numpy as np
import pytest
from fixtures.media import picture, save_photo, save_video

from mmdgcl.apis import CountInferencer
from mmdgcl.cli.main import main
from mmdgcl.errors import InputError
from mmdgcl.io.labels.formats import read_label_file
from mmdgcl.io.media.images import image_size
from mmdgcl.io.media.video import read_video

# Noise on colour, in which the counter finds a little of a crowd.
SCENE = picture(75, 101) // 2 + np.random.default_rng(0).integers(0, 128, (75, 101, 1), np.uint8)
QUICK = ["--full-size", "--precision", "fp32"]


@pytest.fixture(scope="module")
def counter():
    return CountInferencer(precision="fp32", size_range="full")


@pytest.fixture(autouse=True)
def in_tmp_path(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def test_a_scene_gives_one_count_however_it_comes(counter):
    paths = [save_photo(Path("a.png"), SCENE), save_photo(Path("b.TIF"), SCENE, orientation=6)]
    results = counter([SCENE, SCENE / 255, *paths])
    assert [result.path for result in results] == [None, None, "a.png", "b.TIF"]
    assert len({result.count for result in results}) == 1 and results[0].count > 0
    assert results[3].density.shape == (75, 101)
    assert results[3].density.sum() == pytest.approx(results[3].count, rel=1e-4)
    assert results[3].points.shape[1:] == (2,)


def test_a_bad_file_raises_unless_its_error_is_taken(counter):
    with pytest.raises(InputError, match=r"gone\.jpg"):
        counter([SCENE, "gone.jpg"])
    errors = []
    assert len(list(counter.stream(["gone.jpg", SCENE], on_error=errors.append))) == 1
    assert len(errors) == 1


def test_a_folder_with_a_broken_photo(counter, capsys):
    for name, image in {"north/a.png": SCENE, "south/a.png": SCENE[::-1]}.items():
        save_photo(Path("in", name), image)
    Path("in/north/broken.jpg").write_text("not a photo")
    Path("in/notes.txt").write_text("passed over")
    saving = ["--overlay", "--density", "--points", "--out-dir", "in"]
    for _ in range(2):  # The second run must not count the first one's overlays.
        assert main(["count", "in", "--json", *saving, *QUICK]) == 1
        out, err = capsys.readouterr()
        rows = [json.loads(line) for line in out.splitlines()]
        assert [row["path"] for row in rows] == ["in/north/a.png", "in/south/a.png"]
        assert err.count("error") == 1 and "in/north/broken.jpg" in err
    for row, expected in zip(rows, counter([SCENE, SCENE[::-1]]), strict=True):
        assert row["count"] == pytest.approx(expected.count, rel=1e-5)
        assert np.allclose(np.load(f"{row['path']}.density.npy"), expected.density)
        assert image_size(f"{row['path']}.overlay.jpg") == (75, 101)
        (labels,) = read_label_file(Path(f"{row['path']}.points.csv"))
        heads = np.ravel([mark.head for mark in labels.marks])
        assert heads == pytest.approx(np.ravel(row["points"]), abs=0.11)


def test_a_video_as_csv_with_its_overlay_and_plot(capsys):
    save_video(Path("=$x^$.mp4"), [picture(seed=seed) for seed in range(12)])
    options = ["--every", "0.5s", "--csv", "--overlay", "--plot", "--density", *QUICK]
    assert main(["count", "=$x^$.mp4", *options]) == 0
    rows = list(csv.DictReader(io.StringIO(capsys.readouterr().out)))
    assert [(row["path"], row["frame"], row["time"]) for row in rows] == [
        ("./=$x^$.mp4", frame, time) for frame, time in [("0", "0.0"), ("5", "0.5"), ("10", "1.0")]
    ]
    assert [frame.time for frame in read_video("outputs/=$x^$.mp4.overlay.mp4")] == [0, 0.5, 1]
    assert image_size("outputs/=$x^$.mp4.plot.png")
    assert len(list(Path("outputs").glob("*.density.npy"))) == 3


def test_a_cut_video_keeps_its_good_frames_and_fails(capsys):
    path = save_video(Path("a.mkv"), [picture(96, 128, seed) for seed in range(40)])
    path.write_bytes(path.read_bytes()[: path.stat().st_size // 2])
    assert main(["count", "a.mkv", "--every", "5", "--overlay", *QUICK]) == 1
    out, err = capsys.readouterr()
    header, *rows = out.splitlines()
    assert header.split() == ["frame", "time", "count", "status", "path"]
    assert 0 < len(rows) == len(list(read_video("outputs/a.mkv.overlay.mp4"))) < 8
    assert "a.mkv: " in err


def test_corrected_points_and_another_inputs_outputs_are_kept(capsys):
    for name, image in {"monday/a.png": SCENE, "friday/a.png": SCENE[::-1]}.items():
        save_photo(Path(name), image)
    assert main(["count", "monday/a.png", "--points", "--density", *QUICK]) == 0
    table, monday = Path("outputs/a.png.points.csv"), np.load("outputs/a.png.density.npy")
    table.write_text("x,y\n1,2\n")
    for photo in ("monday/a.png", "friday/a.png"):
        assert main(["count", photo, "--points", "--density", *QUICK]) == 0
    assert table.read_text() == "x,y\n1,2\n"
    assert np.array_equal(np.load("outputs/a.png.density.npy"), monday)
    assert [len(list(Path("outputs").glob(f"*.{kind}"))) for kind in ("csv", "npy")] == [3, 2]


def test_ctrl_c_keeps_a_videos_outputs(monkeypatch):
    class Screen(io.StringIO):
        def flush(self):
            if self.getvalue().count("\n") == 3:
                raise KeyboardInterrupt

    save_video(Path("a.mp4"), [SCENE[:64, :96]] * 9)
    monkeypatch.setattr("sys.stdout", Screen())
    assert main(["count", "a.mp4", "--json", "--overlay", "--points", "--plot", *QUICK]) == 130
    assert len(list(read_video("outputs/a.mp4.overlay.mp4"))) == 3
    assert Path("outputs/a.mp4.points.csv").read_text().startswith("frame,time,x,y\n")
    assert image_size("outputs/a.mp4.plot.png") and not list(Path("outputs").glob(".partial*"))


def test_an_output_that_cannot_be_written_costs_no_count(capsys):
    for name in ("in/a/1.png", f"in/b/{'n' * 245}.png"):
        save_photo(Path(name), SCENE)
    Path("outputs").mkdir()
    Path("outputs/a").write_text("a file where a folder should go")
    assert main(["count", "in", "--json", "--overlay", *QUICK]) == 1
    out, err = capsys.readouterr()
    assert len(out.splitlines()) == 2 and err.count("error") == 1 and "outputs/a" in err
    assert len(list(Path("outputs/b").glob("*.jpg"))) == 1


def test_a_run_ends_by_saying_what_it_skipped(capsys):
    save_photo(Path("in/a.png"), SCENE)
    assert main(["count", "in", *QUICK]) == 0
    assert capsys.readouterr().err.splitlines()[-1] == "Skipped 0 inputs."
    Path("in/b.jpg").write_text("not a photo")
    Path("in/notes.txt").write_text("not meant")
    assert main(["count", "in", *QUICK]) == 1
    assert capsys.readouterr().err.splitlines()[-1] == (
        "Skipped 2 inputs: 1 of an unknown file type (in/notes.txt); 1 unreadable (in/b.jpg)."
    )

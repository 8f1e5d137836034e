import csv
import io
import json
import os
import shutil
from pathlib import Path

import pytest
from fixtures.counting import ROOT
from fixtures.detector import write_domain
from fixtures.media import picture, save_photo, save_video

from mmdgcl.cli.main import main
from mmdgcl.inference.counting_engine import CountingEngine
from mmdgcl.inference.resume import FOLDER

SAMPLES = ROOT / "tests/samples"


@pytest.fixture(autouse=True)
def archive(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for seed, name in enumerate("abd"):
        save_photo(Path(f"archive/{name}.png"), picture(seed=seed))
    save_video("archive/c.mp4", [picture(seed=seed) for seed in range(3)])
    shutil.copy(SAMPLES / "counter_v1.safetensors", "counter.safetensors")


@pytest.fixture
def run(capsys, monkeypatch):
    """Return the exit code, the rows, and how many images the model saw."""
    count_all = CountingEngine.count_all

    def run(*words, stop_at=None):
        seen = []

        def counting(engine, images):
            seen.extend(images)
            if len(seen) == stop_at:
                raise KeyboardInterrupt
            return count_all(engine, images)

        monkeypatch.setattr(CountingEngine, "count_all", counting)
        code = main(["count", "archive", "--weights", "counter.safetensors", "--full-size", *words])
        return code, capsys.readouterr().out, len(seen)

    return run


def test_an_interrupted_run_goes_on_and_prints_every_row_once(run):
    _, whole, _ = run("--json")
    assert run("--json", "--resume", stop_at=4)[0] == 130
    # The video was under way, and starts again.
    assert run("--json", "--resume") == (0, whole, 4)
    assert run("--json", "--resume") == (0, whole, 0)
    assert not list(Path("outputs").rglob(".partial*"))


def test_a_failure_is_a_row_and_is_tried_again(run):
    good = Path("archive/b.png").read_bytes()
    Path("archive/b.png").write_bytes(good[:40])
    for counted in (5, 0):
        code, out, seen = run("--csv", "--resume")
        rows = list(csv.DictReader(io.StringIO(out)))
        assert (code, seen) == (1, counted)
        assert [row["status"] for row in rows] == ["ok", "failed", "ok", "ok", "ok", "ok"]
        assert (rows[1]["path"], rows[1]["count"]) == (os.path.join("archive", "b.png"), "")
        assert "b.png" in rows[1]["error"] and not rows[0]["error"]
    Path("archive/b.png").write_bytes(good)
    code, out, seen = run("--csv", "--resume")
    assert (code, seen) == (0, 1) and "failed" not in out


def test_a_file_whose_output_failed_is_tried_again(run):
    Path("outputs/a.png.overlay.jpg").parent.mkdir()
    Path("archive/sub").mkdir()
    Path("archive/a.png").rename("archive/sub/a.png")
    Path("outputs/sub").write_text("in the way")
    code, out, _ = run("--json", "--resume", "--overlay")
    assert code == 1 and [json.loads(line)["status"] for line in out.splitlines()].count("failed")
    Path("outputs/sub").unlink()
    assert run("--json", "--resume", "--overlay")[::2] == (0, 1)
    assert Path("outputs/sub/a.png.overlay.jpg").is_file()


def test_changed_files_settings_and_weights_are_counted_again(run):
    run("--resume")
    save_photo(Path("archive/a.png"), picture(seed=9))
    save_photo(Path("archive/e.png"))
    assert run("--resume")[2] == 2
    assert run("--resume", "--every", "2")[2] == 6
    Path("counter.safetensors").unlink()
    shutil.copy(ROOT / "mmdgcl/weights/counter.safetensors", "counter.safetensors")
    assert run("--resume")[2] == 7


def test_an_entry_that_was_cut_short_is_made_again_and_the_sample_opens(run):
    words = "--json", "--resume"
    _, whole, _ = run(*words)
    entries = Path("outputs", FOLDER).rglob("*.jsonl")
    (entry,) = (each for each in entries if "c.mp4" in each.read_text())
    entry.write_text(entry.read_text().partition("\n")[0] + "\n")
    assert run(*words) == (0, whole, 3)
    shutil.copy(SAMPLES / "resume_v1.jsonl", entry)
    counts = [json.loads(line)["count"] for line in run(*words)[1].splitlines()]
    assert counts[2:4] == [12.5, 13.25] and len(counts) == 5


@pytest.mark.parametrize("form", ["--json", "--csv"])
def test_detections_resume_too(capsys, form):
    Path("archive/c.mp4").write_text("no video")
    printed = []
    for _ in range(2):
        assert main(["detect", "archive", "--scale", "64", "64", "--resume", form]) == 1
        printed.append(capsys.readouterr())
    assert printed[0].out == printed[1].out and printed[0].out.count("failed") == 1
    assert "3 of 4 files were finished" in printed[1].err


def test_a_failed_image_is_not_scored_as_empty(capsys):
    write_domain(Path("boxes"), 250, images=2)
    min(Path("boxes/images").glob("val*")).write_text("no photo")
    assert main(["detect", "boxes/images/val*", "--scale", "64", "64", "--resume", "--json"]) == 1
    Path("found.jsonl").write_text(capsys.readouterr().out)
    assert main(["evaluate", "boxes/val.json", "found.jsonl"]) == 1
    assert "failed (boxes/images/val0.png" in capsys.readouterr().err
    write_domain(Path("whole"), 250, images=2)
    shutil.copy("whole/images/val0.png", "boxes/images")
    assert main(["detect", "boxes/images/val*", "--scale", "64", "64", "--resume", "--json"]) == 0
    Path("found.jsonl").write_text(capsys.readouterr().out)
    assert main(["evaluate", "boxes/val.json", "found.jsonl", "--as-is"]) == 0


def test_a_camera_cannot_be_resumed(capsys):
    assert main(["count", "webcam:0", "--resume"]) == 1
    assert "are for files" in capsys.readouterr().err

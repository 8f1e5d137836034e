import csv
import json
import os
import signal
import subprocess
import sys
import threading
import time
from pathlib import Path
from statistics import fmean

import numpy as np
import pytest
from filelock import FileLock
from fixtures.counting import ROOT, tiny_config, write_scene, write_shanghaitech
from fixtures.detector import tiny_continual

from mmdgcl.apis.sweep import Sweep, run_sweep
from mmdgcl.cli.main import main
from mmdgcl.errors import InputError
from mmdgcl.experiments.store import Store
from mmdgcl.experiments.sweep.job import run_job
from mmdgcl.experiments.sweep.run import Run

# Stands in for `mmdgcl`: scores a run by its seed and its memory, and fails as it is told to.
STAND_IN = """
import json, os, pathlib, runpy, sys
config = pathlib.Path(sys.argv[2])
cfg = runpy.run_path(config)
seed, slots = cfg["randomness"]["seed"], cfg["model"]["memory"]["slots"]
print(slots, seed, file=open("calls.txt", "a"), flush=True)
if os.path.exists(f"crash{slots}-{seed}"):
    os.kill(os.getpid(), 9)
if slots == 3:
    sys.exit("mmdgcl: error: Too few slots.\\ntorch.errors.ChildFailedError: ")
record = {"version": 1, "scores": {"sha/mae": slots + 2 * seed}}
if slots > 100:
    record["draws"] = {"sha/mae": [slots + 2 * seed + (n - 249.5) / 49.9 for n in range(500)]}
config.with_suffix(".json").write_text(json.dumps(record))
"""


@pytest.fixture
def site(tmp_path, monkeypatch):
    write_shanghaitech(tmp_path, "train", 5)
    write_shanghaitech(tmp_path, "test", 2)
    tiny_config(tmp_path, "unused").dump(tmp_path / "tiny.py")
    monkeypatch.chdir(tmp_path)
    return tmp_path


def write_sweep(name="table", **section):
    Path(f"{name}.py").write_text(f"sweep = { {'base': 'tiny.py', **section}!r}")
    return f"{name}.py"


def table_of(path):
    with open(path, newline="") as file:
        return {(row["row"], row["score"]): row for row in csv.DictReader(file)}


def test_the_mean_of_the_rows_waits_for_all_of_them(site, capsys):
    Path("stand_in.py").write_text(STAND_IN)
    rows = {f"fold {n}": {"model.memory.slots": n} for n in (110, 120, 160)}
    command = ["sweep", write_sweep(rows=rows, mean=True), "--via", f"{sys.executable} stand_in.py"]
    assert main([*command, "--rows", "fold 110", "fold 120"]) == 0
    assert "| mean | - |" in capsys.readouterr().out
    assert main(command) == 0
    mean = table_of(next(Path("work_dirs/sweeps").glob("*.csv")))["mean", "sha/mae"]
    found = [float(mean[key]) for key in ("low", "mean", "high")]
    assert found == pytest.approx([130 - 4.75, 130, 130 + 4.75]) and not mean["difference"]


def test_failures_are_marked_and_only_they_run_again(site, capsys):
    Path("stand_in.py").write_text(STAND_IN)
    sweep = write_sweep(
        rows={"=small|x": {"model.memory.slots": 10}, "large": {"model.memory.slots": 20}},
        columns=["sha/mae"],
        paper={"rival": [7.5], "large": [11.4]},
    )
    command = ["sweep", sweep, "--seeds", "0", "1", "--via", f"{sys.executable} stand_in.py"]
    Path("crash20-1").touch()
    assert main([*command, "--jobs", "2"]) == 1
    assert capsys.readouterr().out.strip().splitlines() == [
        "|  | sha/mae | paper |",
        "|---|---|---|",
        "| rival | quoted | 7.5 |",
        "| large | 20.0 (1 failed) | 11.4 |",
        r"| =small\|x | 11.0 ± 1.4 |  |",
    ]
    (page,) = site.glob("work_dirs/sweeps/*_table.md")
    assert "| large | 1 | failed: ended with status -9 |" in page.read_text()
    assert table_of(page.with_suffix(".csv"))["large", "sha/mae"]["failed"] == "1"

    Path("crash20-1").unlink()
    assert main(command) == 0
    assert Path("calls.txt").read_text().splitlines()[4:] == ["20 1"]
    table = table_of(page.with_suffix(".csv"))
    cell = table["large", "sha/mae"]
    assert [cell[key] for key in ("mean", "seeds", "failed", "paper")] == ["21.0", "2", "0", "11.4"]
    assert table["'=small|x", "sha/mae"]["mean"] == "11.0"

    # Another table finds the runs that it shares, and plain configs need no sweep section.
    assert main(["sweep", "tiny.py", *command[2:], "--cfg-options", "model.memory.slots=20"]) == 0
    assert len(Path("calls.txt").read_text().splitlines()) == 5
    assert "| tiny | 21.0 ± 1.4 |" in capsys.readouterr().out
    assert main(["sweep", "tiny.py", *command[2:], "--cfg-options", "model.memory.slots=3"]) == 1
    assert "tiny, seed 1: failed: Too few slots. See " in capsys.readouterr().err


def test_rows_get_bootstrap_intervals_and_a_paired_one_between_them(site, capsys):
    Path("stand_in.py").write_text(STAND_IN)
    other_images = {"model.memory.slots": 102, "test_dataloader.domains.sha.split": "train"}
    rows = dict(a={"model.memory.slots": 110}, b={"model.memory.slots": 111}, c=other_images)
    command = ["sweep", write_sweep(rows=rows), "--via", f"{sys.executable} stand_in.py"]
    assert main([*command, "--versus", "b"]) == 0
    out, err = capsys.readouterr()
    # The draws are spread evenly over 10 around the score, and alike in every row.
    assert "| a | 110.0 [105.2, 114.8] |" in out
    assert out.strip().endswith("| less b | sha/mae |\n|---|---|\n| a | -1.0 [-1.0, -1.0] |")
    cell = table_of(next(site.glob("work_dirs/sweeps/*.csv")))["c", "sha/mae"]
    assert (float(cell["difference"]), cell["difference_low"]) == (-9, "")
    assert "Ran 3 of 3 runs; 0 failed." in err and "Skipped the test set qnrf. No images" in err
    assert main([*command, "--rows", "a", "b"]) == 0
    assert "skipped 1 not asked for; skipped 2 finished before" in capsys.readouterr().err


def test_sigterm_stops_the_job_and_what_it_started_and_marks_no_failure(site):
    hold = "with filelock.FileLock('held'): open('up', 'w'); time.sleep(90)"
    Path("hold.py").write_text(f"import filelock, time\n{hold}")
    Path("wrapper.sh").write_text(f"{sys.executable} hold.py\ntrue\n")

    def terminate():
        for _ in range(3000):
            if Path("up").exists():
                return os.kill(os.getpid(), signal.SIGTERM)
            time.sleep(0.02)

    threading.Thread(target=terminate, daemon=True).start()
    assert main(["sweep", "tiny.py", "--via", "sh wrapper.sh"]) == 128 + signal.SIGTERM
    with FileLock("held", timeout=10):
        assert not list(site.glob("work_dirs/sweeps/*/job-*.json"))


def names(**options):
    (cell,) = Sweep.load(["tiny.py"], options).cells()
    run = Run(cell.cfg, None, Store(Path("runs")))
    return run.folder.name, run.result.name


def test_a_new_test_set_only_tests_again(site):
    seen = [names()]
    assert names(**{"model.memory.slots": 16, "log_level": "ERROR"}) == seen[0]
    assert names(**{"model.memory.slots": 8})[0] != seen[0][0]
    write_shanghaitech(site, "test", 1, "part_B")
    seen.append(names())
    np.savetxt("mine/0.txt", write_scene(site / "mine/0.jpg", 0, 3))
    Path("mine/loop").symlink_to(".")
    with open("tiny.py", "a") as config:
        config.write("\nroot = 'mine'\nmine = dict(type='PointsDataset', data_root=root)\n")
        config.write("test_dataloader['domains']['mine'] = mine\n")
    seen.append(names())
    folders, results = zip(*seen, strict=True)
    assert len(set(folders)) == 1 and len(set(results)) == 3


def test_changed_labels_train_again_wherever_they_lie(site):
    for n in range(2):
        write_scene(site / f"photos/{n}.jpg", n, 1)
    dataset = dict(_delete_=True, type="PointsDataset", data_root="photos", labels="../heads.csv")
    folders = set()
    for x, ending in ((5, ""), (5, "\n"), (6, "")):
        Path("heads.csv").write_text(f"image,x,y\n0.jpg,{x},50\n1.jpg,80,60\n{ending}")
        folders.add(names(**{"train_dataloader.dataset": dataset})[0])
    assert len(folders) == 2


def test_options_reach_every_row_that_has_the_part(site):
    sweep = write_sweep(rows={"with": {}, "without": {"model.memory": None}})
    cells = Sweep.load([sweep], {"model.memory.slots": 3}).cells()
    assert [cell.cfg.model.memory and cell.cfg.model.memory.slots for cell in cells] == [3, None]
    sweep = write_sweep(rows={"without": {"model.memory": None}})
    with pytest.raises(InputError, match="None in every run"):
        Sweep.load([sweep], {"model.memory.slots": 3}).cells()


@pytest.mark.parametrize(
    ("section", "arguments", "message"),
    [
        (dict(seed=1), {}, "no key 'seed'"),
        (dict(paper={"a": [1.0]}), {}, "one for each column"),
        (dict(across={"x": {"model.memory.slot": 4}}), {}, "row 'a'.*model.memory.slots"),
        (dict(base=None), {}, "needs one config"),
        ({}, dict(rows=["b"]), "no 'b'"),
        ({}, dict(launcher="pytorch"), "dist_sweep"),
    ],
)
def test_mistakes_show_before_anything_runs(site, section, arguments, message):
    with pytest.raises(InputError, match=message):
        run_sweep(Sweep.load([write_sweep(rows={"a": {}}, **section)]), **arguments)


def prepared(config, site, **options):
    (cell,) = Sweep.load([config], options).cells()
    run = Run(cell.cfg, 3, Store(site / "runs"))
    run.prepare()
    return run


def test_a_job_tests_the_best_checkpoint_and_trains_only_once(site):
    run = prepared("tiny.py", site)
    run_job(run.config)
    record = run.record()
    logs = run.folder.glob("*/vis_data/scalars.json")
    logged = [json.loads(line) for log in logs for line in log.read_text().splitlines()]
    best = min((row for row in logged if "sha/mae" in row), key=lambda row: row["sha/mae"])
    assert record["checkpoint"].endswith(f"best_sha_mae_epoch_{best['step']}.pth")
    shares = [row["masked_share"] for row in logged if row.get("epoch") == 2]
    assert record["scores"]["train/masked_share"] == fmean(shares)
    # A sample of two images holds one twice, or both: the mean of its extremes is the score.
    draws = record["draws"]["sha/mae"]
    assert (min(draws) + max(draws)) / 2 == pytest.approx(record["scores"]["sha/mae"], abs=2e-3)

    trained = Path(record["checkpoint"]).stat().st_mtime_ns
    again = prepared("tiny.py", site, test_evaluator=[dict(type="PatchMetric")])
    run_job(again.config)
    assert again.record()["checkpoint"] == record["checkpoint"]
    assert "sha/miou" in again.record()["scores"]
    assert Path(record["checkpoint"]).stat().st_mtime_ns == trained


def test_a_continual_job_gives_the_papers_derived_figures(site):
    options = {"train_cfg.max_epochs": 1}
    tiny_continual(site, options).dump("continual.py")
    run = prepared("continual.py", site)
    run_job(run.config)
    scores = run.record()["scores"]
    source, plain, ewc = (scores[f"{stage}/day/all"] for stage in ("source", "plain", "ewc"))
    assert scores["plain/increase/all"] == pytest.approx(100 * (plain / source - 1))
    assert scores["ewc/improvement/all"] == pytest.approx(plain - ewc)


def test_two_processes_through_the_launcher(site):
    sweep = write_sweep(rows={"a": {"train_cfg.max_epochs": 1}})
    done = subprocess.run(
        ["env", f"PYTHON={sys.executable}", ROOT / "tools/dist_sweep.sh", sweep, "2"],
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0, done.stderr
    assert "GPU number: 2" in next(site.glob("work_dirs/sweeps/*/2*/*.log")).read_text()
    table = table_of(next(site.glob("work_dirs/sweeps/*.csv")))
    assert float(table["a", "sha/mae"]["mean"]) > 0

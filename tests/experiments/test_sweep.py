import csv
import json
import subprocess
import sys
from pathlib import Path
from statistics import fmean

import pytest
from fixtures.counting import ROOT, tiny_config, write_scene, write_shanghaitech
from fixtures.detector import tiny_continual

from mmdgcl.apis.sweep import Sweep, run_sweep
from mmdgcl.cli.main import main
from mmdgcl.compat import config_text
from mmdgcl.errors import InputError
from mmdgcl.experiments.sweep.fingerprints import Fingerprints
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
config.with_suffix(".json").write_text(json.dumps(record))
"""


@pytest.fixture
def site(tmp_path, monkeypatch):
    write_shanghaitech(tmp_path, "train", 5)
    write_shanghaitech(tmp_path, "test", 2)
    # yapf's layout takes most of the time of these tests.
    monkeypatch.setattr(config_text, "FormatCode", lambda text, **_: (text, False))
    config_text.install()
    tiny_config(tmp_path, "unused").dump(tmp_path / "tiny.py")
    monkeypatch.chdir(tmp_path)
    yield tmp_path
    config_text._format.cache_clear()


def write_sweep(name="table", **section):
    Path(f"{name}.py").write_text(f"sweep = { {'base': 'tiny.py', **section}!r}")
    return f"{name}.py"


def table_of(path):
    with open(path, newline="") as file:
        return {(row["row"], row["score"]): row for row in csv.DictReader(file)}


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


def test_a_run_is_redone_only_as_far_as_its_inputs_changed(site):
    def names(**options):
        (cell,) = Sweep.load(["tiny.py"], options).cells()
        run = Run(cell.cfg, None, site, Fingerprints(site))
        return run.folder.name, run.result.name

    folder, result = names()
    assert names(**{"model.memory.slots": 16, "log_level": "ERROR"}) == (folder, result)
    assert names(**{"model.memory.slots": 8})[0] != folder
    write_shanghaitech(site, "test", 1, "part_B")
    (site / "UCF-QNRF_ECCV18").mkdir()
    folder, result = names()
    write_scene(site / "UCF-QNRF_ECCV18/Test/img_0001.jpg", 0, 1)
    assert names()[0] == folder and names()[1] != result
    labels = site / "ShanghaiTech/part_A/train_data/ground-truth/GT_IMG_1.mat"
    labels.write_bytes(labels.read_bytes()[:-1] + b"\x01")
    assert names()[0] != folder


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
    run = Run(cell.cfg, 3, site / "runs", Fingerprints(site / "runs"))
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

    trained = Path(record["checkpoint"]).stat().st_mtime_ns
    again = prepared("tiny.py", site, test_evaluator=[dict(type="PatchMetric")])
    run_job(again.config)
    assert again.record()["checkpoint"] == record["checkpoint"]
    assert "sha/miou" in again.record()["scores"]
    assert Path(record["checkpoint"]).stat().st_mtime_ns == trained


def test_a_continual_job_gives_the_papers_derived_figures(site):
    tiny_continual(site, {"train_cfg.max_epochs": 1}).dump("continual.py")
    run = prepared("continual.py", site)
    run_job(run.config)
    scores = run.record()["scores"]
    source, plain, ewc = (scores[f"{stage}/day/all"] for stage in ("source", "plain", "ewc"))
    assert scores["plain/increase/all"] == pytest.approx(100 * (plain / source - 1))
    assert scores["ewc/improvement/all"] == plain - ewc


def test_two_processes_through_the_launcher(site):
    sweep = write_sweep(rows={"a": {"train_cfg.max_epochs": 1}})
    done = subprocess.run(
        ["env", f"PYTHON={sys.executable}", ROOT / "tools/dist_sweep.sh", sweep, "2"],
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0, done.stderr
    assert "GPU number: 2" in next(site.glob("work_dirs/sweeps/*/job-*.log")).read_text()
    table = table_of(next(site.glob("work_dirs/sweeps/*.csv")))
    assert float(table["a", "sha/mae"]["mean"]) > 0

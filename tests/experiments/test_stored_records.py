"""The records of experiments, as the first release wrote them for short runs."""

import json
import shutil
from pathlib import Path

import pytest
from fixtures.counting import ROOT

from mmdgcl.apis import load_config, run_continual
from mmdgcl.apis.sweep import Sweep, run_sweep
from mmdgcl.continual.snapshot import Snapshot
from mmdgcl.errors import InputError
from mmdgcl.experiments.continual.history import HISTORY, StageResult
from mmdgcl.experiments.continual.result import ContinualResult
from mmdgcl.experiments.store import Store, read_record
from mmdgcl.experiments.sweep.job import run_job
from mmdgcl.experiments.sweep.run import Run

SAMPLES = ROOT / "tests/samples"


def test_a_stages_history(tmp_path):
    shutil.copy(SAMPLES / "history_v1.json", tmp_path / HISTORY)
    stage = StageResult.read(tmp_path)
    assert stage.scores["dusk/reasonable"] == pytest.approx(95.96696)
    assert set(stage.draws) == {"day", "dusk"}
    (tmp_path / HISTORY).write_text('{"version": 99}')
    with pytest.raises(InputError, match="another version"):
        StageResult.read(tmp_path)


def test_the_results_of_a_continual_run_give_their_effects_again(tmp_path):
    stored = json.loads((SAMPLES / "results_v1.json").read_text())
    stages = {name: [StageResult(**run) for run in runs] for name, runs in stored["stages"].items()}
    result = ContinualResult(stored["order"], stored["metrics"], stored["seeds"], stages, tmp_path)
    for method, effect in stored["effects"].items():
        assert {key: result.effect(method)[key] for key in effect} == pytest.approx(effect)


def test_the_choice_of_a_search_still_applies():
    key, value = json.loads((SAMPLES / "search_v1.json").read_text())["option"].split("=")
    cfg = load_config("demo/detector", {key: float(value)}, check=True)
    assert cfg.continual.methods.ewc.default_hooks.ewc.strength == 10000


def test_a_sweeps_run():
    record = read_record(SAMPLES / "sweep_run_v1.json")
    assert set(record["scores"]) == {"sha/mae", "sha/rmse", "sha/bias"}


@pytest.fixture
def released(tmp_path, monkeypatch):
    """Configs, data, and the work directories that the first release made of them, less logs."""
    shutil.unpack_archive(SAMPLES / "work_dirs_v1.zip", tmp_path)
    monkeypatch.chdir(tmp_path)


def folders(work_dir):
    return sorted(path.name for path in Path(work_dir).glob("*-seed*"))


def test_a_continual_directory_keeps_its_keys_and_goes_on(released):
    shutil.rmtree("continual/replay-seed0-d927e3b908")
    Path("continual/table.csv").write_text("edited")
    result = run_continual(load_config("continual.py", {"work_dir": "continual"}))
    assert folders("continual") == [
        "average-seed0-fe018b439d",
        "average.unaveraged-seed0-4f47dd7845",
        "ewc-seed0-7c4a5b98b6",
        "plain-seed0-9028aef14e",
        "replay-seed0-d927e3b908",
        "snapshot-seed0-23038d6842",
        "source-seed0-55e09d22b5",
    ]
    assert result.notes == ["Ran 1 of 7 stages, and skipped 6 that had finished before."]
    assert result.values("plain", "a", "mae") == pytest.approx([184.6], abs=0.05)
    assert Path("continual/previous/table.csv").read_text() == "edited"


def test_a_continual_directory_keeps_its_split(released):
    options = {
        "work_dir": "held_out",
        "continual.holdout.fraction": 0.34,
        "continual.only": "plain",
    }
    assert run_continual(load_config("continual.py", options)).notes[0].startswith("Ran 0 of 2")


def test_a_snapshot_without_moments_is_taken_again_for_a_method_that_needs_them(released):
    method = {"continual.methods.project.default_hooks.project.type": "mmdgcl.ProjectHook"}
    options = {"work_dir": "continual", "continual.only": ["ewc", "project"], **method}
    assert run_continual(load_config("continual.py", options)).notes[0].startswith("Ran 2 of 5")
    snapshots = map(Snapshot.load, Path("continual").glob("*/snapshot.safetensors"))
    assert sorted(bool(snapshot.inputs) for snapshot in snapshots) == [False, True]


def test_a_sweeps_directory_is_not_trained_again_until_its_labels_change(released):
    def sweep():
        return run_sweep(Sweep.load(["train.py"]), "sweeps", via=["false"])

    Path("a/train/loop").symlink_to(".")
    Path("a/train/back").symlink_to(".")
    result = sweep()
    assert result.cell("train", "a/mae")["mean"] == pytest.approx(181.344, abs=1e-3)
    assert result.outcomes[0].folder.name == "train-seed0-c715df7e98" and not result.failed
    Path("a/train/0.txt").write_text("5 5\n")
    assert sweep().failed


def test_a_sweeps_continual_run_keeps_its_stages(released):
    [cell] = Sweep.load(["continual.py"], {"continual.only": "plain"}).cells()
    run = Run(cell.cfg, None, Store(Path("sweeps")))
    before, stages = run.record()["scores"], folders(run.folder)
    run.prepare()
    run_job(run.config)
    assert run.record()["scores"] == pytest.approx(before) and folders(run.folder) == stages

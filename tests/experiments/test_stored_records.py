"""The records of experiments, as the first release wrote them for short runs."""

import json
import shutil
from types import SimpleNamespace

import pytest
from fixtures.counting import ROOT

from mmdgcl.apis import load_config
from mmdgcl.errors import InputError
from mmdgcl.experiments.continual.history import HISTORY, StageResult
from mmdgcl.experiments.continual.report import ContinualResult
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
    record = Run.record(SimpleNamespace(result=SAMPLES / "sweep_run_v1.json"))
    assert set(record["scores"]) == {"sha/mae", "sha/rmse", "sha/bias"}

"""EWCHook on real Runners, against the same descent in numpy."""

import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import torch
from fixtures import ewc
from fixtures.counting import tiny_config, write_shanghaitech
from fixtures.ewc import (
    LR,
    STRENGTH,
    Awkward,
    Line,
    awkward_snapshot,
    descend,
    hand_snapshot,
    line_runner,
    weights_of,
)
from torch import nn

from mmdgcl.apis.runs import train
from mmdgcl.continual.snapshot import Snapshot
from mmdgcl.engine.hooks import EWCHook
from mmdgcl.errors import InputError


@pytest.fixture
def hook(tmp_path):
    hand_snapshot().save(tmp_path / "old.safetensors")
    return dict(snapshot=str(tmp_path / "old.safetensors"), strength=STRENGTH)


def trained(*args, **kwargs):
    runner = line_runner(*args, **kwargs)
    runner.train()
    return runner


def logged(runner, name="loss_ewc"):
    return runner.message_hub.get_scalar(f"train/{name}").data[0]


def test_the_penalty_is_trained_on_and_logged(tmp_path, hook):
    runner = trained(tmp_path, hook)
    weights, penalties = descend()
    assert np.abs(weights - descend(strength=0)[0]).min() > 0.1
    assert weights_of(runner) == pytest.approx(weights, abs=1e-5)
    assert logged(runner) == pytest.approx(penalties, rel=1e-4)
    assert logged(runner, "loss") == pytest.approx(logged(runner, "loss_fit") + penalties, rel=1e-4)
    assert "loss_ewc" not in runner.model(torch.ones(1, 2), torch.ones(1), mode="loss")


def test_accumulation_counts_the_penalty_once_a_step(tmp_path, hook):
    runner = trained(tmp_path, hook, batch=1, wrapper=dict(accumulative_counts=4))
    assert weights_of(runner) == pytest.approx(descend()[0], abs=1e-5)


def test_clipping_takes_in_the_penalty(tmp_path, hook):
    runner = trained(tmp_path, hook, wrapper=dict(clip_grad=dict(max_norm=3)))
    assert weights_of(runner) == pytest.approx(descend(max_norm=3)[0], abs=1e-5)


def test_under_mixed_precision_the_penalty_stays_in_float32(tmp_path, hook):
    amp = dict(type="mmdgcl.AutocastOptimWrapper", dtype="bfloat16")
    runner = trained(tmp_path, hook, wrapper=amp)
    assert 1e-5 < np.abs(weights_of(runner) - descend()[0]).max() < 0.01
    before_last = torch.load(tmp_path / "epoch_5.pth")["state_dict"]["line.weight"].numpy()[0]
    exact = STRENGTH / 2 * ewc.STIFFNESS @ (before_last - 1) ** 2
    assert logged(runner)[-1] == pytest.approx(exact, rel=1e-6)


def test_a_resumed_run_keeps_the_old_anchor_and_refuses_another(tmp_path, hook):
    trained(tmp_path, hook, epochs=3)
    resumed = trained(tmp_path, hook, resume=True)
    assert weights_of(resumed) == pytest.approx(descend()[0], abs=1e-5)
    assert len(logged(resumed)) == 3
    hand_snapshot("fisher").save(hook["snapshot"])
    with pytest.raises(InputError, match="was not trained with it"):
        trained(tmp_path, hook, epochs=7, resume=True)


def test_two_processes_give_the_same_penalty_and_importance_as_one(tmp_path, hook):
    launch = [sys.executable, "-m", "torch.distributed.run", "--nproc-per-node=2"]
    local = ["--rdzv-backend=c10d", "--rdzv-endpoint=127.0.0.1:0", "--local-addr=127.0.0.1"]
    subprocess.run([*launch, *local, ewc.__file__, tmp_path], check=True, timeout=600)
    alone = awkward_snapshot()
    for rank in range(2):
        assert np.load(tmp_path / f"weights{rank}.npy") == pytest.approx(descend()[0], abs=1e-5)
        together = Snapshot.load(tmp_path / f"awkward{rank}.safetensors")
        torch.testing.assert_close(together.importance, alone.importance)
        assert together.curvature == pytest.approx(alone.curvature)
        for side in ("inputs", "outputs"):
            found, expected = (getattr(each, side)["line.weight"] for each in (together, alone))
            torch.testing.assert_close(found.values, expected.values)
        for method, expected in ewc.moment_results().items():
            assert np.load(tmp_path / f"{method}{rank}.npy") == pytest.approx(expected, abs=3e-3)


@pytest.mark.parametrize(
    ("optimizer", "scheduler"),
    [
        (dict(type="SGD", lr=LR, momentum=0.9), None),
        (dict(type="AdamW", lr=LR), None),
        # The rate rises to 25 times its first value.
        (dict(type="SGD", lr=LR), dict(type="OneCycleLR", eta_max=LR, by_epoch=False)),
    ],
)
def test_no_lambda_diverges(tmp_path, hook, optimizer, scheduler):
    options = dict(wrapper=dict(optimizer=optimizer), param_scheduler=scheduler)
    points = ewc.NEW * 60
    runner = trained(tmp_path, hook | dict(strength=1e300), epochs=1, points=points, **options)
    assert np.abs(weights_of(runner) - 1).max() < 0.2


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({}, "would do nothing"),
        (dict(snapshot="a", strength=0), "cannot affect training"),
        (dict(snapshot="a", strength=1e-6), "another scale"),
        (dict(snapshot="a", strength=float("nan")), "must be a number"),
        (dict(save_to="a", estimator="si"), "no estimator"),
        (dict(save_to="a", max_images=0), "at least 1"),
    ],
)
def test_settings_that_would_leave_no_penalty_are_refused(options, message):
    with pytest.raises(InputError, match=message):
        EWCHook(**options)


def with_new_head():
    model = Line()
    model.head = nn.Linear(1, 1)
    return model


class Bypassing(Line):
    def _run_forward(self, data, mode):
        return self.forward(**data, mode=mode)


@pytest.mark.parametrize(
    ("model", "options", "message"),
    [
        (with_new_head, {}, "lacks head.weight, head.bias"),
        (lambda: Line((1.0, 2.0)), {}, "taken from other weights"),
        (Line, dict(exclude="line"), "would do nothing"),
        (Line, dict(exclude="lime"), "starts with lime"),
        (Bypassing, {}, "ran without loss_ewc"),
    ],
)
def test_the_penalty_cannot_be_silently_absent(tmp_path, hook, model, options, message):
    with pytest.raises(InputError, match=message):
        trained(tmp_path, hook | options, model=model())


def test_new_layers_can_be_left_free(tmp_path, hook):
    runner = trained(tmp_path, hook | dict(exclude=["head."]), model=with_new_head())
    assert weights_of(runner) == pytest.approx(descend()[0], abs=1e-5)


def test_a_penalty_without_effect_is_reported(tmp_path, hook):
    def warned(runner):
        return "too small to affect" in Path(runner.logger.log_file).read_text()

    assert not warned(trained(tmp_path / "sound", hook))
    replace(hand_snapshot(), curvature=1e-9).save(hook["snapshot"])
    assert warned(trained(tmp_path / "weak", hook))


@pytest.mark.parametrize("freeze", [True, False])
def test_running_statistics_are_kept(tmp_path, freeze):
    awkward_snapshot().save(tmp_path / "old.safetensors")
    hook = dict(snapshot=str(tmp_path / "old.safetensors"), freeze_norm=freeze)
    norm = trained(tmp_path, hook, epochs=2, model=Awkward()).model.norm
    assert (norm.running_mean.tolist() == [0, 0]) == freeze


def test_a_snapshot_at_the_end_of_training_keeps_an_earlier_one(tmp_path, hook):
    runner = trained(tmp_path, hook | dict(save_to="old.safetensors"))
    anchors = [Snapshot.load(p).anchors["line.weight"] for p in sorted(tmp_path.glob("*old.*"))]
    assert [anchor[0].tolist() for anchor in anchors] == [[1, 1], weights_of(runner).tolist()]


def test_the_same_hook_serves_the_counter(tmp_path):
    write_shanghaitech(tmp_path, "train", 4)
    unscored = dict.fromkeys(["val_cfg", "val_dataloader", "val_evaluator"])
    common = {**unscored, "default_hooks.checkpoint.save_best": None}
    first = {"default_hooks.ewc": dict(type="EWCHook", save_to="old.safetensors", max_images=2)}
    train(tiny_config(tmp_path, tmp_path / "old", common | first))
    second = {
        "default_hooks.ewc": dict(type="EWCHook", snapshot=str(tmp_path / "old/old.safetensors")),
        "load_from": str(tmp_path / "old/epoch_2.pth"),
    }
    penalties = logged(train(tiny_config(tmp_path, tmp_path / "new", common | second)))
    assert penalties[0] == 0 < penalties[-1]

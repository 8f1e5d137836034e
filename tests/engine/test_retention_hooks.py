"""Replay, distillation, averaging, MAS, L2 and online EWC, on real Runners and against numpy."""

import numpy as np
import pytest
import torch
from fixtures.counting import tiny_config, write_shanghaitech
from fixtures.ewc import (
    LR,
    MOMENTUM,
    NEW,
    OLD,
    STIFFNESS,
    Line,
    Points,
    descend,
    hand_snapshot,
    line_runner,
    weights_of,
)
from torch.utils.data import DataLoader

from mmdgcl.apis.runs import train
from mmdgcl.continual.importance_pass import take_snapshot
from mmdgcl.continual.snapshot import Snapshot
from mmdgcl.engine.hooks import AverageHook, DistillHook, EWCHook, ReplayHook
from mmdgcl.errors import InputError

X, Y = (np.array(column, float) for column in zip(*NEW, strict=True))
# On the new points at weights (1, 1) the errors are -2, 3, 1, -7, and the gradient of log L is
# 2 x / error. The curvature is the mean loss times that gradient's mean squared length.
NEW_CURVATURE = (4 + 9 + 1 + 49) / 4 * (4 / 4 + 4 / 9 + 8 / 1 + 20 / 49) / 4


@pytest.fixture
def tune(tmp_path):
    torch.save(Line().state_dict(), tmp_path / "old.pth")

    def tune(hook=None, epochs=6, folder="run", resume=False, **hooks):
        options = dict(load_from=str(tmp_path / "old.pth"), resume=resume)
        runner = line_runner(tmp_path / folder, hook, epochs, hooks=hooks, **options)
        runner.train()
        return runner

    return tune


def test_mas_equals_the_case_worked_by_hand_whatever_the_labels():
    # The outputs are 1 and 3, so the gradients of their squares are (2, 0) and (6, 12).
    unlabelled = Points([(x, "nan") for x, _ in OLD])
    snapshot = take_snapshot(Line(), DataLoader(unlabelled), "mas")
    assert snapshot.importance["line.weight"].tolist() == [[4, 6]]


# On the new points the outputs are 1, 1, 2, 1, so MAS is (10, 8) / 4.
@pytest.mark.parametrize(("estimator", "shape"), [("uniform", (9, 9)), ("mas", (10, 8))])
def test_a_penalty_from_weights_alone_survives_a_resume(tune, estimator, shape):
    hook = dict(from_weights=True, estimator=estimator, strength=0.5)
    tune(hook, epochs=3)
    expected, _ = descend(stiffness=NEW_CURVATURE * np.array(shape) / 18)
    assert weights_of(tune(hook, resume=True)) == pytest.approx(expected, abs=1e-5)


def test_a_snapshot_by_mas_takes_its_scale_from_the_new_images(tune, tmp_path):
    hand_snapshot("mas").save(tmp_path / "mas.safetensors")
    runner = tune(dict(snapshot=str(tmp_path / "mas.safetensors"), strength=0.5))
    expected, _ = descend(stiffness=NEW_CURVATURE * np.array([0.4, 0.6]))
    assert weights_of(runner) == pytest.approx(expected, abs=1e-5)


def test_online_ewc_adds_up_stiffness_in_a_file_of_the_same_size(tune, tmp_path):
    first, second = tmp_path / "first.safetensors", tmp_path / "run/second.safetensors"
    hand_snapshot().save(first)
    runner = tune(dict(snapshot=str(first), strength=0.5, save_to=second.name, decay=0.25))
    errors = X @ weights_of(runner) - Y
    own = np.mean(errors**2) * np.mean((2 * X / errors[:, None]) ** 2, axis=0)
    both = Snapshot.load(second)
    stiffness = both.scale() * both.importance["line.weight"][0].numpy()
    assert stiffness == pytest.approx(own + 0.25 * STIFFNESS, rel=1e-4)
    assert both.anchors["line.weight"][0].tolist() == weights_of(runner).tolist()
    assert (both.images, second.stat().st_size) == (6, pytest.approx(first.stat().st_size, abs=24))
    with pytest.raises(InputError, match="same estimator"):
        tune(dict(snapshot=str(first), save_to="x", estimator="mas"))


def test_distillation_follows_the_same_descent_in_numpy(tune):
    weights, velocity, old = np.ones(2), np.zeros(2), X.sum(1)
    for _ in range(6):
        new = X @ weights
        pull = 3 * np.mean((new - Y) ** 2) * 2 * X.T @ (new - old) / (new @ new + old @ old)
        velocity = MOMENTUM * velocity + 2 * X.T @ (new - Y) / 4 + pull
        weights = weights - LR * velocity
    hook = dict(type="DistillHook", strength=3)
    tune(epochs=3, distill=hook)
    assert np.abs(weights - descend(strength=0)[0]).min() > 0.1
    assert weights_of(tune(resume=True, distill=hook)) == pytest.approx(weights, abs=1e-5)


def test_every_checkpoint_is_the_average_and_training_is_not(tune, tmp_path):
    hook = dict(type="AverageHook", share=0.25)
    tune(epochs=3, average=hook)
    runner = tune(resume=True, average=hook)
    for steps in (2, 6):
        expected = 0.25 + 0.75 * descend(steps, strength=0)[0]
        saved = torch.load(tmp_path / f"run/epoch_{steps}.pth")["state_dict"]["line.weight"]
        assert saved[0].numpy() == pytest.approx(expected, abs=1e-5)
    assert weights_of(runner) == pytest.approx(expected, abs=1e-5)


def test_averaging_by_importance_keeps_more_of_the_important_weight(tune, tmp_path):
    hand_snapshot().save(tmp_path / "old.safetensors")
    hook = dict(type="AverageHook", share=0.5, snapshot=str(tmp_path / "old.safetensors"))
    # The importances are 2.5, which is the lower median, and 8.
    shares = np.array([0.5, 8 / 10.5])
    expected = shares + (1 - shares) * descend(strength=0)[0]
    assert weights_of(tune(average=hook)) == pytest.approx(expected, abs=1e-5)
    torch.save(Line((2.0, 1.0)).state_dict(), tmp_path / "old.pth")
    with pytest.raises(InputError, match="from other weights"):
        tune(average=hook)


def test_replay_is_training_on_the_memory_too(tune, tmp_path):
    runner = tune(replay=ReplayHook(Points(OLD), ratio=0.5))
    assert weights_of(runner) == pytest.approx(descend(strength=0, points=NEW + OLD)[0], abs=1e-5)


def test_replay_with_ewc_uses_only_the_images_that_it_lists(tune, tmp_path):
    hand_snapshot().save(tmp_path / "old.safetensors")
    ewc = dict(snapshot=str(tmp_path / "old.safetensors"), strength=0.5)
    runner = tune(ewc, replay=ReplayHook(Points(OLD), size=1))
    [kept] = [p for p in OLD if f"{p}\n" == (tmp_path / "run/replay_memory.txt").read_text()]
    assert weights_of(runner) == pytest.approx(descend(points=[*NEW, kept, kept])[0], abs=1e-5)


@pytest.mark.parametrize(
    ("kind", "options", "message"),
    [
        (ReplayHook, {}, "no old images"),
        (ReplayHook, dict(old_data=["a", "b"], size=1), "one image for each"),
        (ReplayHook, dict(old_data="a", ratio=0), "above 0"),
        (AverageHook, dict(share=1), "under 1"),
        (DistillHook, dict(strength=float("nan")), "above 0"),
        (EWCHook, dict(from_weights=True), "'uniform' or 'mas'"),
        (EWCHook, dict(save_to="a", decay=2), "at most 1"),
    ],
)
def test_wrong_settings_are_refused(kind, options, message):
    with pytest.raises(InputError, match=message):
        kind(**options)


def test_the_old_weights_are_required(tmp_path):
    with pytest.raises(InputError, match="set `load_from`"):
        line_runner(tmp_path, None, hooks=dict(distill=DistillHook())).train()


def test_the_average_is_of_an_ema_where_there_is_one(tune, tmp_path):
    hooks = dict(
        average=dict(type="AverageHook", share=0.25), ema=dict(type="EMAHook", momentum=0.5)
    )
    tune(epochs=3, **hooks)
    runner = tune(resume=True, **hooks)
    runner.save_checkpoint(runner.work_dir, "final.pth", save_optimizer=False)
    ema = descend(1, strength=0)[0]
    for steps in range(2, 7):
        ema = (ema + descend(steps, strength=0)[0]) / 2
    for name in ("epoch_6.pth", "final.pth"):
        saved = torch.load(tmp_path / "run" / name)["state_dict"]["line.weight"]
        assert saved[0].numpy() == pytest.approx(0.25 + 0.75 * ema, abs=1e-5)


def test_all_at_once_on_a_counter_keep_its_statistics_and_score_what_is_saved(tmp_path):
    write_shanghaitech(tmp_path, "train", 4)
    write_shanghaitech(tmp_path / "earlier", "train", 3)
    short = {"train_cfg.max_epochs": 1, "log_level": "WARNING"}
    old = train(tiny_config(tmp_path, tmp_path / "old", short)).model.state_dict()
    hooks = dict(
        distill=dict(type="DistillHook"),
        ewc=dict(type="EWCHook", from_weights=True, estimator="mas"),
        replay=dict(type="ReplayHook", old_data=str(tmp_path / "earlier/ShanghaiTech"), size=2),
        average=dict(type="AverageHook", share=0.5),
    )
    options = {"default_hooks": hooks, "load_from": str(tmp_path / "old/epoch_1.pth")}
    runner = train(tiny_config(tmp_path, tmp_path / "new", options))
    scalars = runner.message_hub.log_scalars
    assert scalars["train/loss_ewc"].current() > 0 < scalars["train/loss_distill"].current()
    assert (tmp_path / "new/replay_memory.txt").read_text().count("earlier") == 2
    saved = torch.load(tmp_path / "new/epoch_2.pth")["state_dict"]
    torch.testing.assert_close(saved, runner.model.state_dict())
    assert all(torch.equal(saved[name], old[name]) for name in old if "running_" in name)
    during = scalars["val/sha/mae"].current()
    assert runner.val_loop.run()["sha/mae"] == pytest.approx(during, rel=1e-5)

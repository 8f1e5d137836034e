"""Resuming under a config that has changed."""

import json
import math
import shutil

import pytest
import torch
from fixtures.counting import tiny_config, write_shanghaitech
from mmengine.hooks import Hook

from mmdgcl.engine.runner import build_runner
from mmdgcl.errors import InputError

OPTIONS = {
    "param_scheduler": [dict(type="CosineAnnealingLR", by_epoch=False)],
    "default_hooks.visualization": None,
    "log_level": "WARNING",
}


class Rates(Hook):
    def __init__(self):
        self.seen = []

    def before_train_iter(self, runner, **_):
        self.seen.append(runner.optim_wrapper.optimizer.param_groups[0]["lr"])


@pytest.fixture(scope="module")
def first(tmp_path_factory):
    """Two epochs of one step each, with a best score that nothing can beat."""
    root = tmp_path_factory.mktemp("resume")
    write_shanghaitech(root, "train", 5)
    build_runner(tiny_config(root, root / "run", OPTIONS)).train()
    checkpoint = torch.load(root / "run/epoch_2.pth", weights_only=True)
    checkpoint["message_hub"]["runtime_info"]["best_score"] = -1.0
    torch.save(checkpoint, root / "run/epoch_2.pth")
    return root


def resumed(first, folder, options, data=None):
    run = folder / "run"
    if not run.exists():
        shutil.copytree(first / "run", run)
    options = OPTIONS | {"resume": True, "train_cfg.max_epochs": 3} | options
    runner = build_runner(tiny_config(data or first, run, options))
    runner.register_hook(rates := Rates())
    runner.train()
    return rates.seen


def test_more_epochs_and_a_new_rate_give_the_new_configs_schedule(first, tmp_path):
    rates = resumed(first, tmp_path, {"train_cfg.max_epochs": 4, "optim_wrapper.optimizer.lr": 0.5})
    assert rates == pytest.approx([0.5 * (1 + math.cos(math.pi * n / 4)) / 2 for n in (2, 3)])


def test_steps_by_epoch_are_replayed_too(first, tmp_path):
    schedule = [dict(type="MultiStepLR", milestones=[1, 3], gamma=0.1)]
    rates = resumed(first, tmp_path, {"param_scheduler": schedule, "train_cfg.max_epochs": 4})
    assert rates == pytest.approx([1e-4, 1e-5])


def test_another_optimizer_is_refused_and_load_from_works(first, tmp_path):
    sgd = {"optim_wrapper.optimizer": dict(_delete_=True, type="SGD", lr=0.01)}
    with pytest.raises(InputError, match="load_from=FILE"):
        resumed(first, tmp_path, sgd)
    anew = {"resume": False, "load_from": str(first / "run/epoch_2.pth"), "train_cfg.max_epochs": 1}
    assert resumed(first, tmp_path, sgd | anew) == [0.01]


def test_the_best_score_holds_for_the_same_images_in_another_folder(first, tmp_path):
    shutil.copytree(first / "ShanghaiTech", tmp_path / "moved/ShanghaiTech")
    resumed(first, tmp_path, {}, tmp_path / "moved")
    assert [p.name for p in tmp_path.glob("run/best*")] == [p.name for p in first.glob("run/best*")]


@pytest.mark.parametrize("has_digests", [True, False])
def test_the_best_score_starts_anew_on_another_validation_set(first, tmp_path, has_digests):
    run = shutil.copytree(first / "run", tmp_path / "run")
    if not has_digests:
        checkpoint = torch.load(run / "epoch_2.pth", weights_only=True)
        del checkpoint["meta"]["mmdgcl_validation"]
        torch.save(checkpoint, run / "epoch_2.pth")
    resumed(first, tmp_path, {"holdout.fraction": 0.4, "train_dataloader.total_batch_size": 2})
    info = torch.load(run / "epoch_3.pth", weights_only=True)["message_hub"]["runtime_info"]
    assert 0 <= info["best_score"] <= json.loads((run / "metrics.json").read_text())["sha/mae"]
    assert len(list(run.glob("best_*"))) == len(list(run.glob("before_*/best_*"))) == 1

"""Distillation and MAS on MMDetection's detectors."""

import copy

import pytest
import torch
from fixtures.detector import retinanet, tiny_continual

from mmdgcl import compat
from mmdgcl.apis.runs import train
from mmdgcl.continual.importance_pass import take_snapshot
from mmdgcl.experiments.continual.plan import Plan
from mmdgcl.registry import MODELS


@pytest.mark.parametrize("one_stage", [False, True])
def test_distillation_starts_at_zero_and_mas_reaches_every_layer(tmp_path, one_stage):
    compat.install()
    cfg = Plan.from_config(tiny_continual(tmp_path)).method_config("plain", 0)
    cfg.model = retinanet(1) if one_stage else cfg.model
    torch.save(MODELS.build(copy.deepcopy(cfg.model)).state_dict(), tmp_path / "old.pth")
    hooks = dict(
        distill=dict(type="DistillHook"),
        replay=dict(type="ReplayHook", old_data=str(tmp_path / "day")),
    )
    unscored = dict.fromkeys(["val_cfg", "val_dataloader", "val_evaluator"])
    cfg.merge_from_dict(dict(unscored, default_hooks=hooks, load_from=str(tmp_path / "old.pth")))
    runner = train(cfg)
    first, second = runner.message_hub.get_scalar("train/loss_distill").data[0]
    assert first == 0 < second
    importance = take_snapshot(runner.model, runner.train_dataloader, "mas", 1).importance
    heads = [tensor for name, tensor in importance.items() if "head" in name]
    assert heads and all(tensor.any() for tensor in heads)

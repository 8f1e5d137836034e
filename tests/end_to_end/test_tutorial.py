"""Writes the files of docs/extending.md, and runs its commands."""

import json
import re
import runpy
import shlex
from pathlib import Path

import mmengine
import pytest
from fixtures.counting import ROOT, write_scene, write_shanghaitech
from fixtures.detector import write_domain

from mmdgcl.checkpoint.models import load_model
from mmdgcl.cli.main import main
from mmdgcl.engine.config import load_config

PAGE = (ROOT / "docs/extending.md").read_text()
COMMANDS = [shlex.split(line) for line in re.findall(r"^mmdgcl (.*)", PAGE, re.M)]
COUNTER = {
    "model.backbone.name": "test_resnet",
    "model.backbone.pretrained": False,
    "model.data_preprocessor.size_range": (32, 128),
    "train_dataloader.total_batch_size": 2,
    "train_dataloader.batch_sampler.steps": 1,
    "train_dataloader.dataset.pipeline.1.size": 32,
    "default_hooks.checkpoint.interval": 20,
    "train_cfg.val_interval": 20,
}
DETECTOR = {
    "model.backbone.init_cfg": None,
    "model.backbone.base_channels": 4,
    "model.backbone.stem_channels": 4,
    "model.neck.in_channels": [4, 8, 16, 32],
    "model.neck.out_channels": 8,
    "model.bbox_head.in_channels": 8,
    "model.bbox_head.feat_channels": 8,
    "model.bbox_head.stacked_convs": 1,
    "train_dataloader.dataset.indices": 2,
    "train_dataloader.dataset.pipeline.2.scale": (128, 96),
    "val_dataloader.dataset.pipeline.1.scale": (128, 96),
    "train_dataloader.num_workers": 0,
    "val_dataloader.num_workers": 0,
    "train_dataloader.persistent_workers": False,
    "val_dataloader.persistent_workers": False,
    "default_hooks.checkpoint.interval": 12,
    "train_cfg.val_interval": 12,
}


@pytest.fixture
def project(tmp_path, monkeypatch):
    for code, name in re.findall(r"```python\n(# (\S+\.py)\n.*?)```", PAGE, re.S):
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_text(code)
    monkeypatch.chdir(tmp_path)
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setenv("MMDGCL_DATA", str(tmp_path))
    return tmp_path


def run_commands(word, options):
    commands = [command for command in COMMANDS if word in command[1]]
    assert len(commands) == 2
    for command in commands:
        assert main([*command, "--cfg-options", *(f"{k}={v}" for k, v in options.items())]) == 0


def test_a_head_from_ones_own_package(project, capsys):
    write_shanghaitech(project, "train", 3)
    write_shanghaitech(project, "test", 1)
    write_scene(project / "photo.jpg", 0, 5)
    run_commands("dilated", COUNTER)
    assert "sha/mae" in json.loads(Path("work_dirs/dilated/metrics.json").read_text())
    capsys.readouterr()
    counted = runpy.run_path("count.py")
    assert float(capsys.readouterr().out) == counted["result"].count
    head = load_model("work_dirs/dilated/epoch_20.pth")[0].density_head
    assert head.hidden.dilation == (3, 3)


def test_a_stock_detector_gains_the_hook_and_the_metric(project):
    write_domain(project / "old", 250)
    write_domain(project / "new", 10)
    for labels in project.glob("*/*.json"):
        labels.write_text(labels.read_text().replace('"bbox"', '"area": 1440, "bbox"'))
    run_commands("retinanet", DETECTOR)
    assert "reasonable" in json.loads(Path("work_dirs/retinanet_new/metrics.json").read_text())
    (log,) = Path("work_dirs/retinanet_new").glob("*/*.log")
    assert "loss_ewc: " in log.read_text()

    cfg = load_config("my_project/retinanet_new.py", DETECTOR | {"train_cfg.max_epochs": 2})
    cfg.work_dir = cfg.experiment_name = "stock"
    runner = mmengine.runner.Runner.from_cfg(cfg)
    runner.train()
    assert runner.message_hub.get_scalar("train/loss_ewc").current() > 0
    assert "reasonable" in runner.val()

"""Mistyped commands, flags, configs and `--cfg-options` keys, and broken installations."""

import re
import sys

import pytest

from mmdgcl.cli.main import main, remedy, report
from mmdgcl.engine.config import load_config
from mmdgcl.errors import InputError

COUNTER, DETECTOR, CONTINUAL = "mpcount/vgg16_sha", "ewc/r50_citypersons", "ewc/small"
EWC = "continual.methods.ewc.default_hooks.ewc"


@pytest.mark.parametrize(
    ("arguments", "meant"),
    [
        ("trian x", "train"),
        ("train x --workdir y", "--work-dir"),
        ("count a --overly", "--overlay"),
    ],
)
def test_a_mistyped_command_or_flag(capsys, arguments, meant):
    with pytest.raises(SystemExit, match="2"):
        main(arguments.split())
    assert f"Did you mean {meant}?" in capsys.readouterr().err


@pytest.mark.parametrize("name", ["mpcont/vgg16_sha", "vgg16_sha", "configs/mpcount/vg16_sha.py"])
def test_a_mistyped_config(capsys, name):
    assert main(["train", name]) == 1
    assert f"Did you mean {COUNTER}?" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("config", "key", "meant"),
    [
        (COUNTER, "train_cfg.max_epoch", "train_cfg.max_epochs"),
        (COUNTER, "max_epochs", "train_cfg.max_epochs"),
        (COUNTER, "trian_cfg.max_epochs", "train_cfg.max_epochs"),
        (COUNTER, "loadfrom", "load_from"),
        (COUNTER, "model.backbone.pretraind", "model.backbone.pretrained"),
        (COUNTER, "model.hallo", "model.halo"),
        (COUNTER, "optim_wrapper.optimizer.betsa", "optim_wrapper.optimizer.betas"),
        (COUNTER, "train_dataloader.batchsize", "train_dataloader.batch_size"),
        (COUNTER, "train_dataloader.dataset.pipeline.2.sise", "pipeline.2.size"),
        (COUNTER, "test_dataloader.domains.shbb", "test_dataloader.domains.shb"),
        (COUNTER, "default_hooks.checkpoint.intervall", "default_hooks.checkpoint.interval"),
        (COUNTER, "default_hooks.checkpont.interval", "default_hooks.checkpoint"),
        (COUNTER, "shanghaitech.data_root", "train_dataloader.dataset.data_root"),
        (DETECTOR, "model.test_cfg.rcnn.score_thresh", "model.test_cfg.rcnn.score_thr"),
        (DETECTOR, "model.roi_head.bbox_head.num_class", "bbox_head.num_classes"),
        (DETECTOR, "total_batch_size", "train_dataloader.total_batch_size"),
        (CONTINUAL, "lr", "optim_wrapper.optimizer.lr"),
        (CONTINUAL, f"{EWC}.strenght", "ewc.strength"),
        (CONTINUAL, "continual.finetune.optim_wraper.optimizer.lr", "optim_wrapper.optimizer.lr"),
        (CONTINUAL, "continual.metric", "continual.metrics"),
    ],
)
def test_a_key_that_would_be_ignored_gets_a_suggestion(config, key, meant):
    with pytest.raises(InputError, match=rf"Did you mean .*{re.escape(meant)}( or |\?)"):
        load_config(config, {key: 1}, check=True)


@pytest.mark.parametrize(
    ("config", "options"),
    [
        (
            COUNTER,
            {
                "model.tile": 1024,
                "model.memory": None,
                "compile": True,
                "randomness.deterministic": True,
                "train_cfg.val_begin": 2,
                "train_dataloader.batch_size": 2,
                "train_dataloader.batch_sampler.steps": 2,
                "test_dataloader.domains.shb.indices": 10,
                "test_dataloader.domains.shb.holdout.part": "val",
                "test_evaluator.bands": [100],
                "test_cfg.precision": "bf16",
                "optim_wrapper.dtype": "bfloat16",
                "optim_wrapper.optimizer.type": "SGD",
                "optim_wrapper.optimizer.momentum": 0.9,
                "param_scheduler.0.end": 3,
                "default_hooks.ewc.type": "EWCHook",
                "default_hooks.ewc.snapshot": "a.safetensors",
                "default_hooks.timer": None,
            },
        ),
        (DETECTOR, {"model.backbone.with_cp": True, "model.test_cfg.rcnn.score_thr": 0.1}),
        (
            CONTINUAL,
            {
                f"{EWC}.strength": 10,
                "continual.seeds": [0, 1],
                "continual.finetune.optim_wrapper.optimizer.lr": 0.1,
                "continual.methods.slow.optim_wrapper.optimizer.lr": 0.1,
            },
        ),
    ],
)
def test_right_keys_pass_though_the_config_lacks_them(config, options, caplog):
    load_config(config, options, check=True)
    assert "--cfg-options" not in caplog.text


def test_a_key_that_cannot_be_checked_is_not_passed_in_silence(caplog):
    load_config(DETECTOR, {"model.test_cfg.rcnn.anything": 1}, check=True)
    assert "had no 'anything'" in caplog.text


@pytest.mark.parametrize("key", ["param_scheduler.5.end", "param_scheduler.end", "sync_bn.x"])
def test_a_key_that_leads_nowhere(key):
    with pytest.raises(InputError, match=key):
        load_config(COUNTER, {key: 1})


@pytest.mark.parametrize(
    ("key", "value", "message"),
    [
        ("model.neck.type", "MPCountDecodr", "Did you mean MPCountDecoder"),
        ("train_cfg.max_epochs", "ten", "give a number"),
    ],
)
def test_a_mistyped_value(key, value, message):
    with pytest.raises(InputError, match=message):
        load_config(COUNTER, {key: value}, check=True)


def test_a_mistyped_base(tmp_path):
    (tmp_path / "mine.py").write_text('_base_ = "mmdgcl::mpcount/vgg16_shaa.py"')
    with pytest.raises(InputError, match=f"Did you mean {COUNTER}"):
        load_config(tmp_path / "mine.py")


def test_a_missing_extra_gives_its_command(monkeypatch, capsys, tmp_path):
    monkeypatch.setitem(sys.modules, "onnx", None)
    assert main(["export", str(tmp_path / "a.onnx")]) == 1
    assert "-m pip install onnx onnxruntime onnxscript\n" in capsys.readouterr().err


def test_a_missing_libgl_gives_its_command():
    error = ImportError("libGL.so.1: cannot open shared object file: No such file or directory")
    assert re.search(r"pip install .* opencv-python-headless(==[\d.]+)?$", remedy(error))
    assert remedy(ImportError("No module named 'mine'", name="mine")) is None


def test_an_error_in_a_loaders_worker_is_one_line(capsys):
    from torch.utils.data import DataLoader

    def refuse(_):
        raise InputError("a.jpg: damaged; copy it again")

    with pytest.raises(InputError) as raised:
        list(DataLoader([0], num_workers=1, collate_fn=refuse, multiprocessing_context="fork"))
    report(raised.value)
    assert capsys.readouterr().err == "mmdgcl: error: a.jpg: damaged; copy it again\n"

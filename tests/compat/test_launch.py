"""Machines and launchers that are simulated, and spawned loader workers."""

import os
import subprocess
import sys

import pytest
import torch
from fixtures.counting import tiny_config, write_shanghaitech
from fixtures.detector import write_domain
from mmengine.device import get_device
from mmengine.device import utils as devices

from mmdgcl.apis import runs
from mmdgcl.compat import launch
from mmdgcl.engine.config import load_config
from mmdgcl.engine.runner import build_runner
from mmdgcl.errors import InputError

pytestmark = pytest.mark.skipif(torch.cuda.is_available(), reason="simulates other machines")


@pytest.mark.parametrize("seen_by", ["torch", "the driver"])
def test_a_gpu_that_torch_cannot_use_stops_training(tmp_path, monkeypatch, seen_by):
    monkeypatch.delenv("CUDA_VISIBLE_DEVICES", raising=False)
    if seen_by == "torch":
        monkeypatch.setattr(torch.cuda, "device_count", lambda: 2)
    else:
        (tmp_path / "nvidia-smi").write_text("#!/bin/sh\necho 'GPU 0: A100'\n")
        (tmp_path / "nvidia-smi").chmod(0o755)
        monkeypatch.setenv("PATH", f"{tmp_path}:{os.environ['PATH']}")
    monkeypatch.setenv("RANK", "0")
    for start in (
        lambda: launch.init_process_group("pytorch"),
        lambda: runs.train(tiny_config("data", "unused")),
    ):
        with pytest.raises(InputError, match=r"cannot use.*CUDA_VISIBLE_DEVICES=-1"):
            start()
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "-1")
    launch.require_usable_gpus()


def test_a_mac_trains_on_its_cpu(tmp_path, monkeypatch):
    monkeypatch.setattr(devices, "DEVICE", "mps")
    launch.choose_device(allow_mps=True)
    assert get_device() == "mps"
    write_shanghaitech(tmp_path, "train", 5)
    assert next(build_runner(tiny_config(tmp_path, tmp_path)).model.parameters()).is_cpu


def test_mpi_gives_each_process_its_own_gpu(monkeypatch):
    ranks = {"LOCAL_RANK": "1", "RANK": "1", "SIZE": "2", "LOCAL_SIZE": "2"}
    monkeypatch.setattr(os, "environ", {f"OMPI_COMM_WORLD_{k}": v for k, v in ranks.items()})
    started = []
    monkeypatch.setattr(torch.distributed, "init_process_group", lambda **how: started.append(how))
    monkeypatch.setattr(torch.multiprocessing, "set_start_method", lambda method: None)
    launch.init_process_group("mpi")
    assert os.environ["LOCAL_RANK"] == "1" and started == [{"backend": "gloo"}]


def python(code, *args, **env):
    command = [sys.executable, "-c", code, *map(str, args)]
    return subprocess.run(command, env=os.environ | env, capture_output=True, text=True)


def test_a_spawned_worker_loads_mmdetections_own_data_set(tmp_path):
    cfg = load_config("mmdet::retinanet/retinanet_r18_fpn_1x_coco", {"work_dir": str(tmp_path)})
    cfg.update(log_level="ERROR", env_cfg={})
    cfg.train_dataloader.update(num_workers=1, persistent_workers=False)
    cfg.train_dataloader.multiprocessing_context = "spawn"
    labels = write_domain(tmp_path / "day", 250) / "train.json"
    labels.write_text(labels.read_text().replace('"bbox"', '"area": 1440, "bbox"'))
    cfg.train_dataloader.dataset.update(
        data_root=str(labels.parent),
        ann_file="train.json",
        data_prefix=dict(img="images"),
    )
    assert sum(len(batch["inputs"]) for batch in build_runner(cfg).train_dataloader) == 4


def test_an_mmcv_that_mmdetection_rejects_gives_one_line(tmp_path):
    done = python(
        "import sys, mmcv; mmcv.__version__ = '2.2.0'; from mmdgcl.cli.main import main;"
        "sys.exit(main(['flops', 'ewc/small']))"
    )
    assert done.returncode == 1 and "Traceback" not in done.stderr
    assert "MMCV==2.2.0" in done.stderr and "pip install 'mmcv-lite>=2.1,<2.2'" in done.stderr

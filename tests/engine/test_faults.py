"""Kills, full disks and second jobs, on a real Runner."""

import errno
import json
import multiprocessing
import os
import shutil
import signal
from concurrent.futures import ThreadPoolExecutor

import pytest
import torch
from fixtures.counting import tiny_config, tiny_counter, write_shanghaitech
from fixtures.fault import failing_write, train_until_killed
from mmengine.fileio import LocalBackend
from torch import nn

from mmdgcl.apis import runs
from mmdgcl.cli.main import main
from mmdgcl.engine import work_dir
from mmdgcl.engine.config import load_config
from mmdgcl.engine.runner import synchronise_norms
from mmdgcl.errors import InputError

OPTIONS = {
    "model.density_head.activation": "softplus",
    "model.patch_head.threshold": 0.01,
    "default_hooks.checkpoint.max_keep_ckpts": 1,
    "default_hooks.visualization": None,
    "log_level": "ERROR",
}


pytestmark = pytest.mark.skipif(torch.cuda.is_available(), reason="compares bits, on the CPU")


@pytest.fixture(scope="module", autouse=True)
def one_thread():
    """The number of threads changes the bits."""
    threads = torch.get_num_threads()
    torch.set_num_threads(1)
    yield
    torch.set_num_threads(threads)


@pytest.fixture(scope="module")
def config(tmp_path_factory):
    data = tmp_path_factory.mktemp("data")
    write_shanghaitech(data, "train", 5)
    write_shanghaitech(data, "test", 1)
    return lambda folder, **options: tiny_config(data, folder, OPTIONS | options)


@pytest.fixture(scope="module")
def unbroken(config, tmp_path_factory):
    folder = tmp_path_factory.mktemp("unbroken")
    runs.train(config(folder))
    return folder


def weights(path):
    return torch.load(path, weights_only=True)["state_dict"]


def results(folder):
    files = {path.name: weights(path) for path in folder.glob("*.pth")}
    return files, json.loads((folder / "metrics.json").read_text())


# Each epoch writes its checkpoint, its best, and its checkpoint again with the best's name.
@pytest.mark.parametrize("write", [2, 3, 4, 5, 6])
def test_a_run_killed_while_saving_ends_as_an_unbroken_one(config, unbroken, tmp_path, write):
    # Autograd refuses to run in a fork of a process in which its threads have started.
    context = multiprocessing.get_context("forkserver")
    context.set_forkserver_preload(["mmdgcl.apis.runs", "mmdgcl.models", "torch._dynamo"])
    child = context.Process(target=train_until_killed, args=(config(tmp_path), write))
    child.start()
    child.join()
    assert child.exitcode == -signal.SIGKILL
    assert list(tmp_path.glob("epoch_*.pth")) and list(tmp_path.glob(".partial-*"))
    (tmp_path / "last_checkpoint").write_text("")
    runs.train(config(tmp_path, resume=True))
    assert not list(tmp_path.glob("before_*"))
    torch.testing.assert_close(results(tmp_path), results(unbroken), rtol=0, atol=0)


@pytest.mark.parametrize("write", [4, 5])
def test_a_full_disk_destroys_no_checkpoint(config, tmp_path, monkeypatch, capsys, write):
    def full():
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    monkeypatch.setattr(LocalBackend, "put", failing_write(write, full))
    config(tmp_path / "run").dump(tmp_path / "tiny.py")
    assert main(["train", str(tmp_path / "tiny.py")]) == 1
    assert "epoch_2.pth: No space left on device; free some" in capsys.readouterr().err
    kept = sorted(tmp_path.glob("run/*.pth"))
    assert [path.name for path in kept] == ["best_sha_mae_epoch_1.pth", f"epoch_{write - 3}.pth"]
    assert all(map(weights, kept))


@pytest.mark.parametrize("persistent", [True, False])
def test_resuming_with_loader_workers_gives_the_same_weights(config, tmp_path, persistent):
    options = {
        "train_dataloader.num_workers": 2,
        "train_dataloader.total_batch_size": 2,
        "train_dataloader.persistent_workers": persistent,
        "default_hooks.checkpoint.max_keep_ckpts": 2,
    }
    runs.train(config(tmp_path / "a", **options))
    runs.train(config(tmp_path / "b", resume=str(tmp_path / "a/epoch_1.pth"), **options))
    first, second = (weights(tmp_path / name / "epoch_2.pth") for name in "ab")
    torch.testing.assert_close(first, second, rtol=0, atol=0)


def test_going_back_to_an_earlier_checkpoint_keeps_the_later_ones(config, tmp_path):
    options = {"default_hooks.checkpoint.max_keep_ckpts": 2}
    runs.train(config(tmp_path, **options))
    later = (tmp_path / "epoch_2.pth").read_bytes()
    runs.train(config(tmp_path, resume=str(tmp_path / "epoch_1.pth"), **options))
    assert next(tmp_path.glob("before_*/epoch_2.pth")).read_bytes() == later
    assert (tmp_path / "epoch_1.pth").is_file() and (tmp_path / "epoch_2.pth").is_file()


def test_a_run_that_cannot_start_leaves_the_earlier_one_in_place(config, unbroken, tmp_path):
    folder = shutil.copytree(unbroken, tmp_path / "run")
    with pytest.raises(InputError, match="no such file"):
        runs.train(config(folder, load_from="mistyped.pth"))
    torch.testing.assert_close(results(folder), results(unbroken))


def test_the_users_config_in_the_work_directory_is_not_replaced(config, tmp_path):
    config(tmp_path).dump(tmp_path / "base.py")
    (tmp_path / "mine.py").write_text('_base_ = "base.py"  # my notes\n')
    runs.build_runner(load_config(tmp_path / "mine.py"))
    assert "my notes" in (tmp_path / "mine.py").read_text()


def test_two_jobs_cannot_train_in_one_folder(config, tmp_path, monkeypatch):
    monkeypatch.setattr(work_dir, "_LOCK_WAIT_SECONDS", 0.1)
    with ThreadPoolExecutor(1) as other_job:
        claim = work_dir.claimed(tmp_path)
        other_job.submit(claim.__enter__).result()
        (tmp_path / "vgg16_sha.py").write_text("the running job's")
        with pytest.raises(InputError, match="Another job"):
            runs.train(config(tmp_path))
        assert (tmp_path / "vgg16_sha.py").read_text() == "the running job's"
        other_job.submit(claim.__exit__, None, None, None).result()
    runs.train(config(tmp_path, **{"train_cfg.max_epochs": 1}))
    assert "max_epochs=1" in (tmp_path / "vgg16_sha.py").read_text()


def test_a_mistyped_best_score_is_named(config, tmp_path):
    with pytest.raises(InputError, match=r"Did you mean sha/mae\?"):
        runs.train(config(tmp_path, **{"default_hooks.checkpoint.save_best": "sha/mea"}))


def test_frozen_layers_stay_frozen_under_syncbn():
    model = tiny_counter({"model.backbone.frozen_stages": 0})
    frozen = model.backbone.body.bn1
    synchronise_norms(model)
    norms = [m for m in model.train().modules() if isinstance(m, nn.modules.batchnorm._BatchNorm)]
    assert frozen in norms and not frozen.training
    assert {type(norm) for norm in norms if norm.training} == {nn.SyncBatchNorm}

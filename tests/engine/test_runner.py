"""Training and testing a counter on a real Runner."""

import json
import math
import shutil

import pytest
import torch
from fixtures.counting import ROOT, Touch, tiny_config, write_shanghaitech
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

from mmdgcl.apis import runs
from mmdgcl.engine.config import load_config
from mmdgcl.engine.loaders import per_process
from mmdgcl.errors import InputError, MissingDataError
from mmdgcl.inference.counting_engine import CountingEngine
from mmdgcl.io.media.images import read_image

LIVELY = {"model.density_head.activation": "softplus", "model.patch_head.threshold": 0.01}


@pytest.fixture(scope="module")
def data(tmp_path_factory):
    root = tmp_path_factory.mktemp("data")
    write_shanghaitech(root, "train", 4)
    write_shanghaitech(root, "test", 3)
    write_shanghaitech(root, "test", 2, "part_B_final", "ground_truth")
    return root


@pytest.fixture(scope="module")
def trained(data, tmp_path_factory):
    work_dir = tmp_path_factory.mktemp("trained")
    backends = {"visualizer.vis_backends": [dict(type="TensorboardVisBackend")]}
    runs.train(tiny_config(data, work_dir, LIVELY | backends))
    return work_dir


def weights(path):
    # Plain tensors-only loading: our checkpoints need no allow-list.
    return torch.load(path, weights_only=True)["state_dict"]


def test_training_leaves_checkpoints_scores_and_pictures(trained):
    assert (trained / "epoch_2.pth").is_file()
    assert len(list(trained.glob("best_sha_mae_epoch_*.pth"))) == 1
    assert set(json.loads((trained / "metrics.json").read_text())) >= {"sha/mae", "sha/rmse"}
    events = EventAccumulator(str(next(trained.glob("*/vis_data")))).Reload()
    assert events.Tags()["images"] == ["sha_0"]


def test_each_domain_is_scored_and_a_missing_one_named(data, trained, tmp_path):
    cfg = tiny_config(data, tmp_path, LIVELY | {"model.backbone.pretrained": "/no/such/file"})
    runs.test(cfg, str(trained / "epoch_2.pth"), show_dir=str(tmp_path / "shown"))
    scores = json.loads((tmp_path / "metrics.json").read_text())
    assert {key.split("/")[0] for key in scores} == {"sha", "shb"}
    assert "Skipped qnrf" in next(tmp_path.glob("*/*.log")).read_text()
    assert len(list(tmp_path.glob("shown/*/*.jpg"))) == 5

    engine = CountingEngine(trained / "epoch_2.pth", "fp32")
    images = data / "ShanghaiTech/part_B_final/test_data/images"
    errors = [engine(read_image(images / f"IMG_{n}.jpg")).count - (n + 2) for n in (1, 2)]
    assert scores["shb/mae"] == pytest.approx((abs(errors[0]) + abs(errors[1])) / 2, rel=1e-4)
    assert scores["shb/rmse"] == pytest.approx(math.hypot(*errors) / 2**0.5, rel=1e-4)


def test_no_test_set_on_disk_is_an_error(trained, tmp_path):
    with pytest.raises(MissingDataError, match=f"(?s){tmp_path}/nothing.*IMG_n.jpg.*img_0001"):
        runs.test(tiny_config(tmp_path / "nothing", tmp_path), str(trained / "epoch_2.pth"))


def test_a_checkpoint_of_another_model_is_an_error(data, trained, tmp_path):
    with pytest.raises(InputError, match="do not fit"):
        runs.test(tiny_config(data, tmp_path, {"model.memory": None}), str(trained / "epoch_2.pth"))


def test_one_list_sets_both_sides_of_the_split(data, tmp_path):
    (tmp_path / "val.txt").write_text("IMG_1.jpg\nIMG_2.jpg\n")
    cfg = tiny_config(data, tmp_path, {"holdout.val_list": str(tmp_path / "val.txt")})
    runner = runs.build_runner(cfg)
    for loader, expected in ((runner.train_dataloader, "34"), (runner.val_dataloader, "12")):
        assert "".join(loader.dataset.get_data_info(i)["img_path"][-5] for i in (0, 1)) == expected
        assert len(loader.dataset) == 2


def test_resuming_ends_with_the_same_weights(data, trained, tmp_path):
    best = list(trained.glob("best_*"))
    runs.train(tiny_config(data, tmp_path, LIVELY | {"resume": str(trained / "epoch_1.pth")}))
    torch.testing.assert_close(
        weights(tmp_path / "epoch_2.pth"), weights(trained / "epoch_2.pth"), rtol=0, atol=0
    )
    assert list(trained.glob("best_*")) == best


def test_resume_without_a_checkpoint_starts_from_load_from(data, trained, tmp_path):
    options = {"resume": True, "load_from": str(trained / "epoch_2.pth"), "param_scheduler": None}
    runner = runs.train(tiny_config(data, tmp_path, options | {"optim_wrapper.optimizer.lr": 0.0}))
    assert runner.iter == 2
    assert torch.equal(runner.model.memory.bank, weights(trained / "epoch_2.pth")["memory.bank"])


def test_a_new_run_keeps_the_old_ones_results(data, trained, tmp_path):
    work_dir = shutil.copytree(trained, tmp_path / "run")
    runs.train(tiny_config(data, work_dir, {"load_from": str(work_dir / "epoch_2.pth")}))
    kept = next(work_dir.glob("before_*/epoch_2.pth"))
    assert kept.read_bytes() == (trained / "epoch_2.pth").read_bytes()


@pytest.mark.parametrize("key", ["load_from", "resume"])
def test_training_runs_no_pickle(data, tmp_path, key):
    torch.save({"state_dict": {}, "meta": Touch(tmp_path / "ran")}, tmp_path / "bad.pth")
    with pytest.raises(InputError, match="could run code"):
        runs.train(tiny_config(data, tmp_path, {key: str(tmp_path / "bad.pth")}))
    assert not (tmp_path / "ran").exists()


def test_the_stored_checkpoint_resumes(data, tmp_path):
    path = ROOT / "tests/samples/counter_v1.pth"
    cfg = tiny_config(data, tmp_path, {"resume": str(path)})
    cfg.model = torch.load(path, weights_only=True)["meta"]["mmdgcl"]["model"]
    runner = runs.train(cfg)
    assert runner.epoch == 2 and len(runner.message_hub.get_scalar("train/loss").data[0]) == 1


def test_amp_computes_in_bfloat16_and_frozen_norms_stay(data, tmp_path):
    options = {
        "optim_wrapper.type": "AutocastOptimWrapper",
        "optim_wrapper.dtype": "bfloat16",
        "default_hooks.freeze_norm": dict(type="FreezeNormHook", after=0.5),
    }
    runner = runs.build_runner(tiny_config(data, tmp_path, options))
    seen = set()
    runner.model.neck.register_forward_hook(lambda m, _, out: seen.add((m.training, out.dtype)))
    runner.train()
    assert seen == {(True, torch.bfloat16), (False, torch.float32)}
    first, second = (weights(tmp_path / f"epoch_{n}.pth") for n in (1, 2))
    assert first["neck.fuse.bn.running_mean"].any()
    assert torch.equal(first["neck.fuse.bn.running_mean"], second["neck.fuse.bn.running_mean"])
    assert not torch.equal(first["neck.fuse.bn.weight"], second["neck.fuse.bn.weight"])


def test_a_loss_that_is_not_finite_stops_the_run(data, tmp_path):
    with pytest.raises(InputError, match="loss_patch is not finite at step 1"):
        runs.train(tiny_config(data, tmp_path, {"model.patch_head.loss_weight": math.inf}))
    assert not list(tmp_path.glob("*.pth"))


def test_the_total_batch_is_shared():
    loader = load_config("mpcount/vgg16_sha").train_dataloader
    assert [per_process(dict(loader), n)["batch_size"] for n in (1, 4, 16)] == [16, 4, 1]
    with pytest.raises(InputError, match="divides 16"):
        per_process(dict(loader), 3)


def test_the_rate_follows_the_released_code(data, tmp_path):
    runner = runs.build_runner(tiny_config(data, tmp_path, {"train_cfg.max_epochs": 180}))
    cfg = load_config("mpcount/vgg16_sha")
    runner.optim_wrapper = runner.build_optim_wrapper(cfg.optim_wrapper)
    (ours,) = runner.build_param_scheduler(cfg.param_scheduler)
    optimizer = torch.optim.AdamW([torch.zeros(1)])
    theirs = torch.optim.lr_scheduler.OneCycleLR(optimizer, 1e-3, epochs=300, steps_per_epoch=15)
    for _ in range(180):
        assert ours.get_last_value() == pytest.approx(theirs.get_last_lr())
        for stepped in (runner.optim_wrapper.optimizer, ours, optimizer, theirs):
            stepped.step()

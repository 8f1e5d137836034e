"""Counters by config alone: several domains, a user's method, weights alone, and the search."""

import json
import shutil
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
import torch
from filelock import FileLock
from fixtures.counting import write_scene

from mmdgcl.apis.runs import train
from mmdgcl.cli.main import main
from mmdgcl.config_tree import parts
from mmdgcl.continual.snapshot import Snapshot
from mmdgcl.engine.config import load_config
from mmdgcl.errors import InputError
from mmdgcl.experiments.continual import run as continual
from mmdgcl.experiments.continual.plan import Plan, build_hook
from mmdgcl.experiments.continual.run import run_continual
from mmdgcl.experiments.store import Store, hooks_of
from mmdgcl.io.digests import file_digest
from mmdgcl.registry import DATASETS

CONFIG = """
_base_ = "mmdgcl::continual/counter.py"
custom_imports = dict(imports=["my_method"])
model = dict(
    backbone=dict(_delete_=True, type="TimmBackbone", name="test_resnet", pretrained=False),
    neck=dict(_delete_=True, type="MPCountDecoder", widths=((8, 8),) * 3, out_channels=8),
    data_preprocessor=dict(size_range=None),
)
pipeline = [
    dict(type="LoadScene"),
    dict(type="RandomSceneCrop", size=64),
    dict(type="DensityTarget"),
    dict(type="PackCountInputs"),
]
loader = dict(total_batch_size=2, num_workers=0, batch_sampler=dict(steps=3))
train_dataloader = loader
train_cfg = dict(max_epochs=1)
default_hooks = dict(checkpoint=None)
log_level = "WARNING"
continual = dict(
    domains=dict(_delete_=True),
    folder=dict(train=dict(pipeline=pipeline)),
    finetune=dict(
        train_dataloader=loader,
        train_cfg=dict(max_epochs=1),
        optim_wrapper=dict(optimizer=dict(lr=0.02)),
    ),
    methods=dict(mine=dict(default_hooks=dict(mine=dict(type="Recorder", old_data="auto")))),
)
"""
MODULE = """
from pathlib import Path
from mmengine.hooks import Hook
from mmdgcl.registry import HOOKS, MODELS
from mmengine.model import BaseModel
from torch import nn

@MODELS.register_module(force=True)
class LossOnly(BaseModel):
    task = "counting"

    def __init__(self):
        super().__init__()
        self.layer = nn.Linear(1, 1)

    def forward(self, inputs, data_samples=None, mode="tensor"):
        assert mode == "loss"

@HOOKS.register_module(force=True)
class MovingAverageHook(Hook):
    pass

@HOOKS.register_module(force=True)
class Recorder(Hook):
    def __init__(self, old_data):
        self.names = [Path(data["data_root"]).name for data in old_data]

    def before_train(self, runner):
        Path(runner.work_dir, "seen.txt").write_text("".join(self.names))
"""


@pytest.fixture(scope="module")
def root(tmp_path_factory):
    root = tmp_path_factory.mktemp("methods")
    for seed, name in enumerate("abcd"):
        for n in range(5):
            points = write_scene(
                root / name / f"{n}.jpg", 10 * seed + n, 20 + n if name != "d" else 1
            )
            np.savetxt(root / name / f"{n}.txt", points)
    (root / "tiny.py").write_text(CONFIG)
    (root / "my_method.py").write_text(MODULE)
    with pytest.MonkeyPatch.context() as patch:
        patch.syspath_prepend(root)
        yield root


def config(root, domains, *methods, **options):
    cfg = load_config(root / "tiny.py")
    cfg.work_dir = str(root / "work")
    cfg.continual.update(order=[str(root / name) for name in domains], only=methods, **options)
    return cfg


def state(path):
    return torch.load(path)["state_dict"]


@pytest.fixture(scope="module")
def result(root):
    return run_continual(config(root, "abc", "replay_ewc", "mine"))


def test_three_domains_with_online_ewc_and_a_bounded_memory(root, result):
    [last] = result.stages["replay_ewc"]
    snapshots = sorted(map(Snapshot.load, root.glob("work/*/snapshot.*")), key=lambda s: s.images)
    assert [snapshot.images for snapshot in snapshots] == [4, 8]
    middle = state(last.earlier[0].checkpoint)
    assert all(torch.equal(middle[name], anchor) for name, anchor in snapshots[1].anchors.items())
    memory = Path(last.checkpoint).with_name("replay_memory.txt").read_text().splitlines()
    assert [Path(path).parent.name for path in memory] == list("aaaabbbb")
    source, final = state(result.stages["source"][0].checkpoint), state(last.checkpoint)
    statistics = [name for name in source if "running_" in name]
    assert statistics and all(torch.equal(source[name], final[name]) for name in statistics)
    assert len(result.values("replay_ewc", "c", "mae", stage=1)) == 1


def test_a_users_method_gets_the_old_data_and_is_redone_when_its_code_changes(root, result):
    assert sorted(path.read_text() for path in root.glob("work/mine*/seen.txt")) == ["a", "ab"]
    (root / "my_method.py").write_text(MODULE + "# changed\n")
    run_continual(config(root, "abc", "mine"))
    assert len(list(root.glob("work/mine*/seen.txt"))) == 4


def test_from_weights_alone_and_the_average_that_training_would_give(
    root, result, tmp_path, capsys
):
    source = result.stages["source"][0].checkpoint
    command = f"continual {root}/tiny.py --domains {root}/b --source-checkpoint {source}".split()
    command += ["--work-dir", str(tmp_path), "--methods"]
    assert main([*command, "ewc"]) == 1 and "needs the old images" in capsys.readouterr().err
    assert main([*command, "plain", "average", "no_old_images"]) == 0
    assert "unmeasured" in capsys.readouterr().out
    assert not list(tmp_path.glob("average.unaveraged*"))
    cfg = config(root, "b", "average", source=dict(checkpoint=source))
    hooked = Plan.from_config(cfg).method_config("average", 0)
    hooked.load_from, hooked.work_dir = source, str(tmp_path / "hooked")
    [shortcut] = tmp_path.glob("average-*/final.pth")
    torch.testing.assert_close(state(shortcut), dict(train(hooked).model.state_dict()))


def test_merges_share_the_projected_fine_tune_and_give_what_training_would(root, result, tmp_path):
    source = dict(checkpoint=result.stages["source"][0].checkpoint)
    cfg = config(root, "ab", "project", "moments", source=source)
    cfg.work_dir = str(tmp_path)
    cfg.continual.methods.project.default_hooks.project.damping = 0.3  # as the recipe says it
    found = run_continual(cfg).stages
    assert not list(tmp_path.glob("moments.unaveraged*"))
    hooked = Plan.from_config(cfg).method_config("moments", 0)
    hooked.load_from, hooked.work_dir = source["checkpoint"], str(tmp_path / "hooked")
    for name in ("project", "merge"):
        hooked.default_hooks[name]["snapshot"] = str(next(tmp_path.glob("*/snapshot.*")))
    merged, projected = (state(found[name][0].checkpoint) for name in ("moments", "project"))
    torch.testing.assert_close(merged, dict(train(hooked).model.state_dict()))
    assert not all(torch.allclose(merged[name], projected[name]) for name in merged)


def test_a_snapshot_stands_in_for_the_old_images(root, result, tmp_path):
    first = min(root.glob("work/*/snapshot.*"), key=lambda path: Snapshot.load(path).images)
    source = dict(checkpoint=result.stages["source"][0].checkpoint, snapshot=str(first))
    cfg = config(root, "b", "ewc", "mas", source=source)
    cfg.work_dir = str(tmp_path)
    with pytest.raises(InputError, match="is by log_fisher, and the settings ask for mas"):
        run_continual(cfg)
    assert not list(tmp_path.iterdir())
    cfg.continual.only = ["ewc"]
    run_continual(cfg)
    assert torch.load(next(tmp_path.glob("ewc-*/final.pth")))["meta"][
        "ewc_snapshot"
    ] == file_digest(first)


def test_a_failing_method_does_not_lose_the_others(root, result):
    cfg = config(root, "abc", "broken", "replay_ewc")
    cfg.continual.methods.broken = {"train_dataloader.dataset.pipeline.1.size": 50}
    with pytest.raises(InputError, match="multiples"):
        run_continual(cfg)
    assert list(json.loads((root / "work/results.json").read_text())["effects"]) == ["replay_ewc"]


def test_a_users_hook_is_not_taken_for_ours_by_the_end_of_its_name(root):
    cfg = config(root, "ab", "plain")
    cfg.custom_hooks = [dict(type="MovingAverageHook")]
    assert Plan.from_config(cfg).source_config(0).custom_hooks == cfg.custom_hooks


def test_a_method_that_cannot_read_the_models_outputs_is_refused_at_once(root, tmp_path):
    cfg = config(root, "ab", "plain", "distill")
    cfg.model, cfg.work_dir = dict(type="LossOnly"), str(tmp_path)
    with pytest.raises(InputError, match="'distill' cannot run: it needs the outputs of LossOnly"):
        run_continual(cfg)
    assert not list(tmp_path.iterdir())


def test_a_stage_that_another_command_runs_is_waited_for(root, result, tmp_path, monkeypatch):
    folder = Path(result.stages["replay_ewc"][0].checkpoint).parent
    shutil.move(folder, tmp_path / "theirs")
    lock = FileLock(folder.parent / ".locks" / folder.name.partition("-")[2])
    lock.acquire()

    def finish(seconds):
        shutil.move(tmp_path / "theirs", folder)
        lock.release()

    monkeypatch.setattr(continual, "time", SimpleNamespace(sleep=finish))
    again = run_continual(config(root, "abc", "replay_ewc"))
    assert not lock.is_locked and again.stages["replay_ewc"] == result.stages["replay_ewc"]


def test_the_search_reads_only_held_out_training_images(root, tmp_path, capsys, monkeypatch):
    used = set()

    def record(store, dataset, cfg, labels=Store.labels):
        built = DATASETS.build({**dataset, "pipeline": []})
        used.update(built.get_data_info(i)["img_path"] for i in range(len(built)))
        return labels(store, dataset, cfg)

    monkeypatch.setattr(Store, "labels", record)
    # Learning the crowds of b ruins the single people of d.
    command = f"search {root}/tiny.py --domains {root}/d {root}/b --work-dir {tmp_path}"
    assert main([*command.split(), "--method", "average", "--values", "0.05", "0.6"]) == 0
    assert "continual.methods.average.default_hooks.average.share=0.05" in capsys.readouterr().out
    trials = json.loads((tmp_path / "search/average.json").read_text())["trials"]
    assert trials[0]["gain_kept"] > 90 > trials[1]["gain_kept"]
    assert (tmp_path / "search/average.png").is_file()
    reported = [sets["val"] for sets in Plan.from_config(config(root, "db")).domains.values()]
    paths = {
        info["img_path"] for each in reported for info in DATASETS.build(each).load_data_list()
    }
    assert len(used) + len(paths) == 10 and not used & paths


@pytest.mark.parametrize("name", ["counter_table", "detector_table"])
def test_every_packaged_method_builds_and_the_recipes_need_what_they_say(name, tmp_path):
    cfg = load_config(f"continual/{name}")
    cfg.continual.update(only=(), holdout=None)
    if name == "detector_table":
        cfg.continual.order = [str(tmp_path), str(tmp_path.parent)]
    plan = Plan.from_config(cfg)
    for method in plan.methods:
        assert all(map(build_hook, hooks_of(plan.method_config(method, 0))))
    assert any(parts(plan.method_config("old_images", 0).default_hooks, "ReplayHook"))
    ready = "bundled" if name == "counter_table" else "bundled_detector"
    plan.weights_alone, plan.source = True, dict(checkpoint=ready)
    plan.method_config("no_old_images", 0)

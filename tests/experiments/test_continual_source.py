"""Users' own detectors: other classes, one stage, an EMA."""

import copy

import pytest
import torch
from fixtures.detector import retinanet, tiny_continual
from mmengine.config import Config
from mmengine.hooks import Hook

from mmdgcl import compat
from mmdgcl.apis.runs import train
from mmdgcl.checkpoint import ready
from mmdgcl.checkpoint.description import describe
from mmdgcl.checkpoint.models import save_safetensors
from mmdgcl.continual.snapshot import Snapshot
from mmdgcl.engine.runner import build_runner
from mmdgcl.errors import InputError
from mmdgcl.experiments.continual.plan import Plan
from mmdgcl.experiments.continual.run import run_continual
from mmdgcl.experiments.continual.source import adopt_source
from mmdgcl.models.detection.classes import for_fine_tuning, kept_rows
from mmdgcl.registry import MODELS

CLASSES = ("car", "Pedestrian", "dog")


def built(model):
    compat.install()
    return MODELS.build(copy.deepcopy(model)).eval()


def their_source(folder, model, classes=CLASSES):
    """A config and a checkpoint as MMDetection writes them."""
    torch.manual_seed(0)
    meta = {"dataset_meta": {"classes": classes}}
    torch.save({"state_dict": built(model).state_dict(), "meta": meta}, folder / "theirs.pth")
    Config(dict(model=model, default_scope="mmdet")).dump(folder / "theirs.py")
    return dict(checkpoint=str(folder / "theirs.pth"), config=str(folder / "theirs.py"))


@pytest.mark.parametrize(
    ("name", "rows", "expected"),
    [
        ("roi_head.bbox_head.fc_cls.weight", 4, [1, 3]),
        ("roi_head.bbox_head.fc_reg.bias", 12, [4, 5, 6, 7]),
        ("bbox_head.retina_cls.weight", 6, [1, 4]),
        ("bbox_head.cls_convs.0.0.weight", 8, [1, 3, 5, 7]),
    ],
)
def test_the_rows_of_the_second_of_three_classes(name, rows, expected):
    assert kept_rows(name, rows, len(expected), [1], 3).tolist() == expected


def test_named_classes_keep_their_outputs_in_faster_rcnn(tmp_path):
    model = for_fine_tuning(tiny_continual(tmp_path).model, 3)
    source = their_source(tmp_path, model) | dict(classes=["DOG", "person"])
    plan = Plan.from_config(tiny_continual(tmp_path, {"continual.source": source}))
    cut = adopt_source(plan, tmp_path)
    assert plan.source_config(0).train_dataloader.dataset.metainfo.classes == ("Pedestrian", "dog")
    before, after = built(model), built(plan.base.model)
    before.load_state_dict(torch.load(source["checkpoint"])["state_dict"])
    after.load_state_dict(torch.load(cut)["state_dict"])
    pooled = torch.randn(2, 64, 7, 4)
    scores, deltas = before.roi_head.bbox_head(pooled)
    torch.testing.assert_close(after.roi_head.bbox_head(pooled), (scores[:, 1:], deltas[:, 4:]))


@pytest.mark.parametrize(
    ("classes", "options", "message"),
    [
        (CLASSES, dict(classes="cat"), "no class 'cat'"),
        (None, {}, "names 0 classes, and the model has 3"),
        (("car", "bus", "dog"), {}, "and none of"),
    ],
)
def test_classes_that_do_not_match_are_refused(tmp_path, classes, options, message):
    source = their_source(tmp_path, retinanet(3), classes) | options
    with pytest.raises(InputError, match=message):
        run_continual(tiny_continual(tmp_path, {"continual.source": source}))


def test_a_stock_one_stage_detector_with_all_its_classes(tmp_path):
    source = their_source(tmp_path, retinanet(3))
    options = {"continual.source": source, "continual.methods.plain": None}
    result = run_continual(tiny_continual(tmp_path, options))
    [ewc] = result.stages["ewc"]
    described = torch.load(ewc.checkpoint)["meta"]["mmdgcl"]
    assert described["classes"] == CLASSES and "night/reasonable" in ewc.scores
    assert described["model"]["train_cfg"]["assigner"]["ignore_iof_thr"] == 0.5


@pytest.mark.parametrize("named", [False, True])
def test_weights_that_describe_another_model_need_no_config(tmp_path, monkeypatch, named):
    path = tmp_path / "theirs.safetensors"
    save_safetensors(built(retinanet(3)), describe(retinanet(3), "mmdet", CLASSES), path)
    monkeypatch.setitem(ready.READY, "ready_one", path)
    source = dict(checkpoint="ready_one" if named else str(path), classes="person")
    options = {"continual.source": source, "continual.only": "plain"}
    [plain] = run_continual(tiny_continual(tmp_path, options)).stages["plain"]
    described = torch.load(plain.checkpoint)["meta"]["mmdgcl"]
    assert (described["model"]["type"], described["classes"]) == ("RetinaNet", ("Pedestrian",))


def test_a_counter_is_no_source_for_a_detectors_config(tmp_path):
    with pytest.raises(InputError, match=r"bundled is a counter.*Use continual/counter"):
        run_continual(tiny_continual(tmp_path, {"continual.source.checkpoint": "bundled"}))


class SeenLabels(Hook):
    def __init__(self):
        self.labels = set()

    def before_train(self, runner):
        def record(model, args, kwargs, losses):
            for sample in kwargs["data_samples"]:
                self.labels.add(tuple(sample.gt_instances.labels.tolist()))

        runner.model.register_forward_hook(record, with_kwargs=True)


def one_stage(root, classes, options):
    """The tiny config's source stage, with RetinaNet and no validation."""
    plan = Plan.from_config(tiny_continual(root))
    plan.base.model = retinanet(len(classes))
    plan.name_classes(classes)
    cfg = plan.source_config(0)
    cfg.merge_from_dict(dict.fromkeys(["val_cfg", "val_dataloader", "val_evaluator"]) | options)
    return cfg


@pytest.mark.parametrize("as_background", [False, True])
def test_unlabelled_classes_are_labelled_by_the_source(tmp_path, as_background):
    # A source that sees cars and people everywhere, and no dog.
    state = built(retinanet(3)).state_dict()
    state["bbox_head.retina_cls.weight"].zero_()
    state["bbox_head.retina_cls.bias"].view(-1, 3)[:] = torch.tensor([3.0, 3.0, -3.0])
    torch.save(state, tmp_path / "theirs.pth")
    options = {
        "load_from": str(tmp_path / "theirs.pth"),
        "default_hooks.pseudo_labels.as_background": as_background,
        "train_cfg.max_epochs": 1,
    }
    runner = build_runner(one_stage(tmp_path, CLASSES, options))
    runner.register_hook(seen := SeenLabels())
    runner.train()
    assert {labels.count(1) for labels in seen.labels} == {0, 1}
    assert {(0 in labels, 2 in labels) for labels in seen.labels} == {(not as_background, False)}


def test_the_hook_on_a_one_stage_detector_with_an_ema(tmp_path):
    def run(name, hook, **options):
        ema = [dict(type="EMAHook", momentum=0.1, update_buffers=True, priority=49)]
        hooks = {"custom_hooks": ema, "default_hooks.ewc": dict(type="EWCHook", **hook)}
        options |= {"work_dir": str(tmp_path / name), "param_scheduler": None}
        return train(one_stage(tmp_path, ["person"], hooks | options))

    live = run("old", dict(save_to="old.safetensors", rank=0)).model.state_dict()
    averaged = torch.load(tmp_path / "old/epoch_2.pth")["state_dict"]
    anchors = Snapshot.load(tmp_path / "old/old.safetensors").anchors
    assert all(torch.equal(averaged[name], anchor) for name, anchor in anchors.items())
    assert not torch.equal(live["bbox_head.retina_cls.bias"], anchors["bbox_head.retina_cls.bias"])

    hook = dict(snapshot=str(tmp_path / "old/old.safetensors"))
    tuned = run("new", hook, load_from=str(tmp_path / "old/epoch_2.pth"), resume=True)
    penalties = tuned.message_hub.get_scalar("train/loss_ewc").data[0]
    assert penalties[0] == 0 < penalties[-1]
    statistics = [name for name in averaged if "running_" in name]
    assert all(torch.equal(tuned.model.state_dict()[name], averaged[name]) for name in statistics)

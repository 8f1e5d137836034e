"""What testing and training take from the weights, and the options of `test`."""

import json
import pickle

import numpy as np
import pytest
import torch
from fixtures.counting import tiny_config, tiny_counter, write_shanghaitech
from fixtures.detector import tiny_continual
from mmengine.model import BaseModel
from torch import nn

from mmdgcl import tasks
from mmdgcl.apis import runs
from mmdgcl.checkpoint.description import describe
from mmdgcl.checkpoint.models import build_model, load_model, save_safetensors
from mmdgcl.cli.main import main
from mmdgcl.engine.config import apply_options
from mmdgcl.engine.runner import build_runner
from mmdgcl.errors import InputError
from mmdgcl.io.media.images import read_image
from mmdgcl.models.counting import CrowdCounter
from mmdgcl.registry import MODELS

LIVELY = {
    "model.density_head.activation": "softplus",
    "model.patch_head.threshold": 0.01,
    "default_hooks.visualization": None,
    "log_level": "WARNING",
}


@pytest.fixture(scope="module")
def data(tmp_path_factory):
    root = tmp_path_factory.mktemp("data")
    write_shanghaitech(root, "train", 5)
    write_shanghaitech(root, "test", 3)
    write_shanghaitech(root, "test", 1, "part_B")
    return root


def saved(path, options=None):
    options = LIVELY | (options or {})
    save_safetensors(
        tiny_counter(options), describe(tiny_config("data", "unused", options).model), path
    )
    return str(path)


def error_on_b(model, data, flip=False):
    """The one image of part B has three heads."""
    rgb = read_image(data / "ShanghaiTech/part_B/test_data/images/IMG_1.jpg")
    pixels = torch.from_numpy(np.array(rgb[:, ::-1] if flip else rgb)).permute(2, 0, 1)
    with torch.no_grad():
        return model([pixels], mode="predict")[0].pred_count - 3


def test_the_stored_size_range_is_used_unless_an_option_says_otherwise(data, tmp_path):
    weights = saved(tmp_path / "a.safetensors", {"model.data_preprocessor.size_range": (128, 128)})
    cfg, model = tiny_config(data, tmp_path, LIVELY), load_model(weights)[0]
    cfg.dump(tmp_path / "tiny.py")
    assert main(["test", str(tmp_path / "tiny.py"), weights]) == 0
    scores = json.loads((tmp_path / "metrics.json").read_text())
    assert scores["shb/bias"] == pytest.approx(error_on_b(model, data), rel=1e-4)
    assert scores["sha/mae_low"] < scores["sha/mae"] < scores["sha/mae_high"]
    for option, size in (
        ("stored_preprocessing=False", (32, 128)),
        ("model.data_preprocessor.size_range=(96,96)", (96, 96)),
    ):
        assert main(["test", str(tmp_path / "tiny.py"), weights, "--cfg-options", option]) == 0
        model.data_preprocessor.size_range = size
        bias = json.loads((tmp_path / "metrics.json").read_text())["shb/bias"]
        assert bias == pytest.approx(error_on_b(model, data), rel=1e-4) != scores["shb/bias"]


def test_out_keeps_each_domain_and_tta_averages_the_mirror_image(data, tmp_path):
    weights, cfg = saved(tmp_path / "a.safetensors"), tiny_config(data, tmp_path, LIVELY)
    scores = runs.test(cfg, weights, out=str(tmp_path / "out.pkl"), tta=True)
    errors = [error_on_b(load_model(weights)[0], data, flip) for flip in (False, True)]
    assert scores["shb/bias"] == pytest.approx(sum(errors) / 2, rel=1e-6) and errors[0] != errors[1]
    dumped = [pickle.loads((tmp_path / f"out.{n}.pkl").read_bytes()) for n in ("sha", "shb")]
    assert list(map(len, dumped)) == [3, 1]
    assert dumped[1][0]["pred_count"] == pytest.approx(scores["shb/bias"] + 3)


def test_versus_gives_the_paired_difference(data, tmp_path, capsys):
    first = saved(tmp_path / "a.safetensors")
    model, description = load_model(first)
    model.density_head.conv.weight.data *= 3
    save_safetensors(model, description, second := str(tmp_path / "b.safetensors"))
    cfg = tiny_config(data, tmp_path, LIVELY)
    other, alone = (runs.test(cfg, weights) for weights in (second, first))
    scores = runs.test(cfg, first, versus=second)
    assert json.loads((tmp_path / "metrics.json").read_text())["sha/mae"] == alone["sha/mae"]
    found = [scores[f"sha/bias_difference{end}"] for end in ("_low", "", "_high")]
    assert found[1] == pytest.approx(alone["sha/bias"] - other["sha/bias"]) != 0
    # The images' true counts differ, which cancels in a paired sample.
    assert 0 < found[2] - found[0] < (alone["sha/bias_high"] - alone["sha/bias_low"]) / 2
    cfg.dump(tmp_path / "tiny.py")
    assert main(["test", str(tmp_path / "tiny.py"), first, "--versus", first]) == 0
    assert '"sha/mae"' in (table := (tmp_path / "versus.csv").read_text())
    assert all(row.endswith(",0.0,0.0,0.0") for row in table.splitlines()[1:])


@pytest.fixture
def registered():
    """Registers classes for one test."""
    names = []

    def register(part):
        names.append(part.__name__)
        return MODELS.register_module(module=part)

    yield register
    for name in names:
        MODELS.module_dict.pop(name, None)


def test_a_config_of_the_base_counter_takes_a_ready_subclass(data, tmp_path, registered):
    @registered
    class WithMoreParts(CrowdCounter):
        __module__ = "mmdgcl.somewhere"

        def __init__(self, width=1, **parts):
            super().__init__(**parts)
            self.extra = nn.Linear(width, 1)

    weights = saved(tmp_path / "a.safetensors", {"model.type": "WithMoreParts", "model.width": 3})
    cfg = tiny_config(data, tmp_path, LIVELY)
    assert runs.test(cfg, weights)["shb/bias"] == pytest.approx(
        error_on_b(load_model(weights)[0], data), rel=1e-4
    )
    apply_options(cfg, {"load_from": weights, "model.backbone.frozen_stages": 0}, check=False)
    cfg.train_cfg.max_epochs = 1
    model = runs.train(cfg).model
    assert model.extra.in_features == 3 and not model.backbone.body.conv1[0].weight.requires_grad


def test_any_counters_config_scores_the_bundled_one(data, tmp_path):
    tiny_config(data, tmp_path, LIVELY | {"test_dataloader.domains.sha": None}).dump(
        tmp_path / "a.py"
    )
    small = "model.data_preprocessor.size_range=(64,64)"
    assert main(["test", str(tmp_path / "a.py"), "bundled", "--cfg-options", small]) == 0
    model = load_model()[0]
    model.data_preprocessor.size_range = (64, 64)
    bias = json.loads((tmp_path / "metrics.json").read_text())["shb/bias"]
    assert bias == pytest.approx(error_on_b(model, data), abs=1e-3)


def test_training_further_drops_the_count_range_and_can_leave_out_layers(data, tmp_path):
    model, description = load_model(saved(tmp_path / "a.safetensors"))
    save_safetensors(model, description | {"count_range": {"a": 1}}, tmp_path / "a.safetensors")
    options = {
        "load_from": str(tmp_path / "a.safetensors"),
        "model.memory.slots": 4,
        "param_scheduler": None,
        "optim_wrapper.optimizer.lr": 0.0,
        "train_cfg.max_epochs": 1,
    }
    cfg = tiny_config(data, tmp_path, LIVELY | options)
    for exclude, cause in (([], "list them in its `load_exclude`"), (["memry"], "Is it memory")):
        cfg.load_exclude = exclude
        with pytest.raises(InputError, match=cause):
            runs.train(cfg)
    cfg.load_exclude = ["memory"]
    runs.train(cfg)
    trained, description = load_model(tmp_path / "epoch_1.pth")
    assert torch.equal(trained.backbone.body.conv1[0].weight, model.backbone.body.conv1[0].weight)
    assert 4 in trained.memory.bank.shape and "count_range" not in description


def test_a_users_argument_and_training_only_loss_do_not_keep_weights_shut(tmp_path, registered):
    @registered
    class OwnLoss(nn.Linear):
        pass

    @registered
    class OwnCounter(CrowdCounter):
        def __init__(self, profile, use_checkpoint, **parts):
            super().__init__(**parts)

    own = {"type": "OwnCounter", "profile": "fast", "use_checkpoint": True}
    own["density_head.losses.own"] = dict(type="OwnLoss", in_features=1, out_features=1)
    weights = saved(tmp_path / "a.safetensors", {f"model.{k}": v for k, v in own.items()})
    del MODELS.module_dict["OwnLoss"]
    model, description = load_model(weights)
    assert description["model"]["density_head"]["losses"]["own"]["type"] == "OwnLoss"
    with pytest.raises(InputError, match="Training needs the loss OwnLoss"):
        model.density_head.losses["own"]()


def test_the_task_follows_the_class(registered, tmp_path):
    @registered
    class PointCounter(BaseModel):
        pass

    assert tasks.is_counter({"type": "PointCounter"}) and tasks.is_counter({"type": PointCounter})
    assert not tasks.is_counter({"type": "RetinaNet"}) and not tasks.is_counter(
        {"type": "mmdet.DETR"}
    )
    PointCounter.task = "detection"
    with pytest.raises(InputError, match="is a detector, not a counter; use `mmdgcl detect`"):
        tasks.require(tasks.COUNTING, {"type": "PointCounter"}, "a.pth")
    with pytest.raises(InputError, match="'Mine', which is not a registered part"):
        tasks.is_counter({"type": "Mine"})
    with pytest.raises(InputError, match=r"^MyNeck is not a registered model.*custom_imports"):
        build_runner(tiny_config("data", tmp_path, {"model.neck.type": "MyNeck"}))


@pytest.fixture
def boxes(tmp_path):
    """A detector's config, and weights for it that know a car, a person and a bus."""
    cfg = tiny_continual(tmp_path)
    folder = cfg.pop("continual").folder
    sets = {name: dict(folder[name], data_root=str(tmp_path / "day")) for name in ("train", "val")}
    cfg.train_dataloader.dataset, cfg.val_dataloader.domains = sets["train"], {"day": sets["val"]}
    cfg.update(test_dataloader=cfg.val_dataloader, test_evaluator=cfg.val_evaluator)
    cfg.update(test_cfg=dict(type="mmdgcl.DomainTestLoop"), default_hooks={})
    model = cfg.model.deepcopy()
    model.roi_head.bbox_head.num_classes = 3
    pipeline = [dict(type="mmdet.Resize", scale=(64, 48), keep_ratio=True)]
    torch.manual_seed(0)
    description = describe(model, "mmdgcl", ("car", "Pedestrian", "bus"), pipeline)
    save_safetensors(build_model(model), description, tmp_path / "three.safetensors")
    return cfg, str(tmp_path / "three.safetensors")


def test_a_stored_detector_is_scored_by_class_name_at_its_own_scale(boxes, tmp_path):
    cfg, weights = boxes
    with pytest.raises(InputError, match="do not fit"):
        runs.test(cfg, weights)
    cfg.model, found = None, []
    for tta in (False, True):
        runs.test(cfg, weights, out=str(tmp_path / "out.pkl"), tta=tta)
        found.append(pickle.loads((tmp_path / "out.pkl").read_bytes())[0])
    assert found[0]["img_shape"] == (48, 64)
    dataset = build_runner(
        cfg.merge_from_dict({"load_from": weights}) or cfg
    ).test_dataloader.dataset
    dataset.pipeline.transforms[1].scale = (64, 48)
    with torch.no_grad():
        batch = {key: [value] for key, value in dataset[0].items()}
        whole = load_model(weights)[0].test_step(batch)[0].pred_instances
    people = whole[whole.labels == 1]
    assert 0 < len(people) < len(whole) and not found[0]["pred_instances"]["labels"].any()
    torch.testing.assert_close(
        found[0]["pred_instances"]["bboxes"], people.bboxes, atol=0.01, rtol=0
    )
    assert len(found[1]["pred_instances"]["bboxes"]) > len(people)


def test_training_keeps_the_data_sets_classes_of_the_weights(boxes, tmp_path):
    cfg, weights = boxes
    cfg.merge_from_dict({"load_from": weights, "optim_wrapper.optimizer.lr": 0.0})
    cfg.train_cfg.max_epochs = 1
    rows = load_model(weights)[0].roi_head.bbox_head.fc_cls.weight[[1, 3]]
    assert torch.equal(runs.train(cfg).model.roi_head.bbox_head.fc_cls.weight, rows)

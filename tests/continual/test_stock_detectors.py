"""The snapshot and every method on MMDetection's own configs, shrunk."""

import copy
import uuid

import pytest
import torch
from fixtures.detector import MMDET_CONFIGS, write_domain

from mmdgcl.checkpoint.models import build_model
from mmdgcl.cli.main import main
from mmdgcl.config_tree import parts
from mmdgcl.continual.importance_pass import take_snapshot
from mmdgcl.continual.outputs import adapter_for
from mmdgcl.engine.config import load_config
from mmdgcl.engine.runner import Runner
from mmdgcl.functional.retention import with_tied

RESNET = {"backbone.depth": 18, "backbone.base_channels": 4, "backbone.with_cp": True}
PYRAMID = RESNET | {"neck.in_channels": [4, 8, 16, 32], "neck.out_channels": 32}
DENSE = {"bbox_head.in_channels": 32, "bbox_head.feat_channels": 64, "bbox_head.stacked_convs": 1}
STOCK = {
    "faster_rcnn/faster-rcnn_r50_fpn_1x_coco.py": PYRAMID
    | {
        "rpn_head.in_channels": 32,
        "rpn_head.feat_channels": 8,
        "roi_head.bbox_roi_extractor.out_channels": 32,
        "roi_head.bbox_roi_extractor.roi_layer.output_size": 2,
        "roi_head.bbox_head": dict(in_channels=32, fc_out_channels=16, roi_feat_size=2),
        "train_cfg.rpn_proposal.max_per_img": 20,
    },
    "retinanet/retinanet_r50_fpn_1x_coco.py": PYRAMID | DENSE,
    "fcos/fcos_r50-caffe_fpn_gn-head_1x_coco.py": PYRAMID | DENSE,
    "rtmdet/rtmdet_tiny_8xb32-300e_coco.py": {
        "backbone.widen_factor": 1 / 16,
        "neck": dict(in_channels=[16, 32, 64], out_channels=16),
        "bbox_head": dict(in_channels=16, feat_channels=16),
    },
    "yolox/yolox_tiny_8xb8-300e_coco.py": {
        "backbone.widen_factor": 1 / 16,
        "neck": dict(in_channels=[16, 32, 64], out_channels=16),
        "bbox_head": dict(in_channels=16, feat_channels=16),
    },
    "yolo/yolov3_mobilenetv2_8xb24-320-300e_coco.py": {
        "backbone": dict(widen_factor=0.1, with_cp=True),
        "neck": dict(in_channels=[32, 16, 8], out_channels=[8, 8, 8]),
        "bbox_head": dict(in_channels=[8, 8, 8], out_channels=[8, 8, 8]),
    },
    "detr/detr_r50_8xb2-150e_coco.py": RESNET | {"neck.in_channels": [32]},
    "dino/dino-4scale_r50_8xb2-12e_coco.py": RESNET
    | {"neck.in_channels": [8, 16, 32], "dn_cfg.group_cfg.num_dn_queries": 4},
}


def shrunk(name):
    model = load_config(
        MMDET_CONFIGS / name, {f"model.{k}": v for k, v in STOCK[name].items()}
    ).model
    model.backbone.init_cfg = None
    for part in parts(model):
        if "num_classes" in part:
            part["num_classes"] = 1
    if "num_queries" in model:
        model.update(num_queries=8, test_cfg=dict(max_per_img=8))
        for stack in (model.encoder, model.decoder):
            stack.num_layers = 1
            for part in parts(stack):
                part.update({"feedforward_channels": 8} if "feedforward_channels" in part else {})
    return model


def runner_for(model, folder, hooks=None, **options):
    pipeline = [
        dict(type="mmdgcl.LoadUprightImage"),
        dict(type="mmdet.LoadAnnotations"),
        dict(type="mmdet.Resize", scale=(128, 96)),
        dict(type="mmdet.PackDetInputs"),
    ]
    images = dict(ann_file="train.json", data_prefix=dict(img="images"), pipeline=pipeline)
    dataset = dict(type="mmdgcl.CocoPedestrianDataset", data_root=str(folder / "day"), **images)
    return Runner(
        copy.deepcopy(model),
        str(folder / uuid.uuid4().hex),
        dict(dataset=dataset, batch_size=2, sampler=dict(type="DefaultSampler", shuffle=False)),
        train_cfg=dict(by_epoch=True, max_epochs=2),
        optim_wrapper=dict(optimizer=dict(type="AdamW", lr=1e-3)),
        default_hooks=dict(hooks or {}, checkpoint=None),
        default_scope="mmdet",
        experiment_name=uuid.uuid4().hex,
        randomness=dict(seed=0),
        log_level="ERROR",
        **options,
    )


@pytest.mark.parametrize("name", STOCK, ids=lambda name: name.partition("/")[0])
def test_every_method_trains(tmp_path, name):
    write_domain(tmp_path / "day", 250, images=2)
    # A few steps first, since some heads start with zeros that no gradient passes.
    source = runner_for(build_model(shrunk(name), "mmdet"), tmp_path)
    model, loader = source.train(), source.train_dataloader
    source.message_hub.pop_info("iter")
    torch.save(old := model.state_dict(), tmp_path / "old.pth")
    snapshot = take_snapshot(model, loader, rank=4)
    snapshot.save(path := str(tmp_path / "old.safetensors"))
    for part in ("backbone", "neck", "_head"):
        assert any(part in name for name in snapshot.outputs)
    mas = take_snapshot(model, loader, "mas", rank=0).importance
    # Objectness and centre-ness among them. A level may have no positives, so one will do.
    for output in ("cls", "reg", "conv_obj", "centerness", "convs_pred"):
        found = [tensor.any() for name, tensor in mas.items() if output in name and "head" in name]
        assert not found or any(found), output

    def hook(kind, **settings):
        return dict(type=f"mmdgcl.{kind}Hook", **settings)

    for hooks in (
        dict(
            ewc=hook("EWC", snapshot=path, kronecker=True),
            distill=hook("Distill"),
            replay=hook("Replay", old_data=loader.dataset),
            average=hook("Average", snapshot=path),
        ),
        dict(
            ewc=hook("EWC", from_weights=True, estimator="mas"),
            project=hook("Project", snapshot=path),
            merge=hook("Merge", snapshot=path),
        ),
    ):
        runner = runner_for(model, tmp_path, hooks, load_from=str(tmp_path / "old.pth"))
        new = runner.train().state_dict()
        for term in {"ewc", "distill"} & hooks.keys():
            first, second = runner.message_hub.get_scalar(f"train/loss_{term}").data[0]
            assert second > 0 and (first == 0 or term == "distill")
        moved = {name for name in old if not torch.equal(old[name], new[name])}
        assert moved and all(tensor.isfinite().all() for tensor in new.values())
        assert (moved <= with_tied(snapshot.inputs, old).keys()) == ("project" in hooks)


@pytest.mark.parametrize(("name", "layer"), [("fcos", "conv_centerness"), ("yolox", "conv_obj")])
def test_distillation_sees_centre_ness_and_objectness(name, layer):
    [name] = [each for each in STOCK if each.startswith(name)]
    model, images = build_model(shrunk(name), "mmdet").eval(), torch.randn(1, 3, 64, 64)
    before = adapter_for(model)(model, images, None).predictions[0]
    for key, weight in model.named_parameters():
        if layer in key and key.endswith("bias"):
            weight.data -= 50
    after = adapter_for(model)(model, images, None).predictions[0]
    assert after.sum() < 1e-6 * before.sum()


def test_rtmdet_is_a_source_of_continual_on_images_of_any_size(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write_domain(tmp_path / "day", 250, 2)
    model = shrunk("rtmdet/rtmdet_tiny_8xb32-300e_coco.py")
    (tmp_path / "source.py").write_text(f"model = {model.to_dict()!r}")
    meta = {"dataset_meta": {"classes": ["person"]}}
    torch.save({"state_dict": build_model(model, "mmdet").state_dict(), "meta": meta}, "source.pth")
    command = (
        "continual continual/detector --source-checkpoint source.pth --source-config source.py"
    )
    command += (
        " --domains day --methods plain --cfg-options continual.finetune.train_cfg.max_epochs=1"
    )
    command += " continual.folder.val.pipeline.1.scale=(100,72)"
    assert main(command.split()) == 0

import csv
import json

import numpy as np
import pytest
import torch
from fixtures.box import coco_labels, write_json
from fixtures.media import picture, save_photo, save_video

from mmdgcl import compat
from mmdgcl.apis import DetectInferencer, build_runner, load_config
from mmdgcl.cli.main import main
from mmdgcl.compat import mmcv_ops
from mmdgcl.errors import InputError
from mmdgcl.io.media.images import read_image
from mmdgcl.io.media.video import read_video

SIZE_HW = (96, 128)
# A tiny detector that is trained for one step, written as MMDetection's users write theirs.
CONFIG = """
_base_ = "mmdet::_base_/models/faster-rcnn_r50_fpn.py"
default_scope = "mmdet"
model = dict(
    backbone=dict(depth=18, base_channels=4, init_cfg=None),
    neck=dict(in_channels=[4, 8, 16, 32], out_channels=8),
    rpn_head=dict(in_channels=8, feat_channels=8),
    roi_head=dict(
        bbox_roi_extractor=dict(out_channels=8),
        bbox_head=dict(in_channels=8, fc_out_channels=16, num_classes=2),
    ),
    test_cfg=dict(rpn=dict(nms_pre=30, max_per_img=30), rcnn=dict(score_thr=0.001)),
)
test_pipeline = [
    dict(type="LoadImageFromFile", backend_args=None),
    dict(type="Resize", scale=(96, 72), keep_ratio=True),
    dict(type="LoadAnnotations"),
    dict(type="PackDetInputs", meta_keys=("img_id", "ori_shape", "img_shape", "scale_factor",
                                          "instances")),
]
test_dataloader = dict(
    sampler=dict(type="DefaultSampler", shuffle=False),
    dataset=dict(type="mmdgcl.CocoPedestrianDataset", data_root=ROOT, ann_file="val.json",
                 metainfo=dict(classes=("car", "Pedestrian")), pipeline=test_pipeline),
)
test_evaluator = dict(type="mmdgcl.MissRateMetric", protocol="crowdhuman", coco_ap=False)
test_cfg = dict(type="TestLoop")
train_dataloader = test_dataloader
train_cfg = dict(type="IterBasedTrainLoop", max_iters=1)
optim_wrapper = dict(optimizer=dict(type="SGD", lr=1e-6))
default_hooks = dict(checkpoint=dict(type="CheckpointHook", by_epoch=False, interval=1))
custom_imports = dict(imports=["mmdgcl.registry"])
randomness = dict(seed=0)
"""


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    """Three photos, the config, a checkpoint of ours, and one as MMDetection saves it."""
    compat.install()
    root = tmp_path_factory.mktemp("site")
    names = ["photos/north/a.png", "photos/south/a.png", "photos/z.png"]
    for seed, name in enumerate(names):
        save_photo(root / name, picture(*SIZE_HW, seed))
    write_json(root / "val.json", coco_labels({name: [] for name in names}, size_hw=SIZE_HW))
    (root / "tiny.py").write_text(CONFIG.replace("ROOT", repr(str(root))))
    runner = build_runner(load_config(root / "tiny.py", {"work_dir": str(root / "run")}))
    state = runner.train().state_dict()
    (root / "run/iter_1.pth").rename(root / "ours.pth")
    meta = {"dataset_meta": {"classes": ("car", "Pedestrian")}}
    torch.save({"state_dict": state, "meta": meta}, root / "mmdet.pth")
    return root


@pytest.fixture
def detect(site, capsys):
    def run(*args, code=0):
        capsys.readouterr()
        assert main(["detect", "--weights", str(site / "ours.pth"), *map(str, args)]) == code
        return capsys.readouterr()

    return run


def rows(output):
    return [json.loads(line) for line in output.out.splitlines()]


def test_boxes_are_those_of_mmdets_own_inference(site):
    from mmdet.apis import inference_detector, init_detector

    photo = site / "photos/z.png"
    with pytest.warns(UserWarning, match="checkpoint is None"):
        oracle = init_detector(load_config(site / "tiny.py"), palette="random", device="cpu")
    oracle.load_state_dict(torch.load(site / "mmdet.pth")["state_dict"])
    expected = inference_detector(oracle, str(photo)).pred_instances
    assert set(expected.labels.tolist()) == {0, 1}

    everything = DetectInferencer(site / "mmdet.pth", site / "tiny.py", classes="all", min_score=0)
    people = DetectInferencer(site / "ours.pth", min_score=0)
    assert people.classes == ("Pedestrian",)
    for inferencer, boxes in ((everything, expected), (people, expected[expected.labels == 1])):
        for result in inferencer([photo, read_image(photo)]):
            np.testing.assert_allclose(result.xyxy, boxes.bboxes, atol=1e-3)
            np.testing.assert_allclose(result.scores, boxes.scores, atol=1e-6)


def test_compiled_mmcv_is_given_no_channels_last_maps(site, monkeypatch):
    monkeypatch.setattr(mmcv_ops, "is_compiled", lambda: True)
    runner = build_runner(load_config(site / "tiny.py", {"work_dir": str(site / "compiled")}))
    for model in (runner.model, DetectInferencer(site / "ours.pth", device="cpu").model):
        assert all(weight.is_contiguous() for weight in model.parameters())


def test_evaluate_gives_the_test_loops_scores(site, detect, capsys):
    output = detect(site / "photos", "--json")
    (site / "found.jsonl").write_text(output.out)
    # Some of the detections, and one box that is missed, make a truth that scores midway.
    images = {
        row["path"].removeprefix(f"{site}/"): [b["bbox"] for b in row["boxes"][::2]]
        + [[1, 1, 3, 3]]
        for row in rows(output)
    }
    truth = write_json(site / "val.json", coco_labels(images, size_hw=SIZE_HW))
    main(["evaluate", str(truth), str(site / "found.jsonl"), "--protocol", "crowdhuman", "--json"])
    scores = json.loads(capsys.readouterr().out)
    assert 10 < scores["ap"] < 90
    options = {"work_dir": str(site / "test"), "load_from": str(site / "ours.pth")}
    assert build_runner(load_config(site / "tiny.py", options)).test() == pytest.approx(scores)


def test_the_threshold_in_each_format(site, detect):
    photo = site / "photos/z.png"
    (row,) = rows(detect(photo, "--json"))
    scores = [box["score"] for box in row["boxes"]]
    assert row["count"] == sum(score >= 0.5 for score in scores) < len(scores)

    bar = (scores[2] + scores[3]) / 2
    assert len(rows(detect(photo, "--json", "--min-score", bar))[0]["boxes"]) == 3
    assert detect(photo, "--min-score", bar).out.split() == [
        *("count", "status", "path"),
        *("3", "ok", str(photo)),
    ]
    table = list(csv.DictReader(detect(photo, "--csv", "--min-score", bar).out.splitlines()))
    assert [[float(r[k]) for k in "xywh"] for r in table] == [b["bbox"] for b in row["boxes"][:3]]
    (empty,) = csv.DictReader(detect(photo, "--csv", "--min-score", 1).out.splitlines())
    assert (empty["count"], empty["score"]) == ("0", "")


def test_videos_overlays_and_broken_files(detect, tmp_path):
    image = picture(*SIZE_HW)
    (tmp_path / "broken.jpg").write_text("not a photo")
    save_photo(tmp_path / "dot.png", image[:1, :1])
    save_photo(tmp_path / "line.png", np.zeros((1, 900, 3), np.uint8))
    save_photo(tmp_path / "photo.png", image)
    save_video(tmp_path / "video.mp4", [image] * 4)
    options = ["--json", "--overlay", "--min-score", 0, "--every", 2, "--out-dir", tmp_path / "out"]
    output = detect(tmp_path, *options, code=1)
    assert [row.get("frame") for row in rows(output)] == [None, None, 0, 2]
    assert "broken.jpg" in output.err
    assert "line.png: 900x1 is too narrow" in output.err
    drawn = read_image(tmp_path / "out/photo.png.overlay.jpg")
    assert np.abs(drawn.astype(int) - image)[40:].max() > 100
    assert len(list(read_video(tmp_path / "out/video.mp4.overlay.mp4"))) == 2


def test_scale_and_precision_keep_boxes_in_the_photos_pixels(site):
    inferencer = DetectInferencer(
        site / "ours.pth", min_score=0, scale=(512, 384), precision="bf16"
    )
    shapes = []
    inferencer.model.backbone.register_forward_pre_hook(lambda _, x: shapes.append(x[0].shape))
    (result,) = inferencer(picture(*SIZE_HW))
    assert shapes == [(1, 3, 384, 512)]
    assert len(result)
    assert (result.xyxy <= [128, 96, 128, 96]).all()


@pytest.mark.parametrize(
    ("weights", "options", "message"),
    [
        ("mmdet.pth", {}, "--config"),
        ("ours.pth", {"classes": "dog"}, r"no class 'dog' among \['car', 'Pedestrian'\]"),
        ("ours.pth", {"device": "gpu"}, "gpu"),
        ("ours.pth", {"config": "mpcount/vgg16_sha"}, "mmdgcl count"),
    ],
)
def test_mistakes(site, weights, options, message):
    with pytest.raises(InputError, match=message):
        DetectInferencer(site / weights, **options)


def test_a_batch_gives_each_photo_its_own_boxes(site):
    detector, passes = DetectInferencer(site / "ours.pth", min_score=0, device="cpu"), []
    alone = detector(site / "photos")
    detector.model.backbone.register_forward_pre_hook(lambda _, x: passes.append(len(x[0])))
    detector.batch_size = 8
    for batched, single in zip(detector(site / "photos"), alone, strict=True):
        assert batched.path == single.path and len(single)
        np.testing.assert_allclose(np.sort(batched.xyxy, 0), np.sort(single.xyxy, 0), atol=1e-2)
    assert passes == [3]

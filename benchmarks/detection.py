"""Contenders on Faster R-CNN R50-FPN and its scores. The baselines are MMDetection's own."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import torch
from mmengine.config import Config
from mmengine.logging import MMLogger
from mmengine.optim import build_optim_wrapper
from mmengine.registry import MODELS, init_default_scope
from mmengine.structures import InstanceData

from benchmarks import inputs
from benchmarks.inputs import Size
from mmdgcl import compat
from mmdgcl.apis import DetectInferencer, build_runner, evaluate_files, load_config
from mmdgcl.compat.config_packages import CONFIG_ROOT
from mmdgcl.functional.penalty import quadratic_penalty
from mmdgcl.io.media.images import read_image

compat.install()

import mmdet.apis  # noqa: E402
from mmdet.evaluation import CrowdHumanMetric  # noqa: E402
from mmdet.structures import DetDataSample  # noqa: E402

Work = Callable[[], float | None]
STOCK = Path(mmdet.__file__).parent / ".mim/configs/faster_rcnn/faster-rcnn_r50_fpn_1x_coco.py"


def _config(stock: bool, size: Size = (1333, 800)) -> Config:
    """The stock config with our classes and anchors, or ours with the stock limits on boxes."""
    theirs = load_config(STOCK)
    ours = load_config(CONFIG_ROOT / "_base_/models/faster_rcnn_r50_pedestrian.py").model
    theirs.model.rpn_head, theirs.model.roi_head = ours.rpn_head, ours.roi_head
    ours.test_cfg = theirs.model.test_cfg
    model = theirs.model if stock else ours
    model.backbone.init_cfg = None
    pipeline = [s for s in theirs.test_pipeline if s["type"] != "LoadAnnotations"]
    pipeline[1]["scale"] = size
    return Config(
        dict(
            model=model,
            default_scope="mmdet",
            metainfo=dict(classes=("person",)),
            test_dataloader=dict(dataset=dict(pipeline=pipeline)),
        )
    )


def _stock_model() -> Any:
    init_default_scope("mmdet")
    return MODELS.build(_config(stock=True).model)


def _weights(folder: Path) -> Path:
    path = folder / "detector.pth"
    if not path.exists():
        torch.manual_seed(0)
        model = _stock_model()
        MMLogger.get_current_instance().setLevel("ERROR")  # It lists every weight.
        for part in model.children():
            getattr(part, "init_weights", lambda: None)()
        # Untrained, the last layer of each residual branch is zero.
        for name, weight in model.backbone.named_parameters():
            if name.endswith("bn3.weight"):
                weight.data.fill_(0.1)
        meta = {"dataset_meta": {"classes": ("person",), "palette": "random"}}
        torch.save({"state_dict": model.state_dict(), "meta": meta}, path)
    return path


def detect(folder: Path, size: Size, stock: bool) -> Work:
    weights, cfg = str(_weights(folder)), _config(stock, size)
    image = read_image(inputs.photo(folder, size))
    if stock:
        model, bgr = (
            mmdet.apis.init_detector(cfg, weights, "random", "cpu"),
            image[..., ::-1].copy(),
        )
        return lambda: float(mmdet.apis.inference_detector(model, bgr).pred_instances.scores.sum())
    cfg.dump(folder / "detector.py")
    detector = DetectInferencer(
        weights, folder / "detector.py", min_score=0, tiles=False, device="cpu"
    )
    return lambda: float(detector(image)[0].scores.sum())


def step(folder: Path, size: Size, stock: bool) -> Work:
    """On one image of 20 people."""
    settings = dict(default_scope="mmdet", work_dir=str(folder), log_level="ERROR")
    ours = Config(dict(model=_config(stock=False).model, **settings))
    model: Any = _stock_model() if stock else build_runner(ours).model
    model.load_state_dict(torch.load(_weights(folder))["state_dict"])
    optimizer = dict(type="SGD", lr=1e-5, momentum=0.9, weight_decay=5e-4)
    wrapper = build_optim_wrapper(model.train(), dict(type="OptimWrapper", optimizer=optimizer))
    corners = inputs.heads(20, (size[0] - 40, size[1] - 100))
    boxes = torch.tensor(np.hstack([corners, corners + np.float32([40, 100])]))
    sample = DetDataSample(metainfo={"img_shape": size[::-1]})
    sample.gt_instances = InstanceData(bboxes=boxes, labels=torch.zeros(20, dtype=torch.long))
    image = torch.tensor(read_image(inputs.photo(folder, size))).permute(2, 0, 1).contiguous()
    batch = {"inputs": [image], "data_samples": [sample]}
    torch.manual_seed(0)
    return lambda: model.train_step(batch, wrapper)["loss"].item()


def penalty(prefix: str, plain: bool) -> Work:
    """EWC's penalty and its gradient, on the detector's weights whose names start with `prefix`."""
    torch.manual_seed(0)
    named = _stock_model().requires_grad_().named_parameters()
    weights = [weight for name, weight in named if name.startswith(prefix)]
    anchors = [weight.detach() + 0.01 * torch.randn_like(weight) for weight in weights]
    penalty_weights = [torch.rand_like(weight) for weight in weights]
    # The loss's own gradient is there, whichever way the penalty's is added.
    for weight in weights:
        weight.grad = torch.zeros_like(weight)

    def run() -> float:
        terms = zip(weights, anchors, penalty_weights, strict=True)
        if plain:
            value: Any = sum((k * (w - a) ** 2).sum() for w, a, k in terms) / 2
        else:
            value = quadratic_penalty(weights, anchors, penalty_weights)
        value.backward()
        return value.item()

    return run


def score(folder: Path, images: int) -> Work:
    files = inputs.crowdhuman_files(folder, images)

    def run() -> float:
        values: Any = evaluate_files(*files, "crowdhuman").values
        return values["mr"] + values["ap"]

    return run


def stock_score(folder: Path, images: int) -> Work:
    truth, results = inputs.crowdhuman_files(folder, images)
    metric = CrowdHumanMetric(str(truth), ["AP", "MR"])

    def run() -> float:
        samples = metric.load_eval_samples(str(results))
        people = sum(sample.gt_num - sample.ign_num for sample in samples.values())
        matches = metric.compare(samples), people, len(samples)
        return 100 * float(metric.eval_mr(*matches) + metric.eval_ap(*matches))

    return run

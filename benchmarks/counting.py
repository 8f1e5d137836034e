"""Contenders that count. The baseline is the plain MPCount that `MMDGCL_YARDSTICK` names."""

import os
import runpy
import subprocess
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import torch
from mmengine.dataset import Compose
from mmengine.optim import build_optim_wrapper
from mmengine.registry import init_default_scope
from scipy.ndimage import gaussian_filter

from benchmarks import inputs
from benchmarks.inputs import Size
from mmdgcl.accel import optimize
from mmdgcl.apis import CountInferencer, load_config, load_model
from mmdgcl.functional.density import density_from_points
from mmdgcl.io.media.images import read_image

Work = Callable[[], float | None]


def yardstick() -> dict[str, Any]:
    return runpy.run_path(os.environ["MMDGCL_YARDSTICK"])


def _unit(pixels: torch.Tensor) -> torch.Tensor:
    return (pixels / 127.5 - 1).contiguous()


def published(folder: Path, open_share: float) -> Path:
    """The yardstick's random weights, with the gate set to open on this share of the photo."""
    path = folder / f"mpcount_{open_share}.pth"
    if path.exists():
        return path
    state = yardstick()["random_checkpoint"]()
    readout = state["cls_head.2.conv.weight"].abs_()
    if open_share < 1:
        # The patch head has no bias, so one of its channels becomes a constant 1.
        state["cls_head.0.bn.weight"][0], state["cls_head.0.bn.bias"][0], readout[0, 0] = 0, 1, 0
        torch.save(state, path)
        model: Any = load_model(path)[0]
        image = torch.tensor(read_image(inputs.photo(folder, (1024, 768)))).permute(2, 0, 1)
        with torch.no_grad():
            deepest = model.backbone(model.data_preprocessor.normalise(image[None]))[-1]
            readout[0, 0] = -model.patch_head(deepest).quantile(1 - open_share)
    torch.save(state, path)
    return path


def plain_count(folder: Path, size: Size, open_share: float = 1.0) -> Work:
    state, predict = torch.load(published(folder, open_share)), yardstick()["predict"]
    image = torch.tensor(read_image(inputs.photo(folder, size))).permute(2, 0, 1)
    return lambda: float(predict(state, _unit(image[None]))[0].sum())


def count(folder: Path, size: Size, precision: str, open_share: float | None = 1.0) -> Work:
    """From the file to its count; with no `open_share`, by the bundled counter."""
    weights = None if open_share is None else published(folder, open_share)
    counter, path = CountInferencer(weights, precision, "cpu", "full"), inputs.photo(folder, size)
    return lambda: counter(path)[0].count


def _crops(crops: int, side: int) -> tuple[torch.Tensor, torch.Tensor]:
    torch.manual_seed(0)
    target = torch.tensor(density_from_points(inputs.heads(40, (side, side)), (side, side)))
    views = torch.randint(256, (crops, 2, side, side, 3), dtype=torch.uint8)
    return views.permute(0, 1, 4, 2, 3), target.repeat(crops, 1, 1, 1)


def plain_step(folder: Path, crops: int, side: int) -> Work:
    state, losses = torch.load(published(folder, 1.0)), yardstick()["losses"]
    trained = [v for k, v in state.items() if v.is_floating_point() and "running" not in k]
    optimizer = torch.optim.AdamW([w.requires_grad_() for w in trained], 4e-5, weight_decay=1e-4)
    views, target = _crops(crops, side)

    def step() -> float:
        loss = sum(losses(state, _unit(views[:, 0]), _unit(views[:, 1]), target).values())
        loss.backward()
        optimizer.step()
        optimizer.zero_grad()
        return loss.item()

    return step


def step(folder: Path, crops: int, side: int) -> Work:
    """As `mmdgcl train mpcount/vgg16_sha --amp` takes it."""
    init_default_scope("mmdgcl")
    cfg = load_config("mpcount/vgg16_sha", {"optim_wrapper.type": "AutocastOptimWrapper"})
    model: Any = load_model(published(folder, 1.0))[0].train()
    # A published file describes only what prediction needs.
    trained = type(model)(**{key: value for key, value in cfg.model.items() if key != "type"})
    optimize(trained).load_state_dict(model.state_dict())
    wrapper, (views, target) = build_optim_wrapper(trained, cfg.optim_wrapper), _crops(crops, side)

    def run() -> float:
        with wrapper.optim_context(trained):
            loss = trained.parse_losses(trained.loss(views, target))[0]
        wrapper.update_params(loss)
        return loss.item()

    return run


def load_crops(folder: Path, crops: int) -> Work:
    """MPCount's training pipeline, from the file on, on one core."""
    init_default_scope("mmdgcl")
    torch.set_num_threads(1)
    pipeline = Compose(load_config("mpcount/vgg16_sha").train_dataloader.dataset.pipeline)
    size = (1024, 768)
    scene = {"img_path": str(inputs.photo(folder, size)), "points": inputs.heads(500, size)}
    return lambda: len([pipeline(scene) for _ in range(crops)])


def stream(folder: Path, size: Size, items: int, kind: str = "photos") -> Work:
    """The bundled counter on `photos`, on a `video`, or on photos that are decoded `in turn`."""
    counter = CountInferencer(device="cpu", size_range=(min(size[1], 576),) * 2, reuse=False)
    paths: Any = [inputs.photo(folder, size)] * items
    if kind == "in turn":
        return lambda: sum(counter(read_image(path))[0].count for path in paths)
    paths = inputs.video(folder, size, items) if kind == "video" else paths
    return lambda: sum(result.count for result in counter.stream(paths))


def target(heads: int, size: Size) -> Work:
    points = inputs.heads(heads, size)
    return lambda: float(density_from_points(points, size[::-1]).sum()) / heads


def plain_target(heads: int, size: Size) -> Work:
    """One filter over the whole image for each head."""

    def run() -> float:
        density = np.zeros(size[::-1], np.float32)
        for x, y in inputs.heads(heads, size).astype(int):
            spike = np.zeros_like(density)
            spike[y, x] = 1
            density += gaussian_filter(spike, 4, radius=7, mode="constant")
        return float(density.sum()) / heads

    return run


def process(folder: Path, code: str) -> Work:
    """A new Python that runs `code`, in which `{photo}` is a path. Answers with its peak in MB."""
    code = code.format(photo=repr(str(inputs.photo(folder, (1024, 768)))))
    peak = "import benchmarks.harness as h; print(h.status_megabytes('VmHWM'))"
    command = [sys.executable, "-c", f"try: {code}\nfinally: {peak}"]
    return lambda: float(subprocess.check_output(command, text=True).split()[-1])

"""Pictures of what a config feeds its model, for checking by eye."""

import copy
import os
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from mmengine.config import Config
from mmengine.registry import DefaultScope
from mmengine.runner import set_random_seed

from mmdgcl.engine.loaders import with_holdout
from mmdgcl.errors import InputError, MissingDataError
from mmdgcl.io.media.images import read_image, write_image
from mmdgcl.registry import DATASETS
from mmdgcl.visualization.boxes import draw_boxes
from mmdgcl.visualization.caption import draw_caption
from mmdgcl.visualization.density import draw_density, draw_points


def browse(
    cfg: Config, out_dir: str | os.PathLike[str], split: str = "train", number: int = 8
) -> Iterator[Path]:
    """Draw a config's images with their labels and, for training, as the model gets them.

    It is a generator: the files are written as it is iterated.

    Args:
        cfg: A config from `load_config`.
        out_dir: The folder to write to.
        split: `train`, `val` or `test`.
        number: How many evenly spaced images of each data set to draw.

    Yields:
        Each file's path.

    Raises:
        InputError: The config has no such split, or none of its data sets is on disk.
    """
    if not cfg.get(f"{split}_dataloader"):
        raise InputError(f"{cfg.filename} has no {split}_dataloader; choose another split.")
    if number < 1:
        raise InputError(f"Cannot draw {number} images; ask for at least one.")
    loader = with_holdout(copy.deepcopy(cfg[f"{split}_dataloader"]), cfg.get("holdout"))
    domains = {k: v for k, v in (loader.get("domains") or {"": loader.get("dataset")}).items() if v}
    set_random_seed(cfg.get("randomness", {}).get("seed") or 0)
    missing = []
    for domain, dataset_cfg in domains.items():
        try:
            with DefaultScope.overwrite_default_scope(cfg.get("default_scope")):
                dataset = DATASETS.build(dataset_cfg)
        except MissingDataError as error:
            missing.append(error)
            continue
        classes = dataset.metainfo.get("classes", ())
        for index in np.linspace(
            0, len(dataset) - 1, min(number, len(dataset)), dtype=int
        ).tolist():
            info = dataset.get_data_info(index)
            pictures = {"labels": _draw_labels(info, classes)}
            if split == "train":
                pictures["sample"] = _draw_sample(dataset[index], classes)
            for kind, picture in pictures.items():
                name = f"{index}-{Path(info['img_path']).name}.{kind}.jpg"
                path = Path(out_dir, split, domain, name)
                write_image(path, picture)
                yield path
    if missing and len(missing) == len(domains):
        raise missing[0]


def _draw_labels(info: dict[str, Any], classes: Sequence[str]) -> np.ndarray:
    image = read_image(info["img_path"])
    if "instances" in info:
        instances = info["instances"]
        kinds = [-1 if one.get("ignore_flag") else one["bbox_label"] for one in instances]
        return _draw_boxes(
            image, np.reshape([one["bbox"] for one in instances], (-1, 4)), kinds, classes
        )
    return draw_caption(draw_points(image, info["points"]), f"Heads: {len(info['points'])}")


def _draw_sample(sample: dict[str, Any], classes: Sequence[str]) -> np.ndarray:
    """A detector's input with its boxes; or each of a counter's views, then the density target."""
    inputs, labels = sample["inputs"], sample["data_samples"]
    views = [
        view.permute(1, 2, 0).contiguous().numpy()
        for view in inputs.reshape(-1, *inputs.shape[-3:])
    ]
    if "gt_instances" in labels:
        boxes, kinds = labels.gt_instances.bboxes, labels.gt_instances.labels.tolist()
        rgb = views[0][..., ::-1].clip(0, 255).astype(np.uint8)  # MMDetection's pipelines are BGR.
        return _draw_boxes(rgb, getattr(boxes, "tensor", boxes).numpy(), kinds, classes)
    panels = [draw_points(view, labels.gt_points.numpy()) for view in views]
    panels[0] = draw_caption(panels[0], f"Heads: {len(labels.gt_points)}")
    if "gt_density" in labels:
        density = labels.gt_density[0].numpy()
        panels.append(draw_caption(draw_density(views[0], density), f"Sum: {density.sum():.1f}"))
    return np.hstack(panels)


def _draw_boxes(
    image: np.ndarray, xyxy: np.ndarray, kinds: Sequence[int], classes: Sequence[str]
) -> np.ndarray:
    return draw_boxes(image, xyxy, [classes[k] if k >= 0 else "ignored" for k in kinds], kinds)

"""MPCount's Figures 5 to 7, for a trained counter on a config's test sets."""

import copy
import os
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import torch
from mmengine.config import Config
from mmengine.registry import DefaultScope
from mmengine.runner import set_random_seed
from torch import Tensor

from mmdgcl.accel.hardware import checked_device
from mmdgcl.checkpoint.weights import load_state, read_weights
from mmdgcl.engine.loaders import with_holdout
from mmdgcl.errors import InputError, MissingDataError
from mmdgcl.evaluation.metrics.patches import true_patches
from mmdgcl.functional.density import density_from_points
from mmdgcl.functional.tiles import map_tiles
from mmdgcl.io.media.images import write_image
from mmdgcl.models.counting import CrowdCounter
from mmdgcl.models.detection.classes import parts
from mmdgcl.registry import DATASETS, MODELS, TRANSFORMS
from mmdgcl.tasks import is_counter
from mmdgcl.visualization.counter_figures import density_figure, error_mask_figure, patch_figure


def _rgb(pixels: Tensor) -> np.ndarray:
    return pixels.permute(1, 2, 0).contiguous().cpu().numpy()


def _second_view(cfg: Config) -> Any:
    """The training pipeline's, with each of its changes certain, so that the two views differ."""
    for part in parts(cfg.get("train_dataloader")):
        if str(part.get("type")).endswith("SecondView"):
            changes = [
                {**step, "prob": 1} if "prob" in step else step for step in part["transforms"]
            ]
            return TRANSFORMS.build({**part, "transforms": changes})
    return None


def _kept(model: CrowdCounter, views: Tensor) -> np.ndarray:
    """Each position's share of the channels that the content error mask lets through."""

    def features(images: Tensor) -> list[Tensor]:
        return [model.extract(images)[0]]

    first, second = (map_tiles(features, view[None], model.tile, model.halo)[0] for view in views)
    return model.error_mask(first, second)[0].float().mean(0).cpu().numpy()


@torch.inference_mode()
def counter_figures(
    model: CrowdCounter, item: dict[str, Any], second_view: Any = None
) -> dict[str, np.ndarray]:
    """The pictures that the model's parts allow, for one item of a test set."""
    pixels = item["inputs"].to(model.data_preprocessor.device)
    (sample,) = model([pixels], [item["data_samples"]], mode="predict")
    true = density_from_points(sample.gt_points.numpy(), pixels.shape[1:])
    figures = {"density": density_figure(_rgb(pixels), true, sample.pred_map.density())}
    fitted = model.data_preprocessor.fit(pixels, model.size_multiple)[0][0]
    seen = _rgb(fitted)
    if model.error_mask is not None and second_view is not None:
        other = second_view({"img": seen.copy()})["img2"]
        views = torch.stack([fitted, torch.tensor(other).permute(2, 0, 1).to(fitted)])
        figures["error_mask"] = error_mask_figure(seen, other, _kept(model, views))
    if model.patch_head is not None:
        probability, threshold = sample.pred_patches.cpu().numpy(), model.patch_head.threshold
        figures["patches"] = patch_figure(seen, true_patches(sample), probability, threshold)
    return figures


def _test_sets(cfg: Config) -> dict[str, Any]:
    """Those that are on disk."""
    loader = with_holdout(copy.deepcopy(cfg.get("test_dataloader") or {}), cfg.get("holdout"))
    found: dict[str, Any] = {}
    reason = f"{cfg.filename} has no test_dataloader.domains to draw."
    for name, dataset in (loader.get("domains") or {}).items():
        try:
            found |= {name: DATASETS.build(dataset)} if dataset else {}
        except MissingDataError as error:
            reason = str(error)
    if not found:
        raise MissingDataError(reason)
    return found


def draw_figures(
    cfg: Config,
    checkpoint: str | os.PathLike[str],
    out_dir: str | os.PathLike[str],
    number: int = 4,
    device: str | None = None,
) -> Iterator[Path]:
    """Draws `number` evenly spaced images of each test set, and yields the files' paths."""
    if not is_counter(cfg.get("model")):
        raise InputError("These figures are a counter's; for boxes use `mmdgcl detect --overlay`.")
    if number < 1:
        raise InputError(f"Cannot draw {number} images; ask for at least one.")
    with DefaultScope.overwrite_default_scope(cfg.get("default_scope")):
        model, second_view, sets = MODELS.build(cfg.model), _second_view(cfg), _test_sets(cfg)
    load_state(model, read_weights(checkpoint)["state_dict"], checkpoint)
    model.to(checked_device(device)).eval()
    set_random_seed(0)
    for domain, dataset in sets.items():
        for index in range(0, len(dataset), max(len(dataset) // number, 1))[:number]:
            item = dataset[index]
            stem = f"{index}-{Path(item['data_samples'].img_path).stem}"
            for kind, picture in counter_figures(model, item, second_view).items():
                path = Path(out_dir, domain, f"{stem}.{kind}.jpg")
                write_image(path, picture)
                yield path

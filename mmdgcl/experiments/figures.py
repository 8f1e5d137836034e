"""MPCount's Figures 5 to 7, for a trained counter on a config's test sets."""

import os
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import torch
from matplotlib.figure import Figure
from mmengine.config import Config
from mmengine.runner import set_random_seed
from torch import Tensor

from mmdgcl.accel.hardware import checked_device
from mmdgcl.checkpoint.models import load_model
from mmdgcl.checkpoint.ready import weights_path
from mmdgcl.compat.patching import in_scope
from mmdgcl.config_tree import parts
from mmdgcl.engine.loaders import build_dataset, build_domains
from mmdgcl.errors import InputError
from mmdgcl.evaluation.metrics.patches import true_patches
from mmdgcl.functional.density import density_from_points
from mmdgcl.functional.tiles import map_tiles
from mmdgcl.io.atomic import Output
from mmdgcl.io.digests import file_digest
from mmdgcl.io.folders import Skipped
from mmdgcl.models.counting import CrowdCounter
from mmdgcl.registry import TRANSFORMS
from mmdgcl.tasks import is_counter
from mmdgcl.visualization.counter_figures import density_figure, error_mask_figure, patch_figure
from mmdgcl.visualization.figure import check_figure_path, save_figure


def _rgb(pixels: Tensor) -> np.ndarray:
    return pixels.permute(1, 2, 0).contiguous().cpu().numpy()


def _second_view(cfg: Config) -> Any:
    """The training pipeline's, with each of its changes certain, so that the two views differ."""
    for part in parts(cfg.get("train_dataloader"), "SecondView"):
        changes = [{**step, "prob": 1} if "prob" in step else step for step in part["transforms"]]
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
) -> dict[str, Figure]:
    """Return the figures that the model's parts allow, for one item of a test set."""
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


def draw_figures(
    cfg: Config,
    checkpoint: str | os.PathLike[str],
    out_dir: str | os.PathLike[str],
    number: int = 4,
    device: str | None = None,
    suffix: str = "jpg",
    skipped: Skipped | None = None,
) -> Iterator[Path]:
    """Draw a counter's density, error mask and patch maps on a config's test sets.

    Args:
        cfg: A config from `load_config`.
        checkpoint: A counter's weights.
        out_dir: The folder to write to.
        number: How many evenly spaced images of each set to draw.
        device: Such as `cpu`; by default a GPU if there is one.
        suffix: The format: `jpg`, `png`, `pdf` or `svg`.
        skipped: Gets the test sets that are not on disk.

    Yields:
        Each file's path.

    Raises:
        InputError: The model is no counter or does not fit the weights, or no set is on disk.
    """
    check_figure_path(f"figure.{suffix}")
    if not is_counter(cfg.get("model")):
        raise InputError("These figures are a counter's; for boxes use `mmdgcl detect --overlay`.")
    if number < 1:
        raise InputError(f"Cannot draw {number} images; ask for at least one.")
    domains = (cfg.get("test_dataloader") or {}).get("domains") or {}
    with in_scope(cfg.get("default_scope")):
        second_view = _second_view(cfg)
        sets, missing = build_domains(domains, lambda one: build_dataset(one, cfg.get("holdout")))
    for name in missing if skipped is not None else ():
        skipped.add(name, "not on disk")  # type: ignore[union-attr]
    model: Any = load_model(checkpoint, cfg)[0].to(checked_device(device))
    weights = file_digest(weights_path(checkpoint))
    set_random_seed(0)
    for domain, dataset in sets.items():
        for index in range(0, len(dataset), max(len(dataset) // number, 1))[:number]:
            item = dataset[index]
            image = Path(item["data_samples"].img_path)
            for kind, figure in counter_figures(model, item, second_view).items():
                path = Path(out_dir, domain, f"{index}-{image.stem}.{kind}.{suffix}")
                output = Output(path, weights + file_digest(image))
                with output.writing() as partial:
                    save_figure(figure, partial)
                yield output.path

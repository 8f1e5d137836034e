"""Correcting a counter on a site's own frames, and scoring it on the latest of them."""

import copy
import logging
import os
import tempfile
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from mmengine.config import Config, ConfigDict
from mmengine.hooks import Hook
from mmengine.logging import print_log
from tqdm import tqdm

from mmdgcl.apis.runs import build_runner
from mmdgcl.checkpoint.models import save_safetensors
from mmdgcl.checkpoint.reading import DESCRIPTION_KEY
from mmdgcl.checkpoint.weights import BUNDLED, read_weights
from mmdgcl.engine.config import apply_options, load_config
from mmdgcl.errors import InputError
from mmdgcl.functional.metrics.count_errors import count_errors
from mmdgcl.functional.polygons import outside, polygon_mask
from mmdgcl.functional.resize import working_size
from mmdgcl.inference.counting_engine import CountingEngine, SizeRange, Weights
from mmdgcl.io.atomic import atomic_path
from mmdgcl.io.media.images import image_size, read_image
from mmdgcl.io.points.folder import PointFolder, scan_point_folder
from mmdgcl.io.records import printable


@dataclass(frozen=True)
class CameraScore:
    """Mean absolute errors in people, on the camera's held-out frames."""

    camera: str
    trained_on: int
    held_out: int
    people: float  # in a held-out frame, on average
    before: float
    after: float

    @property
    def verdict(self) -> str:
        if round(self.after, 2) == round(self.before, 2):
            return "unchanged"
        return "better" if self.after < self.before else "worse"


@dataclass(frozen=True)
class FineTuneResult:
    weights: Path
    scores: list[CameraScore]


class _Progress(Hook):
    def before_train(self, runner: Any) -> None:
        self.bar = tqdm(desc="Training", total=runner.max_iters, unit="step", mininterval=5)

    def after_train_iter(self, runner: Any, *args: Any, **kwargs: Any) -> None:
        self.bar.update()

    def after_train(self, runner: Any) -> None:
        self.bar.close()


def finetune_counter(
    folder: str | os.PathLike[str],
    out: str | os.PathLike[str] = "site.safetensors",
    weights: Weights = None,
    holdout: float = 0.3,
    size_range: SizeRange = None,
    classes: Sequence[str] | None = None,
    options: Mapping[str, Any] | None = None,
) -> FineTuneResult:
    """Train `weights`, by default the bundled counter, on the labelled frames under `folder`.

    Each subfolder is a camera, whose frames' names are in the order of time.

    Args:
        holdout: The share of each camera's frames, the latest, that is scored and not trained on.
        size_range: The size to train and count at; `out` stores it.
        options: Changes to the config `own_data/site`, keyed as in `--cfg-options`.
    """
    folder, out = Path(folder).expanduser(), Path(out).expanduser()
    if out.suffix != ".safetensors":
        raise InputError(f"{out}: the weights are saved as safetensors; end the name in that.")
    if out.exists():
        raise InputError(f"{out} exists, and would be lost; remove it, or choose another name.")
    scan = scan_point_folder(folder, None, classes)
    scan.require_sound(folder)
    if scan.notes:
        more = f" `mmdgcl check {folder}` lists all {len(scan.notes)} notes."
        print_log(printable(scan.notes[0] + more), "current", logging.WARNING)
    cameras = _split(folder, scan, holdout)
    with atomic_path(out) as partial:
        # A folder that cannot be written is told before the training, not after it.
        partial.touch()
        old = CountingEngine(weights, "fp32", size_range=size_range)
        before = {name: _counts(old, scan, held) for name, (_, held) in cameras.items()}
        description = read_weights(weights or BUNDLED)["meta"][DESCRIPTION_KEY]
        preprocessor = description["model"].get("data_preprocessor") or {}
        description["model"]["data_preprocessor"] = {
            "type": "mmdgcl.CountPreprocessor",
            **preprocessor,
            "size_range": old.model.data_preprocessor.size_range,
        }
        frames = [path for trained, _ in cameras.values() for path in trained]
        cfg = _config(description["model"], frames, old.model.size_multiple)
        cfg.load_from = os.fspath(weights or BUNDLED)
        only = [str(path.relative_to(folder)) for path in frames]
        cfg.train_dataloader.dataset.update(data_root=str(folder), classes=classes, only=only)
        apply_options(cfg, options or {})
        with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as cfg.work_dir:
            runner = build_runner(cfg)
            runner.register_hook(_Progress())
            save_safetensors(runner.train().cpu(), description, partial)

    new, scores = CountingEngine(out, "fp32"), []
    for name, (trained, held) in cameras.items():
        true, old_counts = before[name]
        errors = [count_errors(c, true)["mae"] for c in (old_counts, _counts(new, scan, held)[1])]
        scores.append(CameraScore(name, len(trained), len(held), sum(true) / len(true), *errors))
    return FineTuneResult(out, scores)


def _split(
    folder: Path, scan: PointFolder, holdout: float
) -> dict[str, tuple[list[Path], list[Path]]]:
    if not 0 < holdout < 1:
        raise InputError(f"The held-out fraction is {holdout}; it must lie between 0 and 1.")
    cameras: dict[str, list[Path]] = {}
    for path in scan.points:
        name = "/".join(path.parent.relative_to(folder).parts) or folder.resolve().name
        cameras.setdefault(name, []).append(path)
    parts = {}
    for name, paths in cameras.items():
        # Neighbouring frames are nearly one picture, so a random split would flatter the result.
        held = max(min(round(len(paths) * holdout), len(paths) - 1), 1)
        parts[name] = paths[:-held], paths[-held:]
    if not any(trained for trained, _ in parts.values()):
        raise InputError(
            f"{folder}: no camera has two corrected frames, one to train on and a later one to "
            "score; correct more, about 14 of each camera."
        )
    return parts


def _counts(
    engine: CountingEngine, scan: PointFolder, frames: Sequence[Path]
) -> tuple[list[int], list[float]]:
    """True and predicted counts outside the masks. The counter sees whole frames, as in use."""
    true, predicted = [], []
    for path in frames:
        density = engine(read_image(path)).density()
        masked = polygon_mask(scan.masks.get(path, []), (density.shape[0], density.shape[1]))
        true.append(len(outside(scan.points[path], masked)))
        predicted.append(float(density[~masked].sum(dtype=float)))
    return true, predicted


def _config(model: dict[str, Any], frames: Sequence[Path], multiple: int) -> Config:
    cfg = load_config("own_data/site")
    frozen_stages = cfg.model.backbone.frozen_stages
    cfg.model = ConfigDict(copy.deepcopy(model))
    if cfg.model.backbone.type.endswith("TimmBackbone"):
        cfg.model.backbone.frozen_stages = frozen_stages
        # Stochastic depth suits long runs; here it would add noise to the frozen stages too.
        (cfg.model.backbone.get("options") or {}).pop("drop_path_rate", None)
    # Without MPCount's second view, its terms that compare two views have nothing to do.
    cfg.model.error_mask = None
    if cfg.model.get("memory"):
        cfg.model.memory.loss_consistency = None
    size_range = model["data_preprocessor"]["size_range"]
    short = min(min(working_size(image_size(path), size_range)) for path in frames)
    for step in cfg.train_dataloader.dataset.pipeline:
        if step.type == "RandomScaledCrop":
            # A crop larger than a frame would be filled by enlarging its heads.
            size = max(min(step.size, short) // multiple, 1) * multiple
            step.update(size=size, size_range=size_range)
    return cfg

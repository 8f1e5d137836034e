"""Training and testing from a config."""

import copy
import os
from typing import Any

from mmengine.config import Config

from mmdgcl import tasks
from mmdgcl.compat.launch import require_usable_gpus
from mmdgcl.config_tree import type_name
from mmdgcl.engine.runner import Runner, build_runner
from mmdgcl.engine.stored_model import use_for_test
from mmdgcl.engine.tta import add_tta
from mmdgcl.errors import InputError


def train(cfg: Config, amp: bool = False) -> Runner:
    """Train a model.

    Args:
        cfg: A config from `load_config`. It is not changed.
        amp: Train in mixed precision.

    Returns:
        The finished Runner.

    Raises:
        InputError: The config, its data or its weights are at fault, another job is training in
            its `work_dir`, or the machine has a GPU that torch cannot use.
    """
    cfg = copy.deepcopy(cfg)
    if cfg.get("train_dataloader") is None:
        raise InputError(f"{cfg.filename} has no train_dataloader, so it cannot be trained.")
    if amp:
        kind = type_name(cfg.optim_wrapper) or "OptimWrapper"
        if kind not in ("OptimWrapper", "AmpOptimWrapper", "AutocastOptimWrapper"):
            raise InputError(f"--amp would replace the config's {kind}; set its precision there.")
        cfg.optim_wrapper.type = "mmdgcl.AutocastOptimWrapper"
    require_usable_gpus()
    runner = build_runner(cfg)
    runner.train()
    return runner


def test(
    cfg: Config,
    checkpoint: str | os.PathLike[str],
    show_dir: str | None = None,
    out: str | None = None,
    tta: bool = False,
    versus: str | os.PathLike[str] | None = None,
) -> dict[str, Any]:
    """Score weights on each test domain of a config, with the preprocessing that they store.

    Args:
        cfg: A config from `load_config`. It is not changed.
        checkpoint: A file of weights, or a ready model's name.
        show_dir: A folder for a picture of each of a counter's predictions.
        out: A `.pkl` file for the predictions; with several domains, `NAME.DOMAIN.pkl`.
        tta: Use test-time augmentation: the config's, or else a horizontal flip.
        versus: Other weights to compare with, on the same bootstrap samples of the images.

    Returns:
        The scores, under keys such as `shb/mae`. They also go to `metrics.json`. With `versus`,
        those that have an interval also get `KEY_difference` (these weights' less the others'),
        `KEY_difference_low` and `KEY_difference_high`, which also go to `versus.csv`.

    Raises:
        InputError: The config, its data or the weights are at fault.
    """
    runner = _test_runner(cfg, checkpoint, show_dir, out, tta)
    if versus is None:
        return runner.test()
    from mmdgcl.experiments.comparison import compared

    other = copy.deepcopy(cfg)
    other.work_dir = os.path.join(runner.work_dir, "versus")
    return compared(runner, _test_runner(other, versus, None, None, tta))


def _test_runner(
    cfg: Config,
    checkpoint: str | os.PathLike[str],
    show_dir: str | None,
    out: str | None,
    tta: bool,
) -> Runner:
    cfg = copy.deepcopy(cfg)
    if cfg.get("test_dataloader") is None:
        raise InputError(f"{cfg.filename} has no test_dataloader, so it cannot be tested.")
    if out is not None and not out.endswith((".pkl", ".pickle")):
        raise InputError(f"--out is {out}; end the name in .pkl.")
    cfg.load_from, cfg.resume = os.fspath(checkpoint), False
    use_for_test(cfg, cfg.load_from)
    counts = tasks.is_counter(cfg.model)
    if show_dir is not None:
        if not counts:
            raise InputError("--show-dir draws counts; for boxes use `mmdgcl detect --overlay`.")
        hook = {"type": "mmdgcl.CountVisualizationHook", "test_out_dir": show_dir}
        cfg.merge_from_dict({"default_hooks.visualization": hook})
    if out is not None:
        metrics = cfg.test_evaluator
        metrics = metrics.get("metrics", metrics) if isinstance(metrics, dict) else metrics
        dump = {"type": "DumpResults" if counts else "mmdet.DumpDetResults", "out_file_path": out}
        cfg.test_evaluator = [*(metrics if isinstance(metrics, list | tuple) else [metrics]), dump]
    if tta:
        add_tta(cfg)
    return build_runner(cfg)

"""Training and testing from a config."""

import copy
from typing import Any

from mmengine.config import Config

from mmdgcl.checkpoint.reading import DESCRIPTION_KEY
from mmdgcl.checkpoint.weights import read_weights
from mmdgcl.engine.runner import Runner, build_runner
from mmdgcl.errors import InputError
from mmdgcl.tasks import is_counter


def train(cfg: Config, amp: bool = False) -> Runner:
    """Trains, and returns the finished Runner."""
    cfg = copy.deepcopy(cfg)
    if cfg.get("train_dataloader") is None:
        raise InputError(f"{cfg.filename} has no train_dataloader, so it cannot be trained.")
    if amp:
        kind = cfg.optim_wrapper.get("type", "OptimWrapper").rpartition(".")[2]
        if kind not in ("OptimWrapper", "AmpOptimWrapper", "AutocastOptimWrapper"):
            raise InputError(f"--amp would replace the config's {kind}; set its precision there.")
        cfg.optim_wrapper.type = "mmdgcl.AutocastOptimWrapper"
    runner = build_runner(cfg)
    runner.train()
    return runner


def test(cfg: Config, checkpoint: str, show_dir: str | None = None) -> dict[str, Any]:
    """The checkpoint's scores on each test domain, which also go to `metrics.json`."""
    cfg = copy.deepcopy(cfg)
    if cfg.get("test_dataloader") is None:
        raise InputError(f"{cfg.filename} has no test_dataloader, so it cannot be tested.")
    cfg.load_from, cfg.resume = checkpoint, False
    if show_dir is not None:
        if not is_counter(cfg.model):
            raise InputError("--show-dir draws counts; for boxes use `mmdgcl detect --overlay`.")
        hook = {"type": "mmdgcl.CountVisualizationHook", "test_out_dir": show_dir}
        cfg.merge_from_dict({"default_hooks.visualization": hook})
    meta = read_weights(checkpoint)["meta"]
    if meta.get("published"):
        # The authors' two layouts are different models, and only their keys say which.
        upsampling = meta[DESCRIPTION_KEY]["model"]["neck"]["upsampling"]
        for part in ("neck", "density_head"):
            if cfg.model.get(part):
                cfg.model[part].upsampling = upsampling
    return build_runner(cfg).test()

"""A stage of continual learning that users also run alone: the snapshot of the old domain."""

import copy
import os
from typing import Any

from mmengine import dist
from mmengine.config import Config

from mmdgcl.errors import InputError
from mmdgcl.experiments.continual.stages import snapshot_of


def save_snapshot(
    cfg: Config,
    checkpoint: str | os.PathLike[str],
    out: str | os.PathLike[str],
    earlier: str | os.PathLike[str] | None = None,
    decay: float = 1.0,
    **options: Any,
) -> None:
    """Measure what matters to a model on the config's training data, and save that snapshot.

    Under a launcher, every process must call this.

    Args:
        cfg: The config that the checkpoint was trained with.
        checkpoint: A file of weights, or a ready model's name.
        out: The `.safetensors` file to write.
        earlier: The snapshot of the domains before, which this one takes over.
        decay: The share of `earlier` to take over.
        options: `estimator`, `max_images`, `seed` and `rank`, as in `mmdgcl snapshot`.

    Raises:
        InputError: The config has no training data, or the weights or `earlier` do not fit it.
    """
    if not (cfg.get("train_dataloader") or {}).get("dataset"):
        raise InputError("The config has no train_dataloader.dataset to take the snapshot on.")
    cfg = copy.deepcopy(cfg)
    cfg.load_from = os.fspath(checkpoint)
    snapshot = snapshot_of(cfg, earlier, decay, **options)
    if dist.is_main_process():
        snapshot.save(out)
    dist.barrier()

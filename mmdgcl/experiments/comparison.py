"""Testing two models on the same images, with a paired interval of their difference."""

from pathlib import Path
from typing import Any

import numpy as np
from mmengine import dist

from mmdgcl.engine.runner import Runner
from mmdgcl.errors import InputError
from mmdgcl.experiments.continual.history import BootstrapHook
from mmdgcl.experiments.tables import Estimate, with_draws, write_csv


def _tested(runner: Runner) -> tuple[dict[str, Any], dict[str, np.ndarray]]:
    runner.register_hook(bootstrap := BootstrapHook())
    scores = runner.test()
    draws = bootstrap.draws().items()
    return scores, {k: np.array(with_draws(scores[k], each)) for k, each in draws if k in scores}


def compared(runner: Runner, other: Runner) -> dict[str, Any]:
    """Test both, and return the first one's scores with their differences from the other's.

    Raises:
        InputError: The config's test loop gives no bootstrap samples.
    """
    if not hasattr(runner.test_loop, "domain"):
        raise InputError("--versus needs test_cfg.type='mmdgcl.DomainTestLoop'; set that.")
    theirs, (scores, ours) = _tested(other)[1], _tested(runner)
    rows = {key: Estimate.of(ours[key] - theirs[key]) for key in ours if key in theirs}
    for key, (value, _, low, high) in rows.items():
        ends = {"": value, "_low": low, "_high": high}
        scores |= {f"{key}_difference{end}": each for end, each in ends.items()}
    if dist.is_main_process():
        columns = "score", "value", "versus", "difference", "low", "high"
        table = ((k, ours[k][0], theirs[k][0], e.value, e.low, e.high) for k, e in rows.items())
        write_csv(Path(runner.work_dir, "versus.csv"), columns, table)
        lines = "".join(f"\n{key}: {each.text(2)}" for key, each in rows.items())
        runner.logger.info(f"Less {other.cfg.load_from}, with paired 95% intervals:{lines}")
    return scores

"""The training and testing of one run of a sweep, in the process that the sweep starts for it."""

import json
import os
from pathlib import Path
from statistics import fmean
from typing import Any

import numpy as np
from mmengine import dist
from mmengine.config import Config

from mmdgcl.compat.launch import require_usable_gpus
from mmdgcl.engine.config import load_config
from mmdgcl.engine.runner import build_runner
from mmdgcl.engine.work_dir import METRICS
from mmdgcl.experiments.continual.history import BootstrapHook, plain_scores
from mmdgcl.experiments.continual.plan import PLAIN
from mmdgcl.experiments.continual.run import run_continual
from mmdgcl.experiments.store import write_record
from mmdgcl.functional.metrics.forgetting import changes


def _last_epoch_means(work_dir: Path) -> dict[str, float]:
    """Return the last epoch's mean of each value that training logged, as `train/NAME`."""
    rows = [
        json.loads(line)
        for log in sorted(work_dir.glob("*/vis_data/scalars.json"))
        for line in log.read_text().splitlines()
        if '"loss"' in line and line.endswith("}")
    ]
    last = [row for row in rows if row.get("epoch") == rows[-1].get("epoch")]
    return {f"train/{key}": fmean(row[key] for row in last) for key in (last[0] if last else ())}


def _train_and_test(cfg: Config) -> dict[str, Any]:
    folder = Path(cfg.work_dir)
    cfg.resume = True
    trained = build_runner(cfg)
    trained.train()
    trained.save_checkpoint(str(folder), "final.pth", save_optimizer=False)
    chosen = [v for k, v in trained.message_hub.runtime_info.items() if k.startswith("best_ckpt")]
    checkpoint = [str(chosen[0] if chosen else folder / "final.pth")]
    del trained
    dist.broadcast_object_list(checkpoint)
    cfg.load_from, cfg.resume = checkpoint[0], False
    tested = build_runner(cfg)
    tested.register_hook(bootstrap := BootstrapHook())
    tested.test()
    if not dist.is_main_process():
        return {}
    scores = plain_scores(json.loads((folder / METRICS).read_text())) | _last_epoch_means(folder)
    return dict(checkpoint=checkpoint[0], scores=scores, draws=bootstrap.draws())


def _continual(cfg: Config) -> dict[str, Any]:
    result = run_continual(cfg)
    error, final = result.metrics[0], {name: runs[0] for name, runs in result.stages.items()}
    scores = {
        f"{name}/{k}": value for name, run in final.items() for k, value in run.scores.items()
    }
    draws = {f"{n}/{d}/{error}": each for n, run in final.items() for d, each in run.draws.items()}
    old = [key.partition("/") for key in final["source"].scores]
    for metric in (metric for domain, _, metric in old if domain == result.old):
        measures = {m: changes(result.errors(m, metric), result.order) for m in result.methods}
        for method, own in measures.items():
            derived = {"increase": own["increase"]}
            if method != PLAIN and PLAIN in measures:
                derived["improvement"] = measures[PLAIN]["forgetting"] - own["forgetting"]
            for name, [[value, *samples]] in derived.items():
                if not np.isnan(value):
                    scores[f"{method}/{name}/{metric}"] = value
                    if metric == error:
                        draws[f"{method}/{name}/{metric}"] = samples
    return dict(scores=scores, draws=draws)


def run_job(config: str | os.PathLike[str], launcher: str = "none") -> None:
    """Train and test a config that `Run.prepare` wrote. Every process calls this."""
    cfg = load_config(config)
    cfg.launcher = launcher
    require_usable_gpus()
    record = (_continual if "continual" in cfg else _train_and_test)(cfg)
    if dist.is_main_process():
        write_record(Path(config).with_suffix(".json"), None, **record)
    dist.barrier()

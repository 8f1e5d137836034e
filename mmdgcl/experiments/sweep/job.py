"""The training and testing of one run of a sweep, in the process that the sweep starts for it."""

import json
import os
import uuid
from pathlib import Path
from statistics import fmean
from typing import Any

from mmengine import dist
from mmengine.config import Config

from mmdgcl.apis import runs
from mmdgcl.compat import config_text
from mmdgcl.engine.config import load_config
from mmdgcl.experiments.sweep.run import write_record


def _last_epoch_means(work_dir: Path) -> dict[str, float]:
    """What training logged, as `train/NAME`."""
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
    # MMEngine names its logger and message hub by the second, and a finished training is quicker.
    cfg.resume, cfg.experiment_name = True, f"train_{uuid.uuid4().hex[:8]}"
    trained = runs.train(cfg)
    trained.save_checkpoint(str(folder), "final.pth", save_optimizer=False)
    chosen = [v for k, v in trained.message_hub.runtime_info.items() if k.startswith("best_ckpt")]
    checkpoint = [str(chosen[0] if chosen else folder / "final.pth")]
    del trained
    dist.broadcast_object_list(checkpoint)
    cfg.experiment_name = f"test_{uuid.uuid4().hex[:8]}"
    runs.test(cfg, checkpoint[0])
    if not dist.is_main_process():
        return {}
    scores = json.loads((folder / "metrics.json").read_text()) | _last_epoch_means(folder)
    return {"checkpoint": checkpoint[0], "scores": scores}


def _continual(cfg: Config) -> dict[str, Any]:
    from mmdgcl.experiments.continual.run import run_continual

    result = run_continual(cfg)
    final = {stage: seeds[0].scores for stage, seeds in result.stages.items()}
    scores = {f"{stage}/{key}": value for stage, row in final.items() for key, value in row.items()}
    for key, before in final["source"].items():
        domain, _, metric = key.partition("/")
        for method, row in final.items():
            if domain == result.old and method != "source" and key in row:
                if before:
                    scores[f"{method}/increase/{metric}"] = 100 * (row[key] - before) / before
                if method != "plain" and key in final.get("plain", {}):
                    scores[f"{method}/improvement/{metric}"] = final["plain"][key] - row[key]
    return {"scores": scores}


def run_job(config: str | os.PathLike[str], launcher: str = "none") -> None:
    """Runs a config that `Run.prepare` wrote. Under a launcher, every process calls this."""
    config_text.install()
    cfg = load_config(config)
    cfg.launcher = launcher
    record = (_continual if "continual" in cfg else _train_and_test)(cfg)
    if dist.is_main_process():
        write_record(Path(config).with_suffix(".json"), **record)
    dist.barrier()

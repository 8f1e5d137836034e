"""Both methods end to end on generated scenes, from random weights and with no download."""

import contextlib
import io
import sys
from dataclasses import dataclass
from pathlib import Path

from rich.table import Table

from mmdgcl.datasets.generated import write_crowds, write_pedestrians
from mmdgcl.engine.config import load_config
from mmdgcl.engine.runner import build_runner
from mmdgcl.experiments.continual.result import ContinualResult
from mmdgcl.experiments.continual.run import run_continual


@dataclass
class DemoResult:
    """The counter's test scores, the detector's continual run, and two pictures to look at."""

    counting: dict[str, float]
    detection: ContinualResult
    pictures: list[Path]

    def table(self) -> Table:
        """Return both methods' scores."""
        table = Table("Method", "Score", "Day", "The other", title="Results on generated scenes")
        day, fog = (self.counting[f"{light}/mae"] for light in ("day", "fog"))
        table.add_row("MPCount, trained by day", "MAE", f"{day:.1f}", f"{fog:.1f} (fog)")
        for stage, label in (
            ("source", "Faster R-CNN, trained by day"),
            ("plain", "  fine-tuned at dusk"),
            ("frozen", "    with BatchNorm's statistics kept"),
            ("ewc", "    with EWC too"),
        ):
            day, dusk = (self.detection.values(stage, d, "reasonable")[0] for d in ("day", "dusk"))
            table.add_row(label, "MR^-2, %", f"{day:.1f}", f"{dusk:.1f} (dusk)")
        return table


def _count(folder: Path) -> dict[str, float]:
    scenes = {"train": ("day", 50), "day": ("day", 12), "fog": ("fog", 12)}
    for seed, (name, (light, images)) in enumerate(scenes.items()):
        write_crowds(folder / "scenes" / name, light, images, seed)
    roots = {
        "train_dataloader.dataset": "train",
        "val_dataloader.domains.day": "train",
        "test_dataloader.domains.day": "day",
        "test_dataloader.domains.fog": "fog",
    }
    places = {f"{key}.data_root": str(folder / "scenes" / name) for key, name in roots.items()}
    cfg = load_config("demo/counter", {**places, "work_dir": str(folder)})
    pictures = dict(type="mmdgcl.CountVisualizationHook", test_out_dir=str(folder / "pictures"))
    cfg.default_hooks.visualization = pictures
    runner = build_runner(cfg)
    runner.train()
    return runner.test()


def _detect(folder: Path) -> ContinualResult:
    domains = [folder / "scenes" / light for light in ("day", "dusk")]
    for seed, domain in enumerate(domains):
        write_pedestrians(domain, domain.name, {"train": 120, "val": 40}, seed)
    places = {"continual.order": list(map(str, domains)), "work_dir": str(folder)}
    return run_continual(load_config("demo/detector", places))


def run_demo(work_dir: Path) -> DemoResult:
    """Train and test both methods. Their logs stay in their folders under `work_dir`."""
    # MMEngine's loggers keep the stream that they start with, so it has to stay open.
    with contextlib.redirect_stdout(io.StringIO()):
        print("1/2 Training MPCount on crowds by day, and testing it in fog", file=sys.stderr)
        counting = _count(work_dir / "counter")
        print("2/2 Training a detector by day, then at dusk without and with EWC", file=sys.stderr)
        detection = _detect(work_dir / "detector")
    pictures = [
        min(work_dir.glob("counter/pictures/fog/*.jpg")),
        work_dir / "detector/by_epoch.png",
    ]
    return DemoResult(counting, detection, pictures)

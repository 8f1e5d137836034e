"""One run of a sweep: its folder and its result.

The folder is named after all that training depends on, and the scores' file after what testing
adds. So tables that share a run train it once, and a new test set only tests again.
"""

import copy
import json
from pathlib import Path
from typing import Any

from mmengine.config import Config

from mmdgcl.errors import InputError
from mmdgcl.experiments.sweep.fingerprints import Fingerprints
from mmdgcl.io.atomic import atomic_path

VERSION = 1


class Run:
    def __init__(
        self, cfg: Config, seed: int | None, work_dir: Path, fingerprints: Fingerprints
    ) -> None:
        """Without a seed, the config's own holds."""
        self.cfg = cfg = copy.deepcopy(cfg)
        if seed is None:
            seed = (cfg.get("randomness") or {}).get("seed") or 0
        self.seed = seed
        # `mmdgcl continual` keeps its stages apart, and knows best what it can reuse.
        self.reusable = "continual" not in cfg
        cfg.merge_from_dict({"randomness.seed": seed})
        if not self.reusable:
            cfg.continual.seeds = [seed]
        training, testing = fingerprints(cfg)
        self.folder = work_dir / f"{Path(cfg.filename).stem}-seed{seed}-{training}"
        self.config = self.folder / f"job-{testing}.py"
        self.log, self.result = (self.config.with_suffix(end) for end in (".log", ".json"))

    def prepare(self) -> None:
        self.cfg.work_dir = str(self.folder)
        self.result.unlink(missing_ok=True)
        with atomic_path(self.config) as partial:
            partial.write_text(self.cfg.pretty_text, encoding="utf-8")

    def record(self) -> dict[str, Any]:
        """`scores` if it has finished, `error` if it failed, and neither if it has yet to run."""
        if not self.result.is_file():
            return {}
        try:
            record = json.loads(self.result.read_text(encoding="utf-8"))
            if record["version"] == VERSION:
                return record
        except (ValueError, KeyError, TypeError):
            pass
        raise InputError(
            f"{self.result} is damaged or of another version; delete it to test again."
        )


def write_record(path: Path, **record: Any) -> None:
    with atomic_path(path) as partial:
        partial.write_text(json.dumps({"version": VERSION, **record}, indent=1), encoding="utf-8")

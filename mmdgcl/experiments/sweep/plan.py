"""Turns a `sweep` section, or a list of ordinary configs, into one config for each run."""

import copy
import functools
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, fields
from pathlib import Path
from typing import Any

from mmengine.config import Config

from mmdgcl.engine.config import load_config
from mmdgcl.engine.config_keys import check_key
from mmdgcl.errors import InputError
from mmdgcl.suggestions import suggest

# A config's name, or changes to one.
Entry = str | Mapping[str, Any]
MEAN = "mean"


def _applied(cfg: Config, changes: Mapping[str, Any]) -> list[str]:
    """Merge the changes into `cfg`, except inside a part that is None, and return the keys used."""
    used, before = [], cfg.to_dict()
    for key, value in changes.items():
        node: Any = cfg
        for step in key.split(".")[:-1]:
            node = node.get(step, {}) if isinstance(node, Config | Mapping) else node
        if node is not None:
            try:
                cfg.merge_from_dict({key: copy.deepcopy(value)})
            except (TypeError, LookupError, AttributeError, ValueError) as error:
                raise InputError(f"{key} does not fit {cfg.filename}: {error}") from error
            used.append(key)
    after = cfg.to_dict()
    for key in used:
        check_key(key, before, after)
    return used


@dataclass
class Cell:
    """One row under one entry of `across`; each seed repeats it."""

    row: str
    across: str
    cfg: Config


@dataclass
class Sweep:
    """The runs of a sweep, from the `sweep` section of a config.

    Attributes:
        name: The name of its table's files.
        folder: The folder from which the paths of its configs start.
        options: Changes to every run, keyed as in `--cfg-options`.
        rows: Each row's config, or its changes to `base`.
        across: A second such axis.
        base: The config, where neither axis names one.
        seeds: Each repeats every run; by default a run keeps its config's seed.
        columns: The scores to show; by default all those of testing.
        paper: By row, the paper's figure or None for each column.
        transpose: Whether the scores go down the page.
        versus: The row that the others are compared with; by default the first.
        mean: Whether a last row gives the mean of the rows, as over folds.
    """

    name: str
    folder: Path
    options: Mapping[str, Any]
    rows: dict[str, Entry] = field(default_factory=dict)
    across: dict[str, Entry] = field(default_factory=dict)
    base: str | None = None
    seeds: Sequence[int] = ()
    columns: Sequence[str] = ()
    paper: dict[str, Sequence[float | None]] = field(default_factory=dict)
    transpose: bool = False
    versus: str | None = None
    mean: bool = False

    @classmethod
    def load(cls, configs: Sequence[str], options: Mapping[str, Any] | None = None) -> "Sweep":
        """Read a sweep.

        Args:
            configs: One config with a `sweep` section, or ordinary configs, which get a row each.
            options: Keyed as in `--cfg-options`. Those that start with `sweep.` change the sweep,
                and the others every run.

        Returns:
            The sweep, for `run_sweep`.

        Raises:
            InputError: A config is missing, or the section has a mistake.
        """
        own = {key: value for key, value in (options or {}).items() if key.startswith("sweep.")}
        others = {key: value for key, value in (options or {}).items() if key not in own}
        cfgs = [load_config(config) for config in configs]
        cfg, path = cfgs[0], Path(cfgs[0].filename).resolve()
        name = f"{path.parent.name}_{path.stem}"
        if not any("sweep" in each for each in cfgs):
            rows = {config.removesuffix(".py"): config for config in configs}
            cfg = Config({"sweep": {"rows": rows}})
            name, path = "+".join(Path(config).stem for config in configs)[:100], Path("-")
        elif len(cfgs) > 1:
            raise InputError("A config with a `sweep` section goes alone; run the others apart.")
        cfg.merge_from_dict(own)
        section = cfg.to_dict()["sweep"]
        known = [item.name for item in fields(cls)[3:]]
        if unknown := sorted(section.keys() - set(known)):
            raise InputError(f"`sweep` has no key {unknown[0]!r}. {suggest(unknown[0], known)}")
        sweep = cls(name, path.parent, others, **section)
        sweep._check()
        return sweep

    def _check(self) -> None:
        if not self.rows or not isinstance(self.rows, dict) or not isinstance(self.across, dict):
            raise InputError("sweep.rows and sweep.across map names to configs, or to changes.")
        self.seeds = (
            [self.seeds] if isinstance(self.seeds, int) else list(dict.fromkeys(self.seeds))
        )
        self.columns = [self.columns] if isinstance(self.columns, str) else self.columns
        if self.mean and MEAN in self.rows:
            raise InputError(f"sweep.mean adds the row {MEAN!r}; rename your own.")
        if self.versus is not None and self.versus not in self.rows:
            raise InputError(f"The sweep has no {self.versus!r}. {suggest(self.versus, self.rows)}")
        for row, figures in self.paper.items():
            if len(figures) != len(self.columns):
                raise InputError(
                    f"sweep.paper has {len(figures)} figures for {row!r}, and sweep.columns has "
                    f"{len(self.columns)}; give one for each column, or None."
                )

    def cells(self) -> list[Cell]:
        """Return the config of each row under each entry of `across`."""
        load = functools.cache(self._load)
        cells, unused = [], set(self.options)
        for row in self.rows:
            for name in self.across or [""]:
                entries = [self.rows[row], self.across.get(name, {})]
                configs = [entry for entry in entries if isinstance(entry, str)] or [
                    self.base or ""
                ]
                if len(configs) > 1 or not configs[0]:
                    raise InputError(
                        f"The row {row!r} needs one config: name it in sweep.rows, in "
                        "sweep.across or in sweep.base, and give changes in the others."
                    )
                cfg = copy.deepcopy(load(configs[0]))
                try:
                    for entry in entries:
                        _applied(cfg, {} if isinstance(entry, str) else entry)
                except InputError as error:
                    reason = str(error).removeprefix("--cfg-options: ")
                    raise InputError(f"In the sweep's row {row!r}: {reason}") from None
                unused -= set(_applied(cfg, self.options))
                cells.append(Cell(row, name, cfg))
        if unused:
            raise InputError(f"{min(unused)} is inside a part that is None in every run; drop it.")
        return cells

    def _load(self, config: str) -> Config:
        beside = self.folder / config
        cfg = load_config(beside if beside.is_file() else config)
        if "continual" not in cfg and not (cfg.get("train_dataloader") and cfg.get("test_cfg")):
            raise InputError(f"{config} cannot be both trained and tested; a sweep does both.")
        return cfg

"""The results of a continual run: scores by stage and domain, and the forgetting removed."""

import re
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from pathlib import Path

import numpy as np

from mmdgcl.experiments.continual.history import StageResult
from mmdgcl.experiments.continual.plan import HELD_OUT, PLAIN, SOURCE
from mmdgcl.experiments.tables import Estimate, with_draws
from mmdgcl.functional.metrics.forgetting import changes, effects, forgetting_at_gain

# Each share of plain fine-tuning's, and what it is a share of.
_SHARES = dict(forgetting_removed="forgetting", gain_kept="gain")
_SETTING = re.compile(r"_-?[\d.]+(e[+-]?\d+)?$")


@dataclass
class ContinualResult:
    """The scores of a continual run.

    Attributes:
        order: The domain of each stage. The first is None if the source came as weights alone.
        metrics: The scores to list. The first is an error, by which forgetting is measured.
        seeds: Those that the source was run under.
        stages: For `source` and each method, the last stage under each of the first few seeds.
        work_dir: Where the stages and reports are.
        notes: What the run did and skipped, a sentence each.
    """

    order: list[str | None]
    metrics: list[str]
    seeds: list[int]
    stages: dict[str, list[StageResult]]
    work_dir: Path
    notes: list[str] = field(default_factory=list)

    @property
    def old(self) -> str | None:
        """The source model's domain, if it is at hand."""
        return self.order[0]

    @property
    def domains(self) -> list[str]:
        """The domains that were scored, each once."""
        return list(dict.fromkeys(filter(None, self.order)))

    @property
    def methods(self) -> list[str]:
        """The methods that finished."""
        return [name for name in self.stages if name != SOURCE]

    @property
    def curves(self) -> dict[str, list[str]]:
        """The methods that are settings of one, such as `ewc`, `ewc_1e3` and `ewc_1e5`."""
        found: dict[str, list[str]] = {}
        for method in self.methods:
            found.setdefault(_SETTING.sub("", method), []).append(method)
        return {name: each for name, each in found.items() if each[1:] and name != PLAIN}

    def held_out(self) -> "ContinualResult | None":
        """Return the same run as the held-out images see it, if they were scored too."""
        if f"{self.domains[0]}{HELD_OUT}/{self.metrics[0]}" not in self.stages[SOURCE][0].scores:
            return None
        return replace(self, order=[name and name + HELD_OUT for name in self.order])

    def _runs(self, method: str, stage: int = -1) -> list[StageResult]:
        """A method's stage under each seed; stage 0 is the source."""
        if method == SOURCE:
            return self.stages[SOURCE]
        pairs = zip(self.stages[SOURCE], self.stages[method], strict=False)
        return [[source, *run.earlier, run][stage] for source, run in pairs]

    def values(self, method: str, domain: str, metric: str, stage: int = -1) -> list[float]:
        """Return one score of one stage.

        Args:
            method: `source`, or a method's name.
            domain: The domain that was scored.
            metric: Such as `mae` or `reasonable`.
            stage: The position in `order` after which it was scored.

        Returns:
            The score under each seed; an empty list if it is undefined.
        """
        key = f"{domain}/{metric}"
        return [run.scores[key] for run in self._runs(method, stage) if key in run.scores]

    def errors(self, method: str, metric: str | None = None) -> list[dict[str, np.ndarray]]:
        """Return by stage and domain (seeds, 1 + samples): the error, and its bootstrap."""
        metric = metric or self.metrics[0]

        def row(run: StageResult, domain: str) -> list[float]:
            draws = run.draws.get(domain) if metric == self.metrics[0] else None
            return with_draws(run.scores.get(f"{domain}/{metric}", np.nan), draws)

        runs = (self._runs(method, stage) for stage in range(len(self.order)))
        return [{d: np.array([row(run, d) for run in each]) for d in self.domains} for each in runs]

    def _reduced(self, method: str, reduce: Callable[[np.ndarray], np.ndarray]) -> list[dict]:
        return [{domain: reduce(e) for domain, e in row.items()} for row in self.errors(method)]

    def _changes(self, method: str, seeds: int) -> dict[str, np.ndarray]:
        return changes(self._reduced(method, lambda e: e[:seeds].mean(axis=0)), self.order)

    def _measurable(self, measure: str, seeds: int) -> bool:
        """Whether plain fine-tuning's forgetting, or gain, can be told from noise."""
        if len(self.stages.get(PLAIN, ())) < seeds:
            return False
        value, _, low, _ = Estimate.of(self._changes(PLAIN, seeds)[measure])
        return value is not None and value > 0 and (low is None or low > 0)

    def estimates(self, method: str) -> dict[str, Estimate]:
        """Return the measures of `effect` with their uncertainty.

        Args:
            method: The method's name.

        Returns:
            Each measure with its spread over seeds and its bootstrap interval.
        """
        seeds = len(self.stages[method])
        paired = method != PLAIN and len(self.stages.get(PLAIN, ())) >= seeds

        def over(reduce: Callable[[np.ndarray], np.ndarray]) -> dict[str, np.ndarray]:
            plain = self._reduced(PLAIN, reduce) if paired else None
            return effects(self._reduced(method, reduce), plain, self.order)

        means, by_seed = over(lambda e: e[:seeds].mean(axis=0)), over(lambda e: e[:seeds, 0])
        noise = [share for share, of in _SHARES.items() if not self._measurable(of, seeds)]
        return {k: Estimate() if k in noise else Estimate.of(means[k], by_seed[k]) for k in means}

    def effect(self, method: str) -> dict[str, float | None]:
        """Return what a method forgot and gained.

        Args:
            method: The method's name.

        Returns:
            `forgetting`, `increase`, `gain`, `forgetting_removed` and `gain_kept`. The last two are
            in percent of `plain`'s under the same seeds, and None where that cannot be told from
            noise.
        """
        return {name: estimate.value for name, estimate in self.estimates(method).items()}

    def at_equal_gain(self, percent: float) -> dict[str, np.ndarray]:
        """Compare the methods' forgetting at one gain, on the seeds that all their curves have.

        Args:
            percent: That gain, in percent of `plain`'s.

        Returns:
            For `plain` and each of `curves`, the forgetting followed by its paired bootstrap
            samples. It is empty unless `plain` measurably forgot and gained.
        """
        seeds = min((len(self.stages[m]) for ms in self.curves.values() for m in ms), default=0)
        if not seeds or not all(self._measurable(of, seeds) for of in _SHARES.values()):
            return {}
        plain = self._changes(PLAIN, seeds)
        found = {PLAIN: plain["forgetting"]}
        for name, methods in self.curves.items():
            points = [plain, *(self._changes(method, seeds) for method in methods)]
            forgot, gained = (np.array([p[of] for p in points]) for of in ("forgetting", "gain"))
            found[name] = forgetting_at_gain(forgot, gained, plain["gain"] * percent / 100)
        return found

    def tradeoff(self, method: str) -> np.ndarray:
        """Return (seeds, 2): the last stage's mean error on the earlier domains, and the newest."""
        last = {domain: errors[:, 0] for domain, errors in self.errors(method)[-1].items()}
        newest = last.pop(str(self.order[-1]))
        return np.stack([np.mean(list(last.values()), axis=0), newest], axis=1)

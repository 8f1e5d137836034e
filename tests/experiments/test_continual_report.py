"""The measures of forgetting, against the paper's figures and cases worked by hand."""

import csv
import json

import numpy as np
import pytest
from rich.console import Console

from mmdgcl.apis.continual_search import choose
from mmdgcl.errors import InputError
from mmdgcl.experiments.continual.history import StageResult
from mmdgcl.experiments.continual.report import ContinualResult
from mmdgcl.functional.metrics.resampling import DRAWS


def stage(errors, earlier=()):
    scores = {f"{name}/reasonable": e for name, e in zip(("=a", "b", "c"), errors, strict=False)}
    return StageResult("", [{"epoch": 1, **scores}], earlier=list(map(stage, earlier)))


def result_of(tmp_path, order=("=a", "b"), **stages):
    runs = {
        name: [run if isinstance(run, StageResult) else stage(run) for run in seeds]
        for name, seeds in stages.items()
    }
    seeds = list(range(len(stages["source"])))
    return ContinualResult(list(order), ["reasonable", "heavy"], seeds, runs, tmp_path)


def shown(table):
    console = Console(width=200, record=True)
    console.print(table)
    return console.export_text()


def test_the_papers_table_1_gives_its_forgetting_and_its_table_2(tmp_path):
    paper = dict(source=[(55.48, 32.65)], plain=[(63.20, 25.28)], ewc=[(58.49, 23.68)])
    result = result_of(tmp_path, **paper)
    assert [round(result.effect(name)["increase"]) for name in ("plain", "ewc")] == [14, 5]
    assert result.effect("ewc") == pytest.approx(
        dict(forgetting=3.01, increase=5.43, gain=8.97, forgetting_removed=61, gain_kept=121.7),
        abs=0.02,
    )


def test_means_spreads_and_what_is_undefined(tmp_path):
    result = result_of(
        tmp_path,
        source=[(18, 60), (22, 60)],
        plain=[(17, 10), (19, 30)],
        ewc=[(19, 20), (19, 36)],
        once=[(18, 35)],
    )
    assert result.effect("ewc") == dict(
        forgetting=-1, increase=-5, gain=32, forgetting_removed=None, gain_kept=80
    )
    assert result.estimates("ewc")["forgetting"].std == pytest.approx(8**0.5)
    # Against the first seed's plain fine-tune alone.
    assert result.effect("once")["gain_kept"] == 50
    assert "20.0 ± 2.8" in shown(result.score_table()) and "undefined" in shown(
        result.score_table()
    )
    result.write()
    assert (tmp_path / "table.csv").read_text().splitlines()[1].startswith('"\'=a"')


def test_three_domains(tmp_path):
    plain = stage((30, 25, 10), earlier=[(20, 20, 70)])
    kept = stage((13, 32, 20), earlier=[(12, 30, 70)])
    result = result_of(
        tmp_path, ("=a", "b", "c"), source=[(10, 50, 80)], plain=[plain], kept=[kept]
    )
    # Plain forgets 20 and 5, and gains 30 and 70. The other forgets 3 and 2, and gains 20 and 60.
    assert result.effect("kept") == pytest.approx(
        dict(forgetting=2.5, increase=55 / 3, gain=40, forgetting_removed=80, gain_kept=80)
    )
    result.write()
    rows = csv.DictReader((tmp_path / "table.csv").read_text().splitlines())
    matrix = [(r["after"], r["mean"]) for r in rows if r["domain"] == "b" and r["mean"]]
    assert matrix[1:] == [("b", "20.0"), ("c", "25.0"), ("b", "30.0"), ("c", "32.0")]


def test_on_the_way_back_the_middle_domain_is_what_can_be_forgotten(tmp_path):
    plain = stage((11, 28), earlier=[(30, 20)])
    effect = result_of(tmp_path, ("=a", "b", "=a"), source=[(10, 50)], plain=[plain]).effect(
        "plain"
    )
    assert (effect["forgetting"], effect["gain"]) == (8, 30)


def test_from_weights_alone_forgetting_is_unmeasured(tmp_path):
    result = result_of(tmp_path, (None, "=a"), source=[(60,)], plain=[(10,)], kept=[(20,)])
    result.write()
    record = json.loads((tmp_path / "results.json").read_text())
    assert record["effects"]["kept"] == dict(
        forgetting=None, increase=None, gain=40, forgetting_removed=None, gain_kept=80
    )
    assert not record["forgetting_measured"] and "unmeasured" in shown(result.effect_table())


def test_intervals_are_paired_and_absent_where_plain_may_not_have_forgotten(tmp_path):
    luck, ramp = np.random.RandomState(0).normal(0, 30, DRAWS), np.linspace(0, 1, DRAWS)
    result = result_of(tmp_path, source=[(20, 60)], plain=[(30, 10)], ewc=[(25, 10)])
    for name, rise in dict(source=0, plain=10, ewc=10 * ramp).items():
        result.stages[name][0].draws["=a"] = list(20 + luck + rise)
    assert result.estimates("ewc")["forgetting_removed"] == pytest.approx((50, None, 2.5, 97.5))
    result.stages["plain"][0].draws["=a"] = list(19 + luck + 10 * ramp)
    assert result.estimates("ewc")["forgetting_removed"] == (50, None, None, None)


@pytest.mark.parametrize(
    ("keep", "expected"), [(90, ("mid", True)), (50, ("high", True)), (99, ("low", False))]
)
def test_the_search_takes_the_least_forgetting_that_keeps_the_gain(keep, expected):
    trials = dict(low=(9, 98), mid=(4, 90), high=(1, 60))
    effects = {name: dict(forgetting=f, gain_kept=g) for name, (f, g) in trials.items()}
    assert choose(effects, keep) == expected
    with pytest.raises(InputError, match="gained nothing"):
        choose(dict(low=dict(forgetting=1, gain_kept=None)), keep)

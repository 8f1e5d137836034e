"""The measures of forgetting, against the paper's figures and cases worked by hand."""

import csv
import json

import numpy as np
import pytest
from rich.console import Console

from mmdgcl.apis import continual_search, load_config
from mmdgcl.errors import InputError
from mmdgcl.experiments.continual.history import StageResult
from mmdgcl.experiments.continual.report import effect_table, score_table, tables, write_report
from mmdgcl.experiments.continual.result import ContinualResult
from mmdgcl.functional.metrics.resampling import DRAWS
from mmdgcl.visualization.forgetting import forgetting_figure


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
    assert "20.0 ± 2.8" in shown(score_table(result)) and "undefined" in shown(score_table(result))
    write_report(result)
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
    write_report(result)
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
    write_report(result)
    record = json.loads((tmp_path / "results.json").read_text())
    assert record["effects"]["kept"] == dict(
        forgetting=None, increase=None, gain=40, forgetting_removed=None, gain_kept=80
    )
    assert not record["forgetting_measured"] and "unmeasured" in shown(effect_table(result))


def test_intervals_are_paired_and_absent_where_plain_may_not_have_forgotten(tmp_path):
    luck, ramp = np.random.RandomState(0).normal(0, 30, DRAWS), np.linspace(0, 1, DRAWS)
    result = result_of(tmp_path, source=[(20, 60)], plain=[(30, 10)], ewc=[(25, 10)])
    for name, rise in dict(source=0, plain=10, ewc=10 * ramp).items():
        result.stages[name][0].draws["=a"] = list(20 + luck + rise)
    assert result.estimates("ewc")["forgetting_removed"] == pytest.approx((50, None, 2.5, 97.5))
    result.stages["plain"][0].draws["=a"] = list(19 + luck + 10 * ramp)
    assert result.estimates("ewc")["forgetting_removed"] == (None,) * 4
    assert result.effect("ewc")["forgetting"] == 5


def test_a_second_experiment_moves_the_firsts_report_aside_as_a_whole(tmp_path):
    def files(folder):
        return {path.name for path in folder.glob("*.*") if path.is_file()}

    first = result_of(tmp_path, source=[(20, 60)], plain=[(30, 10)])
    write_report(first, ["pdf", "svg"])
    assert (tmp_path / "tradeoff.pdf").read_bytes().startswith(b"%PDF")
    assert "<svg" in (tmp_path / "by_epoch.svg").read_text()
    write_report(first, ["svg"])
    written = files(tmp_path)
    assert "tradeoff.pdf" in written and not (tmp_path / "previous").exists()
    write_report(result_of(tmp_path, (None, "=a"), source=[(60,)], plain=[(10,)]))
    assert files(tmp_path) == {"results.json", "table.csv", "effects.csv", "by_epoch.png"}
    assert files(tmp_path / "previous") == written


def test_the_plot_marks_every_domain_whole_epochs_and_what_its_band_is():
    def rows(epochs):
        return [{"epoch": n + 1, "a/mae": 1.0} for n in range(epochs)]

    histories = dict(source=[[rows(2)]] * 2, plain=[[rows(1), rows(1)]] * 2)
    figure = forgetting_figure(histories, "abc", "mae", "MAE")
    for axes in figure.axes:
        marks = [line.get_xdata()[0] for line in axes.lines if line.get_linestyle() == ":"]
        assert sorted(marks) == [2, 3] and all(tick % 1 == 0 for tick in axes.get_xticks())
        assert {text.get_position()[0]: text.get_text() for text in axes.texts} == {
            2: " on b",
            3: " on c",
        }
    assert "lowest to highest seed" in figure.legends[0].get_title().get_text()


def test_curves_are_compared_at_equal_gain_with_paired_intervals(tmp_path):
    # As (forgetting, gain): plain (20, 50); ewc (10, 48), (2, 40); l2 (12, 50), (8, 46).
    errors = dict(source=(20, 60), plain=(40, 10), ewc=(30, 12), ewc_1e5=(22, 20))
    errors |= dict(l2_1=(32, 10), l2_2=(28, 14), lone_1=(20, 10))
    result = result_of(tmp_path, **{name: [pair] for name, pair in errors.items()})
    luck = np.random.RandomState(0).normal(0, 5, DRAWS)
    for name, (old, new) in errors.items():
        result.stages[name][0].draws = {"=a": list(old + luck), "b": list(new + luck)}
    # A gain of 45 lies 5/8 of the way between EWC's two; L2's best keeps more than that.
    found = {name: sampled[0] for name, sampled in result.at_equal_gain(90).items()}
    assert found == dict(plain=20, ewc=7, l2=8)
    assert "1.0 [1.0, 1.0]" in shown(list(tables(result))[-1])
    write_report(result)
    lines = (tmp_path / "equal_gain.csv").read_text().splitlines()
    rows = {tuple(row[:4]): row[4:] for row in csv.reader(lines)}
    assert list(map(float, rows["90", "ewc", "forgetting_removed", ""])) == pytest.approx([65] * 3)
    assert list(map(float, rows["80", "ewc", "difference", "l2"])) == pytest.approx([-6] * 3)


def searched(tmp_path, monkeypatch, plain, keep=90, plain_draws=None):
    """A search whose three values forget 9, 4 and 1, and gain 49, 45 and 30."""
    trials = dict(ewc_1=[(29, 11)], ewc_2=[(24, 15)], ewc_3=[(21, 30)])
    result = result_of(tmp_path, source=[(20, 60)], plain=[plain], **trials)
    if plain_draws is not None:
        result.stages["source"][0].draws["=a"] = [20] * DRAWS
        result.stages["plain"][0].draws["=a"] = list(plain_draws)
    monkeypatch.setattr(continual_search, "run_continual", lambda cfg: result)
    cfg = load_config("ewc/r50_crowdhuman_citypersons")
    return continual_search.search(cfg, values=[1, 2, 3], keep_gain=keep)


@pytest.mark.parametrize(
    ("keep", "value", "enough"), [(90, 2, True), (50, 3, True), (99, 1, False)]
)
def test_the_search_takes_the_least_forgetting_that_keeps_the_gain(
    tmp_path, monkeypatch, keep, value, enough
):
    found = searched(tmp_path, monkeypatch, (30, 10), keep)
    assert found.option == f"continual.methods.ewc.default_hooks.ewc.strength={value}"
    assert found.enough_gain == enough


@pytest.mark.parametrize(
    ("plain", "draws", "message"),
    [
        ((30, 61), None, "gain is -1.0"),
        ((19, 10), None, "forgetting is -1.0"),
        ((22, 10), np.linspace(18, 26, DRAWS), r"forgetting is 2.0 \[-1.8, 5.8\]"),
    ],
)
def test_the_search_chooses_nothing_where_plain_did_not_forget_or_gain(
    tmp_path, monkeypatch, plain, draws, message
):
    (tmp_path / "ewc.json").write_text("an earlier choice")
    with pytest.raises(InputError, match=message):
        searched(tmp_path, monkeypatch, plain, plain_draws=draws)
    assert not (tmp_path / "ewc.json").exists() and (tmp_path / "previous/ewc.json").exists()

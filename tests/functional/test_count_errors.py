from itertools import permutations

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from mmdgcl.evaluation.reports import CountScores
from mmdgcl.functional.metrics.count_errors import (
    ImageErrors,
    count_errors,
    count_scores,
    grid_errors,
    match_radii,
    point_matches,
)

seeds = st.integers(0, 10**6)


def test_scores_by_hand():
    rows = [ImageErrors(13, 10, 5, matched=8, points=13, held=1), ImageErrors(16, 20, held=0)]
    scores = count_scores(rows)
    expected = dict(mae=3.5, rmse=12.5**0.5, bias=-0.5, relative_error=7 / 30, range_held=0.5)
    expected |= dict(game1=5, f1=16 / 23, precision=8 / 13, recall=0.8)
    assert {key: scores[key] for key in expected} == pytest.approx(expected)
    assert np.isnan(scores["game2"])


def test_nobody_has_no_relative_error_and_a_diverged_model_no_score():
    assert np.isnan(count_scores([(3, 0)])["relative_error"])
    assert np.isnan(count_errors([np.nan, 4], [4, 4])["mae"])


def test_game_sees_a_right_count_in_the_wrong_place():
    density = np.zeros((80, 160), np.float32)
    density[5, 5] = 1
    for x, expected in ((19.9, [0, 0, 0]), (20, [0, 0, 2]), (40, [0, 2, 2]), (80, [2, 2, 2])):
        assert list(grid_errors(density, np.array([[x, 5]])).values()) == expected


@given(seeds, st.integers(1, 40), st.integers(1, 40))
def test_game_grows_with_its_level(seed, height, width):
    rng = np.random.default_rng(seed)
    density, heads = rng.random((height, width)) / 50, rng.random((9, 2)) * (width, height)
    errors = [abs(density.sum() - 9), *grid_errors(density, heads).values(), density.sum() + 9]
    assert (np.diff(errors) > -1e-9).all()


@given(seeds, st.integers(0, 5), st.integers(0, 5))
def test_matching_is_the_largest_possible(seed, points, heads):
    rng = np.random.default_rng(seed)
    found, true, radii = rng.random((points, 2)), rng.random((heads, 2)), rng.random(heads) / 2
    near = np.zeros((5, 5), bool)
    near[:heads, :points] = np.linalg.norm(true[:, None] - found, axis=2) <= radii[:, None]
    best = max(near[range(5), order].sum() for order in permutations(range(5)))
    assert point_matches(found, true, radii) == {"matched": best, "points": points}


def test_radii_follow_the_spacing_within_limits():
    heads = np.array([[0, 0], [10, 0], [20, 0], [30, 0], [900, 0]])
    assert match_radii(heads, (600, 800)) == pytest.approx([10, 20 / 3, 20 / 3, 10, 25])
    assert match_radii(heads[:2] / 10, (600, 800)).tolist() == [4, 4]
    assert match_radii(heads[:1], (600, 800)).tolist() == [25]
    assert match_radii(heads[:2], (600, 800), 8).tolist() == [8, 8]


def test_the_interval_of_a_mean_is_about_two_standard_errors():
    errors = np.random.default_rng(0).normal(3, 10, 400)
    scores = CountScores.of(None, None, [ImageErrors(100 + error, 100) for error in errors])
    margin = 1.96 * errors.std() / 20
    expected = errors.mean() - margin, errors.mean() + margin
    assert scores.intervals["bias"] == pytest.approx(expected, abs=0.15)
    assert not CountScores.of(None, None, [ImageErrors(1, 2)] * 2).intervals

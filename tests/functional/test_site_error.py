"""The promises of the site's statistics, counted over simulated cameras."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from mmdgcl.functional.site_error import error_interval, site_range, supported_factor, time_folds


def camera(rng, frames, bias=1.0):
    true = rng.poisson(rng.uniform(10, 50, frames))
    # Heavier tails than a normal error's, as real counts have.
    return bias * true + 0.35 * np.sqrt(true) * rng.laplace(size=frames), true


@given(st.lists(st.integers(1, 9), min_size=1, max_size=4), st.integers(2, 5))
def test_a_fold_is_one_stretch_of_each_camera(lengths, folds):
    cameras = np.repeat([f"c{i}" for i in range(len(lengths))], lengths)
    fold = time_folds(list(cameras), folds)
    assert set(fold) == set(range(fold.max() + 1)) and fold.max() < folds
    for name, length in zip(np.unique(cameras), lengths, strict=True):
        own = fold[cameras == name]
        assert len(set(own)) == np.count_nonzero(np.diff(own)) + 1 == min(length, folds)


@pytest.mark.parametrize(("frames", "bias"), [(5, 1.0), (14, 1.0), (14, 1.15), (40, 1.0)])
def test_the_interval_and_the_range_hold_about_as_often_as_they_say(frames, bias):
    rng, held, covered = np.random.RandomState(0), [], []
    for _ in range(300):
        (found, true), (later, later_true) = camera(rng, frames, bias), camera(rng, 50, bias)
        low, high = error_interval(found - true)
        held.append(low <= np.abs(later - later_true).mean() <= high)
        margin = site_range(found, true, ["north"] * frames).margin(later)
        covered.append((np.abs(later - later_true) <= margin).mean())
    assert 0.85 < np.mean(held) < 0.98 and 0.87 < np.mean(covered) < 0.96


def test_two_frames_give_no_interval_and_flawless_ones_no_empty_one():
    assert error_interval([1, 2]) is None
    # The chance of no mistake in ten frames is a tenth at this rate.
    assert error_interval([0] * 10) == (0, pytest.approx(np.log(10) / 10))


def test_five_counts_find_a_bias_and_seldom_invent_one():
    rng = np.random.RandomState(0)
    none, real = ([supported_factor(*camera(rng, 5, b)) for _ in range(300)] for b in (1, 1.25))
    assert np.mean(np.not_equal(none, 1)) < 0.07
    assert np.mean(np.not_equal(real, 1)) > 0.9 and np.median(real) == pytest.approx(0.8, abs=0.02)
    assert supported_factor([20, 40], [10, 20]) == supported_factor([0, 0, 0], [1, 2, 3]) == 1

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from mmdgcl.functional.count_range import CountRange, calibrate_range, rounded


def test_bounds_and_digits_by_hand():
    spread = CountRange(0.2, 0.5, 0.5)
    assert spread.bounds(100) == (75, 125)  # 20 + 5 + 0.5
    assert spread.bounds(0) == (0, 0)
    assert rounded(2523.0, *spread.bounds(2523.0)) == (2500, 1900, 3100)  # 504.6 + 25.1 + 0.5
    assert rounded(9.4, *spread.bounds(9.4)) == (9, 6, 13)


@given(st.floats(0, 1e5), st.floats(0, 2))
def test_a_count_lies_in_its_range_also_when_rounded(count, factor):
    spread = CountRange(factor, factor, factor)
    low, high = spread.bounds(count)
    shown, shown_low, shown_high = rounded(count, low, high)
    assert 0 <= shown_low <= low <= count <= high <= shown_high
    assert shown_low <= shown <= shown_high


def test_a_range_from_19_images_holds_nine_in_ten_new_ones():
    rng, held = np.random.default_rng(0), []
    for _ in range(1500):
        true = rng.integers(50, 500, 20)
        predicted = true * rng.lognormal(0, 0.2, 20)
        low, high = calibrate_range(predicted[1:], true[1:]).bounds(predicted[0])
        held.append(low <= true[0] <= high)
    assert np.mean(held) == pytest.approx(0.9, abs=0.025)


def test_an_image_on_which_the_scales_disagree_gets_a_wider_range():
    # Errors of 11 + d people, where the shape's margin is 10.25 + d, so the factor is 1.073.
    apart = np.array([0] * 10 + [21] * 10)
    spread = calibrate_range([100] * 20, 111 + apart, disagreements=apart)
    assert spread.for_image(100, 0).bounds(100) == (89, 111)
    assert spread.for_image(100, 21).bounds(100) == (67, 133)
    assert spread.for_image(100, 21).bounds(50) == (34, 66)  # A zone: 5.4 + 11.3 + 0.3


def test_the_worst_place_sets_the_range_however_few_its_images():
    true = [100] * 200 + [122.2] * 10
    spread = calibrate_range([100] * 210, true, ["easy"] * 200 + ["hard"] * 10)
    assert spread.relative == pytest.approx(22.2 / 111, abs=2e-4)

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.ndimage import gaussian_filter

from mmdgcl.functional.density import density_from_points
from mmdgcl.functional.metrics.count_errors import count_errors
from mmdgcl.functional.peaks import heads_from_cells

coordinates = st.floats(-20, 80)


def test_no_heads_give_no_density():
    assert not density_from_points(np.zeros((0, 2)), (5, 7)).any()


def test_away_from_borders_it_is_scipys_filter():
    impulses = np.zeros((50, 60))
    impulses[20, 30], impulses[25, 33] = 2, 1
    density = density_from_points(np.array([[30.2, 20.9], [30, 20], [33.5, 25.5]]), (50, 60))
    np.testing.assert_allclose(density, gaussian_filter(impulses, 4, radius=7), atol=1e-8)


@given(st.lists(st.tuples(coordinates, coordinates)), st.integers(1, 60), st.integers(1, 60))
def test_each_head_keeps_its_mass(points, height, width):
    density = density_from_points(np.array(points).reshape(-1, 2), (height, width))
    assert density.shape == (height, width)
    assert density.sum() == pytest.approx(len(points), rel=1e-5)


def test_no_heads_are_found_in_faint_noise():
    assert heads_from_cells(np.full((30, 30), 1e-4)).shape == (0, 2)


@given(st.sets(st.tuples(st.integers(0, 5), st.integers(0, 4)), min_size=1))
def test_heads_are_found_where_they_were_put(places):
    points = np.array(sorted(places)) * 17 + 9.5
    cells = density_from_points(points, (88, 104), 3, 11).reshape(22, 4, 26, 4).sum((1, 3))
    found = heads_from_cells(cells) * 4
    assert len(found) == len(points)
    assert np.linalg.norm(points[:, None] - found, axis=2).min(1).max() < 1.5


def test_merged_heads_are_all_found():
    cells = np.zeros((20, 20))
    cells[8:10, 8:10] = 1.5
    assert len(heads_from_cells(cells)) == 6


def test_count_errors_by_hand():
    scores = count_errors([13, 16], [10, 20])
    assert scores == pytest.approx({"mae": 3.5, "rmse": 12.5**0.5, "bias": -0.5})

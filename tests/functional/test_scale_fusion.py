import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays

from mmdgcl.functional.resize import working_size
from mmdgcl.functional.scale_fusion import (
    covering_boxes,
    enlarged,
    lifted,
    share_of_heads,
    sharpened,
)


def test_the_weight_is_one_at_chosen_heads_and_zero_at_others_and_on_empty_ground():
    cells, octaves = torch.zeros(1, 1, 32, 96), torch.full((1, 1, 8, 24), 2.0)
    cells[..., 16, 10] = cells[..., 16, 50] = 1
    octaves[..., 8:16] = -2
    assert share_of_heads(cells, octaves, 0.1)[0, 0, 4, [2, 12, 21]].tolist() == [1, 0, 0]


@pytest.mark.parametrize(
    ("mass", "after"), [(0.05, 0.0008), (0.25, 0.0908), (0.5, 0.5), (0.75, 0.9092), (1, 1), (7, 7)]
)
def test_a_lone_blob_moves_towards_nobody_or_one_person(mass, after):
    cells = torch.zeros(1, 1, 12, 12)
    cells[..., 4:6, 4:6] = mass / 4
    assert float(sharpened(cells).sum()) == pytest.approx(after, abs=1e-4)


@pytest.mark.parametrize(("finer", "after"), [(0.1, 0.3), (0.8, 0.8), (4, 1)])
def test_a_finer_level_raises_a_near_head_to_one_person_at_most(finer, after):
    cells, fine = torch.zeros(1, 1, 16, 16), torch.zeros(1, 1, 24, 24)
    cells[..., 5, 5], fine[..., 11, 12] = 0.3, finer
    assert float(lifted(cells, fine, 2).sum()) == pytest.approx(after, rel=0.005)


@given(st.integers(0, 100), st.sampled_from([2, 4, 16]))
def test_enlarging_keeps_the_count(seed, factor):
    cells = torch.rand(1, 1, 5, 7, generator=torch.Generator().manual_seed(seed))
    fine = enlarged(cells / factor**2, factor, torch.empty(5 * factor, 7 * factor))
    assert float(fine.sum()) == pytest.approx(float(cells.sum()), rel=1e-5)


@given(arrays(bool, (12, 17), fill=st.just(False)))
def test_boxes_cover_each_wanted_position_once(wanted):
    times = np.zeros(wanted.shape, int)
    for box in covering_boxes(wanted):
        times[box] += 1
    assert times.max() <= 1
    assert times[wanted].all()


def test_a_thin_strip_is_enlarged_no_more_than_a_panorama():
    assert working_size((8, 1920), (768, 1152)) == (25, 6000)
    assert working_size((240, 1920), (768, 1152)) == (768, 6144)
    assert working_size((2, 30000), (768, 1152)) == (2, 30000)

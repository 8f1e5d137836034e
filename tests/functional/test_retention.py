import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from mmdgcl.functional.moments import Moments
from mmdgcl.functional.retention import (
    average_weights,
    memory_indices,
    relative_distance,
    weight_merger,
)

lengths = st.lists(st.integers(1, 30), min_size=1, max_size=5)


@given(lengths, st.integers(1, 40), st.integers(0, 99))
def test_the_memory_is_bounded_even_and_never_needs_a_dropped_image(lengths, size, seed):
    kept = memory_indices(lengths, size, seed)
    assert sum(map(len, kept)) == min(size, sum(lengths))
    for indices, n in zip(kept, lengths, strict=True):
        assert len(set(indices)) == len(indices) and set(indices) <= set(range(n))
        assert len(indices) == n or len(indices) >= max(map(len, kept)) - 1
    later = memory_indices([*lengths, 20], size, seed)
    assert all(set(now) <= set(before) for now, before in zip(later, kept, strict=False))


def test_a_shared_weight_is_merged_under_each_of_its_names():
    layers = torch.nn.Sequential(*[torch.nn.Linear(1, 1, bias=False)] * 2)
    torch.nn.init.zeros_(layers[0].weight)
    moments = {"0.weight": Moments(torch.ones(1, 1), torch.ones(2))}
    merge = weight_merger(layers.state_dict(), moments, moments, strength=3)
    layers.load_state_dict(merge(dict.fromkeys(layers.state_dict(), torch.ones(1, 1))))
    assert layers[1].weight.item() == pytest.approx(0.25)


def test_the_seed_chooses_the_memory():
    assert memory_indices([99], 4, 0) == memory_indices([99], 4, 0) != memory_indices([99], 4, 1)


@given(st.integers(0, 99), st.floats(1e-3, 1e3))
def test_the_distance_is_free_of_units_and_bounded(seed, unit):
    new, old = torch.from_numpy(np.random.RandomState(seed).randn(2, 9))
    distance = relative_distance([new], [old]).item()
    assert relative_distance([new * unit], [old * unit]).item() == pytest.approx(distance, rel=1e-4)
    assert 0 == relative_distance([old], [old]) < distance < relative_distance([-old], [old]) == 2


def test_averaging_leaves_integers_and_unimportant_weights():
    old = dict(w=torch.zeros(4), unused=torch.zeros(1), steps=torch.tensor(0))
    new = dict(w=torch.ones(4), unused=torch.ones(1), steps=torch.tensor(7))
    importance = dict(w=torch.tensor([0, 1e-30, 1e-30, 1e30]), unused=torch.zeros(1))
    averaged = average_weights(old, new, 0.25, importance)
    assert {k: v.tolist() for k, v in averaged.items()} == dict(
        w=[1, 0.75, 0.75, 0], unused=[1], steps=7
    )

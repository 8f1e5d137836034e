"""The low-rank forms against dense matrices in numpy."""

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from mmdgcl.functional import moments as module
from mmdgcl.functional.moments import MomentSums, kronecker_penalty, merger, projected

cases = given(st.integers(0, 999), st.integers(1, 9), st.integers(1, 12))


def draw(seed, width, rank, rows=40):
    rng = np.random.RandomState(seed)
    x = rng.randn(rows, width) @ rng.randn(width, width) + 1
    sums = MomentSums(width, rank)
    for part in np.array_split(x, 3):
        sums.add(torch.tensor(part))
    return sums.moments().to(torch.empty(0).double()), x.T @ x / rows


def dense(moments):
    return moments.times(torch.eye(moments.vectors.shape[1]).to(moments.values)).numpy()


@cases
def test_low_rank_keeps_the_top_eigenvalues_and_the_trace(seed, width, rank):
    found, whole = draw(seed, width, rank)
    values = np.linalg.eigvalsh(whole)[::-1].copy()
    if rank < width:
        values[rank:] = values[rank:].mean()
    assert np.linalg.eigvalsh(dense(found))[::-1] == pytest.approx(values, abs=1e-3)
    assert found.trace == pytest.approx(whole.trace(), rel=1e-4)
    if rank >= width:
        assert dense(found) == pytest.approx(whole, abs=1e-3)


@cases
def test_each_method_equals_its_dense_formula(seed, width, rank):
    old, new, outputs = draw(seed, width, rank)[0], draw(seed + 1, width, 3)[0], draw(seed, 4, 2)[0]
    g, n, s = map(dense, (old, new, outputs))
    change = np.random.RandomState(seed).randn(4, width)
    tensor = torch.tensor(change)
    expected = change @ np.linalg.inv(g + 0.7 * np.eye(width)) * 0.7
    assert projected(tensor, old, 0.7).numpy() == pytest.approx(expected, abs=1e-3)
    expected = change @ n @ np.linalg.inv(n + g)
    assert merger(new, old)(tensor).numpy() == pytest.approx(expected, abs=1e-3)
    penalty = kronecker_penalty(
        tensor, old, outputs, torch.outer(old.spectrum(), outputs.spectrum())
    )
    assert penalty.item() == pytest.approx((s @ change @ g @ change.T).trace() / 2, rel=1e-4)
    assert dense(old.plus(new)) == pytest.approx(g + n, abs=1e-3)
    cut = old.plus(new, 1)
    assert (len(cut.vectors), cut.trace) == (1, pytest.approx((g + n).trace(), rel=1e-4))


def test_a_sketch_is_exact_for_inputs_that_span_few_directions(monkeypatch):
    monkeypatch.setattr(module, "MAX_EXACT_WIDTH", 0)
    assert MomentSums(100, 6).products.shape == (100, 24)
    found, whole = draw(0, 100, 6, rows=5)
    assert dense(found) == pytest.approx(whole, abs=0.02)

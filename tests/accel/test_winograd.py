from functools import partial

import pytest
import torch
import torch.nn.functional as F
from hypothesis import given
from hypothesis import strategies as st

from mmdgcl.accel import winograd
from mmdgcl.accel.winograd import is_quicker, transformed, winograd_conv2d

SHAPES = st.tuples(st.integers(1, 3), st.integers(1, 5), st.integers(1, 26), st.integers(1, 26))


def convolved(maps, weight, bias):
    products = [partial(F.conv2d, weight=each, padding=(0, 1)) for each in transformed(weight)]
    return winograd_conv2d(maps, products, bias)


def inputs(shape, outputs):
    torch.manual_seed(0)
    return torch.randn(shape), torch.randn(outputs, shape[1], 3, 3), torch.randn(outputs)


def assert_close(found, exact):
    limit = 1e-5 * max(float(exact.detach().abs().max()), 1)
    torch.testing.assert_close(found.double(), exact, rtol=0, atol=limit)


@given(SHAPES, st.integers(1, 5), st.integers(1, 90))
def test_any_shape_in_chunks_of_any_length(shape, outputs, chunk):
    tensors = inputs(shape, outputs)
    with pytest.MonkeyPatch.context() as patch, torch.no_grad():
        patch.setattr(winograd, "_CHUNK", chunk)
        assert_close(convolved(*tensors), F.conv2d(*(x.double() for x in tensors), padding=1))


def test_small_or_thin_maps_are_left_to_torch():
    def takes(shape, outputs):
        return is_quicker(torch.empty(shape, device="meta"), outputs)

    assert takes((1, 256, 192, 256), 256)
    assert not takes((1, 512, 4, 4), 512) and not takes((1, 3, 768, 1024), 64)

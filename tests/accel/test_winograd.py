import pytest
import torch
import torch.nn.functional as F
from hypothesis import given
from hypothesis import strategies as st

from mmdgcl.accel import winograd
from mmdgcl.accel.winograd import best_side, winograd_conv2d


def check(shape, outputs, side):
    """Values and gradients, against torch's convolution in float64."""
    torch.manual_seed(0)
    inputs = torch.randn(shape), torch.randn(outputs, shape[1], 3, 3), torch.randn(outputs)
    exact = [tensor.double().requires_grad_() for tensor in inputs]
    expected = F.conv2d(*exact, padding=1)
    # In place, as a ReLU after it would be.
    found = winograd_conv2d(*(tensor.requires_grad_() for tensor in inputs), side).mul_(1)
    upstream = torch.randn_like(expected)
    ours = found, *torch.autograd.grad(found, inputs, upstream.float())
    theirs = expected, *torch.autograd.grad(expected, exact, upstream)
    for mine, right in zip(ours, theirs, strict=True):
        limit = 3e-5 * max(float(right.detach().abs().max()), 1)
        torch.testing.assert_close(mine.double(), right, rtol=0, atol=limit)


@given(
    st.tuples(st.integers(1, 3), st.integers(1, 5), st.integers(1, 26), st.integers(1, 26)),
    st.integers(1, 5),
    st.sampled_from([4, 6]),
    st.integers(1, 30),
)
def test_any_shape_in_chunks_of_any_length(shape, outputs, side, chunk):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(winograd, "_CHUNK_VALUES", (0, 10**6))
        patch.setattr(winograd, "_CHUNK_TILES", chunk)
        check(shape, outputs, side)


def test_a_wide_layer_goes_in_groups_of_channels():
    check((1, 640, 7, 9), 513, 4)


def test_small_or_thin_maps_are_left_to_torch():
    assert best_side(torch.Size([1, 512, 4, 4]), 512) is None
    assert best_side(torch.Size([1, 3, 768, 1024]), 64) is None
    assert best_side(torch.Size([1, 256, 192, 256]), 256) is not None

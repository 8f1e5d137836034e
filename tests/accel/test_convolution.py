import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from torch import nn

from mmdgcl.accel.layers import rewrite_layers

SIDES = st.integers(1, 3)


@given(
    st.fixed_dictionaries(
        dict(
            out_channels=st.sampled_from([4, 128]),
            kernel_size=st.tuples(SIDES, SIDES),
            stride=SIDES,
            padding=st.integers(0, 2),
            dilation=st.integers(1, 2),
            groups=st.sampled_from([1, 4]),
            bias=st.booleans(),
        )
    ),
    st.lists(st.tuples(st.integers(1, 2), st.integers(5, 20), st.integers(5, 20)), min_size=2),
)
@torch.no_grad()
def test_any_convolution_with_its_norm_equals_torchs_at_each_size(form, sizes):
    torch.manual_seed(0)
    norm = nn.BatchNorm2d(form["out_channels"])
    for values in (norm.weight, norm.bias, norm.running_mean, norm.running_var):
        values.uniform_(0.5, 2)
    block = nn.Sequential(nn.Conv2d(4, **form), norm, nn.ReLU()).eval()
    inputs = [torch.randn(batch, 4, rows, columns) for batch, rows, columns in sizes]
    expected = [block(maps) for maps in inputs]
    rewrite_layers(block)
    torch.testing.assert_close([block(maps) for maps in inputs], expected, rtol=1e-4, atol=1e-4)


@torch.no_grad()
def test_one_changed_weight_is_noticed():
    conv, maps = nn.Conv2d(64, 64, 1, bias=False).eval(), torch.ones(1, 64, 1, 1)
    rewrite_layers(conv)
    before = conv(maps)[0, 1].item()
    conv.weight[1, 2] += 1
    assert conv(maps)[0, 1].item() == pytest.approx(before + 1, abs=1e-5)

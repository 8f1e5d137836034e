import pytest
import torch
import torch.nn.functional as F
from fixtures.speed import needs_vnni
from hypothesis import example, given
from hypothesis import strategies as st

from mmdgcl.accel import int8
from mmdgcl.accel.int8 import Int8Convolution, round_kernels, to_bytes


@example([1.0, -338.0])
@given(st.lists(st.floats(-1e6, 1e6, width=32), min_size=1, max_size=40))
def test_bytes_are_within_half_a_step(numbers):
    values = torch.tensor(numbers)[:, None]
    rounded, scale, zero = to_bytes(values)
    assert ((rounded.double() - zero) * scale - values).abs().max() <= 0.501 * scale


def test_an_edge_filter_still_sums_to_zero():
    edge = torch.tensor([0.4, 0.4, 0.4, 0.4, -3.2, 0.4, 0.4, 0.4, 0.4]).view(1, 1, 3, 3)
    rounded = round_kernels(edge)
    assert edge.round().sum() == -3 and rounded.sum() == 0
    assert torch.equal(rounded, rounded.round()) and (rounded - edge).abs().max() <= 1


@needs_vnni
@pytest.mark.parametrize("low", [0, -100, -254])
@torch.no_grad()
def test_whole_numbers_are_convolved_exactly(low, monkeypatch):
    monkeypatch.setattr(int8, "_LEAST_WORK", 0)
    torch.manual_seed(0)
    maps = torch.randint(low, low + 255, (2, 32, 6, 8)).float()
    conv = torch.nn.Conv2d(32, 40, 3, padding=1).eval()
    weight, bias = conv.weight.copy_(torch.randint(-126, 127, (40, 32, 3, 3))), conv.bias.round_()
    maps[:, :, 0], maps[:, :, 1], weight[:, :2] = low, low + 254, 126
    expected = F.conv2d(maps, weight, bias, padding=1)
    torch.testing.assert_close(Int8Convolution()(conv, maps), expected)
    # Which shows that integers did the work: a fraction of a step is lost.
    maps[1] += 0.25 * ((low < maps[1]) & (maps[1] < low + 254))
    torch.testing.assert_close(Int8Convolution()(conv, maps), expected)
    # Nor does an image's scale depend on the others of its batch.
    maps[0] *= 1000
    torch.testing.assert_close(Int8Convolution()(conv, maps)[1], expected[1])


def test_a_large_map_becomes_bytes_in_pieces_with_one_scale():
    torch.manual_seed(0)
    maps = torch.randint(-54, 201, (2, 99, 128, 96)).float()
    before, (rounded, scale, zero) = maps.clone(), to_bytes(maps)
    assert (
        (scale, zero) == (1, 54) and torch.equal(rounded, maps + 54) and torch.equal(maps, before)
    )

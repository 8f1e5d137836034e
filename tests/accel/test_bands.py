import torch
import torch.nn.functional as F
from hypothesis import given
from hypothesis import strategies as st

from mmdgcl.accel.bands import map_bands


@given(st.integers(1, 12), st.integers(1, 12), st.integers(1, 5), st.sampled_from([0, 0.1, 1]))
def test_bands_equal_the_whole_where_it_is_wanted(rows, columns, bands, share):
    def blur(fine, coarse):
        joined = torch.cat([fine, F.interpolate(coarse, scale_factor=2)], 1)
        return F.conv2d(joined, torch.ones(3, 2, 5, 5), padding=2)

    torch.manual_seed(0)
    inputs = torch.rand(2, 1, 2 * rows, 2 * columns), torch.rand(2, 1, rows, columns)
    wanted = torch.rand(rows, columns) < share
    mask = wanted.repeat_interleave(2, 0).repeat_interleave(2, 1)
    found = map_bands(blur, inputs, wanted, halo=1, bands=bands)
    torch.testing.assert_close(found * mask, blur(*inputs) * mask)

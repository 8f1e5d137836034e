import pytest
import torch
import torch.nn.functional as F
from hypothesis import given
from hypothesis import strategies as st

from mmdgcl.functional.resize import centred_padding, working_size
from mmdgcl.functional.tiles import map_tiles


@pytest.mark.parametrize(
    ("size", "expected"),
    [((768, 1024), (768, 1024)), ((256, 300), (512, 600)), ((6000, 4096), (3000, 2048))],
)
def test_working_size(size, expected):
    assert working_size(size, (512, 2048)) == expected
    assert working_size(size, None) == size


def test_padding_is_centred():
    assert centred_padding((29, 32), 16) == (0, 0, 1, 2)


@given(st.integers(1, 30), st.integers(1, 30))
def test_tiles_equal_the_whole(rows, columns):
    seen = []

    def blur(x):
        seen.append(x.shape[-1] * x.shape[-2])
        y = F.conv2d(x, torch.full((1, 1, 9, 9), 1 / 81), padding=4)
        return y, F.avg_pool2d(y, 4)

    image = torch.rand(1, 1, 4 * rows, 4 * columns)
    tiled = map_tiles(blur, image, tile=32, halo=4)
    assert max(seen) <= 32 * 32
    torch.testing.assert_close(tiled, list(blur(image)))

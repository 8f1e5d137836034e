import numpy as np
import pytest
import torch

from mmdgcl.errors import InputError
from mmdgcl.evaluation.metrics import PatchMetric
from mmdgcl.functional.metrics.patches import occupied_patches, patch_scores
from mmdgcl.structures import CountMap


@pytest.mark.parametrize(
    ("confusion", "expected"),
    [
        ([[5, 0], [0, 0]], (100, 100, 100)),
        ([[0, 2], [3, 0]], (0, 0, 0)),
        ([[6, 2], [1, 1]], (50 * (6 / 8 + 1 / 2), 50 * (6 / 9 + 1 / 4), 50 * (12 / 15 + 2 / 5))),
    ],
)
def test_scores_by_hand(confusion, expected):
    assert tuple(patch_scores(np.array(confusion)).values()) == pytest.approx(expected)


@pytest.mark.parametrize(("x", "expected"), [(8, [1, 0]), (9, [1, 1]), (22, [1, 1]), (23, [0, 1])])
def test_a_head_reaches_seven_pixels_each_way(x, expected):
    assert occupied_patches(np.array([[x, 8.0]]), (16, 32), 16).tolist() == [expected]


def test_the_truth_follows_the_resizing_and_the_padding():
    # A 20x8 image, doubled and padded to 48x16: its point at x = 18 lands at 40, in the last patch.
    sample = dict(
        pred_map=CountMap(torch.zeros(4, 12), 4, (4, 4, 0, 0), (8, 20)),
        gt_points=torch.tensor([[18.0, 4.0]]),
        pred_patches=torch.tensor([[0.1, 0.5, 0.9]]),
    )
    metric = PatchMetric()
    metric.process(None, [sample])
    assert metric.evaluate(1) == pytest.approx(dict(macc=75, miou=50, mdice=200 / 3))
    with pytest.raises(InputError, match="patch_head"):
        metric.process(None, [{}])

"""The pyramid, on a stand-in network whose right answer is known at every level."""

import numpy as np
import pytest
import torch
import torch.nn.functional as F
from scipy import ndimage

from mmdgcl.checkpoint.models import build_model
from mmdgcl.engine.config import load_config
from mmdgcl.structures import CountDataSample


def counter():
    model = load_config("compact/multi_scale").model
    model.backbone.update(name="test_convnext", out_indices=(1, 2), pretrained=False)
    model.data_preprocessor.size_range = (512, 512)
    return build_model(model)


def square_finder(seen):
    """Counts white squares of 5 to 60 pixels, and sees smaller ones as most of a head."""

    def cells_and_sizes(images):
        seen.append(images[0, 0].numel())
        cells = torch.zeros(1, 1, *(side // 4 for side in images.shape[-2:]))
        sizes = torch.full_like(F.avg_pool2d(cells, 4), 4.0)
        for rows, columns in ndimage.find_objects(ndimage.label(images[0, 0] > 127)[0]):
            side = rows.stop - rows.start
            y, x = (rows.start + rows.stop) // 2, (columns.start + columns.stop) // 2
            cells[..., y // 4, x // 4] += 0.8 if side < 5 else 1 if side <= 60 else 0
            sizes[..., y // 16, x // 16] = np.log2(side)
        return cells, sizes

    return cells_and_sizes


def predicted(squares):
    image, seen, model = torch.zeros(3, 768, 1536, dtype=torch.uint8), [], counter().eval()
    for x, y, side in squares:
        image[:, y - side // 2 : y + side // 2, x - side // 2 : x + side // 2] = 255
    model.cells_and_sizes = square_finder(seen)
    return model([image], mode="predict")[0].pred_map, sum(seen) / image[0].numel()


def test_far_middling_and_near_heads_count_one_each_and_get_a_point():
    squares = [(100, 100, 8), (300, 500, 48), (1100, 400, 200)]
    found, _ = predicted(squares)
    assert found.count == pytest.approx(3, abs=0.1)
    points = np.array(sorted(found.points().tolist()))
    assert (np.abs(points - np.array(squares)[:, :2]).max(1) <= [4, 8, 32]).all()
    assert found.density().sum() == pytest.approx(found.count, rel=1e-4)


def test_only_the_surroundings_of_far_heads_are_counted_at_the_finest_level():
    without, with_one = predicted([(300, 500, 48)])[1], predicted([(100, 100, 8)])[1]
    assert without < with_one < 0.4


@pytest.mark.parametrize("with_sizes", [True, False])
def test_every_weight_gets_a_gradient_and_the_size_head_learns_only_from_sizes(with_sizes):
    torch.manual_seed(0)
    model = counter().train()
    sample = CountDataSample(gt_density=torch.rand(1, 64, 64) / 999, gt_points=torch.ones(1, 2))
    if with_sizes:
        sample.gt_head_sizes = torch.tensor([40.0])
    losses = model([torch.rand(3, 64, 64) * 255] * 2, [sample] * 2, mode="loss")
    sum(losses.values()).backward()
    assert all(each.grad is not None for each in model.parameters() if each.requires_grad)
    assert bool(model.size_head[-1].bias.grad < 0) == with_sizes == ("loss_size" in losses)

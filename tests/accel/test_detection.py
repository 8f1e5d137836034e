"""The rewritten parts of MMDetection give what its own do."""

import copy

import pytest
import torch
from fixtures.media import picture
from fixtures.one_stage import NMS, detect, tiny_detector
from mmengine.structures import InstanceData

from mmdgcl.accel import optimize
from mmdgcl.accel.patching import is_replaced


def image(height, width):
    return torch.tensor(picture(height, width)).permute(2, 0, 1).contiguous()


@pytest.mark.parametrize("size", [(64, 96), (33, 70), (1, 1)])
@pytest.mark.parametrize(
    "changes",
    [{}, dict(bgr_to_rgb=False, pad_value=7), dict(mean=[9], std=[2]), dict(mean=None, std=None)],
)
@pytest.mark.parametrize("boxed", [False, True])
@torch.no_grad()
def test_an_image_is_prepared_as_mmdetection_does(size, changes, boxed):
    pixels = tiny_detector("gfl")[1]["model"]["data_preprocessor"] | changes
    model = tiny_detector("gfl", data_preprocessor=pixels)[0]
    from mmdet.structures import DetDataSample
    from mmdet.structures.bbox import HorizontalBoxes

    boxes = dict(bboxes=HorizontalBoxes(torch.ones(1, 4))) if boxed else {}
    data = dict(
        inputs=[image(*size)], data_samples=[DetDataSample(gt_instances=InstanceData(**boxes))]
    )
    expected = model.data_preprocessor(copy.deepcopy(data))
    found = optimize(model).data_preprocessor(data)
    torch.testing.assert_close(found["inputs"], expected["inputs"], rtol=0, atol=0)
    (sample,), (right,) = found["data_samples"], expected["data_samples"]
    assert sample.metainfo == right.metainfo
    assert not boxed or isinstance(sample.gt_instances.bboxes, torch.Tensor)


@pytest.mark.parametrize("share", [0.01, 0.3, 0])
@torch.no_grad()
def test_gfl_decodes_the_same_boxes_from_its_candidates(share):
    model, pixels = tiny_detector("gfl")[0], image(96, 160)
    scores = model(model.data_preprocessor(dict(inputs=[pixels]))["inputs"])[0][0].sigmoid()
    least = float(scores.quantile(1 - share)) - 1e-5 if share else 1.0
    model = tiny_detector("gfl", test_cfg=NMS | dict(score_thr=least))[0]
    expected = detect(model, pixels)
    found = detect(optimize(model), pixels)
    assert is_replaced(model.bbox_head, "_predict_by_feat_single") and bool(found) == bool(share)
    torch.testing.assert_close(found.to_dict(), expected.to_dict(), rtol=1e-4, atol=1e-3)


@pytest.mark.parametrize("style", ["pytorch", "caffe"])
@torch.no_grad()
def test_a_resnet_with_folded_norms_gives_the_same_features(style):
    resnet = dict(type="ResNet", depth=50, base_channels=2, out_indices=(1, 2, 3), style=style)
    neck = dict(type="FPN", in_channels=[16, 32, 64], out_channels=32, num_outs=3)
    model, maps = tiny_detector("gfl", backbone=resnet, neck=neck)[0], torch.randn(1, 3, 64, 96)
    for name, values in model.backbone.state_dict().items():
        if ".bn" in name and values.ndim:
            values.uniform_(0.5, 1.5)
    expected = model.backbone(maps)
    found = optimize(model).backbone(maps)
    assert is_replaced(model.backbone.layer1[0], "forward")
    torch.testing.assert_close(found, expected, rtol=1e-3, atol=1e-4)

"""The stand-in for MMCV's ops, and the fixes to MMDetection's models."""

import sys

import pytest
import torch
from mmengine.structures import InstanceData

from mmdgcl import compat
from mmdgcl.engine.config import load_config
from mmdgcl.errors import InputError
from mmdgcl.registry import MODELS


@pytest.fixture(autouse=True)
def installed():
    compat.install(training=True)


def test_nms_by_hand():
    from mmcv.ops import nms

    # The first two overlap by 1/3 or, counting both end pixels, by 66/176.
    boxes = torch.tensor([[0.0, 0, 10, 10], [5, 0, 15, 10], [50, 50, 60, 60]])
    scores = torch.tensor([0.5, 0.9, 0.7])
    assert nms(boxes, scores, 0.35)[1].tolist() == [1, 2, 0]
    assert nms(boxes, scores, 0.35, offset=1)[1].tolist() == [1, 2]


def test_roi_align_by_hand():
    from mmcv.ops import RoIAlign

    # The pixel whose centre is at x + 0.5 holds x, so a bin holds its own centre less 0.5.
    ramp = torch.arange(8.0).expand(1, 1, 8, 8).clone().requires_grad_()
    pooled = RoIAlign((1, 2), spatial_scale=0.5)(ramp, torch.tensor([[0.0, 4, 4, 12, 8]]))
    assert pooled.flatten().tolist() == [2.5, 4.5]
    pooled[..., 0].sum().backward()
    expected = torch.zeros(8, 8)
    expected[2:4, 2:4] = 0.25
    assert torch.equal(ramp.grad[0, 0], expected)


def test_a_missing_op_is_named():
    from mmcv.ops import soft_nms

    if hasattr(sys.modules["mmcv._ext"], "__file__"):
        pytest.skip("compiled MMCV has every op")
    with pytest.raises(InputError, match=r"'softnms'.*compiled MMCV"):
        soft_nms(torch.ones(1, 4), torch.ones(1))


def test_the_focal_loss_for_cuda_by_hand():
    from mmdgcl.compat.mmdet_fixes import _focal_loss_in_torch

    # At p = 1/2 each term is ln 2 / 4, times 0.25 for the one positive and 0.75 for the others.
    loss = _focal_loss_in_torch(torch.zeros(2, 2), torch.tensor([0, 2]), None, reduction="sum")
    assert loss.item() == pytest.approx(0.693147 / 4 * (0.25 + 3 * 0.75), rel=1e-5)


@pytest.fixture(scope="module")
def detector():
    """The pedestrian R50's own heads."""
    compat.install()
    model = load_config("ewc/r50_crowdhuman").model
    model.backbone = dict(type="mmdgcl.TimmBackbone", name="test_resnet", out_indices=(1, 2, 3, 4))
    model.neck.in_channels = [32, 48, 192, 96]
    model.roi_head.bbox_head.fc_out_channels = 8
    return MODELS.build(model)


@pytest.mark.parametrize("people", [[], [[4.0, 4, 28, 56]]])
def test_ignore_regions_are_neither_people_nor_background(detector, people, monkeypatch):
    from mmdet.structures import DetDataSample
    from mmdet.structures.bbox import bbox_overlaps

    region = torch.tensor([[48.0, 0, 96, 64]])
    sample = DetDataSample(metainfo=dict(img_shape=(64, 96), pad_shape=(64, 96)))
    boxes = torch.tensor(people).reshape(-1, 4)
    sample.gt_instances = InstanceData(bboxes=boxes, labels=torch.zeros(len(boxes)).long())
    sample.ignored_instances = InstanceData(bboxes=region)
    seen = []
    for sampler in (detector.rpn_head.sampler, detector.roi_head.bbox_sampler):

        def record(assigned, candidates, *args, sample=sampler.sample, **kwargs):
            seen.append(
                (candidates.priors, result := sample(assigned, candidates, *args, **kwargs))
            )
            return result

        monkeypatch.setattr(sampler, "sample", record)
    torch.manual_seed(0)
    losses = detector(torch.randn(1, 3, 64, 96), [sample], mode="loss")
    assert detector.parse_losses(losses)[0].isfinite() and len(seen) == 2
    for candidates, trained in seen:
        assert (bbox_overlaps(candidates, region, "iof") > 0.5).any()
        assert (bbox_overlaps(trained.priors, region, "iof") <= 0.5).all()
        assert len(trained.neg_inds) and bool(len(trained.pos_inds)) == bool(people)


def test_half_precision_features_do_not_move_the_boxes(detector):
    extract = detector.roi_head.bbox_roi_extractor
    stripes = [(torch.arange(400) % 2).expand(1, 256, 8, 400).bfloat16()] * 4
    rois = torch.tensor([[0.0, 1501, 2, 1529, 30]])
    assert torch.equal(extract(stripes, rois), extract([s.float() for s in stripes], rois))


def test_half_precision_logits_keep_their_order(detector):
    logits = torch.tensor([[8.0, 0], [9, 0]]).bfloat16()
    rois = torch.tensor([[0.0, 0, 0, 10, 20], [0, 40, 0, 50, 20]])
    [found] = detector.roi_head.bbox_head.predict_by_feat(
        rois=(rois,),
        cls_scores=(logits,),
        bbox_preds=(torch.zeros(2, 4).bfloat16(),),
        batch_img_metas=[dict(img_shape=(64, 96))],
        rcnn_test_cfg=detector.test_cfg.rcnn,
    )
    assert found.scores.tolist() == pytest.approx([0.999877, 0.999665], abs=1e-6)

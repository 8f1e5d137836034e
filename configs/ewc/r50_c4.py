# Faster R-CNN on ResNet-50 without a pyramid. Its last stage is the RoI head.
_base_ = "./r50_crowdhuman_citypersons.py"

model = dict(
    backbone=dict(num_stages=3, strides=(1, 2, 2), dilations=(1, 1, 1), out_indices=(2,)),
    neck=None,
    rpn_head=dict(
        in_channels=1024,
        feat_channels=1024,
        anchor_generator=dict(scales=[2, 4, 8, 16, 32], strides=[16]),
    ),
    roi_head=dict(
        shared_head=dict(type="ResLayer", depth=50, init_cfg=_base_.model.backbone.init_cfg),
        bbox_roi_extractor=dict(
            roi_layer=dict(output_size=14), out_channels=1024, featmap_strides=[16]
        ),
        bbox_head=dict(
            _delete_=True,
            type="BBoxHead",
            with_avg_pool=True,
            in_channels=2048,
            num_classes=1,
            bbox_coder=_base_.model.roi_head.bbox_head.bbox_coder,
            loss_bbox=_base_.model.roi_head.bbox_head.loss_bbox,
        ),
    ),
    train_cfg=dict(rpn_proposal=dict(nms_pre=12000, max_per_img=2000)),
    test_cfg=dict(rpn=dict(nms_pre=6000)),
)

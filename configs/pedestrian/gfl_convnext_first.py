"""GFL on ConvNeXt-Pico, trained on model-labelled ShanghaiTech photos: the first stage."""

_base_ = ["../default_runtime.py"]

data_root = "{{$MMDGCL_DATA:data}}"
metainfo = dict(classes=("person",))

model = dict(
    _scope_="mmdet",
    type="mmdet.GFL",
    data_preprocessor=dict(
        type="mmdet.DetDataPreprocessor",
        mean=(123.675, 116.28, 103.53),
        std=(58.395, 57.12, 57.375),
        bgr_to_rgb=True,
        pad_size_divisor=32,
    ),
    backbone=dict(
        type="mmdgcl.TimmBackbone",
        name="convnext_pico.d1_in1k",
        out_indices=(1, 2),
        frozen_stages=1,
    ),
    neck=dict(
        type="mmdet.FPN",
        in_channels=[128, 256],
        out_channels=96,
        add_extra_convs="on_output",
        relu_before_extra_convs=True,
        num_outs=4,
        norm_cfg=dict(type="BN"),
    ),
    bbox_head=dict(
        type="mmdet.GFLHead",
        num_classes=1,
        in_channels=96,
        feat_channels=64,
        stacked_convs=2,
        norm_cfg=dict(type="GN", num_groups=8),
        anchor_generator=dict(
            type="mmdet.AnchorGenerator", ratios=[2.4], scales=[4], strides=[8, 16, 32, 64]
        ),
        bbox_coder=dict(type="mmdet.DistancePointBBoxCoder"),
        reg_max=10,
        loss_cls=dict(type="mmdet.QualityFocalLoss", use_sigmoid=True, beta=2.0),
        loss_dfl=dict(type="mmdet.DistributionFocalLoss", loss_weight=0.25),
        loss_bbox=dict(type="mmdet.GIoULoss", loss_weight=2.0),
    ),
    train_cfg=dict(
        assigner=dict(type="mmdet.ATSSAssigner", topk=9, ignore_iof_thr=0.4),
        allowed_border=-1,
        pos_weight=-1,
    ),
    test_cfg=dict(
        nms_pre=2000, score_thr=0.05, nms=dict(type="nms", iou_threshold=0.5), max_per_img=300
    ),
)

load = dict(type="mmdgcl.LoadUprightImage")
train_pipeline = [
    load,
    dict(type="mmdet.LoadAnnotations"),
    dict(type="RandomPersonCrop", size=(288, 352)),
    dict(type="mmdet.RandomFlip", prob=0.5),
    dict(type="Exposure", prob=0.9),
    dict(type="Greyscale", prob=0.1),
    dict(type="Haze", prob=0.1),
    dict(type="Darken", prob=0.1),
    dict(type="Blur", prob=0.25),
    dict(type="Sharpen", prob=0.15),
    dict(type="SensorNoise", prob=0.15),
    dict(type="Compress", prob=0.3),
    dict(type="mmdet.PackDetInputs"),
]
test_pipeline = [
    load,
    dict(type="mmdet.Resize", scale=(640, 480), keep_ratio=True),
    dict(
        type="mmdet.PackDetInputs",
        meta_keys=("img_id", "img_path", "ori_shape", "img_shape", "scale_factor", "instances"),
    ),
]

labelled = dict(
    type="CocoPedestrianDataset",
    data_root=data_root,
    data_prefix=dict(img="ShanghaiTech"),
    pipeline=train_pipeline,
)
train_dataloader = dict(
    total_batch_size=6,
    sampler=dict(type="DefaultSampler", shuffle=True),
    batch_sampler=dict(type="FullBatchSampler", steps=500),
    dataset=dict(
        type="ConcatDataset",
        datasets=[
            dict(labelled, ann_file="model_labels/part_A.json"),
            dict(
                type="RepeatDataset",
                times=4,
                dataset=dict(labelled, ann_file="model_labels/part_B.json"),
            ),
        ],
    ),
)
del labelled

test_dataloader = dict(
    batch_size=1,
    sampler=dict(type="DefaultSampler", shuffle=False),
    domains={
        name: dict(
            type="CocoPedestrianDataset",
            data_root=data_root + "/" + name,
            ann_file="val.json",
            data_prefix=dict(img="images"),
            pipeline=test_pipeline,
            test_mode=True,
        )
        for name in ("pennfudan", "iitd")
    },
)
test_evaluator = dict(type="MissRateMetric", coco_ap=True)
test_cfg = dict(type="DomainTestLoop")

optim_wrapper = dict(
    type="AutocastOptimWrapper",
    optimizer=dict(type="AdamW", lr=1.5e-3, weight_decay=0.05, fused=True),
    paramwise_cfg=dict(custom_keys=dict(backbone=dict(lr_mult=0.12))),
    clip_grad=dict(max_norm=10.0),
)
param_scheduler = [
    dict(type="LinearLR", start_factor=0.05, by_epoch=False, end=60),
    dict(type="CosineAnnealingLR", eta_min=1e-6, convert_to_iter_based=True),
]
train_cfg = dict(type="EpochBasedTrainLoop", max_epochs=8)

"""The second stage of the bundled counter: hard negatives, rotations and a size head."""

_base_ = ["../_base_/models/compact.py", "../_base_/datasets/crowds.py", "../default_runtime.py"]

load_from = "work_dirs/sha_shb/epoch_20.pth"
load_exclude = ["size_head"]

model = dict(
    type="MultiScaleCounter",
    backbone=dict(frozen_stages=0, options=dict(drop_path_rate=0.05)),
    density_head=dict(losses=dict(count=dict(blocks=(64, 256)))),
)

after_crop = [
    dict(type="RandomClutter", prob=0.2, photos="{{$MMDGCL_DATA:data}}/empty_photos", scatter=0.4),
    dict(type="RandomSceneRotation", prob=0.15, degrees=35),
    dict(type="RandomSceneRotation", prob=0.1, degrees=180),
    dict(type="RandomSceneFlip"),
    dict(type="Exposure", prob=0.9),
    dict(type="Greyscale", prob=0.15),
    dict(type="Haze", prob=0.08),
    dict(type="Darken", prob=0.08),
    dict(type="Blur", prob=0.15),
    dict(type="Sharpen", prob=0.2),
    dict(type="SensorNoise", prob=0.2),
    dict(type="Compress", prob=0.25),
    dict(type="DensityTarget", sigma=3.0, window=11),
    dict(type="PackCountInputs"),
]
crop = dict(type="RandomScaledCrop", size=256, size_range=(768, 1152), focus=0.5)
parts = [
    dict(
        _base_.shanghaitech,
        part=part,
        split="train",
        pipeline=[
            dict(type="LoadScene", cache_mb=1024),
            dict(type="LoadHeadSizes", file="{{$MMDGCL_DATA:data}}/model_labels/" + labels),
            dict(crop, scale_range=scales),
            *after_crop,
        ],
    )
    for part, labels, scales in (
        ("A", "part_A.json", (0.45, 1.9)),
        ("B", "part_B.json", (0.35, 1.9)),
    )
]
train_dataloader = dict(
    total_batch_size=8,
    batch_sampler=dict(steps=500),
    dataset=dict(type="ConcatDataset", datasets=[parts[0], *parts]),
)
del after_crop, crop, parts

optim_wrapper = dict(
    type="AutocastOptimWrapper",
    optimizer=dict(type="AdamW", lr=1.5e-4, weight_decay=0.01, fused=True),
    paramwise_cfg=dict(custom_keys=dict(backbone=dict(lr_mult=0.4), size_head=dict(lr_mult=10))),
    clip_grad=dict(max_norm=10.0),
)
param_scheduler = [
    dict(type="LinearLR", start_factor=0.05, by_epoch=False, end=50),
    dict(type="CosineAnnealingLR", eta_min=1e-6, convert_to_iter_based=True),
]
train_cfg = dict(type="EpochBasedTrainLoop", max_epochs=6)
val_cfg = val_dataloader = val_evaluator = None
default_hooks = dict(freeze_norm=dict(type="FreezeNormHook"))

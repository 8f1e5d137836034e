"""What `mmdgcl finetune` runs for a detector, once for each fold.

The command fills in the frames, and takes the model and its input size from the weights.
"""

_base_ = ["../default_runtime.py", "../continual/moments.py", "../continual/no_old_images.py"]

train_pipeline = [
    dict(type="mmdgcl.LoadUprightImage"),
    dict(type="mmdet.LoadAnnotations"),
    dict(type="RandomResize", scale=(800, 600), ratio_range=(0.8, 1.2), resize_type="mmdet.Resize"),
    dict(type="mmdet.RandomCrop", crop_size=(416, 416), allow_negative_crop=True),
    dict(type="mmdet.RandomFlip", prob=0.5),
    dict(type="mmdet.PackDetInputs"),
]
train_dataloader = dict(
    total_batch_size=2,
    sampler=dict(type="DefaultSampler", shuffle=True),
    batch_sampler=dict(type="FullBatchSampler", steps=100),
    dataset=dict(pipeline=train_pipeline),
)
optim_wrapper = dict(
    type="AutocastOptimWrapper",
    optimizer=dict(type="AdamW", lr=1e-4, weight_decay=0.0, fused=True),
    # Layers may share a weight, as in RTMDet's head.
    paramwise_cfg=dict(custom_keys=dict(backbone=dict(lr_mult=0.3)), bypass_duplicate=True),
    clip_grad=dict(max_norm=10.0),
)
param_scheduler = [
    dict(type="LinearLR", start_factor=0.1, by_epoch=False, end=10),
    dict(type="CosineAnnealingLR", eta_min=1e-6, convert_to_iter_based=True),
]
train_cfg = dict(type="EpochBasedTrainLoop", max_epochs=1)
# Where the weights carry input moments, this recipe takes the place of the average.
protection = _base_.moments
default_hooks = dict(
    _base_.no_old_images, pseudo_labels=dict(type="mmdgcl.PseudoLabelHook"), checkpoint=None
)
log_level = "ERROR"

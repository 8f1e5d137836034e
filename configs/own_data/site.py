"""What `mmdgcl finetune` runs for a counter, once for each fold.

The command fills in the frames, and takes the model and its size range from the weights.
"""

_base_ = ["./finetune.py", "../continual/moments.py", "../continual/no_old_images.py"]

# The early stages cost the most time. This applies to timm's backbones.
model = dict(backbone=dict(frozen_stages=1))
train_pipeline = [
    dict(type="LoadScene", cache_mb=1024),
    # A fixed camera shows heads near the sizes that its frames have.
    dict(type="RandomScaledCrop", size=256, scale_range=(0.7, 1.4), stretch=1.1, focus=0.5),
    dict(type="RandomEmptyRegion", prob=0.05),
    dict(type="RandomSceneFlip"),
    dict(type="Exposure", prob=0.7, strength=(0.0, 0.6)),
    dict(type="Greyscale", prob=0.05),
    *_base_.train_pipeline[-2:],
]
train_dataloader = dict(
    total_batch_size=4,
    batch_sampler=dict(steps=150),
    dataset=dict(holdout=None, pipeline=train_pipeline),
)
param_scheduler = [
    dict(type="LinearLR", start_factor=0.1, by_epoch=False, end=10),
    dict(type="CosineAnnealingLR", eta_min=1e-6, convert_to_iter_based=True),
]
optim_wrapper = dict(optimizer=dict(weight_decay=0.0))
train_cfg = dict(max_epochs=1)
# The held-out frames choose no checkpoint, so that their score stays a fair one.
val_cfg = val_dataloader = val_evaluator = test_cfg = test_dataloader = test_evaluator = None
# Where the weights carry input moments, this recipe takes the place of the average.
# A count adds up small shifts that a detector's threshold hides, so the merge is stronger here.
protection = _base_.moments
protection["merge"]["strength"] = 0.6
default_hooks = dict(_base_.no_old_images, checkpoint=None, visualization=None)
# MMEngine warns of each frozen weight.
log_level = "ERROR"

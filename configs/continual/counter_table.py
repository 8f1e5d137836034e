"""The counter's half of the table in docs/results.md, from a source that is already trained."""

_base_ = ["./counter.py", "./candidates.py"]

model = dict(data_preprocessor=dict(size_range=(576, 1152)))
default_hooks = dict(checkpoint=None)
train_dataloader = dict(num_workers=0)
continual = dict(
    _base_.table,
    # Among the images that compact/sha and compact/shb hold out, so no source has seen them.
    holdout=dict(fraction=0.1, beside_val=True),
    # The first 100 test images of each part, by file name.
    domains=dict(sha=dict(val=dict(indices=100)), shb=dict(val=dict(indices=100))),
    finetune=dict(train_cfg=dict(val_interval=100)),
)

"""Old against new error for the detector, on a CPU. README.md has the command for each case."""

_base_ = ["./detector.py", "./curves.py"]

train_cfg = dict(max_epochs=6, val_interval=100)
default_hooks = dict(checkpoint=None)
continual = dict(
    _base_.curves,
    snapshot=dict(max_images=64),
    finetune=dict(
        train_dataloader=dict(batch_sampler=dict(type="FullBatchSampler", steps=80)),
        train_cfg=dict(max_epochs=1),
    ),
    metrics=["reasonable"],
)

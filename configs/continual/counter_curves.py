"""Old against new error for the bundled counter, on a CPU. README.md has the commands."""

_base_ = ["./counter.py", "./curves.py"]

load, crop, *others = _base_.train_pipeline
pipeline = [load, dict(crop, size=256, scale_range=(0.6, 1.65), size_range=(768, 1152)), *others]
parts = [dict(_base_.continual.domains[name].train, pipeline=pipeline) for name in ("sha", "shb")]

train_dataloader = dict(num_workers=0, persistent_workers=False)
default_hooks = dict(checkpoint=None)
continual = dict(
    _base_.curves,
    # What it was trained on, scored on every tenth test image of part B, which forgets first.
    domains=dict(
        shanghaitech=dict(
            train=dict(type="ConcatDataset", datasets=parts),
            val=dict(_base_.continual.domains.shb.val, indices=list(range(0, 316, 10))),
        )
    ),
    folder=dict(train=dict(pipeline=pipeline)),
    finetune=dict(
        model=dict(backbone=dict(frozen_stages=1, options=dict(drop_path_rate=0.0))),
        train_cfg=dict(max_epochs=1, val_interval=100),
    ),
)
del load, crop, others, pipeline, parts

"""Old against new error for the counter, on a CPU. README.md has the command for each case."""

_base_ = ["./counter.py", "./curves.py"]

small = dict(
    backbone=dict(frozen_stages=1, options=dict(drop_path_rate=0.0)),
    density_head=dict(losses=dict(count=dict(blocks=(64, 256)))),
)
load, crop, *others = _base_.train_pipeline
pipeline = [load, dict(crop, size=256, scale_range=(0.6, 1.65), size_range=(768, 1152)), *others]
sha, shb = (dict(_base_.continual.domains[name].train, pipeline=pipeline) for name in ("sha", "shb"))
# Every sixth and every eighth test image, by file name.
few_a, few_b = dict(indices=list(range(0, 182, 6))), dict(indices=list(range(0, 316, 8)))

# A source of one part, where none is given.
model = small
train_dataloader = dict(total_batch_size=4, num_workers=0, persistent_workers=False)
train_cfg = dict(max_epochs=5, val_interval=100)
default_hooks = dict(checkpoint=None)

continual = dict(
    _base_.curves,
    domains=dict(
        sha=dict(train=sha, val=few_a),
        shb=dict(train=shb, val=few_b),
        # What the bundled counter was trained on, scored on part B, where forgetting shows first.
        shanghaitech=dict(
            train=dict(type="ConcatDataset", datasets=[sha, shb]),
            val=dict(_base_.continual.domains.shb.val, **few_b),
        ),
    ),
    folder=dict(train=dict(pipeline=pipeline)),
    finetune=dict(model=small, train_cfg=dict(max_epochs=1, val_interval=100)),
)
del small, load, crop, others, pipeline, sha, shb, few_a, few_b

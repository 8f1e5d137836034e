"""Old against new error for the counter. README.md has the command for each case."""

_base_ = ["./counter.py", "./curves.py"]

default_hooks = dict(checkpoint=None)
train_dataloader = dict(num_workers=0)
continual = dict(
    _base_.curves,
    # What the bundled counter was trained on, scored on part B, where forgetting shows first.
    domains=dict(
        shanghaitech=dict(
            train=dict(
                type="ConcatDataset",
                datasets=[_base_.continual.domains.sha.train, _base_.continual.domains.shb.train],
            ),
            val=_base_.continual.domains.shb.val,
        )
    ),
    finetune=dict(train_cfg=dict(val_interval=100)),
)

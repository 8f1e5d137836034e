"""The detector's half of the table in docs/results.md."""

_base_ = ["./detector.py", "./candidates.py"]

train_cfg = dict(val_interval=100)
default_hooks = dict(checkpoint=None)
continual = dict(_base_.table, holdout=dict(fraction=0.25, beside_val=True))

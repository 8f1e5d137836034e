"""Old against new error for the detector. README.md has the command for each case."""

_base_ = ["./detector.py", "./curves.py"]

train_cfg = dict(val_interval=100)
default_hooks = dict(checkpoint=None)
continual = _base_.curves

"""Old against new error between ShanghaiTech's parts, on a CPU. README.md has the commands."""

_base_ = ["./counter_curves.py"]

# The source: the compact counter, in four minutes from ImageNet's weights.
model = dict(
    data_preprocessor=dict(size_range=(576, 1152)),
    backbone=dict(frozen_stages=1, options=dict(drop_path_rate=0.0)),
    density_head=dict(losses=dict(count=dict(blocks=(64, 256)))),
)
train_dataloader = dict(total_batch_size=4)
train_cfg = dict(max_epochs=5, val_interval=100)

sha, shb = _base_.continual.domains.shanghaitech.train.datasets
# Scored on every fourth and every eighth test image, by file name.
continual = dict(
    domains=dict(
        sha=dict(train=sha, val=dict(indices=list(range(0, 182, 4)))),
        shb=dict(train=shb, val=dict(indices=list(range(0, 316, 8)))),
    )
)
del sha, shb

"""Old against new error between ShanghaiTech's parts, on a CPU. README.md has the commands."""

_base_ = ["../mpcount/resnet18_sha.py", "./curves.py"]

# A plain density-map counter on one view, so that a source trains in two minutes.
model = dict(error_mask=None, memory=None, patch_head=None, feature_dropout=0.0)
# Under MPCount's squared error, so short a run leaves the counts to chance.
model["density_head"] = dict(
    activation="softplus",
    scale=64.0,
    bias=-4.0,
    losses=dict(
        _delete_=True,
        poisson=dict(type="BlockPoissonLoss", blocks=(8, 32, 96)),
    ),
)
# With little rescaling, as in MPCount's recipe, so that a model learns its own part's head sizes.
pipeline = [
    dict(type="LoadScene", cache_mb=1024),
    dict(type="RandomScaledCrop", size=192, scale_range=(0.85, 1.2), size_range=(512, 2048)),
    dict(type="RandomSceneFlip"),
    dict(type="DensityTarget", sigma=4.0, window=15),
    dict(type="PackCountInputs"),
]
train_cfg = dict(max_epochs=8, val_interval=100)
default_hooks = dict(checkpoint=None, visualization=None)

continual = dict(
    _base_.curves,
    order=["sha", "shb"],
    domains={
        f"sh{part.lower()}": dict(
            train=dict(_base_.shanghaitech, part=part, split="train", pipeline=pipeline),
            val=dict(_base_.shanghaitech, part=part, split="test", indices=list(scored)),
        )
        # Every fourth and every eighth test image, by file name.
        for part, scored in dict(A=range(0, 182, 4), B=range(0, 316, 8)).items()
    },
    snapshot=dict(max_images=100),
    finetune=dict(
        train_cfg=dict(max_epochs=1),
        optim_wrapper=dict(optimizer=dict(lr=1e-4)),
        param_scheduler=[
            dict(type="LinearLR", start_factor=0.05, by_epoch=False, end=10),
            dict(type="CosineAnnealingLR", by_epoch=False),
        ],
        default_hooks=dict(freeze_norm=dict(after=0.0)),
    ),
    metrics=["mae"],
)
del pipeline

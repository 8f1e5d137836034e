"""The two-core MPCount for 1,500 steps, scored on part B and on four other places."""

_base_ = ["./resnet18_sha.py"]

# One validation, at the end: no checkpoint is chosen.
train_cfg = dict(max_epochs=15, val_interval=15)
test_cfg = dict(precision="auto")
test_dataloader = dict(
    domains=dict(
        _delete_=True,
        shb=_base_.test_dataloader.domains.shb,
        **{
            name: dict(
                type="PointsDataset",
                data_root="{{$MMDGCL_DATA:data}}/places/" + folder,
                labels_are="empty" if name == "textures" else None,
                unlabelled_is_empty=name == "textures",
                pipeline=_base_.test_pipeline,
            )
            for name, folder in dict(
                groups="groups", platform="platform", pets="pets_frames", textures="textures"
            ).items()
        },
    )
)

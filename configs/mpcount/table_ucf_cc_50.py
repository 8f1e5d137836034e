"""Five-fold cross-validation on UCF_CC_50 and its mean, for `mmdgcl sweep`."""

sets = ["train_dataloader.dataset", "val_dataloader.domains.ucf", "test_dataloader.domains.ucf"]
sweep = dict(
    base="mpcount/vgg16_ucf_cc_50",
    rows={f"fold {k}": dict.fromkeys(map("{}.fold".format, sets), k) for k in range(1, 6)},
    columns=["ucf/mae", "ucf/rmse"],
    mean=True,
)

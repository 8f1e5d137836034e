"""MPCount on one fold of UCF_CC_50. table_ucf_cc_50.py runs all five."""

_base_ = ["./vgg16_sha.py"]

ucf = dict(
    type="UCFCC50Dataset",
    data_root="{{$MMDGCL_DATA:data}}/UCF_CC_50",
    fold=1,
    split="train",
    pipeline=_base_.test_pipeline,
)
train_dataloader = dict(
    dataset=dict(
        ucf,
        _delete_=True,
        holdout=dict(part="train"),
        pipeline=_base_.train_dataloader.dataset.pipeline,
    )
)
# The checkpoint is chosen on 8 of the other 40 images, never on the scored fold.
val_dataloader = dict(domains=dict(_delete_=True, ucf=dict(ucf, holdout=dict(part="val"))))
test_dataloader = dict(domains=dict(_delete_=True, ucf=dict(ucf, split="test")))
default_hooks = dict(checkpoint=dict(save_best="ucf/mae"))
# 32 training images make 2 steps.
param_scheduler = [dict(_base_.param_scheduler[0], T_max=90 * 2 - 1)]
del ucf

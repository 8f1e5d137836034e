"""Every method on a COCO-trained DETR: mmdgcl continual continual/detr --domains OLD NEW"""

_base_ = "./detector.py"

# DETR's own ratio of rates and its clipping, at the rate on which its training ended.
optim_wrapper = dict(
    optimizer=dict(lr=1e-5, weight_decay=1e-4),
    paramwise_cfg=dict(custom_keys=dict(backbone=dict(lr_mult=0.1))),
    clip_grad=dict(max_norm=0.1),
)
continual = dict(
    source=dict(checkpoint="detr_r50", classes="person"),
    methods=dict(lower_rate=dict(optim_wrapper=dict(optimizer=dict(lr=2.5e-6)))),
)

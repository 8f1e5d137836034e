# Table 2: Table 1's detector without ImageNet weights, so nothing is frozen and BatchNorm learns.
_base_ = "./r50_crowdhuman_citypersons.py"

model = dict(backbone=dict(init_cfg=None, frozen_stages=-1, norm_eval=False))
sync_bn = "torch"
# EWCHook keeps BatchNorm's statistics. So must the baseline, or EWC gets the credit for that.
freeze_norm = dict(type="mmdgcl.FreezeNormHook", after=0.0)
continual = dict(finetune=dict(default_hooks=dict(freeze_norm=freeze_norm)))
del freeze_norm

"""The bundled detector: gfl_convnext_first.py, continued on larger crops with nearer people."""

_base_ = ["./gfl_convnext_first.py"]

load_from = "work_dirs/gfl_convnext_first/epoch_8.pth"

train_dataloader = _base_.train_dataloader
part_a, part_b = train_dataloader.dataset.datasets
for part in (part_a, part_b.dataset):
    part.pipeline[2].update(size=(384, 512), heights=(48, 560), zooms=(0.6, 3.5), stretch=1.35)
train_dataloader.total_batch_size = 3
del part, part_a, part_b

optim_wrapper = dict(optimizer=dict(lr=5e-4))
train_cfg = dict(max_epochs=3)
default_hooks = dict(freeze_norm=dict(type="FreezeNormHook"))

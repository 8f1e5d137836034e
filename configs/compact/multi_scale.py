"""The bundled counter: clutter.py, continued with near heads, small frames and fair hair."""

_base_ = ["./clutter.py"]

load_from = "work_dirs/clutter/epoch_6.pth"

# These and the pyramid's defaults were chosen on other places; see docs/model-card.md.
model = dict(
    gains=(1.03, 0.97),
    neck=dict(float32_output=False),
    density_head=dict(losses=dict(poisson=dict(balance=0.65), count=dict(balance=0.65))),
)

part_a, part_b = _base_.train_dataloader.dataset.datasets[1:]
for part in (part_a, part_b):
    load, sizes, crop, clutter, *turns, target, pack = part.pipeline
    part.pipeline = [
        load,
        sizes,
        dict(crop, scale_range=(0.55, 2.2)),
        dict(clutter, prob=0.17),
        dict(type="RandomDrawnScene", prob=0.025),
        dict(type="Bleach", prob=0.2),
        *[dict(step, prob=0.08) if step.type in ("Blur", "Compress") else step for step in turns],
        dict(type="LowResolution", prob=0.3),
        target,
        pack,
    ]
near_a, near_b = part_a.deepcopy(), part_b.deepcopy()
near_a.pipeline[2] = near_b.pipeline[2] = dict(type="RandomHeadCrop", size=256)
train_dataloader = dict(dataset=dict(datasets=[part_a, part_a, part_b, part_b, near_a, near_b]))
del part, part_a, part_b, near_a, near_b, load, sizes, crop, clutter, turns, target, pack

train_cfg = dict(max_epochs=7)

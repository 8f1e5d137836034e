"""The crops behind the bundled counter's input moments; docs/ewc.md has the command.

They are plain photos at the sizes that it counts at. Its training crops, with their clutter and
distortions, protect it less.
"""

_base_ = ["./multi_scale.py"]

pipeline = [
    dict(type="LoadScene"),
    dict(
        type="RandomScaledCrop", size=256, scale_range=(0.5, 1.6), size_range=(768, 1152), focus=0.6
    ),
    dict(type="RandomSceneFlip"),
    dict(type="Exposure", prob=0.5),
    dict(type="DensityTarget", sigma=3.0, window=11),
    dict(type="PackCountInputs"),
]
parts = [dict(_base_.shanghaitech, part=part, split="train", pipeline=pipeline) for part in "ABB"]
train_dataloader = dict(dataset=dict(datasets=parts))
del pipeline, parts

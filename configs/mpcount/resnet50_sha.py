"""MPCount's full recipe, with a ResNet-50 up to its third stage in place of VGG16."""

_base_ = ["./vgg16_sha.py"]

model = dict(
    data_preprocessor=dict(mean=(123.675, 116.28, 103.53), std=(58.395, 57.12, 57.375)),
    backbone=dict(_delete_=True, type="TimmBackbone", name="resnet50.tv_in1k", pretrained=True),
)

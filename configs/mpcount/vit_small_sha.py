"""MPCount on DINOv2's ViT-S, with a feature pyramid at the strides of VGG16's features."""

_base_ = ["./resnet50_sha.py"]

model = dict(
    backbone=dict(
        name="vit_small_patch14_dinov2.lvd142m",
        out_indices=(3, 7, 11),
        # timm resamples the embedding to patches of 16 as it loads the weights.
        options=dict(patch_size=16, dynamic_img_size=True),
        pyramid=dict(type="ViTPyramid", channels=(96, 192, 384)),
    ),
    # Attention reaches across its whole input, so tiles stay near the crops' size.
    tile=448,
    halo=64,
)
optim_wrapper = dict(paramwise_cfg=dict(custom_keys={"backbone.body": dict(lr_mult=0.25)}))

# Table 2, for `mmdgcl sweep`: the percentage by which the old domain's Reasonable MR^-2 rises.
sweep = dict(
    rows={
        "ResNet, no ImageNet": "ewc/r50_scratch",
        "MobileNet": "ewc/mobilenet_v2",
        # The paper's figures in this row are Table 1's runs. It does not say how its row "FPN"
        # differs from them, so that is only quoted.
        "ResNet": "ewc/r50_crowdhuman_citypersons",
        "Cascade R-CNN": "ewc/cascade_r50",
        "HRNet": "ewc/hrnet_w32",
        "Swin": "ewc/swin_t",
    },
    # By the old domain.
    across=dict(crowdhuman=dict(), citypersons={"continual.order": ["citypersons", "crowdhuman"]}),
    columns=[
        f"{old}/{method}/increase/reasonable"
        for method in ("plain", "ewc")
        for old in ("crowdhuman", "citypersons")
    ],
    paper={
        "ResNet, no ImageNet": [30, 41, None, None],
        "MobileNet": [13, 62, None, None],
        "ResNet": [14, 54, 5, 34],
        "FPN": [16, 43, None, None],
        "Cascade R-CNN": [17, 41, None, None],
        "HRNet": [None, 40, None, None],
        "Swin": [None, 81, None, None],
    },
)

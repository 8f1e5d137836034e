"""The main rows of Table 3 under three seeds, in two hours of one core. README.md has the command.

The paper's figures are those of VGG16.
"""

_base_ = ["./table3.py"]

main = ["none", "AMB+CEM+ACL", "PC", "AMB+CEM+ACL+PC"]
sweep = dict(
    _delete_=True,
    base="mpcount/resnet18_sha_short",
    rows={row: _base_.rows[row] for row in main},
    seeds=[0, 1, 2],
    columns=[f"{place}/mae" for place in ("shb", "groups", "platform", "pets", "textures")],
    paper={row: [_base_.paper[row][0], *[None] * 4] for row in main},
)

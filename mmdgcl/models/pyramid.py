"""A feature pyramid for a backbone whose features all have one stride, such as a ViT."""

from collections.abc import Sequence

from timm.layers import LayerNorm2d
from torch import Tensor, nn

from mmdgcl.errors import InputError
from mmdgcl.registry import MODELS


@MODELS.register_module()
class ViTPyramid(nn.Module):
    """Makes finer levels by transposed convolutions, as ViTDet does (Li et al., ECCV 2022).

    Each level doubles the resolution of the next, and the last keeps the backbone's. Earlier
    blocks give the finer levels, as in DPT (Ranftl et al., ICCV 2021).

    Args:
        in_channels: The channels of each of the backbone's features; `TimmBackbone` gives these.
        in_strides: Their strides.
        channels: The channels of each level, finest first.

    Raises:
        InputError: There is not one feature a level, or their stride cannot be halved so often.
    """

    def __init__(
        self,
        in_channels: Sequence[int],
        in_strides: Sequence[int],
        channels: Sequence[int] = (96, 192, 384),
    ) -> None:
        super().__init__()
        factors = [2**level for level in range(len(channels))][::-1]
        if [*in_strides] != [in_strides[0]] * len(channels) or in_strides[0] % factors[0]:
            raise InputError(
                f"A pyramid of {len(channels)} levels needs as many features of one stride that "
                f"{factors[0]} divides, not of {list(in_strides)}. Change model.backbone."
                "out_indices, or for patches of 14 add patch_size=16 to model.backbone.options."
            )
        self.channels, self.strides = tuple(channels), tuple(in_strides[0] // n for n in factors)
        self.levels = nn.ModuleList(
            nn.Sequential(
                LayerNorm2d(width), nn.ConvTranspose2d(width, out, n, n), LayerNorm2d(out)
            )
            for width, out, n in zip(in_channels, channels, factors, strict=True)
        )

    def forward(self, features: Sequence[Tensor]) -> list[Tensor]:
        """Return the levels, finest first."""
        return [level(x) for level, x in zip(self.levels, features, strict=True)]

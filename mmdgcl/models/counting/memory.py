"""MPCount's attention memory bank and content error mask.

feature    (batch, channels, rows, columns)
attention  (batch, positions, slots)
"""

from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from mmdgcl.registry import MODELS


@MODELS.register_module()
class AttentionMemory(nn.Module):
    """MPCount's memory bank: it rebuilds each feature by attention over learned vectors.

    Args:
        channels: The feature's channels.
        slots: The number of memory vectors.
        loss_consistency: The config of a loss between two views' attention.
    """

    def __init__(
        self, channels: int, slots: int = 1024, loss_consistency: dict[str, Any] | None = None
    ) -> None:
        super().__init__()
        self.bank = nn.Parameter(torch.randn(channels, slots))
        self.loss_consistency = MODELS.build(loss_consistency) if loss_consistency else None

    def forward(self, feature: Tensor) -> tuple[Tensor, Tensor]:
        """Return the rebuilt feature and the attention, both in float32."""
        queries, keys = feature.flatten(2).transpose(1, 2), self.bank / len(self.bank) ** 0.5
        attention = (queries @ keys).softmax(-1, dtype=torch.float32)
        with torch.autocast(feature.device.type, enabled=False):
            return (attention @ self.bank.T).transpose(1, 2).reshape(feature.shape), attention


@MODELS.register_module()
class ContentErrorMask(nn.Module):
    """MPCount's content error mask: it keeps the features on which two views agree, style aside.

    Args:
        threshold: The difference of instance-normalised features from which an element is masked.
    """

    def __init__(self, threshold: float = 0.5) -> None:
        super().__init__()
        self.threshold = threshold

    @torch.no_grad()
    def forward(self, first: Tensor, second: Tensor) -> Tensor:
        """Return True for each element of two views' features that is kept."""
        error = F.instance_norm(first.float()) - F.instance_norm(second.float())
        return error.abs_() < self.threshold

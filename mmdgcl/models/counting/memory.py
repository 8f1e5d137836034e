"""MPCount's attention memory bank and content error mask.

feature    (batch, channels, rows, columns)
attention  (batch, positions, slots)
"""

from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from mmdgcl.accel.hardware import predicts_on_cpu
from mmdgcl.accel.products import linear
from mmdgcl.registry import MODELS

# Positions attended to at once in prediction, so that the attention stays in the cache.
_CHUNK = 1024


@MODELS.register_module()
class AttentionMemory(nn.Module):
    """Rebuilds each position as attention over learned vectors, which are both keys and values."""

    takes_gate = True

    def __init__(
        self, channels: int, slots: int = 1024, loss_consistency: dict[str, Any] | None = None
    ) -> None:
        super().__init__()
        self.bank = nn.Parameter(torch.randn(channels, slots))
        self.loss_consistency = MODELS.build(loss_consistency) if loss_consistency else None

    def forward(
        self, feature: Tensor, readout: Tensor, gate: Tensor | None = None
    ) -> tuple[Tensor, Tensor | None]:
        """The rebuilt feature times `readout` (outputs, channels), and in training the attention.

        The readout is linear, so it is applied to the bank; the rebuilt feature is never made.
        Outside the open patches of `gate` (batch, 1, rows, columns) the result may be zero.
        """
        batch, channels, rows, columns = feature.shape
        queries = feature.flatten(2).mT
        keys = self.bank.T.contiguous() / channels**0.5
        with torch.autocast(feature.device.type, enabled=False):
            values = (readout @ self.bank).T

        def read(queries: Tensor) -> tuple[Tensor, Tensor]:
            attention = linear(queries, keys).softmax(-1, dtype=torch.float32)
            with torch.autocast(feature.device.type, enabled=False):
                return attention @ values, attention

        if predicts_on_cpu(self, feature):
            output, attention = values.new_zeros(batch, rows * columns, len(readout)), None
            gate = torch.ones(batch, 1, 1, 1) if gate is None else gate
            wanted = F.interpolate(gate.float(), (rows, columns), mode="nearest-exact").flatten(1)
            for image in range(batch):
                for chunk in wanted[image].nonzero()[:, 0].split(_CHUNK):
                    output[image, chunk] = read(queries[image].index_select(0, chunk))[0]
        else:
            output, attention = read(queries)
        return output.mT.reshape(batch, len(readout), rows, columns), attention


@MODELS.register_module()
class ContentErrorMask(nn.Module):
    """Keeps the elements on which two views agree once each one's style is normalised away."""

    def __init__(self, threshold: float = 0.5) -> None:
        super().__init__()
        self.threshold = threshold

    @torch.no_grad()
    def forward(self, first: Tensor, second: Tensor) -> Tensor:
        error = F.instance_norm(first.float()) - F.instance_norm(second.float())
        return error.abs_() < self.threshold

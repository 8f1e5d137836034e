"""The counter and its parts."""

from mmdgcl.models.counting.counter import CrowdCounter
from mmdgcl.models.counting.heads import DensityHead, PatchHead
from mmdgcl.models.counting.losses import (
    AttentionConsistencyLoss,
    BlockL1Loss,
    BlockPoissonLoss,
    DensityMSELoss,
)
from mmdgcl.models.counting.memory import AttentionMemory, ContentErrorMask
from mmdgcl.models.counting.multi_scale import MultiScaleCounter
from mmdgcl.models.counting.necks import ContextNeck, ConvNeck, MPCountDecoder
from mmdgcl.models.counting.point_losses import BayesianLoss, DMCountLoss, PointLoss
from mmdgcl.models.counting.preprocessor import CountPreprocessor
from mmdgcl.models.counting.selective_whitening import (
    SelectiveWhiteningCounter,
    SelectiveWhiteningLoss,
)

__all__ = [
    "AttentionConsistencyLoss",
    "AttentionMemory",
    "BayesianLoss",
    "BlockL1Loss",
    "BlockPoissonLoss",
    "ContentErrorMask",
    "ContextNeck",
    "ConvNeck",
    "CountPreprocessor",
    "CrowdCounter",
    "DMCountLoss",
    "DensityHead",
    "DensityMSELoss",
    "MPCountDecoder",
    "MultiScaleCounter",
    "PatchHead",
    "PointLoss",
    "SelectiveWhiteningCounter",
    "SelectiveWhiteningLoss",
]

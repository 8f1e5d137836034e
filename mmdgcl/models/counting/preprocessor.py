"""From RGB bytes to the counter's input; the same in training, testing, inference and export."""

from collections.abc import Sequence

import torch
import torch.nn.functional as F
from mmengine.model import BaseDataPreprocessor
from torch import Tensor

from mmdgcl.errors import InputError
from mmdgcl.functional.normalisation import normalised
from mmdgcl.functional.resize import centred_padding, resize, working_size
from mmdgcl.registry import MODELS

# Far beyond any panorama.
MAX_ASPECT = 1000


def checked_size_range(size_range: Sequence[float] | None) -> tuple[int, int] | None:
    """Return a size range as two whole numbers, or raise `InputError`."""
    if size_range is None:
        return None
    if len(size_range) != 2 or not 1 <= size_range[0] <= size_range[1]:
        raise InputError(
            f"The size range {size_range} is not a smallest and a largest short side in pixels, "
            "such as (512, 2048)."
        )
    return int(size_range[0]), int(size_range[1])


@MODELS.register_module()
class CountPreprocessor(BaseDataPreprocessor):
    """Resizes, pads and normalises a counter's images.

    Its `forward` only moves a batch to the device, as bytes; the counter calls the rest.

    Args:
        mean: The RGB mean to subtract, in levels of 255.
        std: The RGB standard deviation to divide by.
        size_range: For prediction the short side is brought into this range; None keeps it.
    """

    mean: Tensor
    std: Tensor

    def __init__(
        self,
        mean: Sequence[float] = (127.5, 127.5, 127.5),
        std: Sequence[float] = (127.5, 127.5, 127.5),
        size_range: Sequence[int] | None = (512, 2048),
    ) -> None:
        super().__init__(non_blocking=True)
        self.size_range = checked_size_range(size_range)
        self.register_buffer("mean", torch.tensor(mean).view(3, 1, 1), persistent=False)
        self.register_buffer("std", torch.tensor(std).view(3, 1, 1), persistent=False)

    def fit(
        self, image: Tensor, multiple: int, zoom: float = 1.0
    ) -> tuple[Tensor, tuple[int, int, int, int]]:
        """Return one image as a batch at the working size, and its black margins.

        Args:
            image: (3, height, width) bytes.
            multiple: The margins bring both sides to a multiple of this.
            zoom: Multiplies both ends of the size range.
        """
        size_range = checked_size_range(self.size_range and [end * zoom for end in self.size_range])
        size_hw = (image.shape[1], image.shape[2])
        target_hw = working_size(size_hw, size_range)
        batch = image[None]
        if torch.onnx.is_in_onnx_export():
            batch = resize(batch.float(), target_hw).round()
        elif size_range and max(size_hw) > MAX_ASPECT * min(size_hw):
            raise InputError(
                f"An image of {size_hw[1]}x{size_hw[0]} is too thin to enlarge to the counter's "
                "size range; count it at full size."
            )
        elif target_hw != size_hw:
            # Only the CPU resizes bytes.
            batch = resize(batch.cpu(), target_hw).to(image.device)
        padding = centred_padding(target_hw, multiple)
        return F.pad(batch, padding), padding

    def normalise(self, images: Tensor) -> Tensor:
        """Return a batch of RGB bytes as the backbone's input."""
        if torch.onnx.is_in_onnx_export():
            return (images - self.mean) / self.std
        return normalised(images, self.mean, self.std)

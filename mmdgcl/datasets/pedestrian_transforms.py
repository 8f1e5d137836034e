"""Transforms for detectors' pipelines."""

import cv2
import numpy as np
from mmcv.transforms import BaseTransform

from mmdgcl.errors import InputError
from mmdgcl.io.media.images import read_image
from mmdgcl.registry import TRANSFORMS


@TRANSFORMS.register_module()
class LoadUprightImage(BaseTransform):
    """Stands in for `LoadImageFromFile`, and decodes as `mmdgcl detect` does.

    Reads `img_path`; adds `img` (BGR, as MMDetection expects), `img_shape` and `ori_shape`.

    Args:
        to_float32: Give the image as float32, not as bytes.
    """

    def __init__(self, to_float32: bool = False) -> None:
        self.to_float32 = to_float32

    def transform(self, results: dict) -> dict:
        rgb = read_image(results["img_path"])
        height, width = rgb.shape[:2]
        if (results.get("height", height), results.get("width", width)) != (height, width):
            raise InputError(
                f"{results['img_path']}: is {width}x{height} when upright, but was labelled at "
                f"{results['width']}x{results['height']}; label the image as it is shown."
            )
        return self.with_image(results, rgb)

    def with_image(self, results: dict, rgb: np.ndarray) -> dict:
        """Add an image that is already decoded."""
        bgr = cv2.cvtColor(rgb, cv2.COLOR_RGB2BGR)
        results["img"] = bgr.astype(np.float32) if self.to_float32 else bgr
        results["img_shape"] = results["ori_shape"] = rgb.shape[:2]
        return results

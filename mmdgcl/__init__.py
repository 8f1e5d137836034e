"""Counting and detecting people in places that the model was not trained on."""

__version__ = "0.4.0"


def register_all_modules(init_default_scope: bool = True) -> None:
    """Register every part of mmdgcl, so that MMDetection's own API can use them.

    Afterwards `init_detector`, `inference_detector` and `DetInferencer` read our detectors'
    configs, checkpoints, `.safetensors` files and ready models' names, without a compiled MMCV.

    Args:
        init_default_scope: Make `mmdgcl` the registries' default scope.
    """
    from mmdgcl.engine.registration import register

    register(init_default_scope)

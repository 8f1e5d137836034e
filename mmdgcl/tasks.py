"""What differs between counting and detection."""

from collections.abc import Mapping

from mmdgcl import compat
from mmdgcl.registry import MODELS


def is_counter(model: object) -> bool:
    """Return whether a model's config describes a counter.

    The registered class says so with `task = "counting"`. Every other model is a detector.
    """
    if not isinstance(model, Mapping):
        return False
    kind = model.get("type")
    if isinstance(kind, str):
        MODELS.import_from_location()
        kind = MODELS.module_dict.get(kind.removeprefix("mmdgcl."))
    return getattr(kind, "task", None) == "counting"


def prepare(model: object) -> None:
    """Patch the mm* packages for a model's config. A counter does not import MMDetection."""
    compat.install(detection=not is_counter(model))

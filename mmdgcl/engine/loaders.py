"""From a config to data sets and loaders: the total batch, the holdout and the domains."""

import copy
from collections.abc import Callable, Mapping
from typing import Any, TypeVar

from mmdgcl.config_tree import parts
from mmdgcl.errors import InputError, MissingDataError
from mmdgcl.registry import DATASETS

T = TypeVar("T")


def per_process(loader: dict[str, Any], world_size: int) -> dict[str, Any]:
    """Turn `total_batch_size` into MMEngine's `batch_size`, which is per process."""
    total = loader.pop("total_batch_size", None)
    # So that `--cfg-options train_dataloader.batch_size=N` means what it does in MMDetection.
    if total is not None and loader.get("batch_size") is None:
        if total % world_size:
            raise InputError(
                f"A step of {total} samples cannot be shared by {world_size} processes. Use a "
                f"number that divides {total}, or change train_dataloader.total_batch_size."
            )
        loader["batch_size"] = total // world_size
    if not loader.get("num_workers"):
        loader.pop("persistent_workers", None)
    return loader


def with_holdout(node: Any, defaults: dict[str, Any] | None) -> Any:
    """Complete each data set's `holdout`, so that training and validation share one split."""
    for part in parts(node) if defaults else ():
        if part.get("holdout"):
            part["holdout"] = {**(defaults or {}), **part["holdout"]}
    return node


def build_dataset(dataset: Mapping[str, Any], holdout: dict[str, Any] | None = None) -> Any:
    """Build a data set from a copy of its config; `holdout` is the config's top-level one."""
    return DATASETS.build(with_holdout(copy.deepcopy(dataset), holdout))


def build_domains(
    domains: Mapping[str, Any], build: Callable[[Any], T] = build_dataset
) -> tuple[dict[str, T], dict[str, str]]:
    """Build each domain that is on disk. One that is set to None is left out.

    Args:
        domains: Each name's data set config.
        build: Makes a data set, or a loader, from one of those.

    Returns:
        What was built for each domain, and why each of the others was skipped.

    Raises:
        MissingDataError: No domain is on disk.
    """
    built, skipped = {}, {}
    for name, dataset in domains.items():
        try:
            if dataset:
                built[name] = build(dataset)
        except MissingDataError as error:
            skipped[name] = str(error)
    if not built:
        reasons = "".join(f"\n  {name}: {why}" for name, why in skipped.items())
        raise MissingDataError(f"None of the data sets is on disk.{reasons}")
    return built, skipped

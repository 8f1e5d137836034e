"""Setting up an evaluator for the one data set that it will score."""

import os
import re
from typing import Any

from mmengine.evaluator import Evaluator

# Where the metrics of MMEngine and MMDetection keep the paths of the files that they write.
_OUTPUTS = ("out_file_path", "proposals_file", "outfile_prefix")


def bind_evaluator(evaluator: Evaluator, dataset: Any, domain: str | None = None) -> None:
    """Give an evaluator's metrics their data set, and output files of their own.

    Args:
        evaluator: One that scores `dataset` alone.
        dataset: It gives `dataset_meta`, and goes to each metric that has a `bind` method.
        domain: Its name, if several data sets are scored. `DumpResults` then writes
            `out.DOMAIN.pkl` for `out.pkl`, and `CocoMetric` writes `PREFIX.DOMAIN.bbox.json`.
    """
    evaluator.dataset_meta = getattr(dataset, "metainfo", {})
    for metric in evaluator.metrics:
        if hasattr(metric, "bind"):
            metric.bind(dataset)
        for name in _OUTPUTS:
            if domain and (path := getattr(metric, name, None)):
                stem, suffix = (path, "") if name == "outfile_prefix" else os.path.splitext(path)
                part = re.sub(r'[\\/:*?"<>|%]', lambda mark: f"%{ord(mark[0]):X}", domain)
                setattr(metric, name, f"{stem}.{part}{suffix}")

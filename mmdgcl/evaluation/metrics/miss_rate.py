"""MR^-2 as a metric for MMEngine's validation and test loops."""

import logging
from collections.abc import Iterator, Sequence
from functools import cached_property
from typing import Any

import numpy as np
from mmengine.evaluator import BaseMetric
from mmengine.logging import print_log
from rich.console import Console

from mmdgcl.errors import InputError
from mmdgcl.evaluation.reports import score_table
from mmdgcl.functional.detection_scores import score_detections
from mmdgcl.functional.metrics.miss_rate import get_protocol
from mmdgcl.functional.metrics.plausibility import find_misreading
from mmdgcl.functional.metrics.resampling import resampled_miss_rate
from mmdgcl.functional.metrics.subsets import SubsetSpec
from mmdgcl.io.boxes import Detections, Truth, box_array, owners, to_xywh
from mmdgcl.io.boxes.labels import read_truth
from mmdgcl.io.class_names import PERSON, class_key, find_class, require_class
from mmdgcl.registry import METRICS

META_KEYS = ("img_id", "img_path", "ori_shape", "img_shape", "scale_factor", "instances")
# MMDetection's data sets whose samples lose what their files say of ignore regions or visibility.
_LOSSY = {("mmdet", "CocoDataset"), ("mmdet", "CrowdHumanDataset")}


def _lossy_parts(dataset: Any) -> Iterator[str | None]:
    """Yield each data set within any wrappers: its labels' file if its samples are lossy."""
    parts = [dataset.dataset] if hasattr(dataset, "dataset") else getattr(dataset, "datasets", [])
    if parts:
        for part in parts:
            yield from _lossy_parts(part)
    else:
        kinds = {(cls.__module__.partition(".")[0], cls.__name__) for cls in type(dataset).__mro__}
        yield dataset.ann_file if kinds & _LOSSY else None


@METRICS.register_module()
class MissRateMetric(BaseMetric):
    """Scores a pedestrian detector by the log-average miss rate (MR^-2) and AP, in percent.

    The ground truth comes with each sample, so the test pipeline must end in
    `dict(type="mmdet.PackDetInputs", meta_keys=META_KEYS)`. A score that is undefined, for want
    of people, is logged as such and left out of the returned metrics.

    Args:
        protocol: `citypersons`, `crowdhuman` or `caltech`.
        subsets: Names of subsets, `{name: dict(height=(low, high), visibility=(low, high))}`, or
            a list of both. By default all of the protocol's.
        coco_ap: Add `coco_ap`, `coco_ap50` and `coco_ap75`, which take far longer than the rest.
        jaccard: Add the Jaccard index, `ji`.
        class_name: The class to score, if it has none of the usual names for people.
        collect_device: How the processes' results are gathered, as in `BaseMetric`.
        prefix: Goes before each key, as in `BaseMetric`.
        ann_file: Take the ground truth from this file instead. mmdgcl's Runner sets it for
            MMDetection's data sets, whose samples lack ignore regions and visibility.

    Raises:
        InputError: The protocol, a subset or the class is unknown, or the samples lack the truth.
    """

    def __init__(
        self,
        protocol: str = "citypersons",
        subsets: SubsetSpec | None = None,
        coco_ap: bool = True,
        jaccard: bool = False,
        class_name: str = PERSON,
        collect_device: str = "cpu",
        prefix: str = "",
        ann_file: str | None = None,
    ) -> None:
        # MMEngine warns of a prefix that is None, and turns an empty one into the default.
        self.default_prefix = ""
        super().__init__(collect_device, prefix)
        get_protocol(protocol).subsets(subsets)  # A mistake shows now, not after an epoch.
        self.protocol = protocol
        self.subsets = subsets
        self.coco_ap = coco_ap
        self.jaccard = jaccard
        self.class_name = class_name
        self.ann_file = ann_file
        self._classes: Sequence[str] = (class_name,)
        self._bound = False

    def bind(self, dataset: Any) -> None:
        """Take note of the data set, to read its labels' file if its samples say too little."""
        files = list(_lossy_parts(dataset))
        if not self.ann_file and len(files) > 1 and any(files):
            raise InputError(
                "MissRateMetric cannot read the ignore regions of several MMDetection data sets at "
                "once; concatenate mmdgcl.CocoPedestrianDataset instead."
            )
        self.ann_file, self._bound = self.ann_file or files[0], True

    @BaseMetric.dataset_meta.setter
    def dataset_meta(self, meta: dict | None) -> None:
        self._dataset_meta = meta
        self._classes = (meta or {}).get("classes") or self._classes
        require_class(self.class_name, self._classes, "MissRateMetric", "set its `class_name`")

    def process(self, data_batch: Any, data_samples: Sequence[dict]) -> None:
        """Keep each sample's people and detections."""
        needed = {"img_id", "ori_shape", *([] if self.ann_file else ["instances"])}
        wanted = [class_key(name) == class_key(self.class_name) for name in self._classes]
        for sample in data_samples:
            if missing := sorted(needed - sample.keys()):
                raise InputError(
                    f"MissRateMetric needs {missing} with each sample; in the test pipeline give "
                    f"PackDetInputs meta_keys={META_KEYS}."
                )
            found = sample["pred_instances"]
            person = np.isin(found["labels"].cpu().numpy(), np.flatnonzero(wanted))
            xyxy = found["bboxes"].cpu().double().numpy()[person]
            score = found["scores"].cpu().double().numpy()[person]
            if not (np.isfinite(xyxy).all() and np.isfinite(score).all()):
                raise InputError(
                    f"The detections on image {sample['img_id']!r} are not finite; the model has "
                    "probably diverged, so train it with a lower learning rate."
                )
            self.results.append(
                {
                    "id": sample["img_id"],
                    "size_hw": sample["ori_shape"][:2],
                    "truth": self._true_boxes(sample),
                    "found": np.column_stack([to_xywh(xyxy), score]),
                }
            )

    def _true_boxes(self, sample: dict) -> np.ndarray:
        """Return rows of x, y, width, height, label, ignore flag, subset height and visibility."""
        if self.ann_file:
            if str(sample["img_id"]) not in self._labels:
                raise InputError(
                    f"{self.ann_file}: has no image {sample['img_id']!r}; give MissRateMetric the "
                    "data set's own `ann_file`."
                )
            return self._labels[str(sample["img_id"])]
        boxes = sample["instances"]
        if not self._bound and any("visibility" not in box for box in boxes):
            raise InputError(
                "MMDetection's data sets drop ignore regions and visibility, which MR^-2 needs; "
                "give MissRateMetric the data set's `ann_file`, or use CocoPedestrianDataset."
            )
        xywh = to_xywh(box_array(box["bbox"] for box in boxes))
        traits = [
            (box["bbox_label"], box["ignore_flag"], box.get("height", h), box.get("visibility", 1))
            for box, h in zip(boxes, xywh[:, 3], strict=True)
        ]
        return np.column_stack([xywh, box_array(traits)])

    @cached_property
    def _labels(self) -> dict[str, np.ndarray]:
        """The rows of `_true_boxes` for each image id in `ann_file`."""
        truth = read_truth(str(self.ann_file))
        require_class(
            self.class_name, truth.classes, self.ann_file, "set the metric's `class_name`"
        )
        truth = truth.people(self.class_name)
        label = np.full(len(truth.image), find_class(self.class_name, self._classes))
        rows = np.column_stack([truth.xywh, label, truth.ignore, truth.height, truth.visibility])
        ends = np.cumsum(np.bincount(truth.image, minlength=len(truth.ids)))
        by_image = np.split(rows[np.argsort(truth.image, kind="stable")], ends[:-1])
        return dict(zip(map(str, truth.ids), by_image, strict=True))

    def _boxes(self, results: list[dict]) -> tuple[Truth, Detections]:
        boxes, found = (np.concatenate([r[key] for r in results]) for key in ("truth", "found"))
        label, ignore, height, visibility = boxes[:, 4:].T
        truth = Truth(
            ids=[result["id"] for result in results],
            names=[str(result["id"]) for result in results],
            sizes_hw=np.array([result["size_hw"] for result in results]),
            image=owners(len(result["truth"]) for result in results),
            xywh=boxes[:, :4],
            ignore=ignore != 0,
            height=height,
            visibility=visibility,
            # mmdet's CrowdHumanDataset gives its ignore regions the label -1.
            label=label.clip(0).astype(np.intp),
            classes=self._classes,
        )
        image = owners(len(result["found"]) for result in results)
        return truth.people(self.class_name), Detections(image, found[:, :4], found[:, 4])

    def compute_metrics(self, results: list[dict]) -> dict[str, float]:
        """Log the table of scores, and return those that are defined."""
        boxes = self._boxes(results)
        scores = score_detections(
            *boxes, self.protocol, self.subsets, jaccard=self.jaccard, coco=self.coco_ap
        )
        console = Console(width=100, color_system=None)
        with console.capture() as table:
            console.print(score_table(scores))
        print_log("\n" + table.get(), logger="current")
        # Every detector starts out this bad, so it must not stop a training run.
        if doubt := find_misreading(*boxes):
            print_log(
                f"Unless the detector is still untrained: {doubt}.", "current", logging.WARNING
            )
        return {key: value for key, value in scores.values.items() if value is not None}

    def resample(self, results: list[dict], counts: np.ndarray) -> dict[str, np.ndarray]:
        """Return each MR^-2 for each bootstrap sample in `counts` (samples, images)."""
        curves = score_detections(*self._boxes(results), self.protocol, self.subsets).curves
        return {key: resampled_miss_rate(curve, counts) for key, curve in curves.items()}

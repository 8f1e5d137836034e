"""MR^-2 as a metric for MMEngine's validation and test loops."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from mmengine.evaluator import BaseMetric
from mmengine.logging import print_log
from rich.console import Console

from mmdgcl.errors import InputError
from mmdgcl.evaluation.miss_rate_report import score_table
from mmdgcl.functional.detection_scores import score_detections
from mmdgcl.functional.metrics.miss_rate import get_protocol
from mmdgcl.functional.metrics.subsets import SubsetSpec
from mmdgcl.io.boxes import Detections, Truth, box_array, owners, to_xywh
from mmdgcl.io.class_names import PERSON, class_key, require_class
from mmdgcl.registry import METRICS

META_KEYS = ("img_id", "img_path", "ori_shape", "img_shape", "scale_factor", "instances")


@METRICS.register_module()
class MissRateMetric(BaseMetric):
    """MR^-2 and AP of the people that a detector finds, in percent.

    The truth comes with each sample, so the test pipeline must end in
    `dict(type="mmdet.PackDetInputs", meta_keys=META_KEYS)`. A score that is undefined, for want
    of people, is logged as such and left out of the returned metrics.

    Args:
        protocol: `citypersons` or `crowdhuman`.
        subsets: Names of subsets, `{name: dict(height=(low, high), visibility=(low, high))}`, or
            a list of both. By default all seven.
        coco_ap: Add `coco_ap`, `coco_ap50` and `coco_ap75`, which take far longer than the rest.
        jaccard: Add the Jaccard index, `ji`.
        class_name: The class to score, if it has none of the usual names for people.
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
        self._classes: Sequence[str] = (class_name,)

    @BaseMetric.dataset_meta.setter
    def dataset_meta(self, meta: dict | None) -> None:
        self._dataset_meta = meta
        self._classes = (meta or {}).get("classes") or self._classes
        require_class(self.class_name, self._classes, "MissRateMetric", "set its `class_name`")

    def process(self, data_batch: Any, data_samples: Sequence[dict]) -> None:
        wanted = [class_key(name) == class_key(self.class_name) for name in self._classes]
        for sample in data_samples:
            if missing := sorted({"img_id", "ori_shape", "instances"} - sample.keys()):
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
            boxes = sample["instances"]
            xywh = to_xywh(box_array(box["bbox"] for box in boxes))
            # mmdet's own data sets give neither height nor visibility.
            traits = [
                (
                    box["bbox_label"],
                    box["ignore_flag"],
                    box.get("height", h),
                    box.get("visibility", 1),
                )
                for box, h in zip(boxes, xywh[:, 3], strict=True)
            ]
            self.results.append(
                {
                    "id": sample["img_id"],
                    "size_hw": sample["ori_shape"][:2],
                    "truth": np.column_stack([xywh, box_array(traits)]),
                    "found": np.column_stack([to_xywh(xyxy), score]),
                }
            )

    def compute_metrics(self, results: list[dict]) -> dict[str, float]:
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
        scores = score_detections(
            truth.people(self.class_name),
            Detections(owners(len(r["found"]) for r in results), found[:, :4], found[:, 4]),
            self.protocol,
            self.subsets,
            jaccard=self.jaccard,
            coco=self.coco_ap,
        )
        console = Console(width=100, color_system=None)
        with console.capture() as table:
            console.print(score_table(scores))
        print_log("\n" + table.get(), logger="current")
        return {key: value for key, value in scores.values.items() if value is not None}

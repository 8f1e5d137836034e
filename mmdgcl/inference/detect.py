"""Finding people in photos, videos, arrays and live cameras."""

import logging
from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from mmdgcl.errors import InputError
from mmdgcl.functional.crossings import feet
from mmdgcl.inference.base import MediaInferencer, SourceState, ZonesArgument
from mmdgcl.inference.detecting_engine import DetectingEngine, PathArgument
from mmdgcl.inference.results import Record, Result, zone_records, zone_rows
from mmdgcl.io.boxes import to_xywh
from mmdgcl.io.boxes.detections import VERSION
from mmdgcl.io.class_names import is_person, require_class
from mmdgcl.io.media.frame_status import OK
from mmdgcl.io.records import Format, printable
from mmdgcl.io.zones import View
from mmdgcl.structures import ZoneCount

SATURATED = "saturated"
_BOX = ("x", "y", "w", "h")
_ZONE_KEYS = ("count", "per_m2")


@dataclass(eq=False, kw_only=True)
class DetectResult(Result):
    """The bounding boxes in one photo or frame, in falling score. Its length is their number.

    It also has the attributes of `Result`: `path`, `frame`, `time`, `status` and `size_hw`. The
    status "saturated" says that the detector ran out of boxes, so that the count is too low.

    Attributes:
        xyxy: (N, 4), in pixels of the upright image. A box may cross its border.
        scores: (N,) from 0 to 1.
        labels: (N,) indices into `classes`.
        classes: The names of the classes that were asked for.
        min_score: The score from which a box is counted and drawn.
    """

    xyxy: np.ndarray
    scores: np.ndarray
    labels: np.ndarray
    classes: tuple[str, ...]
    min_score: float = 0.0

    def __len__(self) -> int:
        return len(self.scores)

    @property
    def count(self) -> int:
        """The number of boxes with at least `min_score`."""
        return int((self.scores >= self.min_score).sum())

    @cached_property
    def zones(self) -> dict[str, ZoneCount]:
        """The `count` and `per_m2` of each zone, by its name. People are where their feet are."""
        points = feet(self.xyxy[: self.count], self.size_hw)
        return self.masks.point_counts(points) if self.masks else {}

    def above(self, min_score: float) -> "DetectResult":
        """Apply a confidence threshold.

        Args:
            min_score: The least score to keep.

        Returns:
            A result with only those boxes.
        """
        keep = self.scores >= min_score
        xyxy, scores, labels = self.xyxy[keep], self.scores[keep], self.labels[keep]
        return replace(self, xyxy=xyxy, scores=scores, labels=labels, min_score=min_score)

    def record(self) -> Record:
        """Return the result as JSON data.

        Returns:
            The object that `mmdgcl detect --json` prints, and `mmdgcl evaluate` reads.
        """
        xywh = to_xywh(self.xyxy.astype(float)).round(3).tolist()
        # Eight digits keep float32 scores apart, so that they rank as they did in the model.
        boxes = [
            {"class": self.classes[label], "score": float(f"{score:.8g}"), "bbox": box}
            for box, score, label in zip(xywh, self.scores.tolist(), self.labels, strict=True)
        ]
        height, width = self.size_hw
        record = super().record() | {"count": self.count, "width": width, "height": height}
        record |= {"classes": list(self.classes), "boxes": boxes, "version": VERSION}
        return record | {"status": self.status} | zone_records(self.view, self.zones, _ZONE_KEYS)

    def draw(self, image: np.ndarray, extras: Collection[str] = ()) -> np.ndarray:
        """Draw the result, as `--overlay` does.

        Args:
            image: The upright RGB photo or frame that was analysed.
            extras: Not used.

        Returns:
            A copy of the image with the counted boxes, their scores, the zones and the count.
        """
        from mmdgcl.visualization.boxes import draw_boxes
        from mmdgcl.visualization.zones import draw_zones

        if self.view:
            counts = {name: str(zone.count) for name, zone in self.zones.items()}
            image = draw_zones(image, self.view, counts)
        names = [f"{printable(name)} " for name in self.classes] if self.classes[1:] else [""]
        labels = self.labels[: self.count].tolist()
        texts = [f"{names[k]}{score:.2f}" for k, score in zip(labels, self.scores, strict=False)]
        picture = draw_boxes(image, self.xyxy[: self.count], texts, labels)
        return self._captioned(picture, f"Count: {self.count}")


class DetectInferencer(MediaInferencer[DetectResult]):
    """Finds people in photos, videos and live cameras.

    Args:
        weights: A checkpoint of ours, "detr_r50", or with `config` any of MMDetection's. By
            default the bundled detector.
        config: The model's config, for a checkpoint that does not describe its model.
        classes: The names of the classes to report, or "all". By default people, or every class
            of a detector that knows no people.
        min_score: The score from which a box counts. By default the one that the weights store,
            or else 0.5.
        all_boxes: Also keep the boxes with a lower score, which MR^-2 and mAP need.
        scale: (long side, short side) to fit images into; by default as in the model's tests.
        precision: "fp32", "bf16", or "auto" for bf16 where it is native. The default is "auto"
            for the bundled detector, and "fp32" for other weights.
        device: Such as "cpu" or "cuda:0"; by default a GPU if there is one.
        zones: As for `CountInferencer`. Boxes with their feet in an excluded area are dropped.
        tiles: Whether to detect again in tiles when the detector runs out of boxes.
        optimize: Whether to rewrite the model for speed. False runs plain torch.

    Raises:
        InputError: The weights or zones cannot be read, or a setting is unknown.

    Example:
        >>> (result,) = DetectInferencer()("photo.jpg")
        >>> result.xyxy, result.scores
    """

    def __init__(
        self,
        weights: PathArgument = None,
        config: PathArgument = None,
        *,
        classes: str | Sequence[str] | None = None,
        min_score: float | None = None,
        all_boxes: bool = False,
        scale: tuple[int, int] | None = None,
        precision: str | None = None,
        device: str | None = None,
        zones: ZonesArgument = None,
        tiles: bool = True,
        optimize: bool = True,
    ) -> None:
        if min_score is not None and not 0 <= min_score <= 1:
            raise InputError(f"--min-score is {min_score:g}; give a score from 0 to 1")
        self.engine = DetectingEngine(weights, config, scale, precision, device, optimize)
        super().__init__(self.engine.device, zones)
        self.model = self.engine.model
        self.min_score = self.engine.min_score if min_score is None else min_score
        self.all_boxes, self.tiles, self._warned = all_boxes, tiles, False
        self._chosen = _choose_classes(classes, self.engine.classes, weights or "The detector")
        self.classes = tuple(self.engine.classes[index] for index in self._chosen)

    def _run(self, images: Sequence[np.ndarray]) -> list[tuple[np.ndarray, bool]]:
        return self.engine.detect_all(images, self._chosen, self.tiles)

    def _result(self, output: Any, state: SourceState, **about: Any) -> DetectResult:
        rows, saturated = output
        rows = rows[np.argsort(-rows[:, 4], kind="stable")]
        keep = np.isin(rows[:, 5], self._chosen) & (self.all_boxes | (rows[:, 4] >= self.min_score))
        if state.masks:
            keep &= ~state.masks.excludes(feet(rows[:, :4], about["size_hw"]))
        if saturated and about["status"] == OK:
            about["status"] = SATURATED
            if not self._warned:
                self._warned = True
                logging.getLogger(__name__).warning(
                    "Rows with the status `saturated` may lack people, as the detector ran out of "
                    "boxes. `mmdgcl count` takes crowds of any size."
                )
        return DetectResult(
            xyxy=rows[keep, :4],
            scores=rows[keep, 4],
            labels=np.searchsorted(self._chosen, rows[keep, 5]),
            classes=self.classes,
            min_score=self.min_score,
            **about,
        )

    def empty_record(self, view: View | None) -> Record:
        record = dict.fromkeys(("count", "width", "height", "classes", "boxes", "version"))
        record |= {"classes": list(self.classes), "version": VERSION, "status": None}
        return record | zone_records(view, {}, _ZONE_KEYS)

    def columns(self, format: Format) -> dict[str, str]:
        """Return the columns of `rows`, as `RecordWriter` takes them."""
        if self.zones:
            columns = {"zone": "<16", "count": "d", "per_m2": ".2f", "status": "<11"}
            return columns | ({"view": ""} if format == "csv" else {})
        per_box = dict.fromkeys(("class", "score", *_BOX) if format == "csv" else (), "")
        return {"count": "d", **per_box, "status": "<11"}

    def rows(self, record: Record, format: Format) -> list[Record]:
        """Return a record's rows: one for each zone, or without zones in CSV one for each box."""
        if format != "json" and self.zones:
            return zone_rows(record)
        if format != "csv" or not record["boxes"]:
            return [record]
        return [record | box | dict(zip(_BOX, box["bbox"], strict=True)) for box in record["boxes"]]


def _choose_classes(
    wanted: str | Sequence[str] | None, known: Sequence[str], source: object
) -> list[int]:
    names = [wanted] if isinstance(wanted, str) else list(wanted or filter(is_person, known))
    if not names or "all" in names:
        return list(range(len(known)))
    return sorted({require_class(name, known, source, "choose from these") for name in names})

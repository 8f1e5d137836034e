"""What a fine-tune does differently for a counter and for a detector: its config and its errors."""

import copy
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
from mmengine.config import Config

from mmdgcl.config_tree import parts
from mmdgcl.engine.config import apply_options, load_config
from mmdgcl.experiments.site.labelled import WHOLE_VIEW, Frame, PathArgument
from mmdgcl.functional.metrics.box_matching import find_overlaps, match
from mmdgcl.functional.metrics.count_errors import grid_errors
from mmdgcl.functional.resize import working_size
from mmdgcl.inference.counting_engine import CountingEngine, SizeRange
from mmdgcl.inference.detecting_engine import DetectingEngine
from mmdgcl.io.boxes import Detections, Truth, box_array, to_xywh
from mmdgcl.io.media.images import read_image
from mmdgcl.models.detection.classes import for_fine_tuning
from mmdgcl.structures import ZoneMasks

# The sizes that are tried beside a counter's own, the frames that they are tried on, and the share
# of its own error that one must stay under.
_SIZE_FACTORS, _SIZE_FRAMES, _CLEARLY_BETTER = (1.5, 2 / 3), 8, 0.9


class Seen(NamedTuple):
    """A model's result in one zone of one frame.

    Attributes:
        true: The people who are there.
        found: The model's count.
        error: The count's absolute error; for a detector, the missed plus the false boxes.
        local_error: The same, but where misses and false heads in different places do not cancel.
    """

    true: float
    found: float
    error: float
    local_error: float


Results = dict[str, Seen]


def count_frames(
    weights: PathArgument, frames: Sequence[Frame], size_range: SizeRange = None
) -> Iterator[Results]:
    """Yield a counter's results by zone. It sees whole frames, as in use."""
    engine = CountingEngine(weights, size_range=size_range)
    for frame in frames:
        masks = ZoneMasks(frame.view, frame.view.size_hw)
        density = engine(read_image(frame.path)).density() * ~masks.excluded
        found = {name: zone.count for name, zone in masks.counts(density).items()}
        found[WHOLE_VIEW] = float(density.sum(dtype=float))
        true, grids = frame.counts, {}
        if not frame.counts:
            heads = frame.info["points"].clip(0, np.subtract(frame.view.size_hw[::-1], 0.01))
            heads = heads[~masks.excludes(heads)]
            true = {WHOLE_VIEW: len(heads)}
            true |= {name: zone.count for name, zone in masks.point_counts(heads).items()}
            grids = grid_errors(density, heads)
        errors = {name: abs(found[name] - true[name]) for name in true}
        yield {
            name: Seen(true[name], found[name], error, float(np.mean([error, *grids.values()])))
            for name, error in errors.items()
        }


def has_one_size(counter: Any) -> bool:
    """Return whether a counter predicts at one size, and does not find each region's own."""
    return not hasattr(counter, "zoom")


def better_size(
    weights: PathArgument, frames: Sequence[Frame], own: Sequence[int]
) -> Sequence[int]:
    """Return the counter's `own` size range, or a larger or smaller one that is clearly better."""
    frames = frames[:: -(-len(frames) // _SIZE_FRAMES)]

    def error(size_range: Sequence[int]) -> float:
        results = count_frames(weights, frames, size_range)
        return sum(each[WHOLE_VIEW].local_error for each in results)

    others = [[max(round(side * factor), 1) for side in own] for factor in _SIZE_FACTORS]
    errors = [_CLEARLY_BETTER * error(own), *map(error, others)]
    return [own, *others][int(np.argmin(errors))]


def counter_training(
    description: dict[str, Any], counter: Any, frames: Sequence[Frame], options: Mapping[str, Any]
) -> tuple[dict[str, Any], Config]:
    """Return a counter's description for training, and the config `own_data/site` fitted to it."""
    cfg, trained = load_config("own_data/site"), copy.deepcopy(description)
    model = trained["model"]
    for backbone in parts(model["backbone"], "TimmBackbone"):
        backbone["frozen_stages"] = cfg.model.backbone.frozen_stages
        # Stochastic depth suits long runs; here it would add noise to the frozen stages too.
        (backbone.get("options") or {}).pop("drop_path_rate", None)
    # Without MPCount's second view, its terms that compare two views have nothing to do.
    model["error_mask"] = None
    if model.get("memory"):
        model["memory"]["loss_consistency"] = None
    cfg.model = model
    size_range, multiple = model["data_preprocessor"]["size_range"], counter.size_multiple
    short = min(min(working_size(frame.view.size_hw, size_range)) for frame in frames)
    for crop in parts(cfg.train_dataloader.dataset.pipeline, "RandomScaledCrop"):
        # A crop larger than a frame would be filled by enlarging its heads.
        size = max(min(crop["size"], short) // multiple, 1) * multiple
        crop.update(size=size, size_range=size_range)
        if not has_one_size(counter):
            # Most heads are counted on the finest level, or on the one of half its size.
            crop["scale_range"] = (0.4 * counter.zoom, 1.1 * counter.zoom)
    apply_options(cfg, options)
    return trained | {"model": cfg.model.to_dict()}, cfg


def _feet(xyxy: np.ndarray, size_hw: tuple[int, int]) -> np.ndarray:
    feet = np.column_stack([xyxy[:, [0, 2]].mean(1), xyxy[:, 3]])
    return feet.clip(0, np.subtract(size_hw[::-1], 1))


def _matched(boxes: np.ndarray, ignore: np.ndarray, rows: np.ndarray) -> list[np.ndarray]:
    """Which of one class's detections in falling score are true, and which are false."""
    each, xywh = np.zeros(len(boxes), np.intp), to_xywh(boxes)
    truth = Truth([0], [""], np.zeros((1, 2)), each, xywh, ignore, xywh[:, 3], each + 1.0, each)
    found = Detections(np.zeros(len(rows), np.intp), to_xywh(rows[:, :4]), rows[:, 4])
    return [*match(find_overlaps(truth, found), ~ignore, np.ones(len(rows), bool), strict=False)]


def detect_frames(
    weights: PathArgument, frames: Sequence[Frame], classes: Sequence[str]
) -> Iterator[Results]:
    """Yield a detector's results for `classes` by zone, at its own score threshold and IoU 0.5."""
    engine = DetectingEngine(weights)
    labels = [index for index, name in enumerate(engine.classes) if name in classes]
    for frame in frames:
        size_hw, instances = frame.view.size_hw, frame.info["instances"]
        masks = ZoneMasks(frame.view, size_hw)
        rows = engine.detect_all([read_image(frame.path)], labels, tiles=True)[0][0].astype(float)
        rows = rows[np.argsort(-rows[:, 4], kind="stable")]
        rows = rows[(rows[:, 4] >= engine.min_score) & ~masks.excludes(_feet(rows, size_hw))]
        boxes = box_array(box["bbox"] for box in instances)
        kinds = np.array([box["bbox_label"] for box in instances], int)
        ignore = np.array([box["ignore_flag"] for box in instances], bool)
        ignore |= masks.excludes(_feet(boxes, size_hw))
        true, false = np.zeros((2, len(rows)), bool)
        for label in labels:
            ours, theirs = rows[:, 5] == label, kinds == label
            true[ours], false[ours] = _matched(boxes[theirs], ignore[theirs], rows[ours])
        tallies = []
        for chosen in (boxes[~ignore], rows[true], rows[false]):
            zones = masks.point_counts(_feet(chosen, size_hw))
            tallies.append({WHOLE_VIEW: len(chosen)} | {n: z.count for n, z in zones.items()})
        people, hits, strays = tallies
        errors = {name: abs(people[name] - hits[name]) + strays[name] for name in people}
        yield {n: Seen(people[n], hits[n] + strays[n], e, e) for n, e in errors.items()}


def detector_training(
    description: dict[str, Any], options: Mapping[str, Any]
) -> tuple[dict[str, Any], Config]:
    """Return a detector's description for training, and `own_data/site_detector` fitted to it."""
    cfg = load_config("own_data/site_detector")
    cfg.model = for_fine_tuning(description["model"], len(description["classes"]))
    # Each crop has a size of its own here.
    (cfg.model.get("data_preprocessor") or {}).pop("batch_augments", None)
    for tested in parts(description["test_pipeline"], "Resize"):
        for resize in parts(cfg.train_dataloader.dataset.pipeline, "RandomResize"):
            resize.update(scale=tuple(tested["scale"]), keep_ratio=tested.get("keep_ratio", False))
    apply_options(cfg, options)
    return description | {"model": cfg.model.to_dict()}, cfg

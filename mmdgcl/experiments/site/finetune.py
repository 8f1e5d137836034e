"""Correcting a counter or a detector on a site's own frames, with a cross-validated error."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import asdict
from functools import partial
from pathlib import Path
from typing import Any

from mmdgcl.checkpoint.models import load_model
from mmdgcl.checkpoint.reading import DESCRIPTION_KEY
from mmdgcl.checkpoint.ready import BUNDLED, BUNDLED_DETECTOR
from mmdgcl.checkpoint.weights import read_weights
from mmdgcl.errors import InputError
from mmdgcl.experiments.site import labelled, tasks
from mmdgcl.experiments.site.labelled import PathArgument
from mmdgcl.experiments.site.report import FineTuneResult
from mmdgcl.experiments.site.run import Progress, running, whole_view
from mmdgcl.experiments.site.training import Trainer
from mmdgcl.functional.site_error import site_range
from mmdgcl.inference.counting_engine import SizeRange
from mmdgcl.io.boxes.labels import holds_bodies
from mmdgcl.io.class_names import require_class
from mmdgcl.io.points.counts import find_true_counts
from mmdgcl.models.counting.preprocessor import checked_size_range
from mmdgcl.tasks import is_counter


def finetune_counter(
    folder: PathArgument,
    out: PathArgument = "site.safetensors",
    weights: PathArgument | None = None,
    holdout: float = 0.3,
    size_range: SizeRange = None,
    classes: Sequence[str] | None = None,
    options: Mapping[str, Any] | None = None,
    *,
    counts: PathArgument | Mapping[Any, float] | None = None,
    zones: PathArgument | None = None,
    progress: Progress | None = None,
    **label_options: Any,
) -> FineTuneResult:
    """Correct a counter on a site's frames, from head points or from true counts alone.

    Args:
        folder: The frames. Each subfolder is a camera, whose frames' names are in the order of
            time. Those under `val` and `test` are only scored.
        out: The file to write. An existing file is never replaced.
        weights: The counter to start from; by default the bundled one.
        holdout: The share of each camera's frames that each fold of the cross-validation holds out.
        size_range: The size to train and count at, which `out` stores. By default it is chosen.
        classes: The class names to count, if the labels hold several.
        options: Changes to the config `own_data/site`, keyed as in `--cfg-options`.
        counts: True counts to learn from: a table, or counts by the images' paths below `folder`.
            By default a table that lies in `folder`, if there is one, and else the head points.
        zones: A zones file. Excluded areas are left out, and each zone gets its own error.
        progress: Is called with the stage's name and the share of all the work that is done. An
            exception that it raises cancels the run.
        label_options: `labels`, `labels_are` and `unlabelled_is_empty`, as for `mmdgcl check`.

    Returns:
        The new file, and each camera's error before and after.

    Raises:
        InputError: `out` exists, the labels have a fault, or there are too few frames.

    Example:
        >>> result = finetune_counter("frames", counts={"1.jpg": 31, "2.jpg": 8, "3.jpg": 17})
        >>> result.scores[0].after
    """
    folder, weights = Path(folder).expanduser(), weights or BUNDLED
    _check(out, holdout)
    table = find_true_counts(folder, label_options.get("labels")) if counts is None else counts
    if table is None:
        site = labelled.read_points(folder, zones, classes=classes, **label_options)
    else:
        site = labelled.read_counts(folder, zones, table)
    with running(weights, site, out, progress) as run:
        if not is_counter(run.description["model"]):
            raise InputError(f"{weights} holds a detector; use `finetune_detector`.")
        own = run.model.data_preprocessor.size_range
        if size_range is not None:
            own = None if isinstance(size_range, str) else checked_size_range(size_range)
        before = run.measure(partial(tasks.count_frames, size_range=own or "full"), weights)
        chooses = own and size_range is None and table is None and tasks.has_one_size(run.model)
        chosen = tasks.better_size(weights, site.training, own) if chooses else own
        run.store_size(chosen)
        description, cfg = tasks.counter_training(
            run.description, run.model, site.training, options or {}
        )
        trainer = Trainer(weights, description, cfg, site.training)
        if table is None:
            state, after = run.cross_validate(trainer, tasks.count_frames, before, holdout)
        else:
            state, after = run.rescale(trainer, before)
        if state is None:
            run.store_size(own)
        seen = [(whole_view(after[frame]), frame.camera) for frame in site.training]
        found, true, cameras = zip(*((s.found, s.true, camera) for s, camera in seen), strict=True)
        run.description["count_range"] = asdict(site_range(found, true, cameras))
        scores = run.finish(trainer, tasks.count_frames, state, before, after)
    return FineTuneResult(
        run.output.path,
        scores,
        learnt_from="points" if table is None else "counts",
        applied=state is not None,
        protected=trainer.carried is not None,
        skipped=site.skipped,
        size_range=tuple(chosen) if chosen and chosen != own and state is not None else None,
    )


def finetune_detector(
    folder: PathArgument,
    out: PathArgument = "site.safetensors",
    weights: PathArgument | None = None,
    holdout: float = 0.3,
    classes: Sequence[str] | None = None,
    options: Mapping[str, Any] | None = None,
    *,
    zones: PathArgument | None = None,
    progress: Progress | None = None,
    **label_options: Any,
) -> FineTuneResult:
    """Correct a detector on a site's frames, from bounding boxes.

    Args:
        folder: The frames and their labels, laid out as for `finetune_counter`.
        out: The file to write. An existing file is never replaced.
        weights: The detector to start from; by default the bundled one.
        holdout: The share of each camera's frames that each fold of the cross-validation holds out.
        classes: The classes to score; by default all that the labels and the detector share.
        options: Changes to the config `own_data/site_detector`, keyed as in `--cfg-options`.
        zones: A zones file. People are placed by their feet.
        progress: As for `finetune_counter`.
        label_options: `labels`, `labels_are` and `unlabelled_is_empty`, as for `mmdgcl check`.

    Returns:
        The new file, and each camera's missed plus false boxes in a frame, before and after.

    Raises:
        InputError: `out` exists, the labels have a fault, or there are too few frames.
    """
    folder, weights = Path(folder).expanduser(), weights or BUNDLED_DETECTOR
    _check(out, holdout)
    description = load_model(weights)[1]
    if is_counter(description["model"]):
        raise InputError(f"{weights} holds a counter; use `finetune_counter`.")
    if not ((known := description.get("classes")) and description.get("test_pipeline")):
        raise InputError(
            f"{weights} lacks the names of its classes or a test pipeline; save it with both by "
            "`mmdgcl export --config CONFIG`."
        )
    site, named = labelled.read_boxes(folder, zones, known, **label_options)
    scored = [known[require_class(c, known, weights, "name one of those")] for c in classes or ()]
    measure = partial(tasks.detect_frames, classes=scored or named)
    with running(weights, site, out, progress) as run:
        description, cfg = tasks.detector_training(description, options or {})
        before = run.measure(measure, weights)
        metainfo = {"classes": known, "labelled": named}
        trainer = Trainer(weights, description, cfg, site.training, metainfo)
        state, after = run.cross_validate(trainer, measure, before, holdout)
        scores = run.finish(trainer, measure, state, before, after)
    applied, protected = state is not None, trainer.carried is not None
    return FineTuneResult(run.output.path, scores, "boxes", applied, protected, site.skipped)


def is_detection(
    folder: PathArgument, weights: PathArgument | None, counting: bool, **label_options: Any
) -> bool:
    """Return whether a fine-tune is a detector's: by its weights, or else by the kind of labels.

    Args:
        folder: The frames.
        weights: Those to start from, if any were named.
        counting: An option for counters was given, so the labels need not be looked at.
        label_options: `labels`, `classes` and `labels_are`.
    """
    if weights:
        stored = read_weights(weights)["meta"].get(DESCRIPTION_KEY)
        return isinstance(stored, dict) and not is_counter(stored.get("model"))
    labels, classes, labels_are = map(label_options.get, ("labels", "classes", "labels_are"))
    if counting or find_true_counts(folder, labels):
        return False
    return holds_bodies(Path(folder).expanduser(), labels, classes, labels_are)


def _check(out: PathArgument, holdout: float) -> None:
    if Path(out).suffix != ".safetensors":
        raise InputError(f"{out}: the weights are saved as safetensors; end the name in that.")
    if os.path.lexists(Path(out).expanduser()):
        raise InputError(f"{out} exists, and would be lost; remove it, or choose another name.")
    if not 0 < holdout < 1:
        raise InputError(f"The held-out fraction is {holdout}; it must lie between 0 and 1.")

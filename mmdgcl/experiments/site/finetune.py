"""Correcting a counter or a detector on a site's own frames, with a cross-validated error."""

import os
import tempfile
import uuid
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import asdict, dataclass
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import torch

from mmdgcl.checkpoint.models import load_model, save_safetensors
from mmdgcl.checkpoint.reading import DESCRIPTION_KEY
from mmdgcl.checkpoint.ready import BUNDLED, BUNDLED_DETECTOR
from mmdgcl.checkpoint.weights import read_weights
from mmdgcl.errors import InputError
from mmdgcl.experiments.site import labelled, tasks
from mmdgcl.experiments.site.labelled import WHOLE_VIEW, Frame, PathArgument, Site
from mmdgcl.experiments.site.report import FineTuneResult, camera_scores
from mmdgcl.experiments.site.tasks import Results, Seen
from mmdgcl.experiments.site.training import State, Trainer
from mmdgcl.functional.site_error import site_range, supported_factor, time_folds
from mmdgcl.inference.counting_engine import SizeRange
from mmdgcl.io.atomic import Output
from mmdgcl.io.boxes.labels import holds_bodies
from mmdgcl.io.class_names import require_class
from mmdgcl.io.points.counts import find_true_counts
from mmdgcl.models.counting.preprocessor import checked_size_range
from mmdgcl.tasks import is_counter

Progress = Callable[[str, float], None]
Measure = Callable[[PathArgument, Sequence[Frame]], Iterable[Results]]
MAX_FOLDS = 10
# A counter that is further off than this does not see these people, and no factor makes it.
MAX_FACTOR = 3.0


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
    with _running(weights, site, out, progress) as run:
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
        seen = [(_main(after[frame]), frame.camera) for frame in site.training]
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
    with _running(weights, site, out, progress) as run:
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


def _main(results: Results) -> Seen:
    """The whole view's result or, where only zones were counted, their sum."""
    return results.get(WHOLE_VIEW) or Seen(*map(sum, zip(*results.values(), strict=True)))


@contextmanager
def _running(
    weights: PathArgument, site: Site, out: PathArgument, progress: Progress | None
) -> Iterator["_Run"]:
    # No two runs share an origin, so one that ends later takes another name.
    output = Output(Path(out).expanduser(), origin=uuid.uuid4().hex)
    with (
        output.writing() as target,
        tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as work,
    ):
        # A folder that cannot be written is told before the training, not after it.
        target.touch()
        model, description = load_model(weights)
        yield _Run(
            model, description, site, output, target, Path(work), progress or (lambda *_: None)
        )


@dataclass
class _Run:
    """Every error is measured on a file like the final one, opened as `count` or `detect` would."""

    model: Any
    description: dict[str, Any]
    site: Site
    output: Output
    target: Path
    work: Path
    progress: Progress

    def store_size(self, size_range: Sequence[int] | None) -> None:
        model = self.description["model"]
        stored = model.get("data_preprocessor") or {"type": "mmdgcl.CountPreprocessor"}
        model["data_preprocessor"] = stored | {"size_range": size_range}

    def measure(self, measure: Measure, weights: PathArgument) -> dict[Frame, Results]:
        results, frames = {}, self.site.frames
        for frame, found in zip(frames, measure(weights, frames), strict=True):
            results[frame] = found
            self.progress("Scoring", 0.05 * len(results) / len(frames))
        return results

    def tried(self, measure: Measure, state: State, frames: list[Frame]) -> dict[Frame, Results]:
        self.model.load_state_dict(state)
        save_safetensors(self.model, self.description, path := self.work / "tried.safetensors")
        return dict(zip(frames, measure(path, frames), strict=True))

    def cross_validate(
        self, trainer: Trainer, measure: Measure, before: dict[Frame, Results], holdout: float
    ) -> tuple[State | None, dict[Frame, Results]]:
        """The mean of the folds' weights and the held-out results; or None and `before`."""
        frames = self.site.training
        wanted = min(max(round(1 / holdout), 2), MAX_FOLDS)
        fold_of = dict(zip(frames, time_folds([f.camera for f in frames], wanted), strict=True))
        folds, states, after = int(max(fold_of.values())) + 1, [], {}
        for fold in range(folds):

            def report(share: float, fold: int = fold) -> None:
                self.progress(f"Training {fold + 1}/{folds}", 0.05 + 0.9 * (fold + share) / folds)

            kept, held = (
                [f for f in frames if (fold_of[f] == fold) == is_held] for is_held in (0, 1)
            )
            states.append(trainer.train(kept, self.work / f"fold{fold}", fold, report))
            after |= self.tried(measure, states[-1], held)
        old, new = (sum(_main(each[f]).local_error for f in frames) for each in (before, after))
        if not new < old:
            return None, before
        # All start from the same weights and move little, so their mean has learnt every frame.
        return {
            name: value + torch.stack([state[name] - value for state in states]).mean(0)
            if value.is_floating_point()
            else value
            for name, value in trainer.old.items()
        }, after

    def rescale(
        self, trainer: Trainer, before: dict[Frame, Results]
    ) -> tuple[State | None, dict[Frame, Results]]:
        """Weights without the cameras' biases and leave-one-out results; or None and `before`."""
        frames = self.site.training

        def factor(camera: str, without: Frame | None = None) -> float:
            seen = [_main(before[f]) for f in frames if f.camera == camera and f is not without]
            return supported_factor([s.found for s in seen], [s.true for s in seen])

        factors = {frame.camera: factor(frame.camera) for frame in frames}
        for camera, value in factors.items():
            if not 1 / MAX_FACTOR <= value <= MAX_FACTOR:
                raise InputError(
                    f"The true counts of {camera} are {value:.2g} times the counter's, too far for "
                    "a factor to fix. Check the table, or mark the heads in those frames."
                )
        if all(value == 1 for value in factors.values()):
            return None, before
        self.progress("Correcting", 0.1)
        change, length = trainer.count_change(factors), 1.0
        wanted = np.log([factors[frame.camera] for frame in frames])
        old = np.array([_main(before[frame]).found + 1 for frame in frames])
        # The step is linear and was found on crops, so its length is fitted on whole frames.
        for attempt in range(3):
            self.progress("Correcting", 0.5 + 0.15 * attempt)
            state = trainer.old | {
                name: trainer.old[name] + length * change[name] for name in change
            }
            after = self.tried(tasks.count_frames, state, frames)
            moved = np.log([_main(after[frame]).found + 1 for frame in frames] / old)
            aim = np.log((np.exp(wanted) * (old - 1) + 1) / old)
            reached = float(old @ (moved * aim) / (old @ aim**2))
            if abs(reached - 1) < 0.03:
                break
            length /= np.clip(reached, 0.25, 4)
        for frame in frames:
            # As it would have been without this frame's own count.
            ratio = factor(frame.camera, frame) / factors[frame.camera]
            for zone, seen in after[frame].items():
                error = abs(seen.found * ratio - seen.true)
                after[frame][zone] = Seen(seen.true, seen.found * ratio, error, error)
        errors = (sum(_main(each[f]).error for f in frames) for each in (before, after))
        return (state, after) if next(errors) > next(errors) else (None, before)

    def finish(
        self,
        trainer: Trainer,
        measure: Measure,
        state: State | None,
        before: dict[Frame, Results],
        after: dict[Frame, Results],
    ) -> list[Any]:
        self.progress("Saving", 0.95)
        weights = trainer.old if state is None else state
        if apart := [frame for frame in self.site.frames if frame not in after]:
            after = after | self.tried(measure, weights, apart)
        self.model.load_state_dict(weights)
        snapshot = trainer.carried_on(weights)
        save_safetensors(
            self.model, self.description, self.target, extra=snapshot and snapshot.stored()
        )
        self.progress("Saving", 1.0)
        return camera_scores(self.site.frames, before, after)

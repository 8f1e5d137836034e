"""The steps of a fine-tune on a site: scoring, cross-validation, rescaling and saving."""

import tempfile
import uuid
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import torch

from mmdgcl.checkpoint.models import load_model, save_safetensors
from mmdgcl.errors import InputError
from mmdgcl.experiments.site import tasks
from mmdgcl.experiments.site.labelled import WHOLE_VIEW, Frame, PathArgument, Site
from mmdgcl.experiments.site.report import CameraScore, camera_scores
from mmdgcl.experiments.site.tasks import Results, Seen
from mmdgcl.experiments.site.training import State, Trainer
from mmdgcl.functional.site_error import supported_factor, time_folds
from mmdgcl.io.atomic import Output

Progress = Callable[[str, float], None]
Measure = Callable[[PathArgument, Sequence[Frame]], Iterable[Results]]
MAX_FOLDS = 10
# A counter that is further off than this does not see these people, and no factor makes it.
MAX_FACTOR = 3.0


def whole_view(results: Results) -> Seen:
    """Return the whole view's result or, where only zones were counted, their sum."""
    return results.get(WHOLE_VIEW) or Seen(*map(sum, zip(*results.values(), strict=True)))


@contextmanager
def running(
    weights: PathArgument, site: Site, out: PathArgument, progress: Progress | None
) -> Iterator["Run"]:
    """Yield a run from `weights`, whose file goes to `out` only if the block succeeds."""
    # No two runs share an origin, so one that ends later takes another name.
    output = Output(Path(out).expanduser(), origin=uuid.uuid4().hex)
    with (
        output.writing() as target,
        tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as work,
    ):
        # A folder that cannot be written is told before the training, not after it.
        target.touch()
        model, description = load_model(weights)
        yield Run(
            model, description, site, output, target, Path(work), progress or (lambda *_: None)
        )


@dataclass
class Run:
    """One fine-tune. Each error is measured on a file, opened as `count` or `detect` would."""

    model: Any
    description: dict[str, Any]
    site: Site
    output: Output
    target: Path
    work: Path
    progress: Progress

    def store_size(self, size_range: Sequence[int] | None) -> None:
        """Set the size range that the counter is saved with."""
        model = self.description["model"]
        stored = model.get("data_preprocessor") or {"type": "mmdgcl.CountPreprocessor"}
        model["data_preprocessor"] = stored | {"size_range": size_range}

    def measure(self, measure: Measure, weights: PathArgument) -> dict[Frame, Results]:
        """Return the results of the old weights on every frame."""
        results, frames = {}, self.site.frames
        for frame, found in zip(frames, measure(weights, frames), strict=True):
            results[frame] = found
            self.progress("Scoring", 0.05 * len(results) / len(frames))
        return results

    def tried(self, measure: Measure, state: State, frames: list[Frame]) -> dict[Frame, Results]:
        """Return the results of the weights `state` on `frames`."""
        self.model.load_state_dict(state)
        save_safetensors(self.model, self.description, path := self.work / "tried.safetensors")
        return dict(zip(frames, measure(path, frames), strict=True))

    def cross_validate(
        self, trainer: Trainer, measure: Measure, before: dict[Frame, Results], holdout: float
    ) -> tuple[State | None, dict[Frame, Results]]:
        """Return the folds' mean weights and held-out results, or None and `before` if worse."""
        frames = self.site.training
        wanted = min(max(round(1 / holdout), 2), MAX_FOLDS)
        fold_of = dict(zip(frames, time_folds([f.camera for f in frames], wanted), strict=True))
        folds, states = int(max(fold_of.values())) + 1, []
        after: dict[Frame, Results] = {}
        for fold in range(folds):

            def report(share: float, fold: int = fold) -> None:
                self.progress(f"Training {fold + 1}/{folds}", 0.05 + 0.9 * (fold + share) / folds)

            kept, held = (
                [f for f in frames if (fold_of[f] == fold) == is_held] for is_held in (0, 1)
            )
            states.append(trainer.train(kept, self.work / f"fold{fold}", fold, report))
            after |= self.tried(measure, states[-1], held)
        old, new = (
            sum(whole_view(each[f]).local_error for f in frames) for each in (before, after)
        )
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
        """Return weights without the cameras' biases, and their leave-one-out results.

        Where the true counts support no correction, that is None and `before`.
        """
        frames = self.site.training

        def factor(camera: str, without: Frame | None = None) -> float:
            seen = [
                whole_view(before[f]) for f in frames if f.camera == camera and f is not without
            ]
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
        old = np.array([whole_view(before[frame]).found + 1 for frame in frames])
        # The step is linear and was found on crops, so its length is fitted on whole frames.
        for attempt in range(3):
            self.progress("Correcting", 0.5 + 0.15 * attempt)
            state = trainer.old | {
                name: trainer.old[name] + length * change[name] for name in change
            }
            after = self.tried(tasks.count_frames, state, frames)
            moved = np.log([whole_view(after[frame]).found + 1 for frame in frames] / old)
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
        errors = (sum(whole_view(each[f]).error for f in frames) for each in (before, after))
        return (state, after) if next(errors) > next(errors) else (None, before)

    def finish(
        self,
        trainer: Trainer,
        measure: Measure,
        state: State | None,
        before: dict[Frame, Results],
        after: dict[Frame, Results],
    ) -> list[CameraScore]:
        """Save `state`, or the old weights if it is None, and return the scores."""
        self.progress("Saving", 0.95)
        weights = trainer.old if state is None else state
        if apart := [frame for frame in self.site.frames if frame not in after]:
            after = after | self.tried(measure, weights, apart)
        self.model.load_state_dict(weights)
        snapshot = trainer.carried_on(weights)
        save_safetensors(
            self.model, self.description, self.target, extra=snapshot.stored() if snapshot else None
        )
        self.progress("Saving", 1.0)
        return camera_scores(self.site.frames, before, after)

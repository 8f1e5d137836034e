"""What a fine-tune on a site reports."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

import numpy as np

from mmdgcl.experiments.site.labelled import Frame
from mmdgcl.experiments.site.tasks import Results
from mmdgcl.functional.site_error import error_interval
from mmdgcl.io.folders import Skipped


@dataclass(frozen=True)
class CameraScore:
    """The mean errors of one camera, or of one of its zones, in people a frame.

    A counter's error is the absolute error of its count. A detector's is the missed plus the false
    boxes.

    Attributes:
        camera: Its name.
        trained_on: The frames that were learnt from.
        held_out: The frames that were scored, each by weights that had not seen its labels.
        people: The mean true count.
        before: The error of the old weights.
        after: The cross-validated error of the new ones.
        bias: Their mean count less the true one, negative if they undercount.
        low: The lower end of a 90% interval for `after` on later frames; None under three frames.
        high: Its upper end.
        split: "val" or "test" for frames that were only scored; else None.
        zone: The zone's name, or None for the whole view.
    """

    camera: str
    trained_on: int
    held_out: int
    people: float
    before: float
    after: float
    bias: float
    low: float | None
    high: float | None
    split: str | None
    zone: str | None

    @property
    def name(self) -> str:
        """The camera, with its zone and split, such as `north / gate (test)`."""
        zone, split = f" / {self.zone}" * bool(self.zone), f" ({self.split})" * bool(self.split)
        return self.camera + zone + split

    @property
    def verdict(self) -> str:
        """`better`, `worse` or `unchanged`."""
        if round(self.after, 2) == round(self.before, 2):
            return "unchanged"
        return "better" if self.after < self.before else "worse"


@dataclass(frozen=True)
class FineTuneResult:
    """The outcome of `finetune_counter` or `finetune_detector`.

    Attributes:
        weights: The file that was written.
        scores: One for each camera and split, followed by those of its zones.
        learnt_from: The kind of labels.
        applied: Whether the evidence supported a correction. If not, the file has the old weights,
            and for a counter the range that the frames showed.
        protected: Whether the old weights carried input moments, which limit forgetting.
        skipped: The inputs that were left out, and why.
        size_range: The size range that was chosen for a counter, if it is not the old one.
    """

    weights: Path
    scores: list[CameraScore]
    learnt_from: Literal["points", "counts", "boxes"]
    applied: bool
    protected: bool
    skipped: Skipped
    size_range: tuple[int, ...] | None = None


def camera_scores(
    frames: Sequence[Frame], before: Mapping[Frame, Results], after: Mapping[Frame, Results]
) -> list[CameraScore]:
    """Return the scores of each camera, split and zone, from each frame's results."""
    groups: dict[tuple[str, str | None], dict[str, list[Frame]]] = {}
    for frame in sorted(frames, key=lambda frame: frame.split is not None):
        for zone in after[frame]:
            groups.setdefault((frame.camera, frame.split), {}).setdefault(zone, []).append(frame)
    scores = []
    for (camera, split), zones in groups.items():
        for zone, scored in zones.items():
            true, found, errors, _ = np.array([after[frame][zone] for frame in scored], float).T
            old = [before[frame][zone].error for frame in scored]
            means = [float(np.mean(values)) for values in (true, old, errors, found - true)]
            figures = (*means, *(error_interval(errors) or (None, None)))
            counts = 0 if split else len(scored), len(scored)
            scores.append(CameraScore(camera, *counts, *figures, split, zone or None))  # type: ignore[call-arg, arg-type]
    return scores

"""The fine-tune's button, progress and result, and the choice of weights."""

from typing import Any

from nicegui import run, ui

from mmdgcl.serve.labelling import Kept
from mmdgcl.serve.page import parts
from mmdgcl.serve.page.parts import box, button, text
from mmdgcl.serve.tuning import MIN_FRAMES, Labels, Progress, usable
from mmdgcl.serve.venue import Venue

_TONES = {"better": "good", "worse": "bad", "unchanged": ""}


class FineTunePanel:
    """Shows the server's one fine-tune, whichever page began it."""

    def __init__(self, venue: Venue) -> None:
        self._venue, self._shown = venue, ()
        self._frames: list[Kept] = []
        with box("controls") as self._start:
            self._heads = button("", "model_training", lambda: self._begin("heads"), "unelevated")
            self._counts = button("", "pin", lambda: self._begin("counts"))
            self._advice = text("", "muted small grow")
        with box("stack") as self._running:
            with box("bar"):
                self._stage = text("", "strong grow")
                button("Cancel", "close", lambda: run.io_bound(venue.tuning.cancel), "flat")
            self._bar = ui.linear_progress(show_value=False, size="10px").props("rounded")
        self._result, self._in_use = box("stack"), box("controls in-use")
        self.show_labels([])
        self._refresh()
        ui.timer(0.5, self._refresh)

    def show_labels(self, frames: list[Kept]) -> None:
        """Offer what can be learnt from these frames."""
        self._frames = frames
        heads, counts = len(usable(frames, "heads")), len(usable(frames, "counts"))
        self._heads.set_text(f"Learn from heads ({heads})").set_enabled(bool(heads))
        self._counts.set_text(f"Learn from counts ({counts})").set_enabled(bool(counts))
        self._advice.text = (
            "Heads teach the most, and take some minutes. Counts remove a steady bias."
            if heads or counts
            else f"One camera needs {MIN_FRAMES['heads']} frames with corrected heads, or "
            f"{MIN_FRAMES['counts']} with true counts."
        )

    def _begin(self, labels: Labels) -> None:
        venue = self._venue
        with parts.reporting():
            venue.tuning.start(venue.labelling.folder, self._frames, labels, venue.monitor.zoning)
        self._refresh()

    async def _switch(self, change: Any, *arguments: Any) -> None:
        with parts.reporting():
            await run.io_bound(change, *arguments)

    def _refresh(self) -> None:
        progress, files = self._venue.tuning.progress, self._venue.adoptions.files
        running = progress.state == "running"
        self._start.visible, self._running.visible = not running, running
        self._stage.text, self._bar.value = (
            f"{progress.stage} · {progress.share:.0%}",
            progress.share,
        )
        if (shown := (running or progress, files)) == self._shown:
            return
        self._shown = shown  # type: ignore[assignment]
        with self._result.clear():
            if progress.state == "failed":
                with box("banner bad"):
                    ui.icon("error")
                    text(f"The fine-tune failed. {progress.stage}", "grow")
            elif progress.weights:
                self._show_result(progress, adopted=files[-1:] == [progress.weights.name])
        with self._in_use.clear():
            text(f"Counting with {files[-1] if files else 'the original weights'}", "muted grow")
            if files:
                button("Go back", "history", lambda: self._switch(self._venue.go_back))

    def _show_result(self, progress: Progress, adopted: bool) -> None:
        with box("tiles wide"):
            for score in progress.scores:
                with box("card padded"):
                    with box("bar"):
                        text(score["name"], "strong grow clipped")
                        text(score["verdict"], f"chip {_TONES[score['verdict']]}")
                    with box("figure"):
                        text(f"{score['before']:.2f}", "big muted")
                        ui.icon("arrow_forward").classes("muted")
                        text(f"{score['after']:.2f}", "big")
                    about = f"Mean error in people, before and after, on {score['held_out']} frames"
                    text(f"{about} of about {score['people']:.0f}.", "muted small")
                    if score["low"] is not None:
                        later = f"{score['low']:.1f} to {score['high']:.1f}"
                        text(f"Expect {later} on later frames like these.", "muted small")
        if not progress.applied:
            text(
                "These frames do not show that a correction helps, so only the count's range would "
                "change. Label more frames, and try again.",
                "warn-text",
            )
        if not adopted:
            with box("controls"):
                venue, weights = self._venue, progress.weights
                adopt = "Adopt the new weights"
                button(adopt, "check", lambda: self._switch(venue.adopt, weights), "unelevated")
                button("Keep the old ones", "close", lambda: run.io_bound(venue.tuning.cancel))

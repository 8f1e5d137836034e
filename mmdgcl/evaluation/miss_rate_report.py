"""A detector's scores as a table, with each subset's ranges beside its name."""

from rich import box
from rich.table import Table
from rich.text import Text

from mmdgcl.functional.detection_scores import OTHER_SCORES, Scores
from mmdgcl.functional.metrics.subsets import describe


def score_table(scores: Scores) -> Table:
    images = next(iter(scores.curves.values())).images
    table = Table(
        title=f"{scores.protocol} protocol, {images:,} images",
        title_justify="left",
        box=box.SIMPLE_HEAD,
        show_edge=False,
    )
    for heading in ("Key", "Score", "Height", "Visibility"):
        table.add_column(heading, overflow="fold")
    for heading in ("People", "%"):
        table.add_column(heading, justify="right", no_wrap=True)
    for key, value in scores.values.items():
        shown = "undefined" if value is None else f"{value:.4f}"
        if curve := scores.curves.get(key):
            ranges = describe(curve.subset.height), describe(curve.subset.visibility)
            table.add_row(Text(key), "MR^-2", *ranges, f"{curve.people:,}", shown)
        else:
            table.add_row(key, OTHER_SCORES[key], "", "", "", shown)
    return table

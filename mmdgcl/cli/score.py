"""`mmdgcl score`."""

import argparse
import json
import sys

from mmdgcl.cli.check import add_label_arguments, label_options
from mmdgcl.cli.main import report
from mmdgcl.cli.options import add_counter_arguments, size_range_from


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """Add the command's options."""
    parser.add_argument(
        "folder",
        metavar="FOLDER",
        help="images with point labels, head boxes, or a table with the columns image and count",
    )
    add_counter_arguments(parser)
    parser.add_argument("--zones", metavar="FILE", help="score these zones too, as in `count`")
    parser.add_argument(
        "--json", action="store_true", help="print an object a line; the last is the total"
    )
    add_label_arguments(parser)
    parser.add_argument(
        "--radius",
        type=float,
        metavar="PIXELS",
        help="how far from a head a point still matches it; default: by the heads' spacing",
    )
    parser.add_argument(
        "--precision",
        choices=["auto", "fp32", "bf16", "int8"],
        default="auto",
        help="as in `count`",
    )
    parser.add_argument("--device", help="such as cpu or cuda:1; default: a GPU if there is one")


def run(args: argparse.Namespace) -> int:
    """Run the command."""
    from rich.console import Console

    from mmdgcl.apis.score import score_counter
    from mmdgcl.evaluation.reports import count_table
    from mmdgcl.io.records import printable

    scores = score_counter(
        args.folder,
        args.weights,
        args.zones,
        **label_options(args),
        radius=args.radius,
        precision=args.precision,
        device=args.device,
        size_range=size_range_from(args),
    )
    rows = [*scores.rows, scores.total]
    if args.json:
        print(*(json.dumps(row.record()) for row in rows), sep="\n")
    else:
        console = Console()
        # Narrower, the table would cut its numbers short.
        console.width = max(console.width, 120)
        console.print(count_table(rows if len(scores.rows) > 1 else scores.rows))
    for error in scores.errors:
        report(error)
    print(printable(scores.skipped.summary()), file=sys.stderr)
    return 1 if scores.errors else 0

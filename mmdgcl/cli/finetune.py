"""`mmdgcl finetune`."""

import argparse
import sys
from contextlib import redirect_stdout
from dataclasses import asdict

from mmdgcl.cli.options import _ConfigOptions, add_counter_arguments, size_range_from
from mmdgcl.errors import InputError
from mmdgcl.io.records import RecordWriter, printable

_COLUMNS = {
    "trained_on": "d",
    "held_out": "d",
    "people": ".1f",
    "before": ".2f",
    "after": ".2f",
    "verdict": "<9",
    "camera": "",
}


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("folder", metavar="FOLDER", help="corrected frames, a subfolder a camera")
    parser.add_argument(
        "--out", default="site.safetensors", metavar="FILE", help="default: %(default)s"
    )
    add_counter_arguments(parser)
    parser.add_argument(
        "--holdout",
        type=float,
        default=0.3,
        metavar="FRACTION",
        help="score on this share of each camera's frames, the latest; default: %(default)s",
    )
    parser.add_argument("--steps", type=int, help="train longer or shorter than the config does")
    parser.add_argument(
        "--classes", nargs="+", metavar="NAME", help="the classes to count, if there are several"
    )
    parser.add_argument(
        "--cfg-options",
        nargs="+",
        action=_ConfigOptions,
        metavar="KEY=VALUE",
        help="override settings of the config own_data/site",
    )
    parser.add_argument("--json", action="store_true", help="print one JSON object a camera")


def run(args: argparse.Namespace) -> None:
    options = dict(args.cfg_options or {})
    if args.steps is not None:
        if args.steps < 1:
            raise InputError(f"--steps is {args.steps}; give at least 1")
        options["train_dataloader.batch_sampler.steps"] = args.steps

    from mmdgcl.experiments.site.finetune import finetune_counter

    size_range = size_range_from(args)
    # MMEngine logs to standard output, where the report goes.
    with redirect_stdout(sys.stderr):
        result = finetune_counter(
            args.folder, args.out, args.weights, args.holdout, size_range, args.classes, options
        )
    records = RecordWriter(sys.stdout, "json" if args.json else "table", _COLUMNS)
    for score in result.scores:
        records.write(asdict(score) | {"verdict": score.verdict})
    lines = ["before and after are mean errors in people, on each camera's latest frames."]
    lines += (
        f"It got WORSE on {score.camera}: {score.before:.2f} before, {score.after:.2f} after. Keep "
        "the old weights for that camera, or correct more of its frames and run this again."
        for score in result.scores
        if score.verdict == "worse"
    )
    lines += [
        "Forgetting on other scenes is unmeasured and may be large; keep it to these cameras.",
        f"Use the new counter with: mmdgcl count --weights {result.weights}",
    ]
    print("\n".join(map(printable, lines)), file=sys.stderr if args.json else sys.stdout)

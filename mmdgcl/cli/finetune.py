"""`mmdgcl finetune`."""

import argparse
import shlex
import sys
from contextlib import redirect_stdout
from dataclasses import asdict
from typing import TYPE_CHECKING, Any

from mmdgcl.cli.check import add_label_arguments, label_options
from mmdgcl.cli.options import _ConfigOptions, add_counter_arguments, size_range_from
from mmdgcl.errors import InputError
from mmdgcl.io.records import RecordWriter, printable

if TYPE_CHECKING:
    from mmdgcl.experiments.site.report import FineTuneResult

_COLUMNS = {
    "trained_on": "d",
    "held_out": "d",
    "people": ".1f",
    "before": ".2f",
    "after": ".2f",
    "bias": "+.2f",
    "low": ".2f",
    "high": ".2f",
    "verdict": "<9",
    "camera": "",
}


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """Add the command's arguments."""
    parser.add_argument(
        "folder",
        metavar="FOLDER",
        help="frames with head points, boxes or a table of true counts; a subfolder a camera",
    )
    parser.add_argument(
        "--out", default="site.safetensors", metavar="FILE", help="default: %(default)s"
    )
    add_counter_arguments(parser)
    parser.add_argument(
        "--counts", metavar="TABLE", help="learn from these true counts: columns image and count"
    )
    parser.add_argument(
        "--zones", metavar="PATH", help="leave out the excluded areas, and score each zone too"
    )
    parser.add_argument(
        "--holdout",
        type=float,
        default=0.3,
        metavar="FRACTION",
        help="the share of each camera's frames that each fold holds out; default: %(default)s",
    )
    parser.add_argument("--steps", type=int, help="train each fold longer or shorter")
    add_label_arguments(parser)
    parser.add_argument(
        "--cfg-options",
        nargs="+",
        action=_ConfigOptions,
        metavar="KEY=VALUE",
        help="override settings of the config own_data/site, or own_data/site_detector",
    )
    parser.add_argument("--json", action="store_true", help="print one JSON object a row")


def run(args: argparse.Namespace) -> None:
    """Fine-tune, and print the report."""
    options = dict(args.cfg_options or {})
    if args.steps is not None:
        if args.steps < 1:
            raise InputError(f"--steps is {args.steps}; give at least 1")
        options["train_dataloader.batch_sampler.steps"] = args.steps

    # MMEngine logs to standard output, where the report goes.
    with redirect_stdout(sys.stderr):
        result = _finetune(args, options)
    records = RecordWriter(sys.stdout, "json" if args.json else "table", _COLUMNS)
    for score in result.scores:
        name = {} if args.json else {"camera": score.name}
        records.write(asdict(score) | {"verdict": score.verdict} | name)
    print("\n".join(map(printable, _remarks(result))), file=sys.stderr if args.json else sys.stdout)


def _finetune(args: argparse.Namespace, options: dict[str, Any]) -> "FineTuneResult":
    from tqdm import tqdm

    from mmdgcl.experiments.site.finetune import finetune_counter, finetune_detector, is_detection

    given: dict[str, Any] = label_options(args)
    counter_only = dict(size_range=size_range_from(args), counts=args.counts)
    counting = any(counter_only.values())
    detects = is_detection(args.folder, args.weights, counting, **given)
    if detects and counting:
        raise InputError(f"{args.weights} is a detector; leave out --counts and the size.")
    layout = "{desc}: {percentage:3.0f}% [{elapsed}<{remaining}]"
    with tqdm(total=1, bar_format=layout, mininterval=2, delay=1) as bar:

        def progress(stage: str, share: float) -> None:
            bar.set_description_str(stage, refresh=False)
            bar.update(share - bar.n)

        given |= dict(options=options, zones=args.zones, progress=progress)
        if detects:
            return finetune_detector(args.folder, args.out, args.weights, args.holdout, **given)
        given |= counter_only
        return finetune_counter(args.folder, args.out, args.weights, args.holdout, **given)


def _remarks(result: "FineTuneResult") -> list[str]:
    boxes = result.learnt_from == "boxes"
    lines = [
        f"before and after are {'missed plus false boxes' if boxes else 'mean errors in people'} "
        f"in a held-out frame, learning from {result.learnt_from}; low to high is a 90% interval "
        "for later frames like these."
    ]
    lines += (
        f"It got WORSE on {score.name}: {score.before:.2f} before, {score.after:.2f} after. Keep "
        "the old weights for that camera, or correct more of its frames and run this again."
        for score in result.scores
        if score.verdict == "worse" and score.zone is None
    )
    if not result.applied:
        lines.append(
            "The frames do not show that a correction would help, so the weights are unchanged"
            + ("." if boxes else "; only the count's range is now this site's.")
        )
    elif not result.protected:
        lines.append(
            "The old weights carry no input moments (see `mmdgcl snapshot`), so forgetting on "
            "other scenes may be large; keep the new ones to these cameras."
        )
    if result.size_range:
        low, high = result.size_range
        lines.append(f"It now counts at a short side of {low} to {high} pixels, which was better.")
    command = (
        f"mmdgcl {'detect' if boxes else 'count'} --weights {shlex.quote(str(result.weights))}"
    )
    return [*lines, f"Use the new weights with: {command}", result.skipped.summary()]

"""`mmdgcl search`."""

import argparse

from mmdgcl.cli.continual import add_experiment_arguments, experiment_from


def number(text: str) -> float:
    """Parse a number, as an integer if it is one, since some settings are counts."""
    value = float(text)
    return int(value) if value.is_integer() else value


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """Add the command's options."""
    add_experiment_arguments(parser)
    parser.add_argument("--method", default="ewc", help="one of the config's; default: ewc")
    parser.add_argument("--setting", metavar="KEY", help="default: its hook's strength or share")
    parser.add_argument("--values", nargs="+", type=number, default=(), help="default: a wide grid")
    parser.add_argument(
        "--keep-gain",
        type=float,
        default=90.0,
        metavar="PERCENT",
        help="of plain fine-tuning's gain that the choice must keep; default: %(default)g",
    )


def run(args: argparse.Namespace) -> None:
    """Run the command."""
    from mmengine import dist
    from rich.console import Console

    from mmdgcl.apis.continual_search import search
    from mmdgcl.experiments.continual.report import effect_table

    found = search(experiment_from(args), args.method, args.setting, args.values, args.keep_gain)
    if dist.is_main_process():
        Console().print(effect_table(found.run))
        if not found.enough_gain:
            print(f"No value kept {args.keep_gain:g}% of the gain; this one kept the most.")
        print(f"Chosen on held-out training images: --cfg-options {found.option}")
        print(f"Wrote {args.method}.json and its plot in {found.run.work_dir}")
        print(*found.run.notes, sep="\n")

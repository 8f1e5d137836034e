"""`mmdgcl continual` and `tools/continual.py`."""

import argparse
from typing import TYPE_CHECKING

from mmdgcl.cli.options import add_config_arguments, config_from

if TYPE_CHECKING:
    from mmengine.config import Config


def add_experiment_arguments(parser: argparse.ArgumentParser) -> None:
    """Add the options that `continual` and `search` share."""
    add_config_arguments(parser)
    parser.add_argument(
        "--domains",
        nargs="+",
        metavar="DOMAIN",
        help="from the old to the newest: the config's domains, or folders of labelled images",
    )
    parser.add_argument("--seeds", nargs="+", type=int, help="repeat the run under each seed")
    parser.add_argument(
        "--holdout",
        type=float,
        metavar="FRACTION",
        help="to choose settings: score on this share of the training images, held out",
    )
    parser.add_argument(
        "--plot-formats", nargs="+", choices=["png", "pdf", "svg"], help="default: png"
    )
    source = parser.add_argument_group("a source model that is already trained")
    source.add_argument(
        "--source-checkpoint",
        metavar="FILE",
        help="its weights: a file, or a name such as detr_r50",
    )
    source.add_argument("--source-config", metavar="FILE", help="its config, if not CONFIG's model")
    source.add_argument("--source-snapshot", metavar="FILE", help="its snapshot, if you have one")
    source.add_argument(
        "--classes", nargs="+", metavar="NAME", help="the classes to carry over; default: all"
    )


def experiment_from(args: argparse.Namespace, **more: object) -> "Config":
    """Return the config, with those options written into its `continual` section."""
    cfg = config_from(args)
    given = {
        "order": args.domains,
        "seeds": args.seeds,
        "plot_formats": args.plot_formats,
        "holdout.fraction": args.holdout,
        "source.checkpoint": args.source_checkpoint,
        "source.config": args.source_config,
        "source.snapshot": args.source_snapshot,
        "source.classes": args.classes,
        **more,
    }
    if "continual" in cfg:
        cfg.merge_from_dict({f"continual.{k}": v for k, v in given.items() if v is not None})
    return cfg


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """Add the command's options."""
    add_experiment_arguments(parser)
    parser.add_argument("--methods", nargs="+", metavar="NAME", help="default: all of the config's")
    parser.add_argument(
        "--weights-alone",
        action="store_true",
        help="every domain is new, and the source's is not at hand; one domain implies this",
    )


def run(args: argparse.Namespace) -> None:
    """Run the command."""
    from mmengine import dist
    from rich.console import Console

    from mmdgcl.experiments.continual.report import tables
    from mmdgcl.experiments.continual.run import run_continual

    cfg = experiment_from(args, only=args.methods, weights_alone=args.weights_alone or None)
    result = run_continual(cfg)
    if dist.is_main_process():
        Console().print(*tables(result))
        for method in result.methods:
            print(f"Weights of {method}: {result.stages[method][0].checkpoint}")
        print(f"Wrote table.csv, effects.csv, results.json and the figures in {result.work_dir}")
        print(*result.notes, sep="\n")

"""`mmdgcl demo`."""

import argparse
from pathlib import Path


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """Add the command's options."""
    parser.add_argument("--work-dir", type=Path, default="work_dirs/demo", help="%(default)s")


def run(args: argparse.Namespace) -> None:
    """Run the command."""
    from rich.console import Console

    from mmdgcl.experiments.demo import run_demo

    result = run_demo(args.work_dir)
    Console().print(result.table())
    print("Pictures:", *result.pictures, sep="\n  ")

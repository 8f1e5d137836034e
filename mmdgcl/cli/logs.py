"""`mmdgcl logs`."""

import argparse


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """Add the command's options."""
    parser.add_argument("runs", nargs="+", metavar="WORK_DIR", help="or a run's scalars.json")
    parser.add_argument("--keys", nargs="+", default=["loss"], help="such as loss lr sha/mae")
    parser.add_argument("--out", default="logs.png", help="a .png, .pdf or .svg; default logs.png")


def run(args: argparse.Namespace) -> None:
    """Run the command."""
    from mmdgcl.io.atomic import Output
    from mmdgcl.visualization.figure import check_figure_path
    from mmdgcl.visualization.logs import plot_logs

    check_figure_path(args.out)
    out = Output(args.out, repr((args.runs, args.keys)))
    with out.writing() as partial:
        plot_logs(args.runs, args.keys, partial)
    print(f"Wrote {out.path}")

"""`mmdgcl sweep`."""

import argparse
import shlex
import sys
from contextlib import redirect_stdout

from mmdgcl.cli.options import add_config_arguments
from mmdgcl.io.records import encodable, printable


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """Add the command's options."""
    add_config_arguments(parser, launcher=False)
    parser.add_argument("more", nargs="*", metavar="config", help="further rows of the table")
    parser.add_argument("--seeds", nargs="+", type=int, help="repeat each run under these seeds")
    parser.add_argument("--rows", nargs="+", default=(), metavar="NAME", help="run only these rows")
    parser.add_argument(
        "--across", nargs="+", default=(), metavar="NAME", help="run only these of the second axis"
    )
    parser.add_argument(
        "--versus", metavar="ROW", help="the row to compare the others with; default: the first"
    )
    parser.add_argument("--work-dir", default="work_dirs/sweeps", help="default: %(default)s")
    parser.add_argument("--jobs", type=int, default=1, help="runs side by side; default: 1")
    parser.add_argument(
        "--via",
        default="",
        metavar="COMMAND",
        help="starts each run in place of `mmdgcl`, such as 'tools/launch.sh 4'",
    )
    parser.add_argument(
        "--launcher",
        choices=["none", "pytorch", "slurm", "mpi"],
        default="none",
        help="the launcher that --via uses; the scripts in tools/ name their own",
    )
    parser.add_argument("--dry-run", action="store_true", help="only write the table so far")
    # The sweep starts itself with this for each run.
    parser.add_argument("--job", action="store_true", help=argparse.SUPPRESS)


def run(args: argparse.Namespace) -> int:
    """Run the command."""
    if args.job:
        from mmdgcl.experiments.sweep.job import run_job

        run_job(args.config, args.launcher)
        return 0
    from mmdgcl.apis.sweep import Sweep, run_sweep

    own = {"sweep.seeds": args.seeds, "sweep.versus": args.versus}
    options = (args.cfg_options or {}) | {key: value for key, value in own.items() if value}
    # MMEngine logs to standard output, where the table goes.
    with redirect_stdout(sys.stderr):
        result = run_sweep(
            Sweep.load([args.config, *args.more], options),
            args.work_dir,
            rows=args.rows,
            across=args.across,
            jobs=args.jobs,
            via=shlex.split(args.via),
            launcher=args.launcher,
            dry_run=args.dry_run,
            progress=lambda line: print(printable(line), file=sys.stderr, flush=True),
        )
    print(encodable(result.table(), sys.stdout))
    print(f"Wrote {result.path('md')} and {result.path('csv').name}", file=sys.stderr)
    print(*map(printable, result.notes), sep="\n", file=sys.stderr)
    return int(bool(result.failed) and not args.dry_run)

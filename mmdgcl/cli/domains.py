"""`mmdgcl domains`."""

import argparse
import functools
import sys

from mmdgcl.io.records import RecordWriter


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """Add the command's options."""
    parser.add_argument("sets", nargs="+", metavar="SET", help="a folder of photos, or a glob")
    parser.add_argument(
        "--out", default="domains.png", metavar="FILE", help="PNG, PDF or SVG; default: %(default)s"
    )
    parser.add_argument(
        "--weights", metavar="FILE", help="a counter or a detector; default: the bundled counter"
    )
    parser.add_argument(
        "--max-images", type=int, default=100, help="of each set, at random; default: %(default)s"
    )
    parser.add_argument("--seed", type=int, default=0, help="for that choice")
    parser.add_argument("--device", help="such as cpu or cuda:0; default: a GPU if there is one")


def run(args: argparse.Namespace) -> None:
    """Run the command."""
    from tqdm import tqdm

    from mmdgcl.experiments.domains import map_domains

    result = map_domains(
        args.sets,
        args.out,
        args.weights,
        max_images=args.max_images,
        seed=args.seed,
        device=args.device,
        progress=functools.partial(tqdm, disable=None, leave=False, unit="photo"),
    )
    writer = RecordWriter(sys.stdout, "table", {"gap": ".2f", "between": ""})
    for pair, value in result.gaps.items():
        writer.write({"gap": value, "between": " and ".join(pair)})
    print(f"Wrote {result.path}", result.skipped.summary(), sep="\n", file=sys.stderr)

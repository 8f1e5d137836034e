"""`mmdgcl flops`."""

import argparse

from mmdgcl.cli.options import add_config_arguments, config_from


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """Add the command's options."""
    add_config_arguments(parser, launcher=False)
    parser.add_argument(
        "--shape",
        nargs=2,
        type=int,
        default=(480, 640),
        metavar=("HEIGHT", "WIDTH"),
        help="the network's input, after resizing; default 480 640",
    )


def run(args: argparse.Namespace) -> None:
    """Run the command."""
    from mmdgcl.engine.complexity import measure

    height, width = args.shape
    found = measure(config_from(args), (height, width))
    print(f"Parameters: {sum(found.parameters.values()):,}")
    for part, number in found.parameters.items():
        print(f"  {part}: {number:,}")
    print(f"FLOPs (multiply-adds) at {width}x{height}: {found.multiply_adds / 1e9:.4g} G")

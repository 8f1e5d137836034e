"""`mmdgcl config`."""

import argparse

from mmdgcl.cli.options import add_config_arguments, config_from


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """Add the command's options."""
    add_config_arguments(parser, launcher=False)


def run(args: argparse.Namespace) -> None:
    """Run the command."""
    print(config_from(args).pretty_text, end="")

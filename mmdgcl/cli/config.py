"""`mmdgcl config`."""

import argparse

from mmdgcl.cli.options import add_config_arguments, config_from


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_config_arguments(parser, launcher=False)


def run(args: argparse.Namespace) -> None:
    print(config_from(args).pretty_text, end="")

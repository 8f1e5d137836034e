"""Saving a Matplotlib figure, as a picture or as vectors."""

import os
import warnings
from pathlib import Path

import matplotlib
from matplotlib.figure import Figure

from mmdgcl.errors import InputError
from mmdgcl.io.atomic import atomic_path
from mmdgcl.io.records import printable

SUFFIXES = (".png", ".pdf", ".svg", ".jpg")


def check_figure_path(path: str | os.PathLike[str]) -> None:
    """Refuse a name that `save_figure` cannot write. Call it before long work.

    Raises:
        InputError: The name ends in none of `SUFFIXES`.
    """
    if Path(path).suffix.lower() not in SUFFIXES:
        raise InputError(f"{path}: cannot draw to such a file; end it in {', '.join(SUFFIXES)}.")


def save_figure(figure: Figure, path: str | os.PathLike[str]) -> Figure:
    """Write a figure atomically, in the format that the name's suffix says, and return it.

    Raises:
        InputError: The name ends in none of `SUFFIXES`.
    """
    check_figure_path(path)
    # Publishers refuse the Type 3 fonts that Matplotlib embeds by default.
    fonts = matplotlib.rc_context({"pdf.fonttype": 42})
    with atomic_path(path) as partial, fonts, warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")
        figure.savefig(partial, dpi=150)
    return figure


def plain_text(name: str) -> str:
    """Return a user's name as a label that Matplotlib will not read as mathematics."""
    return printable(name).replace("$", r"\$")

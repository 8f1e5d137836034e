"""Errors that a user can fix. The command line prints these as one line."""

from typing import Any


class InputError(ValueError):
    """A bad file, option or config. The message names it and gives the remedy."""

    source: Any = None  # the input that could not be read, where a stream of frames yields this


class MissingDataError(InputError):
    """A data set is not on disk. The message says where it was sought and what belongs there."""

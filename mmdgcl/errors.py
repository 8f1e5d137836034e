"""Errors that a user can fix. The command line prints these as one line."""


class InputError(ValueError):
    """A bad file, option or config. The message names it and gives the remedy."""


class MissingDataError(InputError):
    """A data set is not on disk. The message says where it was sought and what belongs there."""

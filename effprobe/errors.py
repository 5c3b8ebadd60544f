"""Errors whose message is meant for the user."""


class EffprobeError(Exception):
    """The message names the cause and, where there is one, the remedy."""

    exit_code = 4


class UsageError(EffprobeError):
    """An option or an input file is wrong."""

    exit_code = 2


class CannotRun(EffprobeError):
    """The request is valid, but this machine cannot carry it out."""

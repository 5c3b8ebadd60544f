"""Errors whose message is meant for the user."""

EXIT_CODES = {"pass": 0, "fail": 1, "undecided": 3, "could not run": 4}


class EffprobeError(Exception):
    """The message names the cause and, where there is one, the remedy."""

    exit_code = 4


class UsageError(EffprobeError):
    """An option or an input file is wrong."""

    exit_code = 2


class NewerFormat(UsageError):
    """A file is not damaged, so it must not be treated as if it were."""


class CannotRun(EffprobeError):
    """The request is valid, but this machine cannot carry it out."""


class ExportFailed(CannotRun):
    """The model has no ONNX graph."""


class LeftOnCpu(CannotRun):
    """A runtime would run a part of the model elsewhere than it was asked to."""


def described(error: BaseException) -> str:
    """Someone else's exception as one sentence, with its type."""
    return f"{type(error).__name__}: {first_line(error)}"


def first_line(error: BaseException) -> str:
    lines = [line.strip() for line in str(error).splitlines() if line.strip()] or ["no message"]
    # TorchScript puts the cause after a traceback of its own.
    line = lines[-1] if "TorchScript" in lines[0] else lines[0]
    if line.endswith(":") and len(lines) > 1:
        line += " " + lines[1]
    return line[:300].rstrip(".") + "."

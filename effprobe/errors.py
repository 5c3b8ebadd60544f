"""Errors whose message is meant for the user."""

import os
import re
import textwrap
import traceback
from typing import Any

VERBOSE = "EFFPROBE_VERBOSE"
EXIT_CODES = {"pass": 0, "fail": 1, "undecided": 3, "could not run": 4}

_ORT_STATUS = re.compile(r"\[ONNXRuntimeError\] : [0-9]+ : \w+ : ")
_ORT_NODE = re.compile(r"while running (\w+) node\. Name:'([^']*)' Status Message: ")
_ORT_SOURCE = re.compile(
    r"\S+\.(?:cc|h|cu):[0-9]+ "
    r"(?:[^\n]*? was false\. |\S[^\n]*?\)(?: const)?(?:::<lambda\([^)]*\)>)* (?:\[with [^]]*\] )?)?"
)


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


class NotSaved(CannotRun):
    """The work is done and `result` holds it, but it could not be written where it was meant to."""

    def __init__(self, message: str, result: Any) -> None:
        super().__init__(message)
        self.result = result


class ExportFailed(CannotRun):
    """The model has no ONNX graph."""


class NoKernel(CannotRun):
    """A runtime cannot do one of the model's operators, in its types, on the device."""


class LeftOnCpu(CannotRun):
    """A runtime would run a part of the model elsewhere than it was asked to."""


def described(error: BaseException) -> str:
    """Someone else's exception as one sentence, with its type."""
    if _ORT_STATUS.search(str(error)) or _ORT_NODE.search(str(error)):
        return _from_onnx_runtime(_ORT_STATUS.split(str(error))[-1])
    return f"{type(error).__name__}: {first_line(error)}"


def _from_onnx_runtime(text: str) -> str:
    """Without its status codes, and without the places in its C++ code."""
    node = next(reversed(list(_ORT_NODE.finditer(text))), None)  # the innermost, in an If or a Loop
    cause = onnx_runtime_cause(text[node.end() :] if node else text)
    if node is None:
        return f"ONNX Runtime says: {cause}"
    return f"ONNX Runtime fails in the {node[1]} node{node[2] and ' ' + node[2]}: {cause}"


def onnx_runtime_cause(text: str) -> str:
    return first_line(Exception(_ORT_SOURCE.sub("", _ORT_STATUS.split(text)[-1])))


def first_line(error: BaseException) -> str:
    lines = [line.strip() for line in str(error).splitlines() if line.strip()] or ["no message"]
    # TorchScript puts the cause after a traceback of its own.
    line = lines[-1] if "TorchScript" in lines[0] else lines[0]
    if line.endswith(":") and len(lines) > 1:
        line += " " + lines[1]
    return shortened(line).rstrip(".") + "."


def shortened(text: str) -> str:
    """Between words, since half of a secret could no longer be recognised and left out."""
    return textwrap.shorten(text[:10_000], 400, placeholder=" ...", break_on_hyphens=False)


def is_verbose() -> bool:
    """It is kept in the environment, which workers inherit."""
    return os.environ.get(VERBOSE, "0") not in ("", "0")


def show_traceback_if_verbose() -> None:
    """Call it where an exception is turned into a sentence."""
    if is_verbose():
        traceback.print_exc()

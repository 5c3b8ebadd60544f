"""Checks option values, the same way for the command line and for Python."""

import difflib
import numbers
import re
import shlex
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from effprobe.errors import UsageError

MAX_SEED = 2**32 - 1

_SECONDS = {"ms": 1e-3, "s": 1.0, "m": 60.0, "min": 60.0, "h": 3600.0}


def choices(option: str, given: object, allowed: Sequence[str] | None = None) -> list[str]:
    """One word or several, in lower case and without repeats."""
    words = list(dict.fromkeys(str(word).strip().lower() for word in listed(given)))
    for word in words:
        if allowed is not None and word not in allowed:
            hint = suggestion(word, allowed)
            raise UsageError(f"{option} takes {', '.join(allowed)}, not {word!r}.{hint}")
    return words


def suggestion(word: str, known: Iterable[str], *, cutoff: float = 0.5, prefix: str = "") -> str:
    """A sentence to follow an error's, naming the nearest known word. Empty if none is near."""
    nearest = difflib.get_close_matches(word, list(known), n=1, cutoff=cutoff)
    return f" Did you mean {prefix}{nearest[0]}?" if nearest else ""


def whole_number(option: str, given: object, lowest: int, highest: int) -> int:
    if not isinstance(given, numbers.Integral) or not lowest <= int(given) <= highest:
        raise UsageError(
            f"{option} takes a whole number from {lowest} to {highest}, not {given!r}."
        )
    return int(given)


def whole_numbers(option: str, given: object, lowest: int, highest: int) -> list[int]:
    """One number or several, without repeats."""
    return list(dict.fromkeys(whole_number(option, n, lowest, highest) for n in listed(given)))


def seconds(option: str, given: object) -> float:
    """A duration such as `90s` or `5 min`. A bare number is refused: its unit would be a guess."""
    match = re.fullmatch(r"([0-9]*\.?[0-9]+)\s*([a-z]+)", str(given).strip().lower())
    if not match or match[2] not in _SECONDS or not float(match[1]):
        raise UsageError(f"{option} takes a time with its unit, as in 90s or 5min, not {given!r}.")
    return float(match[1]) * _SECONDS[match[2]]


def command_line(words: Sequence[str], options: Mapping[str, object]) -> str:
    """The command that repeats a run. An option that is None, False or empty is left out."""
    line = ["effprobe", *words]
    for name, value in options.items():
        flag = "--" + name.replace("_", "-")
        if isinstance(value, bool):
            line += [flag] * value
        else:
            line += [word for each in listed(value) for word in (flag, str(each))]
    return shlex.join(line)


def listed(given: object) -> list[Any]:
    if given is None:
        return []
    return list(given) if isinstance(given, Iterable) and not isinstance(given, str) else [given]

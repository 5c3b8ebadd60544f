"""Checks option values, the same way for the command line and for Python."""

import difflib
import math
import numbers
import re
import shlex
import unicodedata
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from effprobe.errors import UsageError

MAX_SEED = 2**32 - 1

_SECONDS = {
    **{"us": 1e-6, "\N{GREEK SMALL LETTER MU}s": 1e-6, "ms": 1e-3},
    **{"s": 1.0, "sec": 1.0, "m": 60.0, "min": 60.0, "h": 3600.0},
}
_COUNTS = {"": 1.0, "k": 1e3, "m": 1e6, "g": 1e9, "b": 1e9, "t": 1e12}
_BYTES = {
    **{f"{prefix}b": 1000.0**power for power, prefix in enumerate(["", *"kmgt"])},
    **{f"{prefix}ib": 1024.0**power for power, prefix in enumerate("kmgt", start=1)},
}
_RATES = {f"{prefix}/s": size for prefix, size in _COUNTS.items()}
# A comma counts only between thousands: 1,5M could as well be a decimal one.
_NUMBER = r"[1-9][0-9]{0,2}(?:,[0-9]{3})+(?= *$)|[0-9][0-9_]*\.?[0-9]*|\.[0-9]+"
_QUANTITY = re.compile(rf"((?:{_NUMBER})(?:e[-+]?[0-9]+)?) *(.*)")


def choices(option: str, given: object, allowed: Sequence[str] | None = None) -> list[str]:
    """One word or several, in lower case and without repeats."""
    typed = (unicodedata.normalize("NFKC", str(word)) for word in listed(given))
    words = list(dict.fromkeys(word.strip().lower().rstrip(".") for word in typed))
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


def number(option: str, given: object, lowest: float, highest: float) -> float:
    if not isinstance(given, numbers.Real) or not lowest <= float(given) <= highest:
        raise UsageError(f"{option} takes a number from {lowest:g} to {highest:g}, not {given!r}.")
    return float(given)


def quantity(option: str, given: object, units: Mapping[str, float], example: str) -> float:
    """A positive number with one of the units. Without one, it is refused unless "" is a unit."""
    match = _QUANTITY.fullmatch(unicodedata.normalize("NFKC", str(given)).strip().casefold())
    value = float(re.sub("[,_]", "", match[1])) * units.get(match[2], 0) if match else 0
    if not 0 < value < math.inf:
        raise UsageError(f"{option} takes {example}, not {given!r}.")
    return float(f"{value:.12g}")  # 4.1M is 4,100,000, and not a hair under


def seconds(option: str, given: object) -> float:
    return quantity(option, given, _SECONDS, "a time with its unit, as in 5ms, 90s or 5min")


def amount(option: str, given: object) -> float:
    return quantity(option, given, _COUNTS, "a count, as in 400K, 1.5M or 2G")


def byte_size(option: str, given: object) -> float:
    return quantity(option, given, _BYTES, "a size with its unit, as in 200MB or 1.5GiB")


def rate(option: str, given: object) -> float:
    return quantity(option, given, _RATES, "items per second, as in 500/s or 2k/s")


def share(option: str, given: object) -> float:
    return quantity(option, given, {"%": 0.01}, "a percentage, as in 5%")


def time_or_share(option: str, given: object) -> tuple[float, bool]:
    """Milliseconds or a multiple of another time, and whether it is the multiple."""
    relative = str(given).strip().lower().endswith(("x", "%"))
    units = {"x": 1.0, "%": 0.01} if relative else {k: 1e3 * x for k, x in _SECONDS.items()}
    return quantity(option, given, units, "a time or a share, as in 5ms or 0.7x"), relative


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

"""What the heading and the cells of a column of scores mean."""

import re
from collections.abc import Iterable

_LOWER = (
    r"[a-z]*err(?:or)?s?|[a-z]*loss(?:es)?|perplexity|ppl|nll|bp[bc]|[wce]er|r?mse|mae|s?mape|fid"
    r"|lpips|entropy|bits per [a-z]+|drop|degradation|misclassifi[a-z]+"
)
_HIGHER = r"(?:val|test)?acc(?:uracy|uracies)?|f1|au(?:ro|pr)?c|m?iou|bleu|precision|recall|m?ap"
_MEASURE = re.compile(rf"(?<![a-z])(?:(?P<lower>{_LOWER})|{_HIGHER})(?![a-z])")
_STATED = re.compile(
    r"(?P<lower>(lower|smaller|less)\W+(is )?better|\N{DOWNWARDS ARROW})"
    r"|(higher|larger|more)\W+(is )?better|\N{UPWARDS ARROW}"
)
_COSTS = re.compile(r"\b(latency|time|ms|fps|throughput|param(eter)?s|[mg]?flops|size|memory)\b")
_OTHER_SCORES = re.compile(r"top.?[15]|score")
_UNBOUNDED = re.compile(r"loss|entropy|bits|perplexity|ppl|nll|mse|mae|fid")
# What follows these only qualifies the measure, as in "accuracy with focal loss".
_QUALIFIER = re.compile(r"[(\[,]|\b(?:with|without|at|on|after|under|for|of|from|using)\b")

_GROUPED = r"[1-9][0-9]{0,2}(?:MARK[0-9]{3})+"
_SPACES = r"['\s\N{RIGHT SINGLE QUOTATION MARK}]"
_PLAIN = re.compile(r"[-+]?(?:[0-9]+\.?[0-9]*|\.[0-9]+)(?:e[-+]?[0-9]{1,2})?", re.IGNORECASE)
_EITHER_WAY = re.compile(r"[-+]?[1-9][0-9]{0,2}[.,][0-9]{3}")


def names_a_score(heading: str) -> bool:
    words = _words(heading)
    return bool(_MEASURE.search(words) or _OTHER_SCORES.search(words))


def names_a_cost(heading: str) -> bool:
    return bool(_COSTS.search(_words(heading))) and not names_a_score(heading)


def lower_is_better(heading: str) -> bool:
    """The last measure decides, as in "accuracy drop" and "error-corrected accuracy"."""
    if stated := _STATED.search(_words(heading)):
        return bool(stated["lower"])
    for part in _QUALIFIER.split(_words(heading)):
        if found := list(_MEASURE.finditer(part)):
            return bool(found[-1]["lower"])
    return False


def may_be_a_share(heading: str) -> bool:
    return not _UNBOUNDED.search(_words(heading))


def is_at_most_100(heading: str) -> bool:
    return "%" in heading or (may_be_a_share(heading) and bool(_MEASURE.search(_words(heading))))


def number(cell: str, decimal_mark: str) -> float | None:
    """None if the cell is no number with that mark. The other mark may group thousands."""
    digits = _bare(cell)
    whole, mark, rest = digits.partition(decimal_mark)
    grouping = "[,]" if decimal_mark == "." else "[.]"
    for separator in (grouping, _SPACES):
        if re.fullmatch("[-+]?" + _GROUPED.replace("MARK", separator), whole):
            whole = re.sub(separator, "", whole)
    if "." in whole:
        return None
    plain = f"{whole}.{rest}" if mark else whole
    return float(plain) if _PLAIN.fullmatch(plain) else None


def any_number(cell: str) -> float | None:
    with_point = number(cell, ".")
    return number(cell, ",") if with_point is None else with_point


def reads_either_way(cell: str) -> bool:
    """As 1,204 does."""
    return bool(_EITHER_WAY.fullmatch(_bare(cell)))


def decimal_marks(cells: Iterable[str]) -> set[str]:
    """Those that some cell cannot be read without."""
    marks = set()
    for cell in cells:
        fitting = [mark for mark in ".," if number(cell, mark) is not None]
        if len(fitting) == 1:
            marks.add(fitting[0])
    return marks


def _bare(cell: str) -> str:
    mean = cell.partition("\N{PLUS-MINUS SIGN}")[0].strip()
    return mean.removeprefix("'").removesuffix("%").strip().replace("\N{MINUS SIGN}", "-")


def _words(heading: str) -> str:
    spaced = re.sub(r"(?<=[a-z]{2})(?=[A-Z])", " ", heading)
    return spaced.replace("_", " ").lower()

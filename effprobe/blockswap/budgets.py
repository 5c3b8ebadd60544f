"""From the budgets that a user gives to the limits that sampling keeps under."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace

from effprobe.blockswap.sampling import Limit
from effprobe.blockswap.space import COUNTS, PAPER_POOL, SMALLER_BLOCKS, Additive, Space, spelt
from effprobe.errors import UsageError
from effprobe.models.lone_block import LoneBlock
from effprobe.options import amount, byte_size, time_or_share
from effprobe.report.tables import milliseconds
from effprobe.report.text import in_bytes
from effprobe.results.search import Ceilings

_WORDS: dict[str, tuple[str, Callable[[int], str]]] = {
    "params": ("--max-params", "{:,} parameters".format),
    "madds": ("--max-flops", "{:,} FLOPs".format),
    "memory_bytes": ("--max-memory-access", in_bytes),
}

# Predictions and intervals are each good to about 2%, and a winner's whole interval must fit.
_LATENCY_HEADROOM = 0.03
_LATENCY_BAND = 0.06


def parse_ceilings(params: object, flops: object, access: object, latency: object) -> Ceilings:
    found = {
        "params": None if params is None else amount("--max-params", params),
        "madds": None if flops is None else amount("--max-flops", flops),
        "memory_bytes": None if access is None else byte_size("--max-memory-access", access),
    }
    if latency is not None:
        value, relative = time_or_share("--max-latency", latency)
        found["latency_ratio" if relative else "latency_ms"] = value
    return Ceilings.model_validate(found)


def count_limits(ceilings: Ceilings, counts: Mapping[str, Additive]) -> list[Limit]:
    return [Limit(counts[x], getattr(ceilings, x)) for x in COUNTS if getattr(ceilings, x)]


def within_reach(
    space: Space, ceilings: Ceilings, counts: Mapping[str, Additive], *, own_pool: bool
) -> tuple[Space, list[str]]:
    """Without a pool of the user's, the smaller blocks are kept only if the budgets need them."""
    choices = space.choices()
    for name in COUNTS:
        (option, shown), (least, most) = _WORDS[name], counts[name].span(choices)
        if (getattr(ceilings, name) or least) < least:
            raise UsageError(
                f"{option} is out of reach: with these blocks, {space.teacher.name} has from "
                f"{shown(round(least))} to {shown(round(most))}."
            )
    if own_pool:
        return space, []
    usual = replace(space, pool=PAPER_POOL)
    if all(x.figure.span(usual.choices())[0] <= x.ceiling for x in count_limits(ceilings, counts)):
        return usual, []
    return space, [
        f"The paper's {len(PAPER_POOL)} blocks cannot meet the budget, so the pool also has "
        f"{spelt(SMALLER_BLOCKS)} from its authors' code."
    ]


def latency_limit(
    ceilings: Ceilings,
    predicted: Additive,
    teacher_ms: float,
    choices: Sequence[Sequence[LoneBlock]],
) -> list[Limit]:
    """One limit on the latency over the teacher's, or none."""
    ratio = ceilings.latency_ratio or (ceilings.latency_ms or 0) / teacher_ms
    if not ratio:
        return []
    least, most = predicted.span(choices)
    if ratio < least:
        raise UsageError(
            f"--max-latency is out of reach: on this target, these blocks take from "
            f"{milliseconds(least * teacher_ms)} to {milliseconds(most * teacher_ms)}, which is "
            f"{least:.2f}x to {most:.2f}x the teacher's latency."
        )
    ceiling = max(ratio * (1 - _LATENCY_HEADROOM), min(ratio, least * (1 + _LATENCY_HEADROOM)))
    return [Limit(predicted, ceiling, _LATENCY_BAND)]


def binding(
    limits: Sequence[Limit], choices: Sequence[Sequence[LoneBlock]]
) -> tuple[list[Limit], list[str]]:
    """If every network fits, the largest stands in for the budget."""
    tops = [each.figure.span(choices)[1] for each in limits]
    if not limits or any(each.ceiling <= top for each, top in zip(limits, tops, strict=True)):
        return list(limits), []
    notice = "Every network of these blocks meets the budget, so the candidates are the largest."
    return [replace(x, ceiling=top) for x, top in zip(limits, tops, strict=True)], [notice]

"""What a decoder's cache inputs are when nobody has given them: those of its first step."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from effprobe.models.inputs import Input

CACHE_SWITCH = "use_cache_branch"
"""The input that tells a merged decoder whether to read its cache."""


def is_cache(spec: Input) -> bool:
    return (spec.name or "").lower().startswith("past")


def cache_sizes(stated: Sequence[Input], known: dict[str, int]) -> dict[str, int]:
    """The sizes that are still open: an empty cache, and a mask over it and the new tokens."""
    lengths = [x for each in filter(is_cache, stated) for x in _names(each) if "past" in x.lower()]
    if not lengths:
        return {}
    past = known.get(lengths[0], 0)
    found = dict.fromkeys(lengths, past)
    new = next((x.shape[1] for x in stated if not is_cache(x) and x.shape and x.shape[1:]), None)
    tokens = known.get(new) if isinstance(new, str) else new
    for name in (x for each in stated if each.role == "mask" for x in _names(each)):
        if tokens is not None and ("past" in name.lower() or "total" in name.lower()):
            found[name] = past + tokens
    return {name: size for name, size in found.items() if name not in known}


def with_switch_set(inputs: list[Input]) -> list[Input]:
    is_first_step = any(is_cache(each) and 0 in each.sizes for each in inputs)
    return [
        replace(each, values=np.full(each.sizes, not is_first_step))
        if each.name == CACHE_SWITCH and each.values is None
        else each
        for each in inputs
    ]


def _names(spec: Input) -> list[str]:
    return [size for size in spec.shape or () if isinstance(size, str)]

"""Formulas that users register for operators of their own."""

import numbers
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from effprobe.cost.formulas import Work
from effprobe.errors import UsageError, described


@dataclass(frozen=True)
class Call:
    """One call of an operator. A tensor appears as its shape, and anything else as it is."""

    inputs: list[Any]
    outputs: list[Any]
    attributes: dict[str, Any]


Formula = Callable[[Call], int]

FORMULAS: dict[str, Formula] = {}


def register_formula(operator: str, formula: Formula | None) -> None:
    """Give the multiply-adds of an operator, under the name that `uncounted` shows for it.

    None removes the formula again.
    """
    if not isinstance(operator, str) or not (formula is None or callable(formula)):
        raise UsageError('register_formula takes a name, such as "mylib::my_op", and a function.')
    if formula is None:
        FORMULAS.pop(operator, None)
    else:
        FORMULAS[operator] = formula


def apply_formula(operator: str, call: Call) -> Work:
    try:
        madds = FORMULAS[operator](call)
    except Exception as error:
        raise UsageError(f"The formula for {operator} raised {described(error)}") from error
    if not isinstance(madds, numbers.Integral) or madds < 0:
        raise UsageError(f"The formula for {operator} must give a whole number, not {madds!r}.")
    return Work("other", int(madds))

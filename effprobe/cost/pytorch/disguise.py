"""What a model sees of a tensor that has no values."""

from typing import Any, NoReturn

import torch
from torch import Tensor

CPU = torch.device("cpu")


class NeedsValues(BaseException):
    """Shapes alone do not say what happens next. A model's `except Exception` must not catch it."""


class Disguised(Tensor):
    """It says that it is on the CPU, so that the model takes the path that it would take there."""

    __slots__ = ()
    __torch_function__ = torch._C._disabled_torch_function_impl  # type: ignore[assignment]

    device = CPU
    is_cpu = True

    def _has_no_values(self, *_: object, **__: object) -> NoReturn:
        raise NeedsValues

    tolist = numpy = data_ptr = __array__ = __dlpack__ = _has_no_values


def disguised(result: Any, args: Any = ()) -> Any:
    """Leaves alone a result that is the operator's first argument: that may be the model's own."""
    if type(result) is Tensor:
        if result.is_meta and not (args and result is args[0]):
            result.__class__ = Disguised
    elif type(result) in (list, tuple):
        for each in result:
            disguised(each, args)
    return result

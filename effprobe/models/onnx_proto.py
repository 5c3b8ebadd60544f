"""ONNX's protobuf messages and element types, without the rest of the `onnx` package.

Importing that package can take three times as long as a whole count.
"""

import importlib.util
from importlib.machinery import PathFinder
from typing import TYPE_CHECKING, NamedTuple

if TYPE_CHECKING:
    from onnx import onnx_ml_pb2 as messages
else:
    _folders = importlib.util.find_spec("onnx").submodule_search_locations
    _spec = PathFinder.find_spec("onnx.onnx_ml_pb2", _folders)
    messages = importlib.util.module_from_spec(_spec)
    _spec.loader.exec_module(messages)

__all__ = ["CODES", "TYPES", "messages"]


class ElementType(NamedTuple):
    name: str
    """As NumPy or torch spells it."""
    bits: int


def _element_type(onnx_name: str) -> ElementType:
    name = {"float": "float32", "double": "float64"}.get(onnx_name, onnx_name)
    width = name.lstrip("abcdefghijklmnopqrstuvwxyz").partition("e")[0]
    return ElementType(name, int(width or 8))


CODES = {name.lower(): code for name, code in messages.TensorProto.DataType.items()}
"""By ONNX's own names, as ONNX Runtime prints them."""

TYPES = {code: _element_type(name) for name, code in CODES.items()}

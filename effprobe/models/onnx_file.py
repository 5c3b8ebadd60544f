"""Reads the graph of an ONNX file, and leaves its weights on disk."""

import math
import mmap
import re
import shutil
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from pathlib import Path, PurePath
from typing import Any

import numpy as np
from google.protobuf.message import DecodeError
from numpy.typing import NDArray

from effprobe.errors import UsageError
from effprobe.models.categories import categories_of
from effprobe.models.files import cut_short
from effprobe.models.inputs import Input
from effprobe.models.onnx_proto import TYPES, messages

_GRAPH = messages.ModelProto.DESCRIPTOR.fields_by_name["graph"].number
_INITIALIZER = messages.GraphProto.DESCRIPTOR.fields_by_name["initializer"].number
_RAW_DATA = messages.TensorProto.DESCRIPTOR.fields_by_name["raw_data"].number
_LEFT_ON_DISK_BYTES = 4096
_CLASSICAL = "ai.onnx.ml"
_CONTROL_FLOW = ("If", "Loop", "Scan")
_QUANTIZED = re.compile(r"[Qq]uantize|^QLinear|Integer")
_STORED_AS = {"float16": "fp16", "bfloat16": "bf16", "int8": "int8"}


@dataclass(frozen=True)
class OnnxFile:
    path: Path
    model: "messages.ModelProto"
    """Its large weights point into the file, as external data does."""

    @classmethod
    def read(cls, path: Path) -> "OnnxFile":
        with path.open("rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as data:
            try:
                model = _skim(data, path.name)
            except (DecodeError, IndexError):
                model = messages.ModelProto()
            starts_well = data[0] == 8  # the IR version, which every writer puts first
        if not model.graph.output or not model.opset_import:
            if starts_well:
                raise cut_short(path)
            raise UsageError(f"{path} is no ONNX or PyTorch model. Export the model to ONNX.")
        found = cls(path, model)
        found._check_external_data()
        return found

    @property
    def inputs(self) -> list[Input]:
        """Older files list their weights as inputs too."""
        weights = {each.name for each in self.model.graph.initializer}
        stated = [_stated(each) for each in self.model.graph.input if each.name not in weights]
        if not any(opset.domain == _CLASSICAL for opset in self.model.opset_import):
            return stated
        return [replace(each, categories=categories_of(each, self.model.graph)) for each in stated]

    @property
    def outputs(self) -> list[Input]:
        """As the file states them."""
        ports = self.model.graph.output
        return [_stated(x) if x.type.HasField("tensor_type") else Input(x.name) for x in ports]

    @property
    def opset(self) -> int:
        return max(
            (x.version for x in self.model.opset_import if x.domain in ("", "ai.onnx")), default=0
        )

    @property
    def precision(self) -> str | None:
        """What it is quantized to, or else that of most of its weights. None for fp32."""
        elements: Counter[str] = Counter()
        for tensor in self.stored_tensors():
            elements[TYPES[tensor.data_type].name] += math.prod(tensor.dims)
        blockwise = [x for x in self.nodes() if x.op_type in ("MatMulNBits", "MatMulBnb4")]
        if blockwise:
            stated = (x.i for node in blockwise for x in node.attribute if x.name == "bits")
            return f"int{min(stated, default=4)}"
        if elements["int4"] or elements["uint4"]:
            return "int4"
        if any(_QUANTIZED.search(node.op_type) for node in self.nodes()):
            wide = elements["int16"] + elements["uint16"] > elements["int8"] + elements["uint8"]
            return "int16" if wide else "int8"
        commonest = max(("float32", *_STORED_AS), key=lambda name: elements[name])
        return _STORED_AS.get(commonest)

    def nodes(self) -> Iterator["messages.NodeProto"]:
        """With those in branches, loops and functions."""
        yield from _nodes_below(self.model.graph.node)
        for function in self.model.functions:
            yield from _nodes_below(function.node)

    def stored_tensors(self) -> Iterator["messages.TensorProto"]:
        yield from self.model.graph.initializer
        for node in self.nodes():
            if node.op_type == "Constant":
                yield node.attribute[0].t
            elif node.op_type in _CONTROL_FLOW:
                yield from (x for graph in subgraphs(node) for x in graph.initializer)

    def content(self, tensor: "messages.TensorProto") -> Any:
        """Its bytes, however it is stored."""
        if tensor.data_location == tensor.EXTERNAL:
            location, offset, _ = _place(tensor)
            size = math.prod(tensor.dims) * TYPES[tensor.data_type].bits // 8
            return np.fromfile(self.path.parent / location, np.uint8, size, offset=offset)
        if tensor.raw_data:
            return tensor.raw_data
        unnamed = messages.TensorProto()
        unnamed.CopyFrom(tensor)
        unnamed.ClearField("name")
        return unnamed.SerializeToString()

    def copy_to(self, destination: Path) -> None:
        """With its weights beside the copy."""
        for file in self.files:
            copy = destination.parent / file.relative_to(self.path.parent)
            copy.parent.mkdir(parents=True, exist_ok=True)
            shutil.copyfile(file, destination if file == self.path else copy)

    @property
    def mostly_convs(self) -> bool:
        """Convs in branches do not count: static quantization cannot reach them."""
        convs = sum(node.op_type == "Conv" for node in self.model.graph.node)
        return convs > sum(node.op_type in ("MatMul", "Gemm", "LSTM") for node in self.nodes())

    def array(self, tensor: "messages.TensorProto") -> NDArray[Any]:
        """Raises TypeError for an element type that NumPy lacks."""
        name, shape = TYPES[tensor.data_type].name, tuple(tensor.dims)
        if name == "string":
            return np.array([x.decode() for x in tensor.string_data], object).reshape(shape)
        dtype = np.dtype(name)
        if tensor.data_location == tensor.EXTERNAL:
            location, offset, _ = _place(tensor)
            count = int(np.prod(shape))
            values = np.fromfile(self.path.parent / location, dtype, count, offset=offset)
        elif tensor.raw_data:
            values = np.frombuffer(tensor.raw_data, dtype)
        elif name == "float16":
            values = np.array(tensor.int32_data, np.uint16).view(dtype)
        else:
            fields = (tensor.float_data, tensor.int64_data, tensor.int32_data, tensor.double_data)
            values = np.array(next(filter(None, fields), tensor.uint64_data), dtype)
        if values.size != np.prod(shape):
            raise cut_short(self.path)
        return values.reshape(shape)

    @property
    def files(self) -> list[Path]:
        """Itself, and those that hold its weights."""
        return list(dict.fromkeys([self.path, *(self.path.parent / x for x in self._data_ends())]))

    def _data_ends(self) -> dict[str, int]:
        ends: dict[str, int] = {}
        for tensor in self.stored_tensors():
            if tensor.data_location == tensor.EXTERNAL:
                location, offset, length = _place(tensor)
                ends[location] = max(ends.get(location, 0), offset + length)
        return ends

    def _check_external_data(self) -> None:
        for location, end in self._data_ends().items():
            if PurePath(location).is_absolute() or ".." in PurePath(location).parts:
                raise UsageError(
                    f"{self.path} keeps weights outside its folder, in {location}. "
                    "Save it again with its data beside it."
                )
            data = self.path.parent / location
            if not data.is_file():
                raise UsageError(
                    f"{self.path} keeps its weights in {location}, which is missing. "
                    "Put that file beside it."
                )
            if data.stat().st_size < end:
                raise cut_short(data)


def subgraphs(node: "messages.NodeProto") -> list["messages.GraphProto"]:
    return [each.g for each in node.attribute if each.type == each.GRAPH]


def _nodes_below(nodes: Iterable["messages.NodeProto"]) -> Iterator["messages.NodeProto"]:
    for node in nodes:
        yield node
        if node.op_type in _CONTROL_FLOW:
            for subgraph in subgraphs(node):
                yield from _nodes_below(subgraph.node)


def _place(tensor: "messages.TensorProto") -> tuple[str, int, int]:
    place = {entry.key: entry.value for entry in tensor.external_data}
    return place.get("location", ""), int(place.get("offset", 0)), int(place.get("length", 0))


def _stated(value: "messages.ValueInfoProto") -> Input:
    if not value.type.HasField("tensor_type"):
        raise UsageError(f"The input {value.name} is no tensor. Export the model with tensors.")
    tensor = value.type.tensor_type
    shape = tuple(
        dim.dim_value
        if dim.HasField("dim_value") and dim.dim_value >= 0
        else dim.dim_param.strip("?") or f"{value.name}_{axis}"
        for axis, dim in enumerate(tensor.shape.dim)
    )
    dtype = TYPES[tensor.elem_type].name
    return Input(value.name, shape if tensor.HasField("shape") else None, dtype, fixed=True)


def _skim(data: mmap.mmap, own_name: str) -> "messages.ModelProto":
    """Protobuf would copy every weight twice, so the large ones are stepped over."""
    model = messages.ModelProto()
    for graph in _merge_around(model, _GRAPH, data, range(len(data)), least=0):
        for span in _merge_around(model.graph, _INITIALIZER, data, graph, _LEFT_ON_DISK_BYTES):
            tensor = model.graph.initializer.add()
            # Only after all of it is merged: a later field may say that the data is in the file.
            for raw in list(_merge_around(tensor, _RAW_DATA, data, span, least=0)):
                tensor.data_location = tensor.EXTERNAL
                tensor.ClearField("external_data")
                tensor.external_data.add(key="location", value=own_name)
                tensor.external_data.add(key="offset", value=str(raw.start))
    return model


def _merge_around(
    message: Any, number: int, data: mmap.mmap, span: range, least: int
) -> Iterator[range]:
    """Parse a span into the message, but yield the contents of one field where they are long."""
    merged = position = span.start
    while position < span.stop:
        key, start = _varint(data, position)
        wire_type = key & 7
        if wire_type in (0, 2):
            length, start = _varint(data, start)
            end = start + length * (wire_type == 2)
        elif wire_type in (1, 5):
            end = start + (8 if wire_type == 1 else 4)
        if wire_type not in (0, 1, 2, 5) or key < 8 or end > span.stop:
            raise DecodeError
        if key == number << 3 | 2 and end - start >= least:
            message.MergeFromString(data[merged:position])
            yield range(start, end)
            merged = end
        position = end
    message.MergeFromString(data[merged : span.stop])


def _varint(data: mmap.mmap, position: int) -> tuple[int, int]:
    value = 0
    for shift in range(0, 70, 7):
        byte = data[position]
        position += 1
        value |= (byte & 127) << shift
        if byte < 128:
            return value, position
    raise DecodeError

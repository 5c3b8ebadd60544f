"""A model's inputs: how users write them, and valid values for them."""

import functools
import itertools
import math
import os
import re
import zipfile
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

from effprobe.errors import UsageError
from effprobe.models.memory import require_memory
from effprobe.options import choices

BATCH = "batch"

Role = Literal["mask", "segment", "position", "length"]
_ROLES: dict[str, Role] = {
    "mask": "mask",
    "type": "segment",
    "segment": "segment",
    "position": "position",
    "len": "length",
}

USUAL_SAMPLE_RATE = 16_000
_SAMPLE_RATE = re.compile(r"sr|sampl(e|ing)_?rate", re.IGNORECASE)
_WORDS = ("one", "two", "three", "four")
_LARGEST_SIDE = 4096

# Drawing a whole batch takes longer than timing it, so inputs repeat a run of random values. The
# length is prime, so that no two channels or images line up.
_PATTERN_LENGTH = 65_521

_DTYPES = [
    *("float32", "float16", "bfloat16", "float64"),
    *("int64", "int32", "int16", "int8", "uint8", "bool"),
]
_ALIASES = {
    "float": "float32",
    "fp32": "float32",
    "half": "float16",
    "fp16": "float16",
    "bf16": "bfloat16",
    "double": "float64",
    "fp64": "float64",
    "long": "int64",
    "int": "int64",
}


@dataclass(frozen=True)
class Input:
    """One tensor. Until the inputs are settled, a size may be a name and any field unknown."""

    name: str | None = None
    shape: tuple[Any, ...] | None = None
    dtype: str | None = None
    values: Any = field(default=None, compare=False)
    """The user's own array or tensor."""
    fixed: bool = False
    """The model takes no other shape."""
    vocabulary: int | None = None
    """Generated ids stay below it."""
    last_id: int | None = None
    """What generated sequences end with."""
    example: bool = False
    """Its values come from the model's own code, and may stand for no more than the shape."""
    varying: tuple[int, ...] = ()
    """The axes whose size differs between samples."""
    categories: tuple[tuple[Any, ...], ...] = ()
    """The values that the model knows, for each column."""

    @property
    def sizes(self) -> tuple[int, ...]:
        assert self.shape is not None
        return self.shape

    @property
    def integral(self) -> bool:
        return (self.dtype or "").startswith(("int", "uint", "bool"))

    @property
    def is_text(self) -> bool:
        return self.dtype == "string"

    @property
    def is_sample_rate(self) -> bool:
        return self.integral and bool(_SAMPLE_RATE.fullmatch(self.name or ""))

    @property
    def role(self) -> Role | None:
        """What an integer input holds, if its name says that this is no data."""
        name = (self.name or "").lower()
        fitting = (role for word, role in _ROLES.items() if word in name)
        return next(fitting, None) if self.integral else None

    @property
    def nbytes(self) -> int:
        bits = re.search(r"[0-9]+", self.dtype or "float32")
        return math.prod(self.sizes) * (int(bits[0]) if bits else 8) // 8

    @property
    def dims(self) -> str:
        return "SHAPE" if self.shape is None else "x".join(map(str, self.shape)) or "scalar"

    @property
    def spelling(self) -> str:
        """As `--input` takes it, without the type."""
        return f"{self.name}={self.dims}" if self.name else self.dims

    def __str__(self) -> str:
        return f"{self.spelling}:{self.dtype}"


def is_description(inputs: object) -> bool:
    """Whether it tells of inputs by text, files or shapes, rather than being the arguments."""
    if isinstance(inputs, Mapping):
        return bool(inputs) and all(map(is_description, inputs.values()))
    if isinstance(inputs, list | tuple):
        return bool(inputs) and (_is_shape(inputs) or all(map(is_description, inputs)))
    return isinstance(inputs, str | os.PathLike | Input)


def given_inputs(inputs: object, name: str | None = None) -> list[Input]:
    """Text, shapes or arrays: one, a sequence of them, or a mapping from names."""
    if inputs is None:
        return []
    if isinstance(inputs, Mapping):
        return [each for key, value in inputs.items() for each in given_inputs(value, key)]
    if isinstance(inputs, str | os.PathLike):
        return parse_input(f"{name}={inputs}" if name else str(inputs))
    if isinstance(inputs, list | tuple):
        if _is_shape(inputs):
            return given_inputs("x".join(map(str, inputs)), name)
        return [each for value in inputs for each in given_inputs(value, name)]
    if isinstance(inputs, Input):
        return [inputs]
    if not hasattr(inputs, "shape"):
        raise UsageError(f"An input is an array, a shape or text, not {type(inputs).__name__}.")
    return [holding(inputs, name)]


def _is_shape(sizes: Sequence[object]) -> bool:
    return bool(sizes) and all(isinstance(x, int | np.integer) for x in sizes)


def parse_input(text: str) -> list[Input]:
    """`[NAME=]1x128[:int64]`, `[NAME=]FILE.npy` or `FILE.npz`."""
    text = text.strip()
    if text.lower().endswith(".npz"):
        return _read(Path(text).expanduser(), None)
    name, _, rest = (part.strip() for part in text.rpartition("="))
    if text.lower().endswith(".npy"):
        whole = Path(text).expanduser()
        return _read(whole, None) if whole.exists() else _read(Path(rest).expanduser(), name)
    sizes, _, dtype = rest.lower().partition(":")
    sizes = sizes.strip("()[], ")
    words = [] if sizes == "scalar" else re.split(r"\s*[x\N{MULTIPLICATION SIGN},*]\s*|\s+", sizes)
    # A size of 0 has its use, for a cache that is still empty, and such an input has a name.
    if not all(re.fullmatch(r"[0-9]{1,18}", word) and (name or int(word)) for word in words):
        raise UsageError(
            f"--input takes 1x3x224x224, NAME=1x128:int64 or an .npz file, not {text!r}."
        )
    dtype = dtype.strip().removeprefix("torch.")
    known = choices("A type in --input", _ALIASES.get(dtype, dtype), _DTYPES)[0] if dtype else None
    return [Input(name or None, tuple(map(int, words)), known)]


def holding(values: Any, name: str | None = None) -> Input:
    """The input that an array or a tensor is."""
    return Input(name, tuple(values.shape), str(values.dtype).removeprefix("torch."), values)


@functools.lru_cache(maxsize=16)
def input_pattern(seed: int) -> NDArray[np.float32]:
    """The values that every backend repeats to fill an input."""
    return np.random.default_rng(seed).standard_normal(_PATTERN_LENGTH, dtype=np.float32)


def arrays(inputs: list[Input], seed: int) -> list[NDArray[Any]]:
    """Each has a seed of its own, or two inputs of one shape could be swapped unseen."""
    return [array(each, seed + n, sequence_length(inputs)) for n, each in enumerate(inputs)]


def array(spec: Input, seed: int, length: int) -> NDArray[Any]:
    """The user's own values, repeated to fill another batch, or else generated ones."""
    values = spec.values
    if values is None or getattr(values, "is_meta", False):
        return generated(spec, seed, length)
    if hasattr(values, "detach"):
        values = (values.float() if values.is_floating_point() else values).detach().cpu().numpy()
    return np.resize(values, spec.sizes)


def generated(spec: Input, seed: int, length: int) -> NDArray[Any]:
    """Values that a model accepts. An integer input's name says what it holds.

    `length` is that of the sequence in the first input. Floats come as float32.
    """
    if spec.is_text or spec.categories:
        return _drawn_categories(spec, seed)
    if not spec.integral:
        return np.resize(input_pattern(seed), spec.sizes)
    values: Any
    if spec.is_sample_rate:
        values = USUAL_SAMPLE_RATE
    elif spec.dtype == "bool" or spec.role == "mask":
        # torch's padding masks mark what to ignore.
        values = "padding_mask" not in (spec.name or "").lower()
    elif spec.role == "segment":
        values = 0
    elif spec.role == "position" and spec.sizes:
        values = np.arange(spec.sizes[-1])
    elif spec.role == "length":
        values = length
    else:
        # Bytes are pixels. Of other integers with no table to look up, only 0 and 1 are safe.
        limit = spec.vocabulary or (256 if spec.dtype in ("uint8", "int8") else 2)
        values = np.random.default_rng(seed).integers(limit, size=spec.sizes[-2:] or None)
        if spec.last_id is not None and spec.sizes[-1:] > (1,):
            values[..., -1:] = spec.last_id
    return np.broadcast_to(values, spec.sizes).astype(spec.dtype, order="C")


def _drawn_categories(spec: Input, seed: int) -> NDArray[Any]:
    rng, count = np.random.default_rng(seed), math.prod(spec.sizes)
    columns = itertools.cycle(spec.categories or [_WORDS])
    drawn = [own[rng.integers(len(own))] for own in itertools.islice(columns, count)]
    return np.array(drawn, str if spec.is_text else spec.dtype).reshape(spec.sizes)


def image_side(inputs: Sequence[Input]) -> int:
    shape = inputs[0].sizes if len(inputs) == 1 else ()
    if len(shape) != 4 or shape[1] != 3 or shape[2] != shape[3] or shape[2] > _LARGEST_SIDE:
        found = " and ".join(each.dims for each in inputs)
        raise UsageError(
            f"The input must be a square image in 3 channels of up to {_LARGEST_SIDE} pixels, "
            f"as in --input 1x3x64x64, not {found}."
        )
    return shape[2]


def sequence_length(inputs: list[Input]) -> int:
    """The first input's second size, as in batch x tokens."""
    return inputs[0].sizes[1] if inputs and len(inputs[0].sizes) > 1 else 1


def _read(path: Path, name: str | None) -> list[Input]:
    try:
        loaded = np.load(path, mmap_mode="r")
        if isinstance(loaded, np.ndarray):
            return [holding(loaded, name or None)]
        with loaded:
            require_memory(sum(each.file_size for each in loaded.zip.infolist()), path.name)
            # numpy.savez calls the arrays that it is given by position arr_0, arr_1 ...
            names = {key: None if re.fullmatch(r"arr_[0-9]+", key) else key for key in loaded}
            return [holding(loaded[key], name) for key, name in names.items()]
    except OSError as error:
        raise UsageError(f"Cannot read {path}: {error.strerror or error}.") from None
    except (ValueError, EOFError, AttributeError, MemoryError, zipfile.BadZipFile):
        raise UsageError(
            f"{path} is damaged, or holds Python objects. Write it with numpy.savez, and give "
            "words as array.astype(str)."
        ) from None

"""Turns a raw sample into arrays, in the model's own way or with the user's function."""

import json
import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from effprobe.data.fitting import Signature
from effprobe.data.images import Split, as_tested
from effprobe.data.raw import Audio, Kind
from effprobe.errors import UsageError, first_line
from effprobe.models.user_code import FUNCTION, UserCode, user_function

PLAIN_PIXELS = "plain pixels"
"""For random weights, which expect nothing in particular."""
AS_IT_IS = "as it is"
"""For a model that takes strings."""
PADDING_MASK = "padding mask"
"""The key of a mask that marks padding, but is not meant for the model."""

_FILES = ("tokenizer.json", "tokenizer_config.json", "preprocessor_config.json", "vocab.txt")
_OTHER_FILES = ("config.json", "processor_config.json", "vocab.json", "merges.txt")
# Tokenizers with no limit state 1e30.
_LONGEST_LIMIT = 10**7


@dataclass(frozen=True)
class Preprocessor:
    apply: Callable[[Any], Mapping[str, Any]]
    classes: Mapping[str, int] = field(default_factory=dict)
    """The model's own index for each name of a class."""


def folder_beside(model_file: Path) -> Path | None:
    """That of its tokenizer or processor. Repositories keep their ONNX files one folder down."""
    folder = model_file.absolute().parent
    places = (folder, folder.parent) if folder.name.lower() == "onnx" else (folder,)
    return next((x for x in places if any((x / name).is_file() for name in _FILES)), None)


def files_beside(model_file: Path) -> list[Path]:
    folder = folder_beside(model_file)
    files = [folder / name for name in (*_FILES, *_OTHER_FILES)] if folder else []
    return [file for file in files if file.is_file()]


def preprocessor(reference: str, kind: Kind, signature: Signature, *, trust: bool) -> Preprocessor:
    if reference == AS_IT_IS:
        rank = len(signature.stated[0].shape or (1,))
        return Preprocessor(lambda text: {"arr_0": np.array(text, ndmin=rank)})
    zoo, _, name = reference.partition(":")
    zoo, path = zoo.lower(), Path(reference).expanduser()
    if zoo == "hf" or path.is_dir():
        return _from_hugging_face(name if zoo == "hf" else str(path), kind, signature, trust=trust)
    if zoo in ("timm", "torchvision") or reference == PLAIN_PIXELS or path.is_file():
        if kind != "images":
            raise UsageError(f"The samples are {kind}, and the model's preprocessing takes images.")
        if reference == PLAIN_PIXELS:
            return _plain_pixels(signature)
        return _from_checkpoint(path) if path.is_file() else _from_zoo(zoo, name)
    if FUNCTION.fullmatch(reference):
        return _from_function(reference)
    raise UsageError(
        f"--preprocess takes hf:NAME, timm:NAME, a folder or file.py:function, not {reference!r}."
    )


def _from_function(reference: str) -> Preprocessor:
    function = user_function("--preprocess", reference)
    code = UserCode(reference.rpartition(":")[0])

    def apply(sample: Any) -> Mapping[str, Any]:
        code.activate()
        made = function(sample.picture(0) if isinstance(sample, Split) else sample)
        if isinstance(made, Mapping):
            return made
        return {f"arr_{n}": x for n, x in enumerate(made if isinstance(made, tuple) else [made])}

    return Preprocessor(apply)


def _from_zoo(zoo: str, name: str) -> Preprocessor:
    from effprobe.models.sources.zoos import known_name, library

    home, name = library(zoo), known_name(zoo, name)
    if zoo == "torchvision":
        weights = home.models.get_model_weights(name).DEFAULT
        transform, names = weights.transforms(), weights.meta.get("categories", [])
    else:
        settings = home.models.get_pretrained_cfg(name).to_dict()
        transform = home.data.create_transform(**home.data.resolve_data_config(settings))
        subset = home.data.infer_imagenet_subset(settings)
        names = home.data.ImageNetInfo(subset).label_names() if subset else []
    classes = {label: index for index, label in enumerate(names)}
    return Preprocessor(lambda image: {"arr_0": transform(image.picture(0))}, classes)


def _from_checkpoint(path: Path) -> Preprocessor:
    from effprobe.models.checkpoint import Checkpoint

    checkpoint = Checkpoint.read(path)
    if checkpoint is None:
        raise UsageError(f"--preprocess takes a folder or file.py:function, and {path} is neither.")
    size, statistics = checkpoint.size, (checkpoint.mean, checkpoint.std)
    zoomed = checkpoint.tested_zoomed
    return Preprocessor(
        lambda image: {"arr_0": as_tested(image, size, statistics, zoomed=zoomed)},
        {label: index for index, label in enumerate(checkpoint.class_names)},
    )


def _plain_pixels(signature: Signature) -> Preprocessor:
    size, statistics = signature.stated[0].sizes[-1], ([0.5] * 3, [0.25] * 3)
    return Preprocessor(lambda image: {"arr_0": as_tested(image, size, statistics, zoomed=False)})


def _from_hugging_face(name: str, kind: Kind, signature: Signature, *, trust: bool) -> Preprocessor:
    if kind == "arrays":
        raise UsageError("Arrays go to the model as they are, or through a file.py:function.")
    source = str(Path(name).expanduser()) if Path(name).expanduser().is_dir() else name
    try:
        config = _settings(source, "config.json")
        if kind == "text":
            convert = _tokenizing(source, config, signature, trust=trust)
        elif kind == "images":
            convert = _processing_images(source, trust=trust)
        else:
            convert = _extracting_features(source, trust=trust)
    except UsageError:
        raise
    except Exception as error:
        raise UsageError(
            f"Cannot load the preprocessing of {name} for {kind}: {first_line(error)} "
            "Name another with --preprocess."
        ) from None
    start = config.get("decoder_start_token_id")
    needs_start = any(each.name == "decoder_input_ids" for each in signature.stated)
    first_step = {"decoder_input_ids": [[start]]} if needs_start and start is not None else {}
    classes = {label: int(index) for index, label in (config.get("id2label") or {}).items()}
    if len(classes) < 2:  # the placeholder of a model that has none
        classes = {}
    return Preprocessor(lambda sample: {**convert(sample), **first_step}, classes)


def _settings(source: str, file_name: str) -> dict[str, Any]:
    path: Path | None = Path(source, file_name)
    if not Path(source).is_dir():
        cached = _transformers().utils.cached_file(source, file_name)
        path = Path(cached) if cached else None
    return json.loads(path.read_bytes()) if path and path.is_file() else {}


def _tokenizing(
    source: str, config: Mapping[str, Any], signature: Signature, *, trust: bool
) -> Callable[[Any], Mapping[str, Any]]:
    from tokenizers import Tokenizer

    if (file := Path(source, "tokenizer.json")).is_file():  # transformers would import torch
        tokenizer = Tokenizer.from_file(str(file))
        longest = _settings(source, "tokenizer_config.json").get("model_max_length")
    else:
        loaded = _transformers().AutoTokenizer.from_pretrained(source, trust_remote_code=trust)
        tokenizer, longest = loaded.backend_tokenizer, loaded.model_max_length
        if tokenizer.get_vocab_size(with_added_tokens=False) <= len(loaded.all_special_tokens):
            raise ValueError("it has no tokenizer")
    limits = (longest, config.get("max_position_embeddings"), config.get("n_positions"))
    limit = min((int(x) for x in limits if x and 0 < x < _LONGEST_LIMIT), default=None)
    tokenizer.no_padding()
    tokenizer.no_truncation()
    first = next(iter(signature.stated), None)
    if first and first.fixed and first.shape and isinstance(first.shape[-1], int):
        limit = first.shape[-1]
        tokenizer.enable_padding(length=limit, pad_id=config.get("pad_token_id") or 0)
    if limit:
        tokenizer.enable_truncation(limit)
    # To other models, such as GPT-2, segment ids of zero are not the same as none.
    has_segments = (config.get("type_vocab_size") or 0) > 1

    def tokenize(text: str | tuple[str, str]) -> Mapping[str, Any]:
        encoded = tokenizer.encode(*text) if isinstance(text, tuple) else tokenizer.encode(text)
        arrays = {"input_ids": [encoded.ids], "attention_mask": [encoded.attention_mask]}
        if has_segments or any(each.role == "segment" for each in signature.stated):
            arrays["token_type_ids"] = [encoded.type_ids]
        return arrays

    return tokenize


def _processing_images(source: str, *, trust: bool) -> Callable[[Split], Mapping[str, Any]]:
    processor = _transformers().AutoImageProcessor.from_pretrained(source, trust_remote_code=trust)
    return lambda image: dict(processor(images=image.picture(0), return_tensors="pt"))


def _extracting_features(source: str, *, trust: bool) -> Callable[[Audio], Mapping[str, Any]]:
    from scipy.signal import resample_poly

    kind = _transformers().AutoFeatureExtractor
    extractor = kind.from_pretrained(source, trust_remote_code=trust)
    rate = extractor.sampling_rate

    def extract(audio: Audio) -> Mapping[str, Any]:
        common = math.gcd(rate, audio.rate)
        waveform = resample_poly(audio.waveform, rate // common, audio.rate // common)
        arrays = dict(
            extractor(
                np.asarray(waveform, np.float32),
                sampling_rate=rate,
                return_attention_mask=True,
                return_tensors="np",
            )
        )
        if "attention_mask" in arrays and not extractor.return_attention_mask:
            arrays[PADDING_MASK] = arrays.pop("attention_mask")
        return arrays

    return extract


def _transformers() -> Any:
    from effprobe.models.sources.zoos import library

    return library("transformers")

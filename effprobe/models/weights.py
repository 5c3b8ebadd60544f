"""Loads a state dict or a safetensors file into a module, without running code from the file."""

import pickle
import zipfile
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn

from effprobe.errors import UsageError, described
from effprobe.models.files import FileKind, cut_short, kind_of

# Where training scripts keep the weights in a checkpoint, and what wrappers put before their names.
_CHECKPOINT_KEYS = ("state_dict", "model_state_dict", "model", "net")
_WRAPPER_PREFIXES = ("module.", "_orig_mod.", "model.")


def safely_loaded(path: Path) -> Any:
    """What a pickle holds, or None if loading it could run code."""
    try:
        return torch.load(path, "cpu", weights_only=True, mmap=zipfile.is_zipfile(path))
    except pickle.UnpicklingError:
        return None
    except (RuntimeError, EOFError, ValueError, IndexError):
        raise cut_short(path) from None


def load_weights(module: nn.Module, path: Path, *, trust: bool, classes: int | None = None) -> bool:
    """With `classes`, a classifier for other ones is left out. Returns whether it was."""
    return load_state(module, _state_dict(_read(path, trust=trust), path), path, classes)


def load_state(
    module: nn.Module, state: Mapping[str, Any], path: Path, classes: int | None
) -> bool:
    """The same for weights in memory. `path` names them in messages."""
    if hasattr(module, "main_input_name"):
        _load_through_transformers(module, state, path)
        return False
    own = module.state_dict(keep_vars=True)
    for prefix in _WRAPPER_PREFIXES:
        if not own.keys() & state.keys():
            state = {name.removeprefix(prefix): value for name, value in state.items()}
    head = {
        name: mine
        for name, mine in own.items()
        if classes and name in state and mine.shape[:1] == (classes,) != state[name].shape[:1]
    }
    state = {**state, **head}
    for name, value in state.items():
        mine = own.get(name)
        if isinstance(mine, nn.Parameter) and not nn.parameter.is_lazy(mine):
            _check_shape(path, name, value.shape, mine.shape)
    try:
        missing, unexpected = module.load_state_dict(state, strict=False)
    except RuntimeError as error:
        raise _misfit(path, described(error)) from None
    # A file may hold a tied weight under one of its names only.
    loaded = {id(own[name]) for name in state.keys() & own.keys()}
    _check_names(path, [name for name in missing if id(own[name]) not in loaded], unexpected)
    return bool(head)


def _read(path: Path, *, trust: bool) -> Any:
    kind = kind_of(path)
    if kind is FileKind.SAFETENSORS:
        import safetensors.torch

        try:
            return safetensors.torch.load_file(path)
        except safetensors.SafetensorError:
            raise cut_short(path) from None
    if kind is not FileKind.PICKLE:
        raise UsageError(f"--weights takes a state dict or a safetensors file, and {path} is none.")
    if (loaded := safely_loaded(path)) is not None:
        return loaded
    if not trust:
        raise UsageError(
            f"{path} holds more than tensors, and loading it can run code. "
            "Add --trust if you trust the file."
        )
    try:
        return torch.load(path, "cpu", weights_only=False)
    except Exception as error:
        raise UsageError(f"Cannot load {path}: {described(error)}") from error


def _state_dict(loaded: Any, path: Path) -> Mapping[str, Any]:
    if isinstance(loaded, nn.Module):
        return loaded.state_dict()
    if isinstance(loaded, Mapping):
        for key in _CHECKPOINT_KEYS:
            if isinstance(loaded.get(key), Mapping | nn.Module):
                return _state_dict(loaded[key], path)
        if any(isinstance(value, Tensor) for value in loaded.values()):
            return loaded
    raise UsageError(f"{path} holds no state dict. Save one: torch.save(model.state_dict(), FILE)")


def _load_through_transformers(module: Any, state: Mapping[str, Any], path: Path) -> None:
    """It knows the prefixes and old names in its checkpoints. Other heads may be left over."""
    loaded, report = type(module).from_pretrained(
        None,
        config=module.config,
        state_dict=dict(state),
        ignore_mismatched_sizes=True,
        output_loading_info=True,
    )
    for name, theirs, ours in report["mismatched_keys"]:
        _check_shape(path, name, theirs, ours)
    _check_names(path, sorted(report["missing_keys"]), [])
    module.load_state_dict(loaded.state_dict())


def _check_shape(path: Path, name: str, theirs: torch.Size, ours: torch.Size) -> None:
    if theirs != ours:
        other_classes = theirs[1:] == ours[1:] and len(theirs) == 2
        hint = f" For {theirs[0]} classes, add --classes {theirs[0]}." if other_classes else ""
        raise _misfit(path, f"{name} is {list(theirs)} there and {list(ours)} in the model.{hint}")


def _check_names(path: Path, missing: list[str], unexpected: list[str]) -> None:
    if missing:
        raise _misfit(path, f"it lacks {len(missing)} of the weights, such as {missing[0]}.")
    if unexpected:
        raise _misfit(path, f"it has {len(unexpected)} more weights, such as {unexpected[0]}.")


def _misfit(path: Path, reason: str) -> UsageError:
    return UsageError(f"{path} does not fit the model: {reason} Check that they belong together.")

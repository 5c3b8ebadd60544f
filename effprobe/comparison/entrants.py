"""From the models and inputs that a user names to subjects that workers can build."""

import os
import pickle
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from effprobe.data.dataset import DataSource
from effprobe.errors import UsageError, described
from effprobe.models.inputs import Input, given_inputs, is_description
from effprobe.models.reference import OnnxModel, TorchModel, resolve, takes_word, weights_word
from effprobe.models.subject import Subject
from effprobe.options import listed
from effprobe.report.text import printable
from effprobe.results.privacy import anonymous, shareable_name, shareable_path
from effprobe.results.target import Target

MOST_MODELS = 1000

Source = TorchModel | OnnxModel


@dataclass(frozen=True)
class Field:
    """The models of a comparison, under names that differ."""

    sources: list[Source]
    references: list[str]
    """Each as a command would name it, without folders that lie outside the working one."""
    weights: list[Any]
    named: bool
    """The user chose names."""

    @classmethod
    def of(
        cls, models: Sequence[object], names: object, weights: object, folder: Path, **options: Any
    ) -> "Field":
        """A list, or a mapping from names, may stand for several models."""
        given: list[tuple[str | None, object]] = []
        for each in models:
            if isinstance(each, Mapping):
                given += [(str(name), model) for name, model in each.items()]
            else:
                given += [(None, x) for x in (each if isinstance(each, list | tuple) else [each])]
        if not 0 < len(given) <= MOST_MODELS:
            raise UsageError(f"compare takes from 1 to {MOST_MODELS} models, not {len(given)}.")
        chosen = _one_each("--name", names, len(given))
        files = _weights_of([model for _, model in given], weights)
        sources = []
        for number, (key, model) in enumerate(given):
            source = resolve(model, weights=files[number] or None, **options)
            name = printable(shareable_name(str(chosen[number] or key or source.name)))
            if isinstance(source, TorchModel) and source.live:
                source.build(seed=0)  # refuses what is no model
                source = resolve(_saved(model, name, folder / f"{number}.pt2"), trust=True)
            sources.append(replace(source, name=name))
        sources = _told_apart(sources, [model for _, model in given])
        references = [
            reference_to(model, x.name) for (_, model), x in zip(given, sources, strict=True)
        ]
        repeats = Counter(references)
        # Two files from outside the working folder must not read as one.
        references = [
            x.name if repeats[own] > 1 and x.name.endswith(f"/{own}") else own
            for own, x in zip(references, sources, strict=True)
        ]
        named = any(chosen) or any(key for key, _ in given)
        return cls(sources, references, files, named)

    @property
    def names(self) -> list[str]:
        return [source.name for source in self.sources]

    def subjects(
        self, inputs: object, folder: Path, data: object = None, preprocess: object = None
    ) -> list[Subject]:
        samples = self._data_source(data, preprocess)
        return [
            Subject(source.name, number, source, given, folder, samples)
            for number, given in enumerate(input_sizes(inputs))
            for source in self.sources
        ]

    def _data_source(self, data: object, preprocess: object) -> DataSource | None:
        if data is None:
            if preprocess is not None:
                raise UsageError("--preprocess needs samples. Add --data.")
            return None
        if not isinstance(data, str | os.PathLike) or not Path(data).expanduser().exists():
            raise UsageError(f"--data takes a file or a folder, and there is no {data!s:.200}.")
        return DataSource(
            Path(data).expanduser(),
            None if preprocess is None else str(preprocess).strip(),
            trust=any(getattr(source, "trust", False) for source in self.sources),
            lenders=tuple(self.sources),
        )

    def imports(self, targets: Sequence[Target]) -> tuple[set[str], set[str]]:
        """The backends and the libraries that workers will need."""
        models = [source for source in self.sources if isinstance(source, TorchModel)]
        needs_torch = bool(models) or any(target.on_cuda for target in targets)
        backends = {target.backend for target in targets} | ({"torch"} if needs_torch else set())
        return backends, {model.library for model in models if model.library}

    def as_options(self, inputs: object) -> dict[str, object]:
        return {
            "name": self.names if self.named else None,
            "weights": [(x and shareable_path(x)) or "" for x in self.weights] * any(self.weights),
            "input": _spelt(inputs),
        }


def reference_to(model: object, name: str) -> str:
    if not isinstance(model, str | os.PathLike):
        return f"<{name}>"  # a live module, which no command can name
    text = os.fspath(model).strip()
    if (
        text.startswith("hf:")
        and Path(text[3:].rpartition(":")[0] or text[3:]).expanduser().exists()
    ):
        return f"hf:./{shareable_path(text[3:], is_model=True).removeprefix('./')}"
    is_path = (
        text.startswith(("/", "~", ".", "\\")) or text[1:3] == ":\\" or Path(text[:200]).exists()
    )
    return printable(shareable_path(text, is_model=True) if is_path else shareable_name(text))


def data_options(options: Mapping[str, Any]) -> dict[str, object]:
    """As the command that repeats a run gives them."""
    given = {name: options.get(name) for name in ("data", "preprocess", "metric")}
    shown = {name: value and reference_to(value, "") for name, value in given.items()}
    return shown | {"data": given["data"] and printable(shareable_path(given["data"]))}


def _weights_of(models: Sequence[object], given: object) -> list[Any]:
    """One word serves every model that can take it."""
    word = weights_word(*listed(given)) if len(listed(given)) == 1 else None
    if word and any(takes_word(model, word) for model in models):
        return [word if takes_word(model, word) else None for model in models]
    return _one_each("--weights", given, len(models))


def _spelt(inputs: object) -> list[str]:
    if isinstance(inputs, str | os.PathLike):
        name, equals, rest = os.fspath(inputs).rpartition("=")
        return [Path(name).name + equals + shareable_path(rest)]
    if isinstance(inputs, list) and all(isinstance(each, str | os.PathLike) for each in inputs):
        return [word for each in inputs for word in _spelt(each)]
    if inputs is None or is_description(inputs):
        return [each.spelling for each in given_inputs(inputs)]
    return ["<inputs>"]


def input_sizes(inputs: object) -> list[object]:
    """The inputs of each size. An input that is given again with as many axes is another size."""
    if inputs is None or not is_description(inputs):
        return [inputs]
    choices: dict[object, list[Input]] = {}
    for each in given_inputs(inputs):
        alike = (len(each.sizes), each.integral) if each.values is None else len(choices)
        choices.setdefault(each.name or alike, []).append(each)
    sizes = max(map(len, choices.values()))
    if any(len(each) not in (1, sizes) for each in choices.values()):
        raise UsageError("Give each --input once, or once for each size.")
    return [[each[number % len(each)] for each in choices.values()] for number in range(sizes)]


def _one_each(option: str, given: object, models: int) -> list[Any]:
    values = listed(given)
    if values and len(values) != models:
        raise UsageError(
            f'Give {option} once for each of the {models} models, in their order, and "" for none.'
        )
    return values or [None] * models


def _saved(model: Any, name: str, path: Path) -> Path:
    """Workers get a copy, so the caller's own module is never touched."""
    import cloudpickle
    import torch

    try:
        if isinstance(model, torch.jit.ScriptModule):
            torch.jit.save(model, path)
        elif isinstance(model, torch.nn.Module):
            torch.save(
                model, path, pickle_module=cloudpickle, pickle_protocol=pickle.DEFAULT_PROTOCOL
            )
        else:
            torch.export.save(model, path)
    except (TypeError, RuntimeError, AttributeError, pickle.PicklingError) as error:
        raise UsageError(
            f"{name} cannot be sent to a worker: {described(error)} "
            "Name a factory instead, as in net.py:make."
        ) from error
    return path


def _told_apart(sources: list[Source], models: list[object]) -> list[Source]:
    """Files of one name get their folders, and whatever still repeats gets a number."""
    repeats = Counter(source.name for source in sources)
    paths = {os.fspath(x) for x in models if isinstance(x, str | os.PathLike)}
    files_called = Counter(Path(each).name for each in paths)
    seen: Counter[str] = Counter()
    renamed = []
    for source, model in zip(sources, models, strict=True):
        name = source.name
        if (
            repeats[name] > 1
            and files_called[name] > 1
            and (parent := Path(str(model)).parent.name)
        ):
            name = f"{printable(anonymous(parent))}/{name}"
        seen[name] += 1
        while seen[name] > 1:
            name = f"{name} ({seen[name]})"
            seen[name] += 1
        renamed.append(replace(source, name=name))
    return renamed

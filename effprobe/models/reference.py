"""Turns a MODEL, in any of its forms, into something that can be built or read."""

import functools
import os
import re
import warnings
from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING

from effprobe.errors import EffprobeError, UsageError, described
from effprobe.models.builtin import catalog
from effprobe.models.candidate import read_candidate
from effprobe.models.files import FileKind, file_named, kind_of
from effprobe.models.user_code import FUNCTION, UserCode
from effprobe.options import suggestion, whole_number

if TYPE_CHECKING:
    from effprobe.models.checkpoint import Checkpoint
    from effprobe.models.git import Checkout
    from effprobe.models.network import Network

PRETRAINED, RANDOM = "pretrained", "random"

_IMAGENET_CLASSES = 1000
_MOST_CLASSES = 10_000_000
_LIBRARIES = {"torchvision": "torchvision", "timm": "timm", "hf": "transformers"}
_FILE_SUFFIX = re.compile(r"\.(onnx|pt2?|pth|ts|jit|bin|ckpt|pkl|safetensors|json)$", re.IGNORECASE)


@dataclass(frozen=True)
class OnnxModel:
    name: str
    path: Path


@dataclass(frozen=True)
class TorchModel:
    name: str
    """Fit to be shared: it holds no folder."""
    make: Callable[[], "Network"]
    weights: Path | None = None
    trust: bool = False
    can_be_blank: bool = False
    """It can be built on the meta device, with no memory or time spent on weights."""
    recipe: str | None = None
    """If effprobe draws the weights: all that decides the network, besides the seed."""
    standard: str | None = None
    """The name of a built-in or torchvision network that has no other classes or weights."""
    library: str | None = None
    """What building it imports."""
    live: bool = False
    """It is the caller's own module."""
    architecture: catalog.Architecture | None = None
    """That of a built-in network."""
    pretrained: bool = False
    code: UserCode | None = None
    """That of a factory."""
    file: Path | None = None
    """That of a saved model."""
    preprocess: str | None = None
    """What turns raw samples into its inputs, as `--preprocess` would name it."""

    def build(self, seed: int, *, blank: bool = False) -> "Network":
        if self.live:
            return self.make()
        import torch

        from effprobe.models.weights import load_weights

        # What libraries say about their own deprecations is nothing that the user can act on.
        with torch.random.fork_rng(devices=[]), warnings.catch_warnings(action="ignore"):
            torch.default_generator.manual_seed(seed)
            if blank and self.can_be_blank and not self.weights:
                try:
                    with torch.device("meta"):
                        return self.make()
                except EffprobeError:
                    raise
                except Exception:
                    pass  # its constructor may read the values of tensors
            try:
                network = self.make()
            except EffprobeError:
                raise
            except Exception as error:
                raise UsageError(f"Cannot build {self.name}: {described(error)}") from error
            if self.weights:
                load_weights(network.module, self.weights, trust=self.trust)
        return network


def resolve(
    model: object,
    *,
    weights: str | os.PathLike[str] | None = None,
    classes: int | None = None,
    trust: bool = False,
    checkout: "Checkout | None" = None,
) -> TorchModel | OnnxModel:
    """Imports no runtime, and runs none of the user's code."""
    if isinstance(model, TorchModel | OnnxModel):
        return model
    pretrained = weights_word(weights) == PRETRAINED
    if weights_word(weights):
        if not takes_word(model, weights):
            kinds = "torchvision:, timm: and hf:" + ("" if pretrained else " and built-in")
            raise UsageError(f"--weights {weights} goes with {kinds} models only.")
        weights = None
    if pretrained and classes:
        raise UsageError("Published weights fix the classes. Add --weights random to --classes.")
    if not isinstance(model, str | os.PathLike):
        if weights or classes:
            raise UsageError("weights and classes go with a model's name, not with a live module.")
        return TorchModel(type(model).__name__, functools.partial(_live, model), live=True)
    text = os.fspath(model).strip()
    if classes is not None:
        classes = whole_number("--classes", classes, 1, _MOST_CLASSES)
    weights_path = None if weights is None else Path(weights).expanduser()
    torch_model = functools.partial(TorchModel, weights=weights_path, trust=trust)
    path = Path(text).expanduser()
    is_file = file_named(text) is not None
    zoo, colon, name = text.partition(":")
    zoo, name = zoo.lower(), name.strip()
    usual = not (weights or pretrained) and classes in (None, _IMAGENET_CLASSES)
    if not is_file and colon and zoo in _LIBRARIES:
        shown = _last_part(name) if name.startswith(("/", "~", ".")) or "\\" in name else name
        make = functools.partial(_from_zoo, zoo, name, classes, trust=trust, pretrained=pretrained)
        return torch_model(
            f"{zoo}:{shown}",
            make,
            can_be_blank=not (pretrained or name.startswith("quantized_")),
            pretrained=pretrained,
            preprocess=f"{zoo}:{name_and_class(name)[0]}",
            recipe=None if weights or pretrained else f"{zoo}:{name} {classes}",
            standard=name.lower() if zoo == "torchvision" and usual else None,
            library=_LIBRARIES[zoo],
        )
    if not is_file and (architecture := catalog.find(text)):
        shown = architecture.name if zoo not in catalog.NAMES else zoo
        standard = architecture.name if usual else None
        own = replace(architecture, classes=classes or architecture.classes)
        return replace(built_in(own, shown + colon + name, weights_path, trust), standard=standard)
    if not is_file and (match := FUNCTION.fullmatch(text)):
        from effprobe.models.sources.factory import from_factory

        code = UserCode(match[1], checkout)
        make = functools.partial(from_factory, code, match[2], classes)
        return torch_model(f"{_last_part(match[1])}:{match[2]}", make, code=code)
    if text.endswith(".py"):
        raise UsageError(f"Name the function that builds the model, as in {text}:make_model")
    if not text or not os.path.exists(path):  # noqa: PTH110
        raise _unknown(text, path)
    kind = kind_of(path)
    if kind is FileKind.CANDIDATE:
        own = read_candidate(path)
        return built_in(
            replace(own, classes=classes or own.classes), path.name, weights_path, trust
        )
    if classes or (weights and kind is FileKind.ONNX):
        option = "--classes" if classes else "--weights"
        raise UsageError(f"{path} is a finished model. Leave {option} out.")
    if kind is FileKind.ONNX:
        return OnnxModel(path.name, path)
    return torch_model(path.name, functools.partial(_from_file, path, kind, trust=trust), file=path)


def weights_word(weights: object) -> str | None:
    """`pretrained` or `random`, if that is what was given in place of a file."""
    word = str(weights).strip().lower()
    return word if word in (PRETRAINED, RANDOM) else None


def takes_word(model: object, weights: object) -> bool:
    """Whether a model is named in a way that leaves the choice of its weights open."""
    if not isinstance(model, str) or file_named(model):
        return False
    zoo, colon, _ = model.strip().partition(":")
    if colon and zoo.lower() in _LIBRARIES:
        return True
    return weights_word(weights) == RANDOM and catalog.find(model.strip()) is not None


def names_published_weights(model: object) -> bool:
    """As `hf:NAME` and `timm:NAME.TAG` do."""
    zoo, _, name = str(model).strip().lower().partition(":")
    return takes_word(model, PRETRAINED) and (zoo == "hf" or (zoo == "timm" and "." in name))


def name_and_class(text: str) -> tuple[str, str | None]:
    """What follows `hf:` may end in `:ClassName`."""
    match = re.fullmatch(r"(.+):(\w+)", text)
    return (match[1], match[2]) if match else (text, None)


def built_in(
    architecture: catalog.Architecture, name: str, weights: Path | None = None, trust: bool = False
) -> TorchModel:
    make = functools.partial(_built_in, architecture)
    recipe = None if weights else str(architecture)
    return TorchModel(name, make, weights, trust, recipe=recipe, architecture=architecture)


def _live(model: object) -> "Network":
    from effprobe.models.sources.live import from_object

    network = from_object(model)
    if network is None:
        raise UsageError(
            f"A model is a torch.nn.Module, a name or a path, not {type(model).__name__}."
        )
    return network


def _built_in(architecture: catalog.Architecture) -> "Network":
    from effprobe.models.network import taking

    return taking(architecture.module(), (3, architecture.size, architecture.size))


def _from_zoo(
    zoo: str, name: str, classes: int | None, *, trust: bool, pretrained: bool = False
) -> "Network":
    from effprobe.models.sources import hugging_face, zoos

    if zoo == "hf":
        return hugging_face.from_hugging_face(name, classes, trust=trust, pretrained=pretrained)
    build = zoos.from_timm if zoo == "timm" else zoos.from_torchvision
    return build(name, classes, pretrained=pretrained)


def _from_file(path: Path, kind: FileKind, *, trust: bool) -> "Network":
    from effprobe.models.checkpoint import Checkpoint
    from effprobe.models.network import taking
    from effprobe.models.sources.saved import from_file

    checkpoint = Checkpoint.read(path) if kind is FileKind.PICKLE else None
    if checkpoint is None or checkpoint.model is None:
        return from_file(path, kind, trust=trust)
    module = named_in(checkpoint, path).make().module
    module.load_state_dict(checkpoint.state_dict)
    return taking(module, (3, checkpoint.size, checkpoint.size))


def named_in(checkpoint: "Checkpoint", path: Path) -> TorchModel:
    """Only names that run none of the user's code are followed."""
    zoo, _, name = (checkpoint.model or "").partition(":")
    if architecture := catalog.find(checkpoint.model or ""):
        sized = replace(architecture, size=checkpoint.size, classes=checkpoint.classes)
        return built_in(sized, architecture.reference)
    if zoo not in ("torchvision", "timm"):
        raise UsageError(f"{path} does not name a built-in, torchvision or timm model.")
    make = functools.partial(_from_zoo, zoo, name, checkpoint.classes, trust=False)
    return TorchModel(f"{zoo}:{name}", make, library=zoo)


def _last_part(path: str) -> str:
    return re.split(r"[\\/]", path.rstrip("\\/"))[-1]


def _unknown(text: str, path: Path) -> UsageError:
    if _FILE_SUFFIX.search(text):
        nearby = (each.name for each in path.parent.glob("*"))
        return UsageError(f"There is no file {text}.{suggestion(path.name, nearby)}")
    hint = suggestion(text.partition(":")[0].lower(), catalog.NAMES, cutoff=0.75)
    if not hint and re.fullmatch(r"[\w./-]+", text):
        zoos = f"hf:{text}" if "/" in text else f"torchvision:{text} or timm:{text}"
        hint = f" For a library's model, write {zoos}."
    return UsageError(
        f"{text!r} is no file and no built-in model.{hint} See: effprobe count --list"
    )

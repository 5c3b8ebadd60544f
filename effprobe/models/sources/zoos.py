"""Models by name from torchvision and timm."""

import importlib
import inspect
from collections.abc import Iterator
from contextlib import contextmanager
from types import ModuleType
from typing import Any

from torch import nn

from effprobe.errors import UsageError, first_line
from effprobe.models.network import Network, taking
from effprobe.options import suggestion

# torchvision states no size for these: the frames of its clips, and Sintel's as RAFT crops them.
_CLIP_FRAMES = 16
_FLOW_FRAME = (3, 520, 960)


def library(name: str) -> ModuleType:
    try:
        return importlib.import_module(name)
    except ModuleNotFoundError as error:
        if error.name != name:
            raise
        raise UsageError(f"This model needs {name}. Add it with: pip install {name}") from None


def from_torchvision(name: str, classes: int | None, *, pretrained: bool = False) -> Network:
    models = library("torchvision").models
    name = known_name("torchvision", name)
    builder = models.get_model_builder(name)
    family = builder.__module__.split(".")[2]
    options: dict[str, Any] = {"num_classes": classes} if classes else {}
    if "weights_backbone" in inspect.signature(builder).parameters:
        options["weights_backbone"] = None  # the default is a download
    if family == "quantization":
        options["quantize"] = True
    if pretrained:
        with downloading(f"torchvision:{name}"):
            module = builder(weights="DEFAULT", progress=False, **options)
    else:
        module = builder(**options)
    if family == "optical_flow":
        return taking(module, _FLOW_FRAME, _FLOW_FRAME)
    if family == "detection":
        side = module.transform.min_size[-1]
        return taking(module, (3, *(module.transform.fixed_size or (side, side))))
    transforms = next(iter(models.get_model_weights(name))).transforms()
    if family == "video":
        return taking(module, (3, _CLIP_FRAMES, *transforms.crop_size))
    sides = transforms.resize_size if family == "segmentation" else transforms.crop_size
    side = getattr(module, "image_size", sides[0])
    return taking(module, (3, side, side))


def from_timm(name: str, classes: int | None, *, pretrained: bool = False) -> Network:
    timm, name = library("timm"), known_name("timm", name)
    if not pretrained:
        return timm_network(timm.create_model(name, num_classes=classes))
    with downloading(f"timm:{name}"):
        return timm_network(timm.create_model(name, pretrained=True))


@contextmanager
def downloading(model: str) -> Iterator[None]:
    try:
        yield
    except Exception as error:
        raise UsageError(
            f"Cannot load the published weights of {model}: {first_line(error)} "
            "Give them with --weights FILE, or judge its speed alone with --weights random."
        ) from None


def timm_network(module: nn.Module) -> Network:
    settings: Any = module.pretrained_cfg
    return taking(module, settings["input_size"])


def known_name(zoo: str, name: str) -> str:
    """As the zoo spells it. One of timm's may have a tag for its weights."""
    name, dot, tag = name.removeprefix("timm/").partition(".") if zoo == "timm" else (name, "", "")
    home = library(zoo) if zoo == "timm" else library(zoo).models
    by_lower_case: dict[str, str] = {each.lower(): each for each in home.list_models()}
    if name.lower() not in by_lower_case:
        hint = suggestion(name.lower(), by_lower_case, prefix=f"{zoo}:")
        raise UsageError(f"{zoo} has no model called {name!r}.{hint}")
    return by_lower_case[name.lower()] + dot + tag

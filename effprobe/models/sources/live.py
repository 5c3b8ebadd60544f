"""A module that the user's own code made."""

from torch import nn

from effprobe.models.inputs import given_inputs, is_description
from effprobe.models.network import Network, called_with
from effprobe.models.sources.hugging_face import transformers_network
from effprobe.models.sources.saved import exported_network
from effprobe.models.sources.zoos import timm_network


def from_object(model: object, example: object = None) -> Network | None:
    """None if it is no model. Without an example, the inputs are those that the model states."""
    if example is not None and (network := from_object(model)):
        if not is_description(example):
            return called_with(network.module, example).with_examples()
        given = given_inputs(example)
        args, kwargs = [x for x in given if not x.name], {x.name: x for x in given if x.name}
        return called_with(network.module, (tuple(args), kwargs))
    if type(model).__name__ == "ExportedProgram":
        return exported_network(model)
    return stating_inputs(model) if isinstance(model, nn.Module) else None


def stating_inputs(model: nn.Module) -> Network:
    if "input_size" in (getattr(model, "pretrained_cfg", None) or ()):
        return timm_network(model)
    if hasattr(model, "main_input_name"):
        return transformers_network(model)
    return Network(model)

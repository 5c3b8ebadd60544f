"""Transformers models, from their configuration alone or with their published weights."""

import re
from dataclasses import replace
from pathlib import Path
from typing import Any

from effprobe.errors import UsageError, first_line
from effprobe.models.inputs import BATCH, Input
from effprobe.models.network import Network, parameters_of
from effprobe.models.reference import name_and_class
from effprobe.models.sources.zoos import downloading, library
from effprobe.options import suggestion

# Heads for pre-training are not deployed, so such a checkpoint stands for its encoder.
_PRETRAINING_HEADS = ("ForMaskedLM", "ForPreTraining")


def from_hugging_face(
    text: str, classes: int | None, *, trust: bool, pretrained: bool = False
) -> Network:
    """`text` is a name on the hub or a folder, and may end in `:ClassName`."""
    transformers = library("transformers")
    name, chosen = name_and_class(text)
    config = _configuration(transformers, name, trust=trust)
    if classes:
        config.num_labels = classes
    stated = [x for x in config.architectures or () if not x.endswith(_PRETRAINING_HEADS)]
    if chosen and not (hasattr(transformers, chosen) and re.search("Model|For[A-Z]", chosen)):
        hint = suggestion(chosen, dir(transformers))
        raise UsageError(f"transformers has no model class called {chosen}.{hint}")
    kind = getattr(transformers, chosen or next(iter(stated), ""), transformers.AutoModel)
    if pretrained:
        module = _pretrained(kind, name, config, trust=trust)
    elif hasattr(kind, "from_config"):
        module = kind.from_config(config, trust_remote_code=trust)
    else:
        module = kind._from_config(config)
    return replace(transformers_network(module), remark=f"the class {type(module).__name__}")


def _pretrained(kind: Any, name: str, config: Any, *, trust: bool) -> Any:
    with downloading(f"hf:{name}"):
        module, report = kind.from_pretrained(
            config.name_or_path, config=config, trust_remote_code=trust, output_loading_info=True
        )
    # What stands in for a masked token is used in training only.
    missing = sorted(key for key in report["missing_keys"] if "mask" not in key.rpartition(".")[2])
    if missing and all(key.startswith("pooler.") for key in missing):
        module.pooler, missing = None, []  # it was never trained, so its output would be noise
    if missing:
        raise UsageError(
            f"hf:{name} has no published weights for {missing[0]}, which {kind.__name__} needs. "
            "Choose another class, or judge its speed alone with --weights random."
        )
    return module


def transformers_network(module: Any) -> Network:
    config, accepted = module.config, parameters_of(module)
    main = module.main_input_name
    names = [main] if isinstance(main, str) else list(main)
    if hasattr(config, "vision_config") and "input_ids" in accepted and "return_loss" in accepted:
        names = ["input_ids", "pixel_values"]  # two towers, as in CLIP
    # Classifiers and span finders feed their decoder themselves.
    feeds_itself = type(module).__name__.endswith(("Classification", "QuestionAnswering"))
    if config.is_encoder_decoder and "decoder_input_ids" in accepted and not feeds_itself:
        names.append("decoder_input_ids")
    return Network(module, ((), {name: _input(name, config) for name in names}))


def _configuration(transformers: Any, name: str, *, trust: bool) -> Any:
    local = Path(name).expanduser()
    try:
        source = str(local) if local.exists() else name
        return transformers.AutoConfig.from_pretrained(source, trust_remote_code=trust)
    except (OSError, ValueError) as error:
        if "trust_remote_code" in str(error):
            raise UsageError(
                f"{name} brings code of its own, which would run. Add --trust if you trust it."
            ) from None
        raise UsageError(
            f"Cannot read the configuration of {name}: {first_line(error)} "
            "Check the name, or give a folder that holds a config.json."
        ) from None


def _input(name: str, config: Any) -> Input:
    if name.endswith("input_ids"):
        length = "target_length" if name.startswith("decoder") else "sequence_length"
        text = config.get_text_config()
        vocabulary = getattr(text, "vocab_size", None)
        end = getattr(text, "eos_token_id", None)
        last_id = end if isinstance(end, int) and end < (vocabulary or 0) else None
        return Input(name, (BATCH, length), "int64", vocabulary=vocabulary, last_id=last_id)
    if name == "pixel_values":
        vision = getattr(config, "vision_config", None) or getattr(config, "encoder", config)
        size = getattr(vision, "image_size", None) or ("height", "width")
        sides = (size, size) if isinstance(size, int) else tuple(size)
        frames = [vision.num_frames] if hasattr(vision, "num_frames") else []
        return Input(name, (BATCH, *frames, getattr(vision, "num_channels", 3), *sides))
    if name == "input_features" and config.model_type == "whisper":
        return Input(name, (BATCH, config.num_mel_bins, 2 * config.max_source_positions))
    return Input(name, (BATCH, "samples") if name == "input_values" else None)

"""Fetches the models that cpu.toml vets, and makes real inputs for them."""

from pathlib import Path

import numpy as np
import timm
from huggingface_hub import hf_hub_download
from matplotlib.cbook import get_sample_data
from PIL import Image
from tokenizers import Tokenizer

FOLDER = Path(__file__).parents[1] / "results" / "pretrained"
TEXT = (
    "Counting multiply-adds is a poor way to guess how long a network will take. Memory traffic, "
    "grouped convolutions and small element-wise steps all cost time that the count leaves out, so "
    "the only safe way to know is to measure the network on the machine that will run it."
)

if __name__ == "__main__":
    hf_hub_download("timm/resnet18.a1_in1k", "model.safetensors", local_dir=FOLDER / "resnet18")
    photo = Image.open(get_sample_data("grace_hopper.jpg"))  # public domain, from the US Navy
    settings = timm.data.resolve_model_data_config(timm.create_model("resnet18.a1_in1k"))
    np.savez(FOLDER / "photo.npz", timm.data.create_transform(**settings)(photo)[None].numpy())

    for name in ("onnx/model.onnx", "onnx/model_quantized.onnx", "tokenizer.json"):
        hf_hub_download("Xenova/all-MiniLM-L6-v2", name, local_dir=FOLDER / "minilm")
    tokenizer = Tokenizer.from_file(str(FOLDER / "minilm/tokenizer.json"))
    tokenizer.no_padding()
    ids = np.array([tokenizer.encode(TEXT).ids])
    np.savez(FOLDER / "text.npz", input_ids=ids, attention_mask=0 * ids + 1, token_type_ids=0 * ids)

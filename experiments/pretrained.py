"""Fetches the model that cpu.toml vets, and makes a real input for the other."""

from pathlib import Path

import numpy as np
import timm
from huggingface_hub import hf_hub_download
from matplotlib.cbook import get_sample_data
from PIL import Image

FOLDER = Path(__file__).parents[1] / "results" / "pretrained"


def fetch_minilm():
    for name in ("onnx/model.onnx", "onnx/model_quantized.onnx", "tokenizer.json"):
        hf_hub_download("Xenova/all-MiniLM-L6-v2", name, local_dir=FOLDER / "minilm")
    return FOLDER / "minilm/onnx"


if __name__ == "__main__":
    fetch_minilm()
    photo = Image.open(get_sample_data("grace_hopper.jpg"))  # public domain, from the US Navy
    settings = timm.data.resolve_model_data_config(timm.create_model("resnet18.a1_in1k"))
    np.savez(FOLDER / "photo.npz", timm.data.create_transform(**settings)(photo)[None].numpy())

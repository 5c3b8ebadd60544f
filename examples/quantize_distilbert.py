"""Writes DistilBERT SST-2 in fp32 and in int8 to results/distilbert, with its tokenizer."""

import warnings
from pathlib import Path

import torch
from onnxruntime.quantization import quantize_dynamic
from transformers import AutoModelForSequenceClassification, AutoTokenizer

NAME = "distilbert/distilbert-base-uncased-finetuned-sst-2-english"
FOLDER = Path("results/distilbert")

# The exporter warns of every branch that it traces. Whether one matters is for the vet to show.
warnings.simplefilter("ignore")

model = AutoModelForSequenceClassification.from_pretrained(NAME).eval()
tokenizer = AutoTokenizer.from_pretrained(NAME)
tokenizer.save_pretrained(FOLDER)
model.config.save_pretrained(FOLDER)

example = tokenizer(["A fine film.", "Dull."], padding=True, return_tensors="pt")
names = ["input_ids", "attention_mask"]
torch.onnx.export(
    model,
    tuple(example[name] for name in names),
    FOLDER / "fp32.onnx",
    input_names=names,
    output_names=["logits"],
    dynamic_axes={**{name: {0: "batch", 1: "tokens"} for name in names}, "logits": {0: "batch"}},
    dynamo=False,
)
quantize_dynamic(FOLDER / "fp32.onnx", FOLDER / "int8.onnx", per_channel=True)

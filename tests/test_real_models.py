"""Published models on real samples. Each figure must be the one that a plain loop gives."""

import csv
import json
import re
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import onnxruntime
import pytest
import soundfile
import timm
import torch
import transformers
from commands import run
from huggingface_hub import hf_hub_download
from onnxruntime.quantization import quantize_dynamic
from PIL import Image
from scipy.signal import resample_poly
from tiny import statuses, vet

import effprobe

pytestmark = [pytest.mark.usefixtures("here"), pytest.mark.filterwarnings("ignore")]

ROOT = Path(__file__).parents[1]
REVIEWS = ROOT / "examples/reviews.csv"
ROWS = list(csv.DictReader(REVIEWS.read_text(encoding="utf-8").splitlines()))


def outputs_of(path, feeds):
    session = onnxruntime.InferenceSession(path)
    names = [port.name for port in session.get_inputs()]
    return [session.run(None, {name: feed[name] for name in names})[0][0] for feed in feeds]


@pytest.mark.download
def test_the_readmes_vet_runs_as_written_and_equals_a_plain_loop(here):
    shutil.copytree(ROOT / "examples", here / "examples")
    block = re.search(r"python (examples/.*)\n(effprobe [^`]*)", (ROOT / "README.md").read_text())
    subprocess.run([sys.executable, block[1]], check=True)
    done = run(*shlex.split(block[2].replace("\\\n", ""))[1:], "--json")
    result = json.loads(done.stdout)
    tokenizer = transformers.AutoTokenizer.from_pretrained("results/distilbert")
    feeds = [tokenizer(row["text"], return_tensors="np") for row in ROWS]
    new, old = (
        np.argmax(outputs_of(f"results/distilbert/{x}.onnx", feeds), 1) for x in ("int8", "fp32")
    )
    labels = [int(row["label"]) for row in ROWS]
    assert result["answers"]["agreements"][0]["measures"][0]["value"] == np.mean(new == old)
    found = [each["value"] for each in result["answers"]["accuracies"]]
    assert found == [np.mean(new == labels), np.mean(old == labels)]
    assert {x["status"] for x in result["gates"] if x["code"] in ("parity", "accuracy")} == {"pass"}


@pytest.mark.download
def test_quantized_minilm_keeps_its_embeddings_in_padded_batches():
    for name in ("onnx/model.onnx", "onnx/model_quantized.onnx", "tokenizer.json"):
        hf_hub_download("Xenova/all-MiniLM-L6-v2", name, local_dir=".")
    result = vet("onnx/model_quantized.onnx", original="onnx/model.onnx", data=REVIEWS, batch=4)
    assert result.passed and result.answers.agreements[0].measures[0].value > 0.985


@pytest.mark.download
def test_a_timm_model_gets_its_weights_and_its_transform(all_images):
    model = timm.create_model("resnet18.a1_in1k", pretrained=True).eval()
    transform = timm.data.create_transform(**timm.data.resolve_model_data_config(model))
    names = timm.data.ImageNetInfo().label_names()
    for number, pixels in enumerate(all_images.test.images[:12, ..., 0]):
        picture = Image.fromarray(pixels).convert("RGB")
        label = names[model(transform(picture)[None]).argmax()] if number % 4 else names[0]
        Path("pictures", label).mkdir(parents=True, exist_ok=True)
        picture.save(f"pictures/{label}/{number}.png")
    result = vet("timm:resnet18.a1_in1k", data="pictures")
    assert (result.answers.accuracies[0].value, result.rows[0].weights) == (
        0.75,
        "pretrained weights",
    )


def test_a_checkpoint_has_the_accuracy_that_training_found(images):
    trained = effprobe.train("wrn_10_1", data=images, epochs=2, batch=32, out="cnn", progress=False)
    result = vet("cnn/checkpoint.pt", data=images, backend="onnxruntime")
    found = [100 * each.value for each in result.answers.accuracies]
    assert found == pytest.approx([trained.accuracy] * 2, abs=0.21)  # one image may be a tie
    assert result.passed and trained.accuracy > 30


@pytest.mark.download
@pytest.mark.skipif(not shutil.which("espeak-ng"), reason="needs espeak-ng")
def test_a_speech_model_agrees_on_as_many_frames_as_in_a_plain_loop():
    name = "facebook/wav2vec2-base-960h"
    Path("clips").mkdir()
    for number, row in enumerate(ROWS[:6]):
        words = " ".join(row["text"].split()[: 2 + number])
        subprocess.run(["espeak-ng", "-w", f"clips/{number}.wav", words], check=True)
    model = transformers.Wav2Vec2ForCTC.from_pretrained(name).eval()
    ports = {"input_names": ["input_values"], "output_names": ["logits"]}
    axes = {"input_values": {1: "samples"}, "logits": {1: "frames"}}
    torch.onnx.export(
        model, torch.randn(1, 8000), "a.onnx", dynamic_axes=axes, dynamo=False, **ports
    )
    quantize_dynamic("a.onnx", "int8.onnx", ["MatMul"])
    extractor = transformers.AutoFeatureExtractor.from_pretrained(name)
    clips = (soundfile.read(file, dtype="float32") for file in sorted(Path("clips").iterdir()))
    feeds = [
        extractor(resample_poly(clip, 16000, rate), sampling_rate=16000, return_tensors="np")
        for clip, rate in clips
    ]
    new, old = (np.concatenate(outputs_of(x, feeds)).argmax(1) for x in ("int8.onnx", "a.onnx"))
    result = vet("int8.onnx", original="a.onnx", data="clips", preprocess=f"hf:{name}")
    found = result.answers.agreement
    assert (found.count, found.value) == (len(old), pytest.approx(np.mean(new == old)))
    assert statuses(result)["parity"] != "pass"  # six clips are too few


@pytest.mark.download
def test_a_voice_cannot_pass_a_budget_on_made_up_phonemes():
    file = "en/en_US/ljspeech/medium/en_US-ljspeech-medium.onnx"
    voice = hf_hub_download("rhasspy/piper-voices", file)
    result = vet(voice, inputs="input=1x20", max_latency="1min")
    assert not result.passed and statuses(result)["latency"] == "undecided"

"""Verdicts on good and ruined int8 models, a voice beside a plain loop, and memory by samples.

It needs espeak-ng, and writes its models to results/.
"""

import contextlib
import csv
import json
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from statistics import median

import numpy as np
import onnxruntime
import psutil
import torch
from huggingface_hub import hf_hub_download
from onnxruntime import quantization
from PIL import Image
from tabulate import tabulate

import effprobe
from effprobe.data.image_sets import read_data
from effprobe.data.images import as_tested
from effprobe.models.checkpoint import Checkpoint
from effprobe.models.reference import resolve

ROOT = Path(__file__).parents[1]
sys.path += [str(ROOT / "tests"), str(ROOT / "experiments")]

import fashion  # noqa: E402
from pretrained import fetch_minilm  # noqa: E402

REVIEWS = ROOT / "examples/reviews.csv"
VOICE = "en/en_US/ljspeech/medium/en_US-ljspeech-medium.onnx"
RNG = np.random.default_rng(0)


class Feeds:
    def __init__(self, feeds):
        self.feeds = iter(feeds)

    def get_next(self):
        return next(self.feeds, None)


def ruined_text_model(source, **options):
    """Static, with one scale for each tensor, and calibrated on random ids."""
    ids = (RNG.integers(30_000, size=(1, 16)) for _ in range(8))
    feeds = [{"input_ids": x, "attention_mask": x * 0 + 1, "token_type_ids": x * 0} for x in ids]
    names = [port.name for port in onnxruntime.InferenceSession(source).get_inputs()]
    own = Feeds({name: feed[name] for name in names} for feed in feeds)
    quantization.quantize_static(source, source.with_name("ruined.onnx"), own, **options)
    return source.with_name("ruined.onnx")


def text_models():
    subprocess.run([sys.executable, "examples/quantize_distilbert.py"], check=True)
    exact, minilm = Path("results/distilbert/fp32.onnx"), fetch_minilm() / "model.onnx"
    twin = ruined_text_model(minilm, op_types_to_quantize=["MatMul"])
    options = {"data": REVIEWS}, {"inputs": "1x16"}
    yield "DistilBERT", exact, exact.with_name("int8.onnx"), ruined_text_model(exact), *options
    yield "MiniLM", minilm, minilm.with_name("model_quantized.onnx"), twin, *options


def image_model():
    """The ruined twin is calibrated on pixels that were not normalised."""
    folder, images = Path("results/fashion-cnn"), read_data(fashion.folder())
    trained = effprobe.train("wrn_10_1", data=fashion.folder(), images=20_000, epochs=5, out=folder)
    saved, exact = Checkpoint.read(trained.checkpoint), folder / "fp32.onnx"
    module, example = resolve(trained.checkpoint).build(0).module.eval(), torch.zeros(1, 3, 32, 32)
    torch.onnx.export(module, (example,), exact, input_names=["x"], dynamo=False)
    some = images.train.only(np.arange(200))
    for name, scale in (("int8", (saved.mean, saved.std)), ("ruined", ([0], [1 / 255]))):
        feeds = Feeds({"x": x[None]} for x in as_tested(some, 32, scale, zoomed=False))
        unsigned = {"activation_type": quantization.QuantType.QUInt8, "reduce_range": True}
        quantization.quantize_static(
            exact, folder / f"{name}.onnx", feeds, per_channel=True, **unsigned
        )
    data = {"data": fashion.folder(), "preprocess": trained.checkpoint}
    return "WRN-10-1", exact, folder / "int8.onnx", folder / "ruined.onnx", data, {}


def verdicts():
    rows = []
    for name, original, good, ruined, real, made_up in (*text_models(), image_model()):
        for twin, model in (("careful", good), ("ruined", ruined)):
            found = effprobe.vet(model, original=original, progress=False, **real)
            blind = effprobe.vet(model, original=original, progress=False, **made_up)
            measures = [f"{x.name} {x.value:.3f}" for x in found.answers.agreements[0].measures]
            measures += [f"drop {x.drop.value:.3f}" for x in found.answers.accuracies[1:]]
            rows.append(
                [name, twin, ", ".join(measures), found.verdict, blind.verdict, found.wall_s]
            )
    return tabulate(rows, ["Model", "int8", "Measures", "Real", "Made up", "s"], floatfmt=".0f")


def voice(folder):
    model = hf_hub_download("rhasspy/piper-voices", VOICE)
    settings = json.loads(
        Path(hf_hub_download("rhasspy/piper-voices", f"{VOICE}.json")).read_bytes()
    )
    known, feeds = settings["phoneme_id_map"], []
    for number, row in enumerate(list(csv.DictReader(REVIEWS.read_text().splitlines()))[:60]):
        spoken = subprocess.check_output(
            ["espeak-ng", "-q", "--ipa", "-ven-us", row["text"]], text=True
        )
        phonemes = [x for x in " ".join(spoken.split()) if x in known]
        ids = [*known["^"], *(n for x in phonemes for n in known[x] + known["_"]), *known["$"]]
        scales = np.float32([0.667, 1, 0.8])
        feeds.append(
            {"input": np.array([ids]), "input_lengths": np.array([len(ids)]), "scales": scales}
        )
        np.savez(folder / f"{number}.npz", **feeds[-1])
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    session = onnxruntime.InferenceSession(model, options)

    def call_ms(feed):
        began = time.perf_counter()
        session.run(None, feed)
        return 1e3 * (time.perf_counter() - began)

    rows = []
    for seed in range(5):
        plain_ms = median(map(call_ms, feeds))
        ours_ms = effprobe.vet(model, data=folder, seed=seed, progress=False).rows[0].latency_ms
        rows.append([plain_ms, ours_ms, ours_ms / plain_ms])
    return tabulate(rows, ["Plain loop, ms", "effprobe, ms", "Ratio"], floatfmt=".2f")


def memory(folder):
    """That of the largest process."""
    images, rows = read_data(fashion.folder()).train, []
    for count in (500, 50_000):
        for number in range(count):
            own = folder / str(count) / str(images.labels[number])
            own.mkdir(parents=True, exist_ok=True)
            Image.fromarray(images.images[number, ..., 0]).save(own / f"{number}.png")
        words = ["vet", "results/fashion-cnn/checkpoint.pt", "--data", folder / str(count)]
        began, peak = time.perf_counter(), 0
        with psutil.Popen(
            [sys.executable, "-m", "effprobe", *words], stdout=subprocess.DEVNULL
        ) as run:
            while run.poll() is None:
                with contextlib.suppress(psutil.NoSuchProcess):
                    peak = max(peak, *(x.memory_info().rss for x in (run, *run.children(True))))
                time.sleep(0.2)
        rows.append([count, peak / 1e6, time.perf_counter() - began])
    return tabulate(rows, ["Images", "Peak, MB", "s"], floatfmt=".0f")


if __name__ == "__main__":
    os.chdir(ROOT)
    print(verdicts(), end="\n\n", flush=True)
    for benchmark in (voice, memory):
        with tempfile.TemporaryDirectory() as scratch:
            print(benchmark(Path(scratch)), end="\n\n", flush=True)

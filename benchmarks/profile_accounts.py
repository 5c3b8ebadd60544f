"""Does a profile account for a model? Its FLOPs, its time, and the machine's limits."""

import sys

from huggingface_hub import hf_hub_download
from tabulate import tabulate

import effprobe

MODELS = [
    "shufflenet_v1_g3_x1_0",
    "shufflenet_v2_x1_0",
    "torchvision:mobilenet_v2",
    "torchvision:resnet50",
    "torchvision:vit_b_32",
]
MINILM = ["model.onnx", "model_quantized.onnx"]


def accounts(model, inputs=None):
    result, madds = effprobe.profile(model, inputs=inputs), effprobe.count(model, inputs).madds
    frame = result.layer_frame()
    for row in result.rows:
        layers = frame[frame.label == row.label]
        total = layers.time_ms.sum()
        above = layers.note[layers.note.str.len() > 0]
        yield {
            "model": row.name,
            "backend": row.target.backend,
            "latency, ms": f"{row.latency_ms:.1f}",
            "FLOPs add up": layers.madds.sum() == madds,
            "named": f"{layers.time_ms[layers.kind != 'no layer'].sum() / total:.1%}",
            "layers over latency": f"{total / row.latency_ms - 1:+.1%}",
            "profiler": f"{row.profiled_ms / row.latency_ms - 1:+.0%}",
            "above the limit": len(above),
            "with no cause": above.str.contains("unknown").sum(),
        }


def main():
    cases = [(model, None) for model in sys.argv[1:] or MODELS]
    if not sys.argv[1:]:
        cases += [
            (hf_hub_download("Xenova/all-MiniLM-L6-v2", f"onnx/{x}"), "1x128") for x in MINILM
        ]
    print(tabulate([row for case in cases for row in accounts(*case)], "keys", "github"))


if __name__ == "__main__":
    main()

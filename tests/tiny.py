"""Tiny ONNX files and factories, written in a line or two."""

import textwrap
from pathlib import Path

import numpy as np
import onnx
import onnx.parser
from tokenizers import Tokenizer, models, pre_tokenizers

import effprobe
from effprobe.vet.findings import CODES

WORDS = ["[UNK]", *(f"w{number}" for number in range(1, 50))]

_FACTORY = """import time
import numpy
import torch
{imports}

class Net(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.dense = torch.nn.Linear(6, 6)
        {state}

    def forward(self, x):
{forward}

def make():
    torch.manual_seed(1)
    return Net(), {example}
"""


def draw(*shape, seed=0):
    return np.random.default_rng(seed).standard_normal(shape).astype(np.float32)


def onnx_file(path, ports, body, *, beside=False, **weights):
    header = '<ir_version: 9, opset_import: ["": 17, "ai.onnx.ml": 3]>'
    model = onnx.parser.parse_model(f"{header} tiny {ports} {{ {body} }}")
    for name, values in weights.items():
        model.graph.initializer.append(onnx.numpy_helper.from_array(np.asarray(values), name))
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    onnx.save(model, path, save_as_external_data=beside, location=f"{Path(path).name}.weights")
    return path


def dense(path, weights, *, step=None, output="logits"):
    """With a step, its weights are stored in int8."""
    ports = f"(float[N,{len(weights)}] x) => (float[N,{weights.shape[1]}] {output})"
    if step is None:
        return onnx_file(path, ports, f"{output} = MatMul(x, w)", w=weights)
    body = f"w = DequantizeLinear(q, step) {output} = MatMul(x, w)"
    stored = np.round(weights / step).clip(-127, 127).astype(np.int8)
    return onnx_file(path, ports, body, q=stored, step=np.float32(step))


def factory(path, forward, *, imports="", state="", example="torch.randn(1, 6)"):
    body = textwrap.indent(textwrap.dedent(forward).strip("\n"), " " * 8)
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    code = _FACTORY.format(imports=imports, state=state, forward=body, example=example)
    Path(path).write_text(code)
    return f"{path}:make"


def tokenizer_in(folder):
    """It knows `WORDS`, and like many a published one, it was saved with padding on."""
    tokenizer = Tokenizer(models.WordLevel({word: n for n, word in enumerate(WORDS)}, "[UNK]"))
    tokenizer.pre_tokenizer = pre_tokenizers.Whitespace()
    tokenizer.enable_padding(length=128)
    tokenizer.save(str(Path(folder, "tokenizer.json")))


def vet(model, **options):
    """The gates alone."""
    return effprobe.vet(model, **{"ignore": list(CODES), "progress": False, **options})


def statuses(result):
    return {gate.code: gate.status for gate in result.gates}


def evidence(result, code):
    return next(gate.evidence for gate in result.gates if gate.code == code)

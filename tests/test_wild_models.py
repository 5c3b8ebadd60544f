"""Kinds of model that people really have."""

import csv
import io
import re
import zipfile
from pathlib import Path

import numpy as np
import onnx
import pandas as pd
import pytest
import tiny
import torch
import transformers
from networks import TINY, WithLiterals
from skl2onnx import to_onnx
from skl2onnx.common.data_types import StringTensorType
from sklearn.compose import make_column_transformer
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler

import effprobe
from effprobe.models.onnx_file import OnnxFile
from effprobe.results.records import Failure
from effprobe.results.target import Target
from effprobe.timing import tasks
from effprobe.timing.engine import Engine
from effprobe.timing.plan import Case, Settings

pytestmark = pytest.mark.usefixtures("here")

REVIEWS = Path(__file__).parents[1] / "examples/reviews.csv"


def through_every_verb(model, inputs=None, **target):
    """Returns the vet."""
    madds = effprobe.count(model, inputs).madds
    assert effprobe.compare(model, inputs=inputs, **target).rows[0].latency_ms > 0
    assert effprobe.profile(model, inputs=inputs, **target).layer_frame().madds.sum() == madds
    return tiny.vet(model, inputs=inputs, **target)


def test_a_pipeline_with_strings_and_a_zip_map():
    rng = np.random.default_rng(0)
    table = pd.DataFrame(
        {
            "city": rng.choice(["Lima", "Oslo", "Pune"], 60),
            "year": rng.choice([2025, 2026], 60),
            "age": rng.normal(40, 9, 60).astype(np.float32),
        }
    )
    labels = np.where(table.age + rng.normal(0, 5, 60) > 40, "yes", "no")
    columns = make_column_transformer(
        (OneHotEncoder(), ["city", "year"]), (StandardScaler(), ["age"])
    )
    pipeline = make_pipeline(columns, LogisticRegression()).fit(table, labels)
    onnx.save(to_onnx(pipeline, table[:1]), "pipeline.onnx")
    count = effprobe.count("pipeline.onnx")
    assert (count.madds, count.uncounted) == (2 * (3 + 2 + 1), [])
    assert through_every_verb("pipeline.onnx").passed
    arrays = {name: np.array(table[name].tolist())[:, None] for name in table}
    np.savez("table.npz", labels=labels, **arrays)
    scores = effprobe.compare("pipeline.onnx", data="table.npz").scores
    assert scores.values["pipeline.onnx"] == pytest.approx(100 * pipeline.score(table, labels))


def test_a_pipeline_that_takes_sentences_gets_them_as_they_are():
    rows = list(csv.DictReader(REVIEWS.read_text().splitlines()))
    texts, labels = [row["text"] for row in rows], [int(row["label"]) for row in rows]
    pipeline = make_pipeline(TfidfVectorizer(), LogisticRegression()).fit(texts, labels)
    types, options = [("text", StringTensorType([None, 1]))], {TfidfVectorizer: {"locale": "C"}}
    onnx.save(to_onnx(pipeline, initial_types=types, options=options), "words.onnx")
    (accuracy,) = effprobe.compare("words.onnx", data=REVIEWS).scores.values.values()
    assert accuracy == pytest.approx(100 * pipeline.score(texts, labels), abs=1)


def test_a_decoder_starts_with_an_empty_cache():
    ports = """(float[batch,seq,8] x, float[batch,past,8] past_key,
        int64[batch,total] attention_mask) => (float[batch,seq,8] y)"""
    body = """key = MatMul(x, w) keys = Concat<axis=1>(past_key, key)
        turned = Transpose<perm=[0,2,1]>(keys) scores = MatMul(x, turned)
        mask = Cast<to=1>(attention_mask) row = Unsqueeze(mask, one) masked = Add(scores, row)
        p = Softmax(masked) y = MatMul(p, keys)"""
    tiny.onnx_file("decoder.onnx", ports, body, w=tiny.draw(8, 8), one=[1])
    first = effprobe.count("decoder.onnx", "1x4x8")
    assert (first.madds, first.assumed) == (4 * 64 + 2 * 4 * 4 * 8, ["an empty cache"])
    later = effprobe.count("decoder.onnx", ["x=1x1x8", "past_key=1x9x8"])
    assert later.inputs[2] == "attention_mask=1x10:int64"
    assert through_every_verb("decoder.onnx", "1x4x8").passed


@pytest.mark.parametrize(("past", "status"), [("Identity", "pass"), ("Neg", "fail")])
def test_a_decoder_that_misreads_its_cache_fails(past, status):
    ports = """(float[batch,seq,8] x, float[batch,past,8] past_key)
        => (float[batch,seq,8] y, float[batch,all,8] present)"""
    body = """key = MatMul(x, w) read = READ(past_key) present = Concat<axis=1>(read, key)
        turned = Transpose<perm=[0,2,1]>(present) scores = MatMul(x, turned)
        p = Softmax(scores) y = MatMul(p, present)"""
    for name, op in (("old.onnx", "Identity"), ("new.onnx", past)):
        tiny.onnx_file(name, ports, body.replace("READ", op), w=tiny.draw(8, 8) / 8)
    found = tiny.statuses(tiny.vet("new.onnx", original="old.onnx", inputs="1x6x8"))
    assert (found["parity"], found["dynamic"]) == ("pass", status)


@pytest.mark.parametrize(("scale", "verdict"), [(1, "pass"), (1e5, "fail")])
@pytest.mark.filterwarnings("ignore")
def test_a_saved_model_in_half_precision_is_judged_as_it_is(scale, verdict):
    torch.manual_seed(0)
    model = torch.nn.Sequential(torch.nn.Linear(16, 16), torch.nn.ReLU(), torch.nn.Linear(16, 4))
    with torch.no_grad():
        model[0].weight *= scale
    torch.jit.script(model).save("old.pt")
    torch.jit.script(model.half()).save("new.pt")
    np.savez("x.npz", 3 * tiny.draw(30, 16))
    result = tiny.vet("new.pt", original="old.pt", trust=True, data="x.npz")
    assert (result.verdict, result.rows[0].stored_precision) == (verdict, "fp16")


def test_a_classifier_with_its_baselines_numbers_must_keep_its_classes():
    ports = "(float[N,2] x) => (string[N] label, float[N,2] p)"
    body = """label, p = ai.onnx.ml.LinearClassifier<classlabels_strings=CLASSES,
        coefficients=[1.0, 0.0, 0.0, WEIGHT], intercepts=[0.0, 0.1]>(x)"""
    for name, classes, weight in (
        ("old", '"a", "b"', "1.0"),
        ("new", '"b", "a"', "1.0"),
        ("anew", '"a", "b"', "-3.0"),
    ):
        tiny.onnx_file(
            f"{name}.onnx", ports, body.replace("CLASSES", f"[{classes}]").replace("WEIGHT", weight)
        )
    assert tiny.statuses(tiny.vet("new.onnx", baseline="old.onnx"))["parity"] == "fail"
    assert "Its answers differ" in tiny.vet("anew.onnx", baseline="old.onnx").notices[0]


def two_rates(name):
    body = f"""is_wide = Equal({name}, rate)
        y = If(is_wide) <
            then_branch = wide () => (float[1,8] p) {{ h = MatMul(x, a) p = MatMul(h, b) }},
            else_branch = narrow () => (float[1,8] q) {{ t = Transpose(c) q = MatMul(x, t) }}>"""
    weights = {"a": tiny.draw(64, 32), "b": tiny.draw(32, 8), "c": tiny.draw(8, 64)}
    ports = f"(float[1,64] x, int64 {name}) => (float[1,8] y)"
    return tiny.onnx_file(f"{name}.onnx", ports, body, rate=np.int64(16000), **weights)


@pytest.mark.parametrize(
    ("name", "madds", "assumed"), [("sr", 2304, "sr 16000"), ("mode", 512, "a made-up mode")]
)
def test_a_branch_has_its_parameters_and_the_count_says_what_chose_it(name, madds, assumed):
    count = effprobe.count(two_rates(name))
    assert (count.params, count.madds, count.assumed) == (2816, madds, [assumed])


def test_layers_in_a_branch_are_quantized():
    (row,) = effprobe.compare(two_rates("sr"), precision="int8").rows
    assert 0 < row.inspection.output_error < 0.2


def test_convs_of_opset_11_are_quantized():
    ports = "(float[1,4,8,8] x) => (float[1,4,8,8] y)"
    model = onnx.load(tiny.onnx_file("old.onnx", ports, "y = Conv(x, w)", w=tiny.draw(4, 4, 1, 1)))
    model.opset_import[0].version = 11
    onnx.save(model, "old.onnx")
    (row,) = effprobe.compare("old.onnx", precision="int8").rows
    assert 0 < row.inspection.output_error < 0.2


@pytest.mark.parametrize(("op", "bits"), [("MoE", 32), ("QMoE", 4)])
def test_onnx_runtimes_experts_cost_what_the_tokens_choose(op, bits):
    up, down, slots = tiny.draw(8, 32, 16), tiny.draw(8, 16, 32), 'up, "", down'
    scales = {}
    if op == "QMoE":
        up, down = np.ones((8, 32, 8), np.uint8), np.ones((8, 16, 16), np.uint8)
        slots, scales = 'up, s, "", down, t', {"s": tiny.draw(8, 32), "t": tiny.draw(8, 16)}
    body = f'y = com.microsoft.{op}<k=2, activation_type="relu">(x, scores, {slots})'
    ports = "(float[3,16] x, float[3,8] scores) => (float[3,16] y)"
    model = onnx.load(tiny.onnx_file("moe.onnx", ports, body, up=up, down=down, **scales))
    model.opset_import.add(domain="com.microsoft", version=1)
    onnx.save(model, "moe.onnx")
    count, per_expert = effprobe.count("moe.onnx"), 2 * 32 * 16
    assert (count.params, count.madds) == (8 * per_expert, 3 * 2 * per_expert)
    read_scales = 6 * (32 + 16) * 4 if scales else 0
    assert count.totals.weight_bytes == 6 * per_expert * bits // 8 + read_scales


def test_a_mixture_of_experts_reads_only_the_chosen_ones_and_exports():
    sizes = {"hidden_size": 32, "intermediate_size": 256, "num_hidden_layers": 1}
    config = transformers.MixtralConfig(vocab_size=50, num_attention_heads=8, **sizes)
    transformers.MixtralForCausalLM(config).save_pretrained("moe")
    count = effprobe.count("hf:./moe", "1x1")
    experts = [x for x in count.operators if "grouped_mm" in x.op]
    assert sum(x.weight_bytes for x in experts) == pytest.approx(2 * 3 * 32 * 256 * 4, rel=0.01)
    assert (
        tiny.statuses(tiny.vet("hf:./moe", inputs="1x4", backend="onnxruntime"))["parity"] == "pass"
    )


def test_an_fp16_files_products_get_their_nodes():
    ports = "(float16[4,16] x) => (float16[4,16] y)"
    weights = {name: tiny.draw(16, 16).astype(np.float16) / 4 for name in "ab"}
    tiny.onnx_file("half.onnx", ports, "h = MatMul(x, a) r = Relu(h) y = MatMul(r, b)", **weights)
    layers = effprobe.profile("half.onnx").layer_frame()
    assert "no node" not in set(layers.op) and "no layer" not in set(layers.kind)
    assert through_every_verb("half.onnx").passed


def test_a_file_in_the_hubs_cache_and_one_that_was_joined_again():
    ports, body = "(float[1,64] x) => (int64[2,n] y)", "h = MatMul(x, w) y = NonZero(h)"
    tiny.onnx_file("blobs/model.onnx", ports, body, beside=True, w=tiny.draw(64, 64))
    onnx.save(onnx.load("blobs/model.onnx"), "joined.onnx")
    assert effprobe.count("joined.onnx").madds == 64 * 64
    Path("snapshot").mkdir()
    for number, blob in enumerate(sorted(Path("blobs").iterdir())):
        Path("snapshot", blob.name).symlink_to(blob.rename(f"blobs/{number}").absolute())
    before = sorted(Path().rglob("*"))
    rows = effprobe.compare("snapshot/model.onnx", precision=["fp32", "int8"]).rows
    assert all(row.latency_ms for row in rows) and sorted(Path().rglob("*")) == before


@pytest.mark.parametrize(
    ("kind", "body"),
    [("bfloat16[1,4]", "y = Cast<to=16>(x)"), ("seq(float[1,4])", "y = SequenceConstruct(x, x)")],
)
def test_outputs_that_numpy_lacks_are_read(kind, body):
    model = tiny.onnx_file("net.onnx", f"(float[1,4] x) => ({kind} y)", body)
    assert tiny.statuses(tiny.vet(model, original=model))["parity"] == "pass"


def test_an_operator_without_a_kernel_is_named_in_one_sentence():
    tiny.onnx_file("net.onnx", "(bfloat16[2,2] x) => (bfloat16[2,2] y)", "y = MatMul(x, x)")
    with pytest.raises(effprobe.CannotRun, match=r"^ONNX Runtime has no MatMul for this model's"):
        effprobe.compare("net.onnx")


@pytest.mark.parametrize(
    ("attributes", "stored", "precision"),
    [
        ("DequantizeLinear(q, s)", np.int8, "int8"),
        ("DequantizeLinear(q, s)", np.int16, "int16"),
        ("com.microsoft.MatMulNBits<bits=8>(x, q, s)", np.uint8, "int8"),
        ("com.microsoft.MatMulNBits<bits=4>(x, q, s)", np.uint8, "int4"),
    ],
)
def test_a_quantized_file_is_called_what_it_is(attributes, stored, precision):
    weights = {"q": np.ones((4, 4), stored), "s": np.float32(1)}
    tiny.onnx_file("q.onnx", "(float[1,4] x) => (float y)", f"y = {attributes}", **weights)
    assert OnnxFile.read(Path("q.onnx")).precision == precision


def test_a_detector_that_filters_its_boxes_is_traced():
    forward = """
        found = self.dense(x[0])
        found = found[found[:, 4] > 0]
        boxes = torch.cat([found[:, :2], found[:, :2] + found[:, 2:4].abs()], 1)
        return boxes[batched_nms(boxes, found[:, 4], (found[:, 0] > 0).long(), 0.5)]
    """
    imports, example = "from torchvision.ops import batched_nms", "torch.randn(1, 32, 6)"
    model = tiny.factory("net.py", forward, imports=imports, example=example)
    gates = tiny.statuses(through_every_verb(model, backend="onnxruntime"))
    assert (gates["export"], gates["parity"]) == ("pass", "pass")


def test_a_trace_that_would_freeze_a_rare_branch_is_no_export():
    model = tiny.factory("net.py", "return self.dense(x) if x.max() < 100 else x")
    result = tiny.vet(model, backend="onnxruntime")
    assert tiny.statuses(result)["export"] == "fail"
    assert "decisions on the values" in tiny.evidence(result, "export")


@pytest.mark.parametrize("name", ["ssdlite320_mobilenet_v3_large", "lraspp_mobilenet_v3_large"])
def test_torchvisions_detection_and_segmentation_run_through_onnx_runtime(name):
    result = tiny.vet(f"torchvision:{name}", inputs="1x3x64x64", backend="onnxruntime")
    assert tiny.statuses(result)["parity"] == "pass"


@pytest.mark.parametrize("shape", ["3,64,64", "64,64,3"])
def test_a_picture_without_a_batch_axis_is_one_item(shape):
    tiny.onnx_file("net.onnx", f"(float[{shape}] x) => (float[{shape}] y)", "y = Relu(x)")
    assert effprobe.compare("net.onnx").rows[0].target.batch == 1


def test_an_exported_program_leaves_its_device_and_its_type_behind():
    torch.export.save(
        torch.export.export(WithLiterals(), (torch.randn(1, 6),)), saved := io.BytesIO()
    )
    with zipfile.ZipFile(saved) as archive, zipfile.ZipFile("cuda.pt2", "w") as copy:
        for name in archive.namelist():
            on_cuda = b'"type": "cuda", "index": 0'
            copy.writestr(
                name, re.sub(b'"type": "cpu", "index": null', on_cuda, archive.read(name))
            )
    assert on_cuda in Path("cuda.pt2").read_bytes()
    assert tiny.statuses(tiny.vet("cuda.pt2", trust=True, precision="bf16"))["parity"] == "pass"


def test_channels_last_takes_volumes_too():
    model = torch.nn.Sequential(
        torch.nn.Conv3d(2, 2, 1), torch.nn.Flatten(1, 2), torch.nn.Conv2d(8, 2, 1)
    )
    result = tiny.vet(model, inputs="1x2x4x4x4", channels_last=True)
    assert tiny.statuses(result)["parity"] == "pass"


def test_a_backend_is_prepared_after_another_has_failed(monkeypatch):
    def prepare(job, supervision, real=tasks.prepare):
        if job.loads[0].target.backend == "torch":
            supervision.step(0)
            raise RuntimeError("broken")
        yield from real(job, supervision)

    monkeypatch.setattr(tasks, "prepare", prepare)
    with Engine(Settings()) as engine:
        targets = [Target(), Target(backend="onnxruntime")]
        assert not engine.refusals(targets)
        first, second = engine.prepare([Case(TINY, target) for target in targets])
    assert isinstance(first.failure, Failure) and second.export_ms and not second.failure

"""Whole vets of tiny models: no pass without evidence, and no failure of a sound model."""

from pathlib import Path

import numpy as np
import onnxruntime
import pandas as pd
import pytest
import tiny
import torch
import transformers
from pages import opened
from tiny import dense, draw, evidence, factory, onnx_file, statuses, vet

import effprobe

pytestmark = [pytest.mark.usefixtures("here"), pytest.mark.filterwarnings("ignore")]

W = draw(24, 10)
SAME = "(float[1,6] x) => (float[1,6] y)"


def labelled(count=300):
    """Rows that are near one class each, and their true labels."""
    labels = np.arange(count) % 10
    x = W.T[labels] * 0.6 + draw(count, 24, seed=1)
    np.savez("rows.npz", x=x, labels=labels)
    return x, labels


# Answers on real samples


@pytest.mark.parametrize(("step", "status"), [(0.03, "pass"), (2.5, "fail")])
@pytest.mark.parametrize("role", ["original", "baseline"])
def test_int8_is_judged_by_its_labels(step, status, role):
    x, labels = labelled()
    models = {"model": dense("new.onnx", W, step=step), role: dense("old.onnx", W)}
    result = vet(**models, data="rows.npz", batch=7)
    sessions = map(onnxruntime.InferenceSession, ("new.onnx", "old.onnx"))
    new, old = (session.run(None, {"x": x})[0].argmax(1) for session in sessions)
    assert (result.verdict, statuses(result)["parity"]) == (status, status)
    assert result.answers.agreement.value == pytest.approx((new == old).mean())
    found = [each.value for each in result.answers.accuracies]
    assert found == pytest.approx([(new == labels).mean(), (old == labels).mean()])
    assert result.frame().accuracy.iloc[-1] == pytest.approx(100 * found[0])
    assert "speed only" not in str(result) and "300 samples from rows.npz" in str(result)


@pytest.mark.parametrize("step", [0.03, 2.5])
def test_int8_is_undecided_on_made_up_inputs_whatever_the_tolerance(step):
    result = vet(dense("new.onnx", W, step=step), original=dense("old.onnx", W), tolerance="90%")
    assert (result.verdict, "--data" in evidence(result, "parity")) == ("undecided", True)


def test_too_few_samples_say_how_many_are_needed():
    np.savez("few.npz", x=W.T)
    result = vet(dense("new.onnx", W, step=0.03), original=dense("old.onnx", W), inputs="few.npz")
    assert (result.verdict, "about 59" in evidence(result, "parity")) == ("undecided", True)


@pytest.mark.parametrize(
    ("noise", "count", "status"), [(0.01, 300, "pass"), (0.01, 30, "undecided"), (3, 300, "fail")]
)
def test_a_retrained_model_is_held_to_its_baselines_accuracy(noise, count, status):
    labelled(count)
    new = dense("new.onnx", W + noise * draw(24, 10, seed=5))
    result = vet(new, baseline=dense("old.onnx", W), data="rows.npz", max_drop="2%")
    assert (result.verdict, statuses(result)["accuracy"]) == (status, status)


def test_a_drop_that_cannot_be_measured_is_undecided():
    np.savez("rows.npz", x=draw(30, 24))
    result = vet(dense("a.onnx", W), original=dense("b.onnx", W), data="rows.npz", max_drop="2%")
    assert statuses(result)["accuracy"] == "undecided"


def test_the_users_metric_stands_in_for_accuracy():
    x, labels = labelled()
    code = "def top_two(outputs, label):\n    return label in outputs['logits'].argsort()[-2:]\n"
    Path("score.py").write_text(code)
    new, old = dense("new.onnx", W, step=2.5), dense("old.onnx", W)
    answers = vet(new, original=old, data="rows.npz", metric="score.py:top_two").answers
    expected = ((x @ W).argsort(1)[:, -2:] == labels[:, None]).any(1).mean()
    assert (answers.score, answers.accuracies[1].value) == ("top_two", pytest.approx(expected))


@pytest.mark.parametrize("labels", [[1, 10, 2], [1, 0.5, 2], ["1", "n/a", "2"]])
def test_a_label_that_is_no_class_is_named(labels):
    np.savez("rows.npz", x=draw(3, 24), labels=labels)
    with pytest.raises(effprobe.UsageError, match="row 2: the label"):
        vet(dense("a.onnx", W), data="rows.npz")


@pytest.mark.parametrize(
    ("columns", "labels_of", "kind"),
    [
        (1, lambda scores: scores[:, 0] > 0, "class scores"),
        (4, lambda scores: np.eye(4)[scores.argmax(1)], "class scores"),
        (4, lambda scores: scores > 0, "a yes or a no for each class"),
        (4, lambda scores: scores, "a plain tensor"),
    ],
    ids=["binary", "one-hot", "multi-hot", "numbers"],
)
def test_the_labels_tell_what_an_output_is(columns, labels_of, kind):
    x, weights = draw(99, 24, seed=1), W[:, :columns]
    x[0] *= 0.3 / (x @ weights)[0, 0]  # a logit that could pass for a probability
    np.savez("rows.npz", x=x, y=labels_of(x @ weights))
    new, old = dense("new.onnx", -weights, output="z"), dense("old.onnx", weights, output="z")
    answers = vet(new, baseline=old, data="rows.npz").answers
    assert answers.agreements[0].kinds == {"z": kind}
    assert [x.value for x in answers.accuracies] == ([] if "tensor" in kind else [0, 1])


@pytest.mark.parametrize(("names", "scored"), [("abcdefghij", True), ("jihgfedcba", False)])
def test_sorted_order_is_assumed_only_if_it_fits(names, scored):
    x, labels = labelled()
    np.savez("rows.npz", x=x, labels=np.array([*names])[labels])
    result = vet(dense("a.onnx", 2 * W), baseline=dense("b.onnx", W), data="rows.npz")
    assert bool(result.answers.accuracies) == scored and "sorted order" in result.answers.assumed[0]
    assert statuses(result)["accuracy"] == ("pass" if scored else "undecided")


def test_one_decoder_step_is_no_evidence():
    ports = "(float[N,6] x, int64[N,T] decoder_input_ids) => (float[N,6] y)"
    np.savez("rows.npz", x=draw(30, 6), decoder_input_ids=np.ones((30, 1), int))
    old, new = (onnx_file(name, ports, "y = Neg(x)") for name in ("old.onnx", "new.onnx"))
    assert statuses(vet(new, original=old, data="rows.npz"))["parity"] == "undecided"


def test_an_export_that_lost_its_mask_fails_though_the_samples_come_one_by_one():
    ports = "(int64[N,T] input_ids, int64[N,T] attention_mask) => (float[N] y)"
    body = """each = Gather(table, input_ids) mask = Cast<to=1>(attention_mask)
        kept = Mul(each, mask) y = ReduceSum<keepdims=0>({}, last)"""
    tiny.tokenizer_in(".")
    Path("a.txt").write_text("w1\nw2 w3\nw4 w5 w6 w7\n")
    old, new = (
        onnx_file(f"{x}.onnx", ports, body.format(x), table=draw(50), last=[1])
        for x in ("kept", "each")
    )
    assert vet(old, original=old, data="a.txt").passed
    assert statuses(vet(new, original=old, data="a.txt"))["dynamic"] == "fail"


def text_models():
    """The second gives nonsense for padding and for w9, and is otherwise the first."""
    ports = "(int64[N,T] input_ids, int64[N,T] attention_mask) => (float[N,T,5] logits)"
    table = draw(50, 5)
    other = table * np.where(np.isin(np.arange(50), [0, 9]), -1, 1).astype(np.float32)[:, None]
    tiny.tokenizer_in(".")
    body = "logits = Gather(table, input_ids)"
    return onnx_file("old.onnx", ports, body, table=table), onnx_file(
        "new.onnx", ports, body, table=other
    )


def test_padding_never_counts():
    old, new = text_models()
    Path("a.txt").write_text("\n".join(" ".join(tiny.WORDS[10 : 11 + n]) for n in range(30)))
    result = vet(new, original=old, data="a.txt", batch=4, ignore=["dynamic", *tiny.CODES])
    assert (result.verdict, result.answers.agreement.count) == ("pass", sum(range(1, 31)))


@pytest.mark.parametrize("shown", [False, True])
def test_a_changed_sample_is_quoted_only_on_request(here, browser, shown):
    old, new = text_models()
    Path("a.txt").write_text("w1 w2\nw9 <b>secret</b>\nw3\n")
    result = vet(new, original=old, data="a.txt", show_samples=shown)
    page, trouble = opened(browser, result, here)
    assert trouble == [] and "line 2" in page.inner_text("body")
    assert ("w9 <b>secret</b>" in page.inner_text("body")) == shown
    saved = [x.read_bytes() for x in (here / "saved").iterdir()]
    assert any(b"secret" in content for content in saved) == shown
    assert effprobe.load(here / "saved") == result


def test_a_sample_that_crashes_the_model_is_named():
    model = factory("net.py", "assert x.max() < 50, 'too large'\nreturn self.dense(x)")
    np.savez("rows.npz", x=draw(9, 6) + 99 * (np.arange(9) == 8)[:, None])
    result = vet(model, data="rows.npz")
    assert (result.verdict, "row 9: AssertionError" in evidence(result, "finite")) == ("fail", True)


def test_compare_and_profile_take_the_same_samples():
    x, labels = labelled()
    options = {"data": "rows.npz", "progress": False}
    rows = effprobe.compare(dense("a.onnx", W), precision=["fp32", "int8"], **options).frame()
    assert rows.accuracy[0] == pytest.approx(100 * ((x @ W).argmax(1) == labels).mean())
    assert pd.isna(rows.agreement[0]) and rows.agreement[1] > 95
    assert "on 300 samples from rows.npz" in str(effprobe.profile("a.onnx", **options))


def test_an_export_takes_samples_at_their_own_lengths():
    tiny.tokenizer_in(".")
    Path("a.txt").write_text("\n".join(" ".join(tiny.WORDS[1 + n : 3 + 2 * n]) for n in range(9)))
    state, example = "self.table = torch.nn.Embedding(50, 6)", "torch.ones(1, 3).long()"
    model = factory("net.py", "return self.dense(self.table(x))", state=state, example=example)
    result = vet(model, backend="onnxruntime", data="a.txt", preprocess=".")
    assert (result.verdict, result.answers.agreement.count) == ("pass", sum(range(2, 11)))


def test_a_series_of_vets_has_a_history(here, browser):
    labelled()
    old = dense("old.onnx", W)
    runs = [vet(dense("a.onnx", W, step=x), baseline=old, data="rows.npz") for x in (0.03, 2.5)]
    history = effprobe.report(runs[::-1])
    assert history.frame().vet_verdict.tolist() == ["pass", "fail"]
    page, trouble = opened(browser, history, here)
    assert trouble == [] and "another verdict was number 1" in page.inner_text("body")
    assert len(effprobe.report(here / "saved", runs[0]).runs) == 3


# Made-up inputs


def test_a_model_that_ignores_its_input_never_passes():
    zeros = dense("zeros.onnx", 0 * W)
    assert statuses(vet(zeros))["responds"] == "undecided"
    assert statuses(vet(zeros, baseline=dense("old.onnx", W)))["responds"] == "fail"


def test_a_pass_without_a_check_of_the_answers_says_so():
    result = vet(dense("new.onnx", W + 1), baseline=dense("old.onnx", W))
    assert result.passed and "speed only" in repr(result)


def test_a_baseline_with_the_same_weights_must_give_the_same_answers():
    old = factory("old.py", "return self.dense(x)")
    assert (
        statuses(vet(factory("new.py", "return self.dense(x).relu()"), baseline=old))["parity"]
        == "fail"
    )


def test_a_small_model_that_was_trained_anew_owes_its_baseline_no_agreement():
    assert vet(dense("new.onnx", draw(4, 3, seed=1)), baseline=dense("old.onnx", draw(4, 3))).passed


def test_a_model_is_timed_on_its_own_example():
    model = factory("net.py", "assert x.min() > 0\nreturn x.log()", example="1 + torch.rand(1, 6)")
    assert vet(model).rows[0].latency_ms


def test_a_stale_output_shape_does_not_fail_another_batch():
    assert vet(onnx_file("a.onnx", "(float[N,6] x) => (float[1,6] y)", "y = Neg(x)")).passed


TABLE = draw(500, 4)
WRONG_ON_SOME_INPUTS = {
    "rare ids": (
        "(int64[1,20] ids) => (float[1,20,4] y)",
        [
            ("y = Gather(t, ids)", {"t": x})
            for x in (TABLE, TABLE * (np.arange(500) < 400)[:, None])
        ],
    ),
    "bright pixels": (
        "(uint8[1,50] x) => (float[1,50] y)",
        [("y = Cast<to=1>(x)", {}), ("low = Cast<to=3>(x) y = Cast<to=1>(low)", {})],
    ),
    "a flag that is off": (
        "(float[1,6] x, bool[1] on) => (float[1,6] y)",
        [(f"z = {op}(x) y = Where(on, x, z)", {}) for op in ("Neg", "Abs")],
    ),
}


@pytest.mark.parametrize("name", WRONG_ON_SOME_INPUTS)
def test_made_up_values_cover_their_range(name):
    ports, versions = WRONG_ON_SOME_INPUTS[name]
    old, new = (onnx_file(f"{n}.onnx", ports, body, **w) for n, (body, w) in enumerate(versions))
    assert statuses(vet(new, original=old))["parity"] == "fail"


def test_a_branch_that_made_up_values_never_take_is_undecided():
    body = """fast = Equal(rate, usual) y = If(fast) <
        then_branch = a () => (float[1,6] p) {{ p = {}(x) }},
        else_branch = b () => (float[1,6] q) {{ q = Neg(x) }}>"""
    ports = "(float[1,6] x, int64 rate) => (float[1,6] y)"
    old, new = (onnx_file(f"{x}.onnx", ports, body.format(x), usual=16000) for x in ("Abs", "Exp"))
    assert statuses(vet(new, original=old))["parity"] == "undecided"


def test_a_batch_that_mixes_its_rows_fails():
    body = "top = ReduceMax{}(x) y = Sub(x, top)"
    old = onnx_file("old.onnx", SAME, body.format("<axes=[1]>"))
    new = onnx_file("new.onnx", SAME.replace("1,", "N,"), body.format(""))
    assert statuses(vet(new, original=old))["dynamic"] == "fail"


@pytest.mark.parametrize(
    ("forward", "example", "status"),
    [
        ("return {'a': (x / 0).numpy() * 0}", "torch.randn(1, 6)", "fail"),
        ("return (0 - x * x).sqrt()", "torch.zeros(1, 6)", "undecided"),
        ("return x[x > 0].max()", "torch.arange(6.0)[None]", "undecided"),
        ("return x.index_fill(1, torch.tensor([0]), -torch.inf)", "torch.randn(1, 6)", "pass"),
    ],
    ids=["in an array", "behind zeros", "a crash", "a masked score"],
)
def test_what_counts_as_finite(forward, example, status):
    assert statuses(vet(factory("net.py", forward, example=example)))["finite"] == status


def test_real_inputs_are_not_blamed_for_made_up_ones():
    np.savez("real.npz", x=np.float32([[1, 2, 3, 4, 5, 6]]))
    body = "low, high = Split<axis=1>(x) gap = Sub(high, low) y = Log(gap)"
    model = onnx_file("a.onnx", "(float[1,6] x) => (float[1,3] y)", body)
    assert statuses(vet(model, inputs="real.npz"))["finite"] == "pass"


def test_noise_that_a_model_draws_is_no_fault():
    model = factory("net.py", "return self.dense(x) + torch.randn(6)")
    assert vet(model, original=model).passed
    assert statuses(vet(model, backend="onnxruntime"))["parity"] == "undecided"


def test_sequences_strings_and_maps_are_outputs_too():
    ports = "(float[2,2] x) => (seq(float[1,2]) rows, string[2] name, seq(map(string, float)) p)"
    body = """rows = SplitToSequence(x)
        name, scores = ai.onnx.ml.LinearClassifier<classlabels_strings=["a", "b", "c"],
            coefficients=[1.0, 0.0, 0.0, 1.0, -1.0, -1.0], intercepts=[0.0, 0.0, 0.0]>(x)
        p = ai.onnx.ml.ZipMap<classlabels_strings=["a", "b", "c"]>(scores)"""
    result = vet(onnx_file("a.onnx", ports, body), original=onnx_file("b.onnx", ports, body))
    assert result.passed and {*result.answers.agreements[0].kinds} == {
        "rows.0",
        "rows.1",
        "name",
        "p",
    }


# The model that was meant


def test_an_original_keeps_its_fresh_batch_norm():
    original = factory("net.py", "return self.norm(x)", state="self.norm = torch.nn.BatchNorm1d(6)")
    assert vet(onnx_file("a.onnx", SAME, "y = Identity(x)"), original=original).passed


def test_weights_that_no_seed_repeats_are_kept_and_called_random():
    state = "self.dense.bias.data += float(numpy.random.default_rng().random())"
    result = vet(factory("net.py", "return self.dense(x)", state=state), backend="onnxruntime")
    assert result.passed and "random weights" in str(result) and "speed only" in repr(result)


def test_another_type_of_input_is_not_replaced_in_silence():
    with pytest.raises(effprobe.UsageError, match="asks for float16"):
        vet(factory("net.py", "return x * x"), inputs="1x6:float16")


def test_a_transformers_folder_is_vetted_with_its_weights():
    sizes = {"hidden_size": 8, "intermediate_size": 8, "num_attention_heads": 1, "vocab_size": 9}
    model = transformers.BertModel(transformers.BertConfig(num_hidden_layers=1, **sizes))
    model.embeddings.word_embeddings.weight.data[:] = torch.nan
    model.save_pretrained("bert")
    result = vet("hf:bert", inputs="1x4")
    assert (statuses(result)["finite"], result.rows[0].weights) == ("fail", "pretrained weights")
    assert vet("hf:bert", inputs="1x4", weights="random").passed


def test_a_sweep_earns_a_factorys_verdict_again():
    state = "self.shift = float(open('shift' + '.txt').read())"
    factory("net.py", "return x + self.shift", state=state)
    Path("a.toml").write_text(f'[vet]\nmodels = ["net.py:make"]\nignore = {list(tiny.CODES)}')
    found = []
    for shift in ("1", "nan"):
        Path("shift.txt").write_text(shift)
        found.append(effprobe.run("a.toml", progress=False).verdict)
    assert found == ["pass", "fail"]


@pytest.mark.parametrize(
    "text",
    [
        "[tool.effprob.vet]\nmax-params = 1",
        "[tools.effprobe.vet]\nmax-params = 1",
        "[effprobe.vet]\nmax-parms = 1",
        '[tool."effprobe.vet"]\nmax-params = 1',
        "[tool.vet]\nmax-params = 1",
        "[[tool.effprobe.vet]]\nmax-params = 1",
        "max-params = 1\n[tool.effprobe.vet]\nseed = 1",
        "[tool.effprobe.vet]\nmetric = 'score.py:run'",
    ],
)
def test_a_project_file_drops_no_budget_and_runs_no_code(text):
    Path("pyproject.toml").write_text(text)
    with pytest.raises(effprobe.UsageError, match=r"\[tool.effprobe.vet\]|--config"):
        vet("wrn_10_1")

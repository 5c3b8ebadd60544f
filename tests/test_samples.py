"""Samples in every form, as a model gets them. Nothing is timed."""

import csv
import json
import tracemalloc
from pathlib import Path

import numpy as np
import pytest
import soundfile
import tiny
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

from effprobe.data.choosing import samples_of
from effprobe.data.dataset import DataSource
from effprobe.data.generated import Generated
from effprobe.data.readers import read_samples
from effprobe.data.staging import staged
from effprobe.errors import UsageError
from effprobe.models.inputs import Input
from effprobe.models.reference import resolve
from effprobe.models.subject import Subject

pytestmark = pytest.mark.usefixtures("here")

TEXT_PORTS = "(int64[N,T] input_ids, int64[N,T] attention_mask) => (float[N,T,4] y)"


def subject_with(model, data=None, preprocess=None, inputs=None, batch=None):
    source = data and DataSource(Path(data), preprocess)
    return staged(Subject("model", 0, resolve(model), inputs, Path.cwd(), source), [batch], 0)


def batches(model, data, batch=1, **options):
    return list(samples_of(subject_with(model, data, batch=batch, **options), batch, 0).batches())


def text_model(ports=TEXT_PORTS):
    tiny.tokenizer_in(".")
    return tiny.onnx_file("m.onnx", ports, "y = Gather(table, input_ids)", table=tiny.draw(50, 4))


def identity(shape, kind="float"):
    ports = f"({kind}[{shape}] x) => ({kind}[{shape}] y)"
    return tiny.onnx_file("m.onnx", ports, "y = Identity(x)")


def read_rows(name, content):
    Path(name).write_bytes(content if isinstance(content, bytes) else content.encode())
    raw = read_samples(Path(name), None)
    return [(raw.read(n), raw.label and raw.label(n)) for n in range(len(raw))]


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("a.csv", 'text,label\n"good, very",1\nbad,0\n'),
        ("a.CSV", "\ufeffMy reviews;\r\n\r\nLabel;Text;id\r\n1;good, very;7\r\n;;\r\n0;bad;8\r\n"),
        ("a.tsv", "text\tlabel\ngood, very\t1.0\nbad\t0.0"),
        ("a.csv", 'text,label\n"good, very",1\nbad,0\n'.encode("utf-16")),
        ("a.jsonl", '{"Text": "good, very", "label": true}\n\n{"text": "bad", "label": "0"}\n'),
        ("a.jsonl", '# mine\n[{"text": "good, very", "label": 1},\n {"text": "bad", "label": 0}]'),
        ("a.csv", '```csv\ntext,label\n,-\n"good, very",1\nbad\0,0\nTotal,1\n```\n'),
    ],
)
def test_a_table_reads_the_same_however_it_was_saved(name, content):
    assert read_rows(name, content) == [("good, very", 1), ("bad", 0)]


@given(st.lists(st.text(st.sampled_from('ab ,;"\n\té'), min_size=1).filter(str.strip), min_size=1))
def test_any_text_survives_a_table(tmp_path_factory, texts):
    path = tmp_path_factory.mktemp("table") / "a.csv"
    with path.open("w", newline="", encoding="utf-8") as file:
        csv.writer(file).writerows([["text", "label"], *([text, 1] for text in texts)])
    raw = read_samples(path, None)
    assert [raw.read(n) for n in range(len(raw))] == [text.strip() for text in texts]


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("a.csv", "text,label\nfine,1\ngood, very,1\n", "line 3: there are more cells"),
        ("a.csv", 'text,label\n"two\nlines",1\nbad,\n', "line 4: the label is missing"),
        ("a.csv", 'text,label\nfine,1\n"open,1\nbad,0\n', "line 3: .* Check its quotes"),
        ("a.csv", "review,stars\nfine,1\n", 'no column headed "text"'),
        ("a.csv", "text,label\n,1\n", "line 2: the text is empty"),
        ("a.txt", b"fine\ncaf\xe9\n", "line 2: this is not UTF-8"),
        ("a.csv", "text,label\nfine,1\nbad,#DIV/0!\n", "line 3: the label is missing"),
        ("a.txt", "\n\n", "holds no samples"),
        ("a.jsonl", '{"text": "fine"}\n{"text": 5}', "line 2: there is no string"),
        ("a.npz", "not an archive", "is damaged"),
        ("a.parquet", "PAR1", "is no file of samples"),
    ],
)
def test_a_bad_sample_is_named(name, content, message):
    with pytest.raises(UsageError, match=message):
        read_rows(name, content)


def test_sentences_keep_their_lengths_and_a_batch_is_padded():
    Path("a.txt").write_text("w1 w2 w3\nw4\nw5 w6\n")
    model = text_model()
    assert [x.arrays[0].tolist() for x in batches(model, "a.txt")] == [[[1, 2, 3]], [[4]], [[5, 6]]]
    first, last = batches(model, "a.txt", batch=2)
    assert [x.tolist() for x in first.arrays] == [[[1, 2, 3], [4, 0, 0]], [[1, 1, 1], [1, 0, 0]]]
    assert first.samples[1].mask.tolist() == [True, False, False]
    assert (len(last.arrays[0]), [sample.name for sample in last.samples]) == (2, ["line 3"])


def test_a_fixed_length_pads_and_cuts():
    Path("a.txt").write_text("w1 w2 w3\nw4\n")
    found = batches(text_model(TEXT_PORTS.replace("T", "2")), "a.txt")
    assert [x.arrays[0].tolist() for x in found] == [[[1, 2]], [[4, 0]]]
    assert found[1].samples[0].mask.tolist() == [True, False]


def test_a_mask_that_comes_first_is_not_taken_for_the_data():
    code = """import numpy, torch
class Net(torch.nn.Module):
    def forward(self, image, pixel_mask=None):
        return image
def prepare(text):
    return {"pixel_mask": numpy.ones((1, 3, 3), int), "image": numpy.ones((1, 2, 3, 3))}
def make():
    return Net(), torch.ones(1, 2, 5, 5)
"""
    Path("net.py").write_text(code)
    Path("a.txt").write_text("one")
    subject = subject_with("net.py:make", "a.txt", "net.py:prepare")
    assert [x.spelling for x in subject.inputs(1)] == ["image=1x2x3x3", "pixel_mask=1x3x3"]


def test_text_without_a_tokenizer_is_refused():
    Path("a.txt").write_text("w1\n")
    with pytest.raises(UsageError, match="Add --preprocess"):
        subject_with(identity("N,T", "int64"), "a.txt")


def test_nine_calls_have_a_median_in_the_middle_ninth():
    Path("a.txt").write_text("\n".join("w1 " * length for length in range(1, 101)))
    subject = subject_with(text_model(), "a.txt")
    samples = samples_of(subject, 1, 0)
    lengths = [samples.for_call(position)[0].shape[1] for position in range(243)]
    assert set(lengths) == set(range(1, 101))
    assert all(45 <= np.median(lengths[start : start + 9]) <= 56 for start in range(0, 243, 9))
    assert (subject.inputs(1)[0].shape, samples.largest()[0].shape) == ((1, 51), (1, 100))


@pytest.mark.parametrize("save", [np.savez, np.savez_compressed])
@pytest.mark.parametrize(
    "form", [lambda x: x, np.asfortranarray, lambda x: x[:, None].astype(float)]
)
def test_an_archive_is_cut_along_its_first_axis(save, form):
    values = tiny.draw(5, 3)
    save("a.npz", features=form(values), labels=np.arange(5))
    found = batches(identity("N,3"), "a.npz")
    assert np.array_equal(np.concatenate([x.arrays[0] for x in found]), values)
    assert [(x.samples[0].name, x.samples[0].label) for x in found][-1] == ("row 5", 4)


def test_files_hold_calls_of_their_own_lengths_and_an_input_without_a_batch():
    ports = "(int64[N,T] ids, int64[N] lengths, float[3] scales) => (int64[N,T] y)"
    model = tiny.onnx_file("m.onnx", ports, "y = Identity(ids)")
    Path("calls").mkdir()
    np.savez("calls/a.npz", ids=[[1, 2, 3]], lengths=[3], scales=[0.5, 1, 2])
    np.savez("calls/b.npz", ids=[4, 5], scales=[0.5, 1, 2])
    found = [[x.tolist() for x in batch.arrays] for batch in batches(model, "calls")]
    assert found == [[[[1, 2, 3]], [3], [0.5, 1, 2]], [[[4, 5]], [2], [0.5, 1, 2]]]


@pytest.mark.parametrize(
    ("arrays", "message"),
    [
        ({"x": np.zeros((4, 3)), "labels": np.zeros(3)}, "x has 4, labels has 3"),
        ({"x": np.zeros((4, 2))}, "row 1 comes out as 1x2, and the model takes x=batchx3"),
        ({"x": np.float32([[1, 2, 3], [1, np.nan, 3]])}, "row 2 has NaN"),
        ({"a": np.zeros((4, 3)), "b": np.zeros((4, 3))}, "has a, b, and the model takes x"),
    ],
)
def test_arrays_that_do_not_fit_are_named(arrays, message):
    np.savez("a.npz", **arrays)
    with pytest.raises(UsageError, match=message):
        subject_with(identity("N,3"), "a.npz")


def test_memory_does_not_grow_with_the_number_of_samples():
    np.savez_compressed("a.npz", x=np.ones((3000, 10_000), np.float32))  # 120 MB
    samples = samples_of(subject_with(identity("N,10000"), "a.npz"), 1, 0)
    tracemalloc.start()
    count, peak = sum(1 for _ in samples.batches()), tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert (count, peak < 10**7) == (3000, True)


def test_folders_label_images_and_the_users_function_prepares_them():
    for name, shade in (("dog/b.JFIF", 0), ("cat/a.png", 255), ("cat/.hidden.png", 9)):
        Path("pets", name).parent.mkdir(parents=True, exist_ok=True)
        Image.new("L", (5, 4), shade).save(Path("pets", name), "png")
    Path("pre.py").write_text(
        "import numpy\ndef size(x): return numpy.array([*x.size, x.getpixel((0, 0))[2]])"
    )
    found = batches(identity("N,3"), "pets", preprocess="pre.py:size")
    assert [(x.samples[0].name, x.samples[0].label, x.arrays[0].tolist()) for x in found] == [
        ("cat/a.png", "cat", [[5, 4, 255]]),
        ("dog/b.JFIF", "dog", [[5, 4, 0]]),
    ]
    Path("pets/dog/c.png").write_text("no picture")
    with pytest.raises(UsageError, match=r"Cannot read the image pets/dog/c\.png"):
        subject_with(identity("N,3"), "pets", "pre.py:size")


@pytest.mark.parametrize(
    ("pixels", "suffix"),
    [
        (np.uint16([[0, 65535]]), ".pgm"),
        (np.float32([[0, 1]]), ".tif"),
        (np.uint8([[[0, 0, 0, 255], [0, 0, 0, 0]]]), ".png"),
    ],
)
def test_deep_and_transparent_images_keep_their_contrast(pixels, suffix):
    Image.fromarray(pixels).save(f"a{suffix}")
    picture = read_samples(Path(f"a{suffix}"), None).read(0).picture(0)
    assert np.asarray(picture)[0, :, 0].tolist() == [0, 255]


def test_sound_comes_in_one_channel_with_its_rate():
    Path("clips").mkdir()
    soundfile.write("clips/a.wav", np.tile([0.5, 0.0], (10, 1)), 8000)
    audio = read_samples(Path("clips"), None).read(0)
    assert (audio.waveform.tolist(), audio.rate) == ([0.25] * 10, 8000)


def test_made_up_ids_span_the_vocabulary_of_a_file_and_of_a_module():
    state = "self.table = torch.nn.Embedding(50, 2)"
    module = tiny.factory("net.py", "return self.table(x)", state=state, example="'1x400:int64'")
    for model in (text_model(), module):
        subject = subject_with(model, inputs="1x400" if model != module else None)
        assert set(samples_of(subject, 1, 0).for_call(0)[0].ravel()) == set(range(50))


@given(st.lists(st.integers(1, 9), min_size=1, max_size=3), st.integers(0, 10**6))
def test_made_up_values_differ_between_calls_and_repeat_between_models(shape, position):
    one, other = (Generated([Input("x", tuple(shape), "float32")], 1, 0) for _ in range(2))
    assert np.array_equal(one.for_call(position), other.for_call(position))
    assert not np.array_equal(one.for_call(position), one.for_call(position + 1))


def test_quotation_marks_in_a_plain_tsv_are_text():
    texts = ['"It was fine', '"Great" film', 'he said so"', 'a "b"']
    cells = [*texts[:3], '"a ""b"""']
    content = "text\tlabel\n" + "".join(f"{cell}\t{n}\n" for n, cell in enumerate(cells))
    assert read_rows("a.tsv", content) == list(zip(texts, range(4), strict=True))


def test_json_labels_may_be_anything_for_a_metric():
    assert read_rows("a.jsonl", json.dumps({"text": "a", "label": [1, 2]})) == [("a", [1, 2])]

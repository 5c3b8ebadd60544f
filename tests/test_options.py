import pytest

import effprobe
from effprobe.options import seconds
from effprobe.results.privacy import anonymous


@pytest.mark.parametrize(
    ("text", "value"), [("90s", 90), ("5 min", 300), ("5M", 300), (" .5h", 1800), ("250ms", 0.25)]
)
def test_times_as_people_type_them(text, value):
    assert seconds("--max-time", text) == value


@pytest.mark.parametrize(
    ("names", "options", "message"),
    [
        (["g5"], {}, "takes g1, g2, g3, g4, align"),
        ([["g1", "g6"]], {}, "not 'g6'"),
        (["aling"], {}, "Did you mean align"),
        ([], {"width": 90}, "multiple of 16"),
        ([], {"width": 10**6}, "--width takes a whole number from 16 to 2048"),
        ([], {"size": 0}, "--size"),
        ([], {"depth": 51}, "--depth"),
        ([], {"seed": -1}, "--seed"),
        ([], {"allocator": "jemalloc"}, "pinned, system"),
        ([], {"timeout": 5}, "with its unit"),
        ([], {"max_time": "0s"}, "with its unit"),
    ],
)
def test_a_bad_option_is_refused_before_anything_is_made(tmp_path, names, options, message):
    with pytest.raises(effprobe.UsageError, match=message):
        effprobe.guidelines(*names, **options, out=tmp_path / "out")
    assert not (tmp_path / "out").exists()


@pytest.mark.parametrize(
    ("text", "clean"),
    [
        (
            "Load model from /home/kim/.cache/a/model.onnx failed",
            "Load model from model.onnx failed",
        ),
        (r"cannot open C:\Users\Kim Lee\nets\a.onnx", "cannot open a.onnx"),
        ("No such file: '/Users/kim/My Nets/a.onnx'", "No such file: 'a.onnx'"),
        ("Permission denied: '/home/kim'", "Permission denied: '...'"),
        ("in ../../lee/secret/x.onnx", "in x.onnx"),
        ("full: /data/kim", "full: ..."),
        ("needs 3 GB/s and 1/2 of it", "needs 3 GB/s and 1/2 of it"),
    ],
)
def test_paths_lose_their_folders(monkeypatch, text, clean):
    monkeypatch.setenv("HOME", "/home/kim")
    assert anonymous(text) == clean

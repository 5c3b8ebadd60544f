import pytest

import effprobe
from effprobe.option_files import read_toml
from effprobe.options import amount, byte_size, rate, seconds, share, time_or_share
from effprobe.results.privacy import anonymous


@pytest.mark.parametrize(
    ("text", "value"), [("90s", 90), ("5 min", 300), ("5M", 300), (" .5h", 1800), ("250ms", 0.25)]
)
def test_times_as_people_type_them(text, value):
    assert seconds("--max-time", text) == value


@pytest.mark.parametrize(
    ("read", "value", "spellings"),
    [
        (amount, 400_000, ["400k", "400 K", "0.4M", "400,000", "400_000", "4e5", 400_000, 4e5]),
        (amount, 4_100_000, ["4.1M"]),
        (byte_size, 200e6, ["200MB", "200 mb", "0.2GB", "200\N{NO-BREAK SPACE}MB"]),
        (byte_size, 200 * 2**20, ["200 MiB"]),
        (time_or_share, (5, False), ["5ms", "5 ms", "0.005s", "5000us", "5000 \N{MICRO SIGN}s"]),
        (time_or_share, (0.7, True), ["0.7x", ".7 X", "70%"]),
        (share, 0.05, ["5%", "5 %"]),
        (rate, 2000, ["2000/s", "2k/s"]),
    ],
)
def test_quantities_as_people_type_them(read, value, spellings):
    assert [read("--option", each) for each in spellings] == [value] * len(spellings)


@pytest.mark.parametrize(
    ("read", "texts"),
    [
        (amount, ["1,5M", "1,500K", "-1", "0", "nan", "1e999", "5ms", "", True]),
        (byte_size, ["200", "200M"]),
        (time_or_share, ["5", 5, "5mb"]),
        (share, ["5", "0.05"]),
    ],
)
def test_a_quantity_that_would_be_a_guess_is_refused(read, texts):
    for text in texts:
        with pytest.raises(effprobe.UsageError, match="--option takes"):
            read("--option", text)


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


def test_toml_as_it_is_pasted_from_a_web_page(tmp_path):
    (tmp_path / "a.toml").write_bytes("```toml\r\xa0threads\xa0=\xa01\rseed = 2\r```".encode())
    assert read_toml(tmp_path / "a.toml") == {"threads": 1, "seed": 2}

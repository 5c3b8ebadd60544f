import pytest

from effprobe import UsageError
from effprobe.comparison.accuracy import read_scores

NAMES = ["shufflenet_v2_x1_0", "torchvision:resnet50", "wrn_40_2:BG(2,4)", "new.onnx"]
EXPECTED = {"shufflenet_v2_x1_0": 69.4, "torchvision:resnet50": 76.1}


def read(tmp_path, text, encoding="utf-8"):
    (tmp_path / "scores.csv").write_bytes(text.encode(encoding))
    return read_scores(tmp_path / "scores.csv", NAMES)


@pytest.mark.parametrize(
    "text",
    [
        "name,accuracy\nshufflenet_v2_x1_0,69.4\ntorchvision:resnet50,76.1\n",
        "shufflenet_v2_x1_0,69.4\nresnet50,76.1",
        "\ufeffsep=;\r\nModell;Genauigkeit\r\nShuffleNet V2 x1.0;69,4\r\nResNet50;76,1\r\n;\r\n",
        "Results, March 2027\n\n\tTop-1\tModel\n\t69.4%\tshufflenet_v2_x1_0\n\t76.1 %\tresnet50\n",
        '"name", "score"\n"shufflenet_v2_x1_0", "69,4"\n"resnet50", 7.61E+01\nnew, n/a\nmean,72.75',
        "#,model,params,top1\n1,shufflenet_v2_x1_0,2.3,69.4\n2,resnet50,25.6,76.1\n3,other,1,50",
        "model,loss,accuracy\nshufflenet_v2_x1_0,1.2,69.4 \xb1 0.2\nresnet50,0.9,76.1\xb10.1",
        "| name | acc |\n|---|---|\n| shufflenet_v2_x1_0 | 69.4 |\n| resnet50 | 76.1 |",
    ],
)
def test_a_file_as_people_save_it(tmp_path, text):
    scores = read(tmp_path, text)
    assert (scores.values, scores.higher_is_better, scores.published) == (EXPECTED, True, False)


def test_an_error_is_better_when_lower_and_a_name_may_hold_a_comma(tmp_path):
    scores = read(tmp_path, 'net,Top-1 error\n"wrn_40_2:BG(2,4)",5.0\nnew,4.2')
    assert scores.values == {"wrn_40_2:BG(2,4)": 5.0, "new.onnx": 4.2}
    assert (scores.title, scores.higher_is_better) == ("Top-1 error", False)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "no row with a model's name"),
        ("name,accuracy\nvgg,70", "no row with a model's name"),
        ("name,accuracy\nresnet50,76,1", "line 2: it is unclear which number"),
        ("name,top1,top5\nresnet50,76.1,92.9", "unclear which number"),
        ("model,acc,params\nresnet50,,25.6", "no score beside"),
        ("model,base,acc\nnew,,\nother,new,10", "no score beside new.onnx"),
        ("model,latency_ms\nresnet50,5", "no score beside"),
        ("resnet50,good", "no score beside torchvision:resnet50"),
        ("resnet50,76.1\nnew,7o.2", "line 2: '7o.2' is not a number"),
        ("resnet50,76.1\nresnet50,80.9", "a second score"),
        ("resnet50,76.1%\nnew,0.7", "stands among percentages"),
        ("model,accuracy (%)\nresnet50,0.754\nnew,71.9", "line 2: 0.754 stands among percentages"),
        ("model,accuracy,notes\nresnet50,69,4,first", "unclear which number"),
        ("model,accuracy,notes\nresnet50,69,4", "unclear which number"),
        ("model,size,accuracy\nresnet50,1,5,69.4", "unclear which number"),
        ('model,perplexity\nresnet50,"1,204"\nnew,987', "1,204 could be 1204 or 1.204"),
    ],
)
def test_an_unclear_file_gets_a_message(tmp_path, text, message):
    with pytest.raises(UsageError, match=message):
        read(tmp_path, text)


def test_other_encodings(tmp_path):
    text = "Modèle;Précision\nshufflenet_v2_x1_0;69,4\nresnet50;76,1"
    assert read(tmp_path, text, "cp1252").values == EXPECTED
    assert read(tmp_path, text, "utf-16").values == EXPECTED


@pytest.mark.parametrize(
    ("heading", "higher"),
    [
        *((x, False) for x in ("WordErrorRate", "val_loss", "top1err", "accuracy drop", "WER")),
        *((x, True) for x in ("Accuracy (CTC loss)", "Note", "transferred accuracy", "mAP")),
        *((x, True) for x in ("lossless accuracy", "error-corrected accuracy", "terrain IoU")),
        *((x, False) for x in ("score (lower is better)", "cross_entropy", "bits per byte")),
        ("accuracy with focal loss", True),
    ],
)
def test_the_heading_says_which_way_is_better(tmp_path, heading, higher):
    scores = read(tmp_path, f"model,{heading}\nvgg,tbd\nresnet50,5")
    assert (scores.title, scores.higher_is_better) == (heading, higher)


@pytest.mark.parametrize(
    ("heading", "cells", "values"),
    [
        ("perplexity", ["1,204", "987.5"], [1204, 987.5]),
        ("perplexity", ["1.204", "987,5"], [1204, 987.5]),
        ("perplexity", ["1,204.5", "1.204,5"], [1204.5, 1204.5]),
        ("perplexity", ["1 204", "12,345,678"], [1204, 12345678]),
        ("loss", ["1,204", "0,987"], [1.204, 0.987]),
        ("loss", ["0.04", "3.215"], [0.04, 3.215]),
        ("accuracy", ["69,412", "70"], [69.412, 70]),
        ("error", ["0.8", "1.5"], [0.8, 1.5]),
    ],
)
def test_the_column_tells_thousands_from_decimals(tmp_path, heading, cells, values):
    scores = read(tmp_path, f"model;{heading}\nresnet50;{cells[0]}\nnew;{cells[1]}")
    assert list(scores.values.values()) == values


@pytest.mark.parametrize("header", ["model,accuracy", "Modell,accuracy", "model,value"])
def test_a_title_that_names_a_loss_is_no_header(tmp_path, header):
    assert read(tmp_path, f"Results, new loss\n{header}\nnew,71.9").higher_is_better

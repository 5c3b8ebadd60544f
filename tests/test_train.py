"""Real training runs on real images."""

import json
import math
import subprocess
import sys
from dataclasses import replace

import fashion
import pytest
import torch
from commands import killed_when, run
from pages import opened
from torch import nn

import effprobe
from effprobe.models.reference import resolve
from effprobe.training import attention, loop

SMALL = {"epochs": 2, "batch": 32, "images": 128, "progress": False}


def weights(folder):
    return torch.load(folder / "checkpoint.pt", weights_only=True)["state_dict"]


def assert_same_run(one, other):
    torch.testing.assert_close(weights(one), weights(other), rtol=0, atol=0)
    ours, theirs = (effprobe.load(x).frame().drop(columns="train_s") for x in (one, other))
    assert ours.equals(theirs)


@pytest.fixture(scope="module")
def teacher(images, tmp_path_factory):
    out = tmp_path_factory.mktemp("teacher")
    return effprobe.train("wrn_10_1", data=images, epochs=4, batch=32, augment=False, out=out)


def test_it_learns_and_reports_the_accuracy_of_what_it_saved(teacher, all_images):
    saved = torch.load(teacher.checkpoint, weights_only=True)
    pixels = nn.functional.pad(torch.tensor(all_images.test.images[:500, None, ..., 0]), [2] * 4)
    x = ((pixels / 255 - saved["mean"][0]) / saved["std"][0]).expand(-1, 3, -1, -1)
    guesses = resolve(teacher.checkpoint).build(1).module.eval()(x).argmax(1).numpy()
    assert teacher.accuracy > 55
    assert teacher.accuracy == pytest.approx(
        100 * (guesses == all_images.test.labels[:500]).mean(), abs=0.21
    )


def test_a_checkpoint_is_a_model_and_a_set_of_weights(teacher):
    assert effprobe.count(teacher.checkpoint).params == teacher.params == 77_850
    assert effprobe.count("wrn_10_1", weights=teacher.checkpoint).madds == 12_501_632


def test_the_report_has_its_curves(teacher, browser, tmp_path):
    page, trouble = opened(browser, effprobe.load(teacher.checkpoint.parent), tmp_path)
    assert (
        trouble,
        page.locator("img").count(),
        page.locator("tbody tr:has(td[data-key])").count(),
    ) == ([], 1, 4)
    assert f"{teacher.accuracy:.2f}%" in page.inner_text("dl")


def test_the_attention_loss_equals_its_formula():
    # Two channels on two pixels. The means of the squares are (5, 0) and (3, 4).
    student = torch.tensor([[[[1.0, 0.0]], [[3.0, 0.0]]]])
    teacher = torch.tensor([[[[math.sqrt(6), math.sqrt(8)]], [[0.0, 0.0]]]])
    ours, theirs = attention.attention_map(student), attention.attention_map(teacher)
    squared_error = ((1 - 0.6) ** 2 + (0 - 0.8) ** 2) / 2
    assert attention.attention_loss([ours] * 3, [theirs] * 3, 1000) == pytest.approx(
        3000 * squared_error
    )
    # With four stages each weighs 750, as in the paper's ImageNet runs.
    loss = attention.attention_loss([ours, ours, ours, ours], [theirs, ours, ours, ours], 1000)
    assert loss == pytest.approx(750 * squared_error)


def test_a_student_comes_to_look_where_its_teacher_does(teacher, images, tmp_path):
    def trained(beta):
        settings = SMALL | {"images": 512, "teacher": teacher.checkpoint, "beta": beta}
        result = effprobe.train("wrn_10_1:B(2)", data=images, out=tmp_path / str(beta), **settings)
        return result.epochs[-1].attention_loss / beta

    assert trained(1000) < 0.8 * trained(1e-3)


def test_a_killed_run_ends_as_an_unbroken_one(images, tmp_path):
    words = ["train", "wrn_10_1:G(2)", "--data", images, "--images", 256, "--epochs", 5, "--out"]
    killed_when((tmp_path / "broken/checkpoint.pt").exists, *words, tmp_path / "broken")
    other = run(*words, tmp_path / "broken", "--seed", 1)
    assert other.returncode == 2 and "unfinished run with another --seed" in other.stderr
    resumed = run(*words, tmp_path / "broken", "--json")
    assert (
        "Going on from step" in resumed.stderr and json.loads(resumed.stdout)["settings"]["resumed"]
    )
    effprobe.train("wrn_10_1:G(2)", data=images, images=256, epochs=5, out=tmp_path / "whole")
    assert_same_run(tmp_path / "broken", tmp_path / "whole")


class Stops(nn.Sequential):
    """With dropout, whose random numbers must be taken up again too."""

    calls_left = math.inf

    def __init__(self):
        torch.manual_seed(0)
        super().__init__(nn.Conv2d(3, 4, 3, 4), nn.Flatten(), nn.Dropout(), nn.Linear(256, 10))

    def forward(self, x):
        self.calls_left -= self.training
        if self.calls_left < 0:
            raise KeyboardInterrupt
        return super().forward(x)


@pytest.mark.parametrize("precision", ["fp32", "bf16", "fp16"])
def test_it_goes_on_from_the_middle_of_an_epoch(images, tmp_path, monkeypatch, precision):
    monkeypatch.setattr(loop, "SAVE_EVERY_S", 0)
    settings = {"data": images, "inputs": (1, 3, 32, 32), "epochs": 2, "batch": 64}
    settings |= {"precision": precision, "learning_rate": 0.01}
    stopping = Stops()
    stopping.calls_left = 23
    with pytest.raises(KeyboardInterrupt):
        effprobe.train(stopping, out=tmp_path / "broken", **settings)
    assert torch.load(tmp_path / "broken/checkpoint.pt")["training"]["step"] == 20
    other = Stops()
    other.insert(1, nn.Tanh())
    with pytest.raises(effprobe.UsageError, match="unfinished run with another model"):
        effprobe.train(other, out=tmp_path / "broken", **settings)
    for name in ("broken", "whole"):
        effprobe.train(Stops(), out=tmp_path / name, **settings)
    assert_same_run(tmp_path / "broken", tmp_path / "whole")


WITH_AN_AUXILIARY_HEAD = """
from torch import nn

class make(nn.Module):
    def __init__(self):
        super().__init__()
        self.body = nn.Sequential(nn.Conv2d(3, 4, 3, 4), nn.Flatten())
        self.head, self.auxiliary = nn.Linear(256, 10), nn.Linear(256, 10)

    def forward(self, x):
        features = self.body(x)
        return self.head(features), self.auxiliary(features)
"""


def test_two_processes_learn_what_one_does(images, tmp_path):
    (tmp_path / "net.py").write_text(WITH_AN_AUXILIARY_HEAD)
    model, torchrun = f"{tmp_path}/net.py:make", [sys.executable, "-m", "torch.distributed.run"]
    words = ["train", model, "--input", "1x3x32x32", "--data", images, "--epochs", "2", "--json"]
    words += ["--learning-rate", "0.01"]
    done = subprocess.run(
        [
            *torchrun,
            "--nproc-per-node=2",
            "--standalone",
            "--local-addr=127.0.0.1",
            "-m",
            "effprobe",
            *words,
            "--out",
            tmp_path / "two",
        ],
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0, done.stderr
    alone = effprobe.train(
        model, inputs="1x3x32x32", data=images, epochs=2, learning_rate=0.01, out=tmp_path / "one"
    )
    pair = json.loads(done.stdout)  # of one process alone
    assert pair["settings"]["processes"] == 2
    assert pair["epochs"][-1]["test_loss"] == pytest.approx(alone.epochs[-1].test_loss, rel=1e-3)
    torch.testing.assert_close(
        weights(tmp_path / "two"), weights(tmp_path / "one"), atol=1e-4, rtol=0
    )


def test_a_shufflenet_takes_the_classes_of_the_data_and_keeps_its_size(
    images, tmp_path, monkeypatch
):
    monkeypatch.chdir(tmp_path)
    result = effprobe.train("shufflenet_v2_x0_5", data=images, inputs="1x3x72x72", **SMALL)
    count = effprobe.count("results/train-shufflenet_v2_x0_5/checkpoint.pt")
    assert (result.recipe.name, count.params) == ("imagenet", 1_366_792 - 990 * 1025)
    assert "1x3x72x72" in count.inputs[0]


@pytest.mark.parametrize(
    ("model", "options", "message"),
    [
        ("wrn_10_1", {"beta": 1}, "needs --teacher"),
        ("wrn_10_1", {"teacher": __file__}, "takes a checkpoint"),
        ("wrn_10_1", {"inputs": "1x1x28x28"}, "square image in 3 channels"),
        ("wrn_10_1", {"epochs": 0}, "--epochs"),
        ("wrn_10_1", {"teacher": ..., "inputs": "1x3x40x40"}, "learnt from images of 32"),
        ("preact_resnet18", {"teacher": ..., "inputs": "1x3x32x32"}, "maps have the same sizes"),
        (nn.Sequential(nn.Flatten(), nn.Linear(3072, 3)), {"inputs": "1x3x32x32"}, "3 outputs"),
    ],
)
def test_what_cannot_be_trained_is_refused(teacher, images, tmp_path, model, options, message):
    options = {key: teacher.checkpoint if x is ... else x for key, x in options.items()}
    with pytest.raises(effprobe.UsageError, match=message):
        effprobe.train(model, data=images, out=tmp_path / "out", **options)
    assert not (tmp_path / "out").exists()


def test_a_finished_run_or_a_teacher_is_never_replaced_unasked(teacher, images):
    settings = {"data": images, "out": teacher.checkpoint.parent, "augment": False, "batch": 32}
    with pytest.raises(effprobe.UsageError, match="already holds"):
        effprobe.train("wrn_10_1", epochs=4, **settings)
    with pytest.raises(effprobe.UsageError, match="which it starts from"):
        effprobe.train("wrn_10_1:B(2)", teacher=teacher.checkpoint, overwrite=True, **settings)


@pytest.mark.parametrize("as_model", [True, False])
def test_training_further_on_other_classes_keeps_all_but_the_classifier(
    teacher, all_images, tmp_path, as_model
):
    few = replace(
        all_images,
        **{
            k: x.only(x.labels < 3)
            for k, x in (("train", all_images.train), ("test", all_images.test))
        },
    )
    start = (
        {"model": teacher.checkpoint}
        if as_model
        else {"model": "wrn_10_1", "weights": teacher.checkpoint}
    )
    data = fashion.write_idx(few, tmp_path / "few", 32, 32)
    result = effprobe.train(data=data, epochs=1, learning_rate=0, out=tmp_path, **start)
    old, new = (torch.load(each.checkpoint) for each in (teacher, result))
    assert (new["classes"], new["mean"], "is new" in str(result)) == (3, old["mean"], True)
    assert new["state_dict"]["stem.0.weight"].equal(old["state_dict"]["stem.0.weight"])


def test_a_run_that_diverges_says_so(images, tmp_path):
    with pytest.raises(effprobe.CannotRun, match="Lower --learning-rate"):
        effprobe.train(Stops(), data=images, inputs="1x3x32x32", learning_rate=1000, out=tmp_path)


def test_the_recorded_command_has_the_recipes_batch(images, here):
    result = effprobe.train("wrn_10_1", data=images, images=8, epochs=1, batch=4)
    assert "--batch 4" in result.command

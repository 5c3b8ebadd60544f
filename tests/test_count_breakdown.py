"""Memory access, and how a PyTorch count is shared out among kinds and modules."""

import pytest
import torch
import torch.nn.functional as F
import torchvision
from counting import Applies, operators_of_a_real_run, randn, shared_three_times
from real_run import madds_in_real_run
from torch import nn

import effprobe

pytestmark = pytest.mark.filterwarnings("ignore")


@pytest.mark.parametrize(
    ("function", "passes"),
    [
        (torch.relu, 2),
        (torch.relu_, 2),
        (lambda x: x + x, 3),
        (lambda x: x.view(-1)[:5], 0),
        (lambda x: F.dropout(x.reshape(-1).to(x.device).cpu().half(), training=False), 0),
        (lambda x: x.t().contiguous(), 2),
        (lambda x: x.t().reshape(-1), 2),
        (lambda x: x.float(), 3),
        (lambda x: torch.cat([x, x]), 4),
        (lambda x: x[:1].expand(4, 6).clone(), 1.25),
        (torch.zeros_like, 1),
        (torch.empty_like, 0),
    ],
)
def test_element_wise_work_costs_memory_but_no_flops(function, passes):
    x = torch.zeros(4, 6, dtype=torch.float16)
    count = effprobe.count(Applies(function), x)
    assert (count.madds, count.memory_bytes, count.uncounted) == (0, passes * x.nbytes, [])


def test_an_embedding_reads_only_its_rows():
    totals = effprobe.count(nn.Embedding(1000, 8), torch.tensor([[1, 999, 5]])).totals
    assert (totals.params, totals.weight_bytes, totals.activation_bytes) == (8000, 96, 24 + 96)


def test_the_peak_holds_what_a_shortcut_keeps_alive():
    chain = lambda x: x.exp().exp().exp()  # noqa: E731
    (x,) = randn((10, 10))
    peaks = [
        effprobe.count(Applies(function), x).totals.peak_activation_bytes
        for function in (torch.relu_, chain, lambda x: chain(x).add_(x))
    ]
    assert peaks == [400, 800, 1200]


def test_kinds_and_modules_add_up_to_the_totals():
    model = torchvision.models.googlenet(init_weights=False)
    count = effprobe.count(model, (1, 3, 224, 224))
    assert count.params == sum(each.numel() for each in model.parameters())
    assert count.by_kind["not run"].params == count.by_module["aux1"].params * 2 + 2048
    assert "never read, as in aux1.fc1" in str(count)
    columns = ["params", "madds", "memory_bytes"]
    whole = [count.params, count.madds, count.memory_bytes]
    assert count.frame()[columns].sum().tolist() == whole
    assert count.frame("kind")[columns].sum().tolist() == whole
    assert count.by_module["fc"].madds == 1024 * 1000


def test_convs_are_told_apart():
    convs = [(8, 8, 3, 1), (8, 8, 1, 1), (8, 8, 1, 2), (8, 16, 3, 8)]
    model = nn.Sequential(*(nn.Conv2d(a, b, k, groups=g) for a, b, k, g in convs))
    kinds = [each.kind for each in effprobe.count(model, (1, 8, 9, 9)).operators]
    assert kinds == ["dense conv", "pointwise conv", "grouped conv", "depthwise conv"]


def test_a_shared_layer_is_charged_to_the_parent_that_calls_it():
    count = effprobe.count(shared_three_times(), (1, 14))
    assert count.params == 210
    assert [count.by_module[name].madds for name in "012"] == [196] * 3


@pytest.mark.parametrize(
    "convert", [torch.jit.script, lambda model: torch.export.export(model, randn((1, 3, 8, 8)))]
)
def test_converted_models_keep_their_module_names(convert):
    model = nn.Sequential(nn.Sequential(nn.Conv2d(3, 4, 3)), nn.Flatten(), nn.Linear(144, 5)).eval()
    modules = effprobe.count(convert(model), (1, 3, 8, 8)).by_module
    assert {name: each.madds for name, each in modules.items()} == {
        "0": 3888,
        "0.0": 3888,
        "2": 720,
    }


@pytest.mark.parametrize("name", ["swin_t", "convnext_tiny", "mobilenet_v3_small"])
def test_following_shapes_gives_the_operators_of_a_real_run(name):
    model, x = torchvision.models.get_model(name).eval(), randn((2, 3, 64, 64))
    count = effprobe.count(model, x)
    assert count.madds == madds_in_real_run(model, *x)
    assert count.operators == operators_of_a_real_run(model, x)


@pytest.mark.parametrize(
    "change",
    [
        lambda conv: conv.register_forward_hook(lambda m, x, y: y @ y),
        lambda conv: setattr(conv, "forward", lambda x: x @ x),
        lambda conv: setattr(conv, "padding_mode", "reflect"),
        nn.utils.weight_norm,
    ],
)
def test_a_stock_layer_that_was_changed_is_counted_as_it_now_runs(change):
    model, x = nn.Sequential(nn.Conv2d(3, 4, 3, padding=1)), randn((1, 3, 8, 8))
    change(model[0])
    assert effprobe.count(model, x).operators == operators_of_a_real_run(model, x)

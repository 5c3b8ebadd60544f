"""Counting leaves the model exactly as it was, also when it fails."""

import copy
import functools
import gc
import pickle
from types import SimpleNamespace

import pytest
import torch
import torchvision
import transformers
from counting import Applies, randn
from torch import nn
from torch.ao import quantization

import effprobe

pytestmark = pytest.mark.filterwarnings("ignore")


class Restless(nn.Module):
    """Changes itself in every way that a forward pass can."""

    by_class = {}  # noqa: RUF012

    def __init__(self, ending):
        super().__init__()
        self.ending = ending
        self.fc = nn.utils.spectral_norm(nn.Linear(4, 4))
        self.norm = nn.BatchNorm1d(4)
        self.masked = nn.Linear(4, 4)
        self.calls = nn.Buffer(torch.zeros(()))
        self.memory = nn.Buffer(torch.zeros(2, 4))
        self.growing = nn.Buffer(torch.zeros(1))
        self.helper = SimpleNamespace(cache={}, last=None)
        self.history = []
        self.plain = torch.ones(3)

    def train(self, mode=True):
        raise AssertionError("some models merge their weights here")

    def forward(self, x):
        x.mul_(2)
        self.calls += 1
        self.plain.add_(1)
        self.growing.resize_(5)
        self.masked.weight.data = self.masked.weight.data * 0.5
        self.masked.bias.data.zero_()
        self.memory[:] = x
        self.norm.training = True
        y = self.norm(self.masked(self.fc(x))) + torch.rand(4)
        self.register_buffer("added", y)
        self.fc.register_forward_hook(lambda *_: None)
        self.history.append(y)
        self.helper.cache["y"] = self.helper.last = self.by_class["y"] = self.latest = y
        return self.ending(y)


def fails(y):
    raise ValueError("no")


def state_of(model):
    modules = {
        name: (sorted(vars(each)), each.training, list(each._forward_hooks))
        for name, each in model.named_modules()
    }
    tensors = {name: (id(x), x.tolist()) for name, x in model.state_dict(keep_vars=True).items()}
    switches = (torch.backends.mha.get_fastpath_enabled(), torch.is_grad_enabled(), gc.isenabled())
    return modules, tensors, torch.get_rng_state().tolist(), switches


@pytest.mark.parametrize("ending", [torch.relu, torch.nonzero, fails])
def test_a_model_that_changes_itself_is_put_back(ending):
    model, (x,) = Restless(ending), randn((2, 4))
    before, given = state_of(model), x.clone()
    if ending is fails:
        with pytest.raises(effprobe.UsageError, match="ValueError: no"):
            effprobe.count(model, x)
    else:
        assert effprobe.count(model, x).madds >= 64
    assert state_of(model) == before
    assert (model.history, model.by_class, vars(model.helper)) == (
        [],
        {},
        {"cache": {}, "last": None},
    )
    assert model.plain.tolist() == [1, 1, 1]
    assert x.equal(given)
    model.masked(model.fc(x)).sum().backward()  # nothing has become an inference tensor


def test_a_detector_still_runs_and_gives_the_same_boxes():
    model = torchvision.models.detection.fasterrcnn_mobilenet_v3_large_320_fpn(
        weights_backbone=None, min_size=64, max_size=64
    ).eval()
    images = [torch.rand(3, 64, 64)]
    twin = copy.deepcopy(model)
    count = effprobe.count(model, images)
    assert (count.depends_on_values, count.uncounted) == (True, [])
    assert model(images)[0]["boxes"].equal(twin(images)[0]["boxes"])


@pytest.mark.parametrize("fvcore", [False, True])
def test_a_model_in_training_pickles_to_the_same_bytes(fvcore):
    model = nn.Sequential(nn.Conv1d(2, 4, 1), nn.BatchNorm1d(4), nn.Dropout(), nn.LSTM(3, 5))
    model[2].eval()
    before = state_of(model), len(pickle.dumps(model))
    effprobe.count(model, (2, 2, 3), fvcore=fvcore)
    assert (state_of(model), len(pickle.dumps(model))) == before


def test_scripted_and_lazy_modules_stay_as_they_were():
    scripted, lazy = torch.jit.script(nn.BatchNorm1d(4)), nn.LazyLinear(3)
    for model in (scripted, lazy):
        effprobe.count(model, (2, 4))
    assert scripted.training
    assert scripted.num_batches_tracked == 0
    assert lazy.has_uninitialized_params()


def test_an_observer_that_has_never_run_keeps_its_shapes():
    model = nn.Sequential(nn.Conv2d(3, 4, 3))
    model.qconfig = quantization.get_default_qat_qconfig("x86")
    quantization.prepare_qat(model, inplace=True)
    before = state_of(model)
    assert effprobe.count(model, (1, 3, 8, 8)).madds == 3888
    assert state_of(model) == before


def test_a_cache_among_the_inputs_is_put_back():
    sizes = {"hidden_size": 32, "num_hidden_layers": 1, "intermediate_size": 8, "vocab_size": 9}
    model = transformers.LlamaModel(transformers.LlamaConfig(num_attention_heads=2, **sizes))
    ids = torch.ones(1, 12, dtype=torch.long)
    cache = model(ids).past_key_values
    keys = cache.layers[0].keys
    count = effprobe.count(model, {"input_ids": ids[:, :1], "past_key_values": cache})
    assert count.by_kind["attention"].madds == 2 * 13 * 32
    assert cache.layers[0].keys is keys


@pytest.mark.parametrize("ending", [torch.relu, torch.nonzero])
def test_a_table_that_stays_in_a_global_cache_is_a_real_one(ending):
    @functools.cache
    def table(size, device):
        steps = torch.arange(size, device=device).float()
        return (steps[:, None] @ torch.ones(1, size)).cos()

    effprobe.count(Applies(lambda x: ending(x @ table(300, x.device))), (2, 300))
    x = torch.ones(2, 300, requires_grad=True)
    (x @ table(300, x.device)).sum().backward()
    assert table.cache_info().hits
    assert table(300, x.device).equal(table.__wrapped__(300, x.device))

"""A budget is met only by what users will really see."""

from pathlib import Path

import numpy as np
import onnx
import pytest
import torch
from tiny import draw, factory, onnx_file, statuses, vet

pytestmark = [pytest.mark.usefixtures("here"), pytest.mark.filterwarnings("ignore")]

SAME = "(float[1,6] x) => (float[1,6] y)"


def test_a_budget_is_undecided_while_the_work_rests_on_made_up_values():
    body = "hit = Greater(x, zero) y = NonZero(hit)"
    model = onnx_file("a.onnx", "(float[1,60] x) => (int64[2,K] y)", body, zero=np.float32(0))
    assert statuses(vet(model, max_latency="1min"))["latency"] == "undecided"
    np.savez("rows.npz", x=draw(9, 60))
    assert statuses(vet(model, max_latency="1min", data="rows.npz"))["latency"] == "pass"


@pytest.mark.parametrize("options", [{}, {"inputs": "one.npz"}, {"data": "one.npz"}], ids=str)
def test_no_call_gets_what_the_last_one_changed_or_could_remember(options):
    forward = """
        assert x.abs().max() < 50
        if not torch.equal(x, self.last):
            time.sleep(0.004)
        self.last = x.clone()
        return x.add_(100)
    """
    np.savez("one.npz", x=draw(1, 6))
    model = factory("net.py", forward, state="self.last = torch.zeros(1, 6)")
    (row,) = vet(model, **options).rows
    assert min(ms for each in row.replicates for calls in each.rounds_ms for ms in calls) > 4


@pytest.mark.parametrize("kept", ["x", "bytes(100_000)"])
def test_a_model_that_keeps_more_with_each_call_meets_no_budget(kept):
    model = factory("net.py", f"self.kept.append({kept})\nreturn -x", state="self.kept = []")
    found = statuses(vet(model, max_latency="1min", max_memory="9GB"))
    assert (found["latency"], found["memory"]) == ("undecided", "undecided")


def test_weights_count_as_memory_wherever_they_lie():
    ports = "(int64[1,2] ids) => (float[1,2,8] y)"
    file = onnx_file("a.onnx", ports, "y = Gather(t, ids)", beside=True, t=draw(1_500_000, 8))
    Path("big.py").write_text("import torch\nTABLE = torch.ones(12_000_000)")
    module = factory("net.py", "return x * big.TABLE[0]", imports="import big")
    for model in (file, module):
        assert statuses(vet(model, max_memory="30MB"))["memory"] == "fail"


def test_weights_count_towards_the_file_size_wherever_they_lie():
    model = onnx.load(onnx_file("a.onnx", SAME, "y = own.Scale(x)"))
    values = onnx.numpy_helper.from_array(draw(100_000))
    nodes = [
        onnx.helper.make_node("Constant", [], ["all"], value=values),
        onnx.helper.make_node("ReduceMax", ["all"], ["top"]),
        onnx.helper.make_node("Mul", ["x", "top"], ["y"]),
    ]
    model.functions.append(
        onnx.helper.make_function("own", "Scale", "x", "y", nodes, model.opset_import)
    )
    model.opset_import.add(domain="own", version=1)
    onnx.save(model, "a.onnx", save_as_external_data=True, convert_attribute=True)
    torch.jit.freeze(torch.jit.script(torch.nn.Linear(6, 20_000).eval())).save("frozen.pt")
    for file in ("a.onnx", "frozen.pt"):
        result = vet(file, inputs="1x6", trust=True, max_file_size="100kB")
        assert statuses(result)["file-size"] == "fail"

"""The built-in networks, and every other form of MODEL."""

import numpy as np
import pytest
import safetensors.torch
import torch
import torchvision
import transformers
from counting import Applies, graph, node, randn, saved, weight
from onnx import TensorProto
from torch import nn

import effprobe
from effprobe.models.builtin import catalog
from effprobe.models.inputs import parse_input
from effprobe.models.reference import resolve

pytestmark = pytest.mark.filterwarnings("ignore")

# Recomputed from the papers' and the authors' networks: multiply-adds, parameters.
PUBLISHED = {
    "shufflenet_v1_g1_x1_0": (143_078_976, 1_530_936),
    "shufflenet_v1_g2_x1_0": (140_836_512, 1_732_848),
    "shufflenet_v1_g3_x0_5": (37_589_856, 717_324),
    "shufflenet_v1_g3_x1_0": (137_460_672, 1_864_728),
    "shufflenet_v1_g3_x1_5": (292_443_552, 3_441_168),
    "shufflenet_v1_g3_x2_0": (524_045_184, 5_449_776),
    "shufflenet_v1_g4_x1_0": (134_339_776, 1_967_344),
    "shufflenet_v1_g8_x0_5": (40_469_760, 1_010_448),
    "shufflenet_v1_g8_x1_0": (138_365_952, 2_433_768),
    "shufflenet_v1_g8_x1_5": (290_188_800, 4_268_952),
    "shufflenet_v1_g8_x2_0": (521_942_016, 6_521_232),
    "shufflenet_v2_x0_5": (40_476_448, 1_366_792),
    "shufflenet_v2_x1_0": (144_907_992, 2_278_604),
    "shufflenet_v2_x1_5": (295_759_392, 3_503_624),
    "shufflenet_v2_x2_0": (583_253_464, 7_393_996),
    "wrn_10_1": (12_501_632, 77_850),
    "wrn_16_2": (101_106_944, 691_674),
    "wrn_40_2": (327_599_360, 2_243_546),
    "wrn_40_2:G(4)": (117_818_624, 814_650),
    "wrn_40_2:G(N)": (44_127_488, 293_514),
    "wrn_40_2:G(N/16)": (133_154_048, 641_274),
    "wrn_40_2:B(2)": (64_144_640, 431_834),
    "wrn_40_2:BG(2,4)": (32_294_144, 214_106),
    "WRN-40-2: bg(4, m/8)": (18_040_064, 102_554),
    "wrn_40_2:G(2)": (197_444_864, 1_358_970),
    "wrn_40_2:G(16)": (58_098_944, 406_410),
    "wrn_40_2:G(N/4)": (61_932_800, 363_066),
    "wrn_40_2:B(4)": (22_463_744, 150_938),
    "wrn_40_2:BG(2,2)": (42_910_976, 286_682),
    "wrn_40_2:BG(2,16)": (24_331_520, 159_674),
    "wrn_40_2:BG(2,M/8)": (34_063_616, 189_914),
    "wrn_40_2:BG(2,M/4)": (27_870_464, 165_722),
    "wrn_40_2:BG(2,M/2)": (24_773_888, 153_626),
    "wrn_40_2:BG(2,M)": (23_225_600, 147_578),
    "wrn_40_2:BG(4,M/2)": (13_395_200, 84_410),
    "wrn_40_2:BG(4,M)": (12_621_056, 81_386),
    "wrn_40_1": (83_280_512, 563_930),
    "wrn_16_1": (26_657_408, 175_066),
    "bs150k": (33_453_312, 162_202),
    "bs200k": (38_380_800, 217_050),
    "bs400k": (92_161_280, 404_250),
    "bs800k": (131_876_096, 811_370),
    "bs_imagenet_1": (806_965_760, 3_080_488),
    "bs_imagenet_2": (1_200_671_744, 8_190_888),
    "preact_resnet34:G(4)": (1_389_383_680, 8_143_912),
    "preact_resnet18": (1_814_073_344, 11_686_824),
    "preact_resnet34": (3_663_761_408, 21_794_984),
    "preact_resnet34:G(N)": (553_614_592, 3_129_832),
}


@pytest.mark.parametrize("name", PUBLISHED)
def test_built_in_models_have_the_published_counts(name):
    count = effprobe.count(name)
    assert (count.madds, count.params) == PUBLISHED[name]


def test_every_listed_name_is_among_those():
    assert set(catalog.NAMES) <= set(PUBLISHED)


@pytest.mark.parametrize(
    ("groups", "madds"),
    [(1, 142_502_976), (2, 140_036_512), (3, 136_500_672), (4, 133_251_776), (8, 136_829_952)],
)
def test_shufflenet_v1_without_its_classifier_has_the_papers_flops(groups, madds):
    count = effprobe.count(f"shufflenet_v1_g{groups}_x1_0")
    assert count.madds - count.by_module["fc"].madds == madds


@pytest.mark.parametrize("name", [name for name in catalog.NAMES if "v2" in name])
def test_torchvisions_weights_give_the_same_outputs(tmp_path, name):
    theirs, (x,) = torchvision.models.get_model(name), randn((4, 3, 64, 64))
    for _ in range(30):  # with fresh statistics, the output would hardly depend on the input
        theirs(x)
    torch.save(theirs.state_dict(), tmp_path / "weights.pth")
    ours = resolve(name, weights=tmp_path / "weights.pth").build(seed=1).module
    expected = theirs.eval()(x)
    assert ours.eval()(x).equal(expected)
    assert (expected[0] - expected[1]).abs().max() > 0.01


def test_classes_size_and_batch_are_options():
    count = effprobe.count("shufflenet_v2_x1_0", "1x3x448x448", classes=10, batch=3)
    assert count.madds == 3 * (4 * (144_907_992 - 1_024_000) + 10_240)
    assert (count.inputs, count.assumed) == (["x=3x3x448x448:float32"], [])


@pytest.mark.parametrize(
    ("name", "shape"),
    [
        ("torchvision:inception_v3", "1x3x299x299"),
        ("torchvision:r3d_18", "1x3x16x112x112"),
        ("timm:efficientnet_b3", "1x3x288x288"),
    ],
)
def test_a_size_that_the_model_states_is_used_and_printed(name, shape):
    assert f"x={shape}, the model's usual size" in str(effprobe.count(name))


@pytest.mark.parametrize(
    "text",
    ["x=1x3x8", "x = 1X3X8", "x=1,3,8", "x=(1, 3, 8)", "x=[1 3 8]", "x=1×3×8"],  # noqa: RUF001
)
def test_a_shape_as_people_type_it(text):
    assert parse_input(text) == parse_input("x=1x3x8")
    assert parse_input(f"{text}:Long")[0].dtype == "int64"


FACTORIES = """
import torch
from torch import nn
from neighbour import WIDTH

class Two(nn.Module):
    def __init__(self, num_classes=5):
        super().__init__()
        self.embed, self.fc = nn.Embedding(2, WIDTH), nn.Linear(WIDTH, num_classes)

    def forward(self, ids, scale=None, *, twice=False):
        y = self.fc(self.embed(ids))
        return self.fc(self.embed(ids)) if twice or scale is not None else y

def with_inputs():
    return Two(), torch.ones(1, 7, dtype=torch.long)

def with_keywords():
    return Two(), {"ids": torch.ones(1, 7, dtype=torch.long), "twice": True}
"""


@pytest.fixture
def project(tmp_path, monkeypatch):
    (tmp_path / "my_nets.py").write_text(FACTORIES)
    (tmp_path / "neighbour.py").write_text("WIDTH = 4")
    np.savez(tmp_path / "real.npz", ids=np.ones((2, 7), np.int64), scale=np.ones(1))
    monkeypatch.chdir(tmp_path)


@pytest.mark.parametrize(
    ("model", "options", "calls"),
    [
        ("my_nets.py:Two", {"inputs": "1x7:int64"}, 1),
        ("my_nets:Two", {"inputs": ["1x7:int64", "1"]}, 2),
        ("my_nets.py:Two", {"inputs": ["scale=1", "ids=1x7:int64"]}, 2),
        ("my_nets.py:Two", {"inputs": "1x7:int64", "classes": 15}, 3),
        ("my_nets.py:Two", {"inputs": "real.npz"}, 4),
        ("my_nets.py:with_inputs", {}, 1),
        ("my_nets.py:with_inputs", {"batch": 5}, 5),
        ("my_nets.py:with_inputs", {"inputs": "3x7"}, 3),
        ("my_nets.py:with_keywords", {}, 2),
    ],
)
def test_factories_and_their_inputs(project, model, options, calls):
    assert effprobe.count(model, **options).madds == calls * 7 * 4 * 5


def test_arguments_may_nest_and_hold_other_things():
    model = Applies(lambda pair, repeats: [pair["a"] @ pair["b"][0] for _ in range(repeats)])
    a, b = randn((2, 6), (6, 5))
    assert effprobe.count(model, ({"a": a, "b": [b.numpy()]}, 3)).madds == 180


def conv():
    return nn.Sequential(nn.Conv2d(3, 4, 3)).eval()


def save_exported(path):
    batch = ({0: torch.export.Dim("n")},)
    torch.export.save(torch.export.export(conv(), randn((2, 3, 8, 8)), dynamic_shapes=batch), path)


SAVERS = {
    "exported": save_exported,
    "scripted": lambda path: torch.jit.script(conv()).save(path),
    "pickled": lambda path: torch.save(conv(), path),
    "pickled the old way": lambda path: torch.save(
        conv(), path, _use_new_zipfile_serialization=False
    ),
}


@pytest.mark.parametrize("kind", SAVERS)
def test_a_file_that_can_run_code_needs_trust_whatever_its_name(tmp_path, kind):
    SAVERS[kind](tmp_path / "model.pt2")
    path = (tmp_path / "model.pt2").rename(tmp_path / "harmless.onnx")
    with pytest.raises(effprobe.UsageError, match=r"can run code\. Add --trust"):
        effprobe.count(path, "1x3x8x8")
    count = effprobe.count(path, None if kind == "exported" else "1x3x8x8", trust=True)
    assert (count.madds, count.params, count.by_module["0"].madds) == (3888, 112, 3888)


@pytest.mark.parametrize(
    "save",
    [
        safetensors.torch.save_file,
        torch.save,
        lambda state, path: torch.save({"epoch": 3, "state_dict": state}, path),
        lambda state, path: torch.save({f"module.{k}": v for k, v in state.items()}, path),
    ],
)
def test_weights_load_as_they_are_usually_saved(tmp_path, save):
    state = resolve("wrn_10_1").build(seed=1).module.state_dict()
    save(state, tmp_path / "weights")
    loaded = resolve("wrn_10_1", weights=tmp_path / "weights").build(seed=2).module
    assert loaded.fc.weight.equal(state["fc.weight"])


def test_bert_base_from_a_configuration(tmp_path):
    transformers.BertConfig(architectures=["BertForMaskedLM"]).save_pretrained(tmp_path)
    count = effprobe.count(f"hf:{tmp_path}", "input_ids=1x128")
    assert (count.madds, count.params, count.uncounted) == (11_174_215_680, 109_482_240, [])
    assert (count.model, count.assumed) == (f"hf:{tmp_path.name}", ["the class BertModel"])
    masked = effprobe.count(f"hf:{tmp_path}", ["1x128", "attention_mask=1x128:int64"])
    assert masked.madds == count.madds
    with_head = effprobe.count(f"hf:{tmp_path}:BertForSequenceClassification", "1x128", classes=3)
    assert with_head.madds == count.madds + 3 * 768
    with pytest.raises(effprobe.UsageError, match="--input input_ids=1xSEQUENCE_LENGTH"):
        effprobe.count(f"hf:{tmp_path}")


def test_seven_billion_parameters_need_no_memory(tmp_path):
    transformers.LlamaConfig(architectures=["LlamaForCausalLM"]).save_pretrained(tmp_path)
    count = effprobe.count(f"hf:{tmp_path}", "1x2048")
    linear = 2048 * (32 * (4 * 4096**2 + 3 * 4096 * 11008) + 4096 * 32000)
    assert count.params == 6_738_415_616
    assert count.by_kind["attention"].madds == 32 * 2 * 2048**2 * 4096
    assert count.madds - count.by_kind["attention"].madds - linear in (0, 64 * 2048)  # its angles


def test_a_mixture_of_experts_counts_the_experts_that_each_token_meets(tmp_path):
    transformers.MixtralConfig(num_hidden_layers=1).save_pretrained(tmp_path)
    count = effprobe.count(f"hf:{tmp_path}", "1x16")
    assert count.uncounted == []
    assert count.by_module["layers.0.mlp.experts"].madds == 16 * 2 * 3 * 4096 * 14336


def test_generated_text_has_the_end_that_a_classifier_looks_for(tmp_path):
    sizes = {"d_model": 16, "encoder_layers": 1, "decoder_layers": 1, "vocab_size": 900}
    transformers.BartConfig(**sizes).save_pretrained(tmp_path)
    count = effprobe.count(f"hf:{tmp_path}:BartForSequenceClassification", "1x5")
    assert count.by_module["classification_head"].madds == 16 * 16 + 16 * 3


def test_transformers_weights_load_under_their_prefix(tmp_path):
    sizes = {"hidden_size": 12, "num_hidden_layers": 1, "intermediate_size": 8, "vocab_size": 9}
    model = transformers.BertForPreTraining(transformers.BertConfig(**sizes))
    model.save_pretrained(tmp_path)
    loaded = resolve(f"hf:{tmp_path}", weights=tmp_path / "model.safetensors").build(seed=1).module
    assert loaded.pooler.dense.weight.equal(model.bert.pooler.dense.weight)


def test_a_size_given_for_one_input_holds_for_the_others(tmp_path):
    ids = (TensorProto.INT64, ["batch_size", "sequence_length"])
    nodes = [node("Mul", "ids mask", "m"), node("Gather", "w m", "e"), node("NonZero", "e")]
    path = saved(tmp_path / "m.onnx", graph(nodes, {"ids": ids, "mask": ids}, [weight("w", 2, 4)]))
    assert effprobe.count(path, "mask=2x9").inputs == ["ids=2x9:int64", "mask=2x9:int64"]
    with pytest.raises(effprobe.UsageError, match="Add --input ids=1xSEQUENCE_LENGTH with"):
        effprobe.count(path)


@pytest.mark.download
@pytest.mark.parametrize("file", ["model.onnx", "model_quantized.onnx"])
def test_minilm_as_published(file):
    from huggingface_hub import hf_hub_download

    count = effprobe.count(hf_hub_download("Xenova/all-MiniLM-L6-v2", f"onnx/{file}"), "1x128")
    assert (count.madds, count.uncounted, count.depends_on_values) == (1_434_451_968, [], False)


@pytest.mark.download
@pytest.mark.parametrize("quantized", [False, True])
def test_minilm_with_its_attention_fused(tmp_path, quantized):
    from huggingface_hub import hf_hub_download
    from onnxruntime.quantization import quantize_dynamic
    from onnxruntime.transformers.optimizer import optimize_model

    path = tmp_path / "fused.onnx"
    published = hf_hub_download("Xenova/all-MiniLM-L6-v2", "onnx/model.onnx")
    optimize_model(published, num_heads=12, hidden_size=384).save_model_to_file(str(path))
    if quantized:
        quantize_dynamic(path, path, extra_options={"DefaultTensorType": TensorProto.FLOAT})
    count = effprobe.count(path, "1x128")
    assert (count.madds, count.uncounted) == (1_434_451_968, [])
    assert count.by_kind["attention"].calls == 6


@pytest.mark.download
def test_bert_base_by_its_name_on_the_hub():
    assert effprobe.count("hf:google-bert/bert-base-uncased", "1x128").madds == 11_174_215_680

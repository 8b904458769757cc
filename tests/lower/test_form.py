"""The names, weights and metadata of a lowered model, and what is refused."""

import json

import pytest
import torch
from harness import gconv
from lowering import export
from torch import nn, randn
from torch_cases import CASES


class Tied(nn.Module):
    def __init__(self):
        super().__init__()
        self.first, self.second = nn.Linear(3, 3), nn.Linear(3, 3)
        self.second.weight = self.first.weight
        self.unread = nn.Parameter(randn(2))

    def forward(self, features):
        features.exp()
        y = self.second(self.first(features)) * 2 + 2
        return {"scores": y, "again": [y, features]}


def test_names_weights_and_metadata(agrees):
    model = agrees(Tied(), randn(4, 3), also=[randn(2, 3)])
    graph = model.graph
    assert [x.name for x in graph.input] == ["features"]
    assert [x.name for x in graph.output] == ["scores", "again_0", "again_1"]
    weights = {"first.weight", "first.bias", "second.bias", "unread"}
    assert {x.name for x in graph.initializer} == weights | {"constant"}
    assert [node.name for node in graph.node[:2]] == ["/first/Gemm", "/second/Gemm"]

    metadata = {entry.key: json.loads(entry.value) for entry in model.metadata_props}
    assert metadata["gconv.ties"] == {"second.weight": "first.weight"}
    batch, width = graph.input[0].type.tensor_type.shape.dim
    assert list(metadata["gconv.symbols"]) == [batch.dim_param]
    assert width.dim_value == 3


def test_one_error_lists_every_missing_operator(refuses):
    message = "aten.igammac, aten.special_airy_ai"
    refuses(lambda x: x.igammac(x) + torch.special.airy_ai(x), randn(3), message)


@pytest.mark.parametrize(
    "name",
    [
        "tied_weights",
        "non_contiguous_state",
        "tensors_outside_state_dict",
        "non_finite_constants",
        "complex_rotation",
        "data_dependent_shapes",
        "cond_captures_parameters",
        pytest.param("long_chain", marks=pytest.mark.full),
    ],
)
def test_awkward_modules(agrees, name):
    module, inputs, _ = CASES[name]()
    agrees(module, *inputs)


def test_float8_weights(agrees):
    module, inputs, _ = CASES["bfloat16_and_float8"]()
    agrees(module, *inputs)


def test_casts_to_float8_round_and_overflow_as_in_pytorch(agrees):
    x = torch.tensor([0, 1.1, 2.9, 3, 500, 1e6])
    agrees(lambda x: [x.to(torch.float8_e4m3fn).float(), x.to(torch.float8_e5m2fnuz).float()], x)
    agrees(lambda x: x.to(torch.float8_e8m0fnu).float(), x, opset=24, native_refusal="opset 24")


def test_a_custom_operator_is_refused(refuses):
    module, inputs, _ = CASES["custom_operator"]()
    refuses(module, *inputs, "cases.scaled_square")


@pytest.mark.parametrize(("opset", "ir_version"), [(18, 8), (19, 9), (21, 10), (23, 11), (25, 13)])
def test_each_opset_has_the_lowest_ir_version(agrees, opset, ir_version):
    model = agrees(nn.Sequential(nn.Linear(3, 2), nn.GELU()), randn(4, 3), opset=opset)
    assert model.ir_version == ir_version


def test_an_older_opset_is_refused(tmp_path):
    source = export(tmp_path, torch.relu, [randn(3)])
    result = gconv("convert", source, tmp_path / "model.onnx", "--opset", 17, code=4)
    assert "opsets 18 to" in result.stderr

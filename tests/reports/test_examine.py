"""`gconv examine` lists all that a target lacks, and agrees with the command that would refuse."""

import json

import onnx
import pytest
import torch
from harness import DIGITS, gconv
from lowering import export
from onnx_cases import parse


def examine(model, target):
    result = gconv("examine", model, "--for", target, "--json", code=None)
    report = json.loads(result.stdout)
    assert result.returncode == (0 if report["supported"] else 4)
    return report


def counts(rows):
    return {row["operator"]: row["count"] for row in rows}


def save(folder, text):
    model = parse(text)
    model.opset_import.add(domain="vendor", version=1)
    onnx.save(model, folder / "model.onnx")
    return folder / "model.onnx"


@pytest.mark.parametrize("target", ["cpu", "cuda", "onnx", "python"])
def test_a_supported_model_passes(target):
    report = examine(DIGITS / "model.onnx", target)
    assert (report["share"], report["unsupported"], report["obstacles"]) == (1, [], [])


def test_every_unknown_operator_is_listed(tmp_path):
    model = save(
        tmp_path,
        """g (float[3] x) => (float[3] y) {
            a = vendor.Fold(x)  b = Relu(a)  c = vendor.Fold(b)  y = vendor.Twist(c)
        }""",
    )
    for target in ["cpu", "cuda", "python"]:
        report = examine(model, target)
        assert counts(report["unsupported"]) == {"vendor.Fold": 2, "vendor.Twist": 1}
        assert (report["nodes"], report["supported_nodes"], report["share"]) == (4, 1, 0.25)
    assert examine(model, "onnx")["supported"]
    text = gconv("examine", model, code=4).stdout
    assert text.startswith("1 of 4 nodes (25%) are supported for cpu.")
    assert 'vendor.Fold, 2 nodes: gconv cannot run this operator\n      at vendor.Fold "a"' in text


def test_an_attribute_that_a_rule_refuses_is_found(tmp_path):
    model = save(tmp_path, "g (float[n] x) => (float[n] y) { a = Sin(x)  y = Relu<odd = 1>(a) }")
    (row,) = examine(model, "cpu")["unsupported"]
    assert row["operator"] == "onnx.Relu"
    assert row["reasons"][0] in gconv("run", model, code=4).stderr


def test_cuda_names_what_the_host_would_do(tmp_path):
    model = save(tmp_path, "g (float[3] x) => (int64[1, n] y) { y = NonZero(x) }")
    report = examine(model, "cuda")
    assert report["supported"] and counts(report["on_host"]) == {"onnx.NonZero": 1}


def test_pytorch_operators_are_listed_with_their_source(tmp_path):
    class Model(torch.nn.Module):
        def forward(self, x):
            inverse = torch.linalg.matrix_exp(torch.linalg.matrix_exp(x).relu())
            return torch.nn.functional.dropout(inverse, training=True)

    model = export(tmp_path, Model(), [torch.eye(3)])
    for target in ["onnx", "cpu"]:
        report = examine(model, target)
        assert counts(report["unsupported"]) == {"aten.linalg_matrix_exp": 2, "aten.dropout": 1}
        assert report["supported_nodes"] == 1
        line = Model.forward.__code__.co_firstlineno + 2
        assert report["unsupported"][0]["locations"] == [f"test_examine.py:{line}"]
    assert examine(model, "python")["supported"]


def test_what_is_no_operators_fault_is_an_obstacle(tmp_path):
    model = save(
        tmp_path, "g (map(int64, float[1]) x) => (map(int64, float[1]) y) { y = Identity(x) }"
    )
    assert 'input "x" is map' in examine(model, "cpu")["obstacles"][0]


def test_an_unknown_target_is_wrong_usage():
    assert (
        "cpu, cuda, onnx or python"
        in gconv("examine", DIGITS / "model.onnx", "--for", "tpu", code=2).stderr
    )

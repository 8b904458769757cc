"""`gconv run --print-ir` shows each stage of a run, and changes nothing else."""

import json
import re

import numpy as np
import onnx
import pytest
import torch
from harness import DIGITS, ROOT, convert, gconv, on_device
from lowering import export
from onnx_cases import parse

MODEL = DIGITS / "model.onnx"


def listings(*arguments, device="cpu"):
    """The heading and the text of each listing that a run prints."""
    result = gconv("run", *arguments, "--device", device, env=on_device(device))
    before, *parts = re.split(r"^== (.*) ==\n", result.stderr, flags=re.M)
    assert before == ""
    return list(zip(parts[::2], parts[1::2], strict=True))


def stages(*arguments):
    return [heading.split()[0] for heading, _ in listings(*arguments)]


def save(folder, text):
    onnx.save(parse(text), folder / "model.onnx")
    return folder / "model.onnx"


@pytest.mark.parametrize(
    ("flags", "expected"),
    [
        ([], []),
        (["--print-ir"], ["lowered", "primitives", "schedule"]),
        (["--print-ir=all"], ["lowered", "primitives", "schedule"]),
        (["--print-ir=lowered"], ["lowered"]),
        (["--print-ir=schedule,primitives"], ["primitives", "schedule"]),
        (["--print-ir=lowered", "--print-ir=schedule"], ["lowered", "schedule"]),
        (["--print-ir=schedule", "--repeat", "3"], ["schedule"]),
    ],
)
def test_the_flag_chooses_the_stages(flags, expected):
    assert stages(*flags, MODEL) == expected


def test_an_unknown_stage_is_refused():
    result = gconv("run", MODEL, "--print-ir=lowered,kernels", code=2)
    assert "kernels" in result.stderr
    assert "primitives" in result.stderr


def test_the_results_and_standard_output_are_unchanged():
    checked = ["--inputs", DIGITS / "inputs.safetensors"]
    checked += ["--expect", DIGITS / "expected.safetensors"]
    result = gconv("run", MODEL, *checked, "--print-ir", "--json")
    assert set(json.loads(result.stdout)) == {"load_ms", "first_run_ms"}


@pytest.mark.parametrize("device", ["cpu", "cuda"])
def test_a_pytorch_archive_is_shown_after_lowering(tmp_path, device):
    layers = torch.nn.Sequential(torch.nn.Linear(4, 3), torch.nn.ReLU())
    archive = convert(export(tmp_path, layers, [torch.ones(2, 4)]), tmp_path / "model.gmod")
    lowered, primitives, schedule = (
        text for _, text in listings(archive, "--print-ir", device=device)
    )
    assert "Relu" in lowered
    assert "aten" not in lowered
    assert "f32[1, 2, 3] = matmul(" in primitives
    assert "matmul(" in schedule


def test_the_architecture_page_quotes_real_listings(tmp_path):
    layers = torch.nn.Sequential(torch.nn.Linear(4, 3), torch.nn.ReLU())
    printed = listings(export(tmp_path, layers, [torch.ones(2, 4)]), "--print-ir")
    page = (ROOT / "docs/internals/architecture.md").read_text()
    quoted = page.partition("### One model through every stage")[2].split("```")[1:6:2]
    for (_, text), block in zip(printed, quoted, strict=True):
        assert [line for line in block.splitlines() if line not in text] == []


def test_each_segment_is_shown_with_its_nodes(tmp_path):
    model = save(
        tmp_path,
        """g (float[4] x) => (int64[1,n] y) {
            e = Exp(x)
            r = Relu(e)
            found = NonZero(r)
            y = Neg(found)
        }""",
    )
    (first, before), (second, after) = listings(model, "--print-ir=primitives")
    assert first == 'primitives of onnx.Exp "e" to onnx.Relu "r"'
    assert second == 'primitives of onnx.Neg "y"'
    assert "exp(" in before
    assert "i64[1, 4] = neg(" in after


def test_a_loop_body_is_shown_once_and_a_branch_only_if_it_is_taken(tmp_path):
    model = save(
        tmp_path,
        """g (float[2] x, int64 count, bool flag) => (float[2] y) {
            z = Loop(count, , x) <body = b (int64 i, bool go, float[2] a) => (bool on, float[2] c) {
                on = Identity(go)
                c = Tanh(a)
            }>
            y = If(flag) <then_branch = t () => (float[2] s) { s = Sin(z) },
                          else_branch = e () => (float[2] k) { k = Cos(z) }>
        }""",
    )
    np.savez(tmp_path / "x.npz", x=np.ones(2, np.float32), count=np.int64(5), flag=True)
    (_, lowered), *segments = listings(
        model, "--inputs", tmp_path / "x.npz", "--print-ir=lowered,schedule"
    )
    assert all(name in lowered for name in ["Loop", "Tanh", "If", "Sin", "Cos"])
    assert [re.findall(r"(tanh|sin|cos)\(", text) for _, text in segments] == [["tanh"], ["sin"]]


def test_the_lowered_graph_is_shown_before_a_refusal(tmp_path):
    model = save(tmp_path, "g (float[2] x) => (float[2] y) { y = local.Unknown(x) }")
    listing, message = gconv("run", model, "--print-ir", code=None).stderr.split("gconv: ")
    assert "Unknown" in listing
    assert "cannot run" in message

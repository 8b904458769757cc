"""ONNX models go through readable Python unchanged, and that Python runs to their outputs."""

import os
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import onnx
import onnx_cases
import onnx_corpus
import pytest
import torch
import without_gconv
from generated_code import (
    arguments_for,
    assert_agrees_with_onnxruntime,
    assert_same,
    load,
    round_trip,
    ruff,
    save,
)
from harness import assert_close, convert, gconv, run_onnxruntime
from onnx import numpy_helper
from onnx_cases import parse, rand
from onnx_equality import assert_same_model
from safetensors.torch import load_file
from torch.utils._pytree import tree_leaves

pytestmark = pytest.mark.usefixtures("light_python")


def assert_prints_the_same(code):
    (code.parent / "again").mkdir()
    assert convert(code, code.parent / "again" / code.name).read_text() == code.read_text()


@pytest.mark.full
def test_corpus_prints_the_same_again(tmp_path):
    def check(source):
        folder = tmp_path / f"{source.parents[1].name} {source.parent.name}"
        assert_prints_the_same(round_trip(source, folder))

    with ThreadPoolExecutor(2 * os.cpu_count()) as pool:
        list(pool.map(check, onnx_corpus.models()))


@pytest.mark.parametrize("name", onnx_cases.CASES)
def test_case(name, tmp_path):
    source = onnx_cases.write_case(name, tmp_path / "case")
    code = round_trip(source, tmp_path)
    gconv("diff", source, code)
    assert_prints_the_same(code)
    ruff("check", code)


def test_the_cases_run_without_gconv(tmp_path):
    calls, expected = {}, {}
    for name in onnx_cases.CASES:
        source = onnx_cases.write_case(name, tmp_path / name)
        graph, code = onnx.load(source).graph, convert(source, source.with_name("model.py"))
        inputs = load_file(source.with_name("inputs.safetensors"))
        outputs = load_file(source.with_name("expected.safetensors"))
        calls[name] = code, *arguments_for(graph, inputs)
        expected[name] = [outputs[y.name] for y in graph.output]
    for name, result in without_gconv.run(calls, tmp_path).items():
        assert_same([leaf for leaf in tree_leaves(result) if torch.is_tensor(leaf)], expected[name])


def local_functions():
    return parse("""
        g (float[3] x, bool c) => (float[3] y, float[3] z) <float top = {0.25}> {
            y, spare = local.Outer<gain = 2.0>(x, c, top)
            z = local.Outer(x, c)
        }
        <domain: "local", opset_import: ["" : 18, "local" : 1]>
        Outer <gain> (a, c, limit) => (b, clipped) {
            clipped = Clip(a, , limit)
            b = If(c) <
                then_branch = t () => (r) { r = local.train<lambda: float = @gain>(clipped) },
                else_branch = e () => (r) { r = Neg(a) }>
        }
        <domain: "local", opset_import: ["" : 18]>
        train <lambda = 0.5, unused = 1> (a) => (b) { b = Elu<alpha: float = @lambda>(a) }""")


def test_local_functions(tmp_path):
    source = save(local_functions(), tmp_path)
    code = round_trip(source, tmp_path)
    assert_prints_the_same(code)
    ruff("check", code)
    x = torch.tensor([-1.0, 0.5, -2.0])
    elu = torch.nn.functional.elu
    assert_same(load(code)(x, torch.tensor(True)), (elu(x.clamp(max=0.25), 2.0), elu(x, 0.5)))


# Taken before any test runs, since libraries add names of their own to the class as they work.
MODULE_NAMES = dir(torch.nn.Module())


def test_names_that_python_or_torch_already_uses(tmp_path):
    words = [*MODULE_NAMES, "constants", "constants.a", "get", "get!", "a.0", "a.0.b"]
    words += ["a.00", "0", "0.1", ".", "a..b", "l", "_", "math", "Tensor", "Opset", "x\n'\"é"]
    model = parse("g (float[2] x) => (float[2] y) { y = Sum(x) }")
    for i, word in enumerate(words):
        model.graph.initializer.append(numpy_helper.from_array(rand(2, seed=i), word))
        model.graph.node.insert(0, onnx.helper.make_node("Neg", [word], [word + "?"]))
        model.graph.node[-1].input.append(word + "?")
    source = save(model, tmp_path)
    code = round_trip(source, tmp_path)
    assert_prints_the_same(code)
    ruff("check", code)
    assert_agrees_with_onnxruntime(source, code, {"x": rand(2)})


def test_gradients_reach_the_float_weights(tmp_path):
    weights = {"layers.0.weight": rand(2, 3), "layers.order": np.int64([1, 0])}
    text = """g (float[4,3] x) => (float[4,2] y) {
        h = Gemm<transB = 1>(x, "layers.0.weight")
        y = Gather<axis = 1>(h, "layers.order")
    }"""
    model = load(convert(save(parse(text, weights), tmp_path), tmp_path / "model.py"))
    assert [name for name, _ in model.named_parameters()] == ["layers.0.weight"]
    assert [name for name, _ in model.named_buffers()] == ["layers.order"]
    model(torch.from_numpy(rand(4, 3))).sum().backward()
    assert_close(model.get_parameter("layers.0.weight").grad, np.tile(rand(4, 3).sum(0), (2, 1)))


def test_edited_code_means_the_same_to_python_and_to_gconv(tmp_path):
    source = onnx_cases.write_case("if_captures_outer_values", tmp_path / "case")
    code = convert(source, tmp_path / "model.py")
    call_of_if = "        y = onnx.If("
    assert call_of_if in code.read_text()
    code.write_text(
        code.read_text()
        .replace("onnx.Tanh(x)", "onnx.Tanh(onnx.Neg(x))")
        .replace(call_of_if, "        h = onnx.Mul(h, self.w)\n" + call_of_if)
    )
    edited = convert(code, tmp_path / "edited.onnx")
    onnx.checker.check_model(edited, full_check=True)
    inputs = {"x": rand(3), "outer": np.array(True), "inner": np.array(True)}
    assert_agrees_with_onnxruntime(edited, code, inputs)
    w = rand(3, seed=1)
    assert_close(run_onnxruntime(edited, inputs)["y"], np.tanh(-rand(3)) * w + w)


@pytest.mark.parametrize("width", [40, 79, 88, 320])
def test_every_helper_survives_reformatting(width, tmp_path):
    model = local_functions()
    for schema in onnx.defs.get_all_schemas():
        model.graph.node.add(op_type=schema.name, input=["x"], output=[f"{schema.name} result"])
    source = save(model, tmp_path)
    code = convert(source, tmp_path / "model.py")
    before = code.read_text()
    style = "format.quote-style = 'single'" if width < 80 else "format.indent-style = 'tab'"
    ruff("format", code, "--line-length", width, "--config", style)
    assert code.read_text() != before
    assert_same_model(source, convert(code, tmp_path / "restored.onnx"))


def test_files_of_version_1_are_still_read(tmp_path):
    # Never write these again. The code's extension keeps formatters away from it.
    folder = Path(__file__).with_name("version_1")
    restored = convert(folder / "model.txt", tmp_path / "restored.onnx")
    assert_same_model(folder / "model.onnx", restored)


def test_a_refusal_names_the_file_and_the_line(tmp_path):
    code = convert(save(local_functions(), tmp_path), tmp_path / "model.py")
    lines = code.read_text().splitlines()
    code.write_text("\n".join([*lines, f"open({str(tmp_path / 'ran')!r}, 'w')"]))
    message = gconv("convert", code, tmp_path / "restored.onnx", code=3).stderr
    assert f"model.py: line {len(lines) + 1}, column 1" in message
    assert not (tmp_path / "ran").exists()
    assert not (tmp_path / "restored.onnx").exists()

"""The commands' output, and what they do with bad input."""

import json
import shutil

import numpy as np
import onnx
import pytest
from harness import DIGITS, assert_close, convert, gconv
from onnx import numpy_helper
from onnx_cases import parse, rand
from safetensors.numpy import load_file, save_file

MODEL = DIGITS / "model.onnx"
INPUTS = DIGITS / "inputs.safetensors"
EXPECTED = DIGITS / "expected.safetensors"


@pytest.fixture
def archive(tmp_path):
    return convert(MODEL, tmp_path / "model.gmod")


def fails(code, fragment, *arguments):
    result = gconv(*arguments, code=code)
    assert fragment in result.stderr
    assert result.stderr.startswith("gconv: ") and result.stderr.count("\n") == 1
    assert result.stdout == ""


def save_model(folder, text, weights=None):
    onnx.save(parse(text, weights), folder / "model.onnx")
    return folder / "model.onnx"


def test_run_writes_outputs_in_both_forms(archive, tmp_path):
    gconv("run", archive, "--inputs", INPUTS, "--outputs", tmp_path / "y.safetensors")
    gconv("run", archive, "--inputs", INPUTS, "--outputs", tmp_path / "new" / "folder")
    written = load_file(tmp_path / "y.safetensors")
    for i, name in enumerate(["digit", "probabilities"]):
        tensor = onnx.load_tensor(tmp_path / "new" / "folder" / f"output_{i}.pb")
        assert tensor.name == name
        assert_close(numpy_helper.to_array(tensor), load_file(EXPECTED)[name])
        assert_close(written[name], load_file(EXPECTED)[name])


def test_run_exits_with_1_for_other_outputs_than_expected(archive, tmp_path):
    wrong = load_file(EXPECTED)
    wrong["probabilities"][3, 3] += 0.01
    save_file(wrong, tmp_path / "z.safetensors")
    result = gconv(
        "run", archive, "--inputs", INPUTS, "--expect", tmp_path / "z.safetensors", code=1
    )
    assert '"probabilities" differs in 1 of 100 elements; element 33' in result.stderr


def test_a_gap_in_a_folders_numbers_hides_no_file(tmp_path):
    text = "g (float[2] x) => (float[2] a, b, c) { a = Neg(x) b = Abs(x) c = Add(x, x) }"
    model, x = save_model(tmp_path, text), np.float32([1, -2])

    def put(name, array):
        onnx.save_tensor(numpy_helper.from_array(array), tmp_path / f"{name}.pb")

    run = "run", model, "--inputs", tmp_path, "--expect", tmp_path
    for name, array in {"input_0": x, "output_0": -x, "output_2": x + x, "output_x": x}.items():
        put(name, array)
    gconv(*run)
    put("output_2", x)
    assert '"c" differs' in gconv(*run, code=1).stderr
    put("input_2", x)
    fails(2, "there is no input", *run)


def test_run_reports_times_as_json(archive):
    assert set(json.loads(gconv("run", archive, "--json").stdout)) == {"load_ms", "first_run_ms"}
    assert json.loads(gconv("run", archive, "--json", "--repeat", 2).stdout)["median_ms"] > 0


def test_made_up_inputs_are_the_same_each_time(archive, tmp_path):
    gconv("run", archive, "--outputs", tmp_path / "first")
    gconv("run", MODEL, "--expect", tmp_path / "first")


def test_inspect_agrees_with_the_onnx_package(archive):
    report, graph = json.loads(gconv("inspect", archive, "--json").stdout), onnx.load(MODEL).graph
    assert (report["format"], report["format_version"]) == ("gmod", 1)
    assert report["inputs"][0]["shape"] == ["batch", 1, 8, 8]
    assert [output["dtype"] for output in report["outputs"]] == ["i64", "f32"]
    assert sum(report["operators"].values()) == len(graph.node)
    assert report["weights"]["bytes"] == sum(len(x.raw_data) for x in graph.initializer)
    assert "image: f32[batch, 1, 8, 8]" in gconv("inspect", archive).stdout


def test_inspect_gives_null_for_what_a_model_leaves_unknown(tmp_path):
    model = parse("g (float[2] x) => (y) { y = Neg(x) }")
    declared = onnx.helper.make_tensor_value_info("x", 0, [-1, None, "n", 0])
    model.graph.input[0].CopyFrom(declared)
    onnx.save(model, tmp_path / "model.onnx")
    report = json.loads(gconv("inspect", tmp_path / "model.onnx", "--json").stdout)
    (x,), (y,) = report["inputs"], report["outputs"]
    assert (x["dtype"], x["shape"]) == (None, [None, None, "n", 0])
    assert (y["dtype"], y["shape"]) == (None, None)


def test_names_cannot_drive_the_terminal(tmp_path):
    model = parse("g (float[2] x) => (float[2] y) { y = Neg(x) }")
    model.graph.output[0].name = model.graph.node[0].output[0] = model.producer_name = "\x1b[2J\n"
    onnx.save(model, tmp_path / "model.onnx")
    for command in ("inspect", "run"):
        printed = gconv(command, tmp_path / "model.onnx").stdout
        assert "\x1b" not in printed and r"\x1b[2J\n" in printed


def test_formats_are_told_by_content(archive, tmp_path):
    shutil.copy(archive, tmp_path / "größe 2.onnx")
    assert gconv("inspect", tmp_path / "größe 2.onnx").stdout.startswith("format     gmod")


@pytest.mark.parametrize("command", ["convert", "run", "inspect", "verify"])
def test_bad_files(command, archive, tmp_path):
    output = tmp_path / "out.onnx"
    output.write_text("precious")
    contents = {
        "empty": b"",
        "cut short": archive.read_bytes()[:-100],
        "not a .gmod archive, an ONNX model": b"\x89PNG\r\n\x1a\n" + bytes(200),
        "bad: ": MODEL.read_bytes()[:20000],
    }
    rest = [output] if command == "convert" else []
    fails(3, "No such file", command, tmp_path / "bad", *rest)
    fails(3, "is a folder", command, tmp_path, *rest)
    for fragment, content in contents.items():
        (tmp_path / "bad").write_bytes(content)
        fails(3, fragment, command, tmp_path / "bad", *rest)
    assert output.read_text() == "precious"


def test_a_damaged_weight_is_named_and_never_used(archive, tmp_path):
    gconv("verify", archive)
    weight = next(x for x in onnx.load(MODEL).graph.initializer if x.name == "conv2.weight")
    content = bytearray(archive.read_bytes())
    content[content.index(weight.raw_data) + 500] ^= 1
    archive.write_bytes(content)
    fails(3, "conv2.weight", "verify", archive)
    for name in ("out.gmod", "out.onnx", "out.py", "out.safetensors"):
        (tmp_path / name).write_text("precious")
        writes = ("run", archive, "--outputs") if "safe" in name else ("convert", archive)
        fails(3, "conv2.weight", *writes, tmp_path / name)
        assert (tmp_path / name).read_text() == "precious"
    assert len(list(tmp_path.iterdir())) == 5


@pytest.mark.parametrize(
    ("inputs", "fragment"),
    [
        ({}, 'input "image" is missing'),
        ({"picture": rand(1, 1, 8, 8)}, 'no input "picture". The model takes "image"'),
        ({"image": rand(1, 1, 8, 9)}, "must be f32[batch, 1, 8, 8], but is f32[1, 1, 8, 9]"),
        ({"image": rand(8, 8)}, "but is f32[8, 8]"),
        ({"image": np.zeros((1, 1, 8, 8))}, "but is f64[1, 1, 8, 8]"),
    ],
)
def test_bad_inputs(inputs, fragment, archive, tmp_path):
    save_file(inputs, tmp_path / "x.safetensors")
    output = tmp_path / "y"
    fails(2, fragment, "run", archive, "--inputs", tmp_path / "x.safetensors", "--outputs", output)
    assert not output.exists()


def test_wrong_usage(archive, tmp_path):
    fails(2, "DST is required", "convert", archive)
    fails(2, "frobnicate", "frobnicate")
    fails(2, ".gmod, .onnx or .py", "convert", archive, tmp_path / "model.bin")
    fails(2, "only a .gmod archive", "convert", archive, tmp_path / "out.onnx", "--compress")
    fails(2, "cpu, cuda or cuda:N", "run", archive, "--device", "cuda:first")
    fails(2, "--threads", "run", archive, "--threads", 0)
    fails(2, "holds no outputs", "run", archive, "--expect", tmp_path)
    fails(3, "not a safetensors file", "run", archive, "--inputs", MODEL)
    fails(3, "not a .gmod archive", "verify", MODEL)
    fails(3, "cannot write", "convert", archive, tmp_path / "no" / "folder.gmod")
    fails(5, "", "run", archive, "--device", "cuda:999")


def test_every_unsupported_operator_is_listed(tmp_path):
    text = "g (float[2,2] x) => (float y) { a = local.Odd(x) b = local.Odd(a) y = local.Rare(b) }"
    fails(4, "local.Odd (2 nodes), local.Rare (1 node)", "run", save_model(tmp_path, text))


def test_an_unknown_attribute_is_refused_rather_than_ignored(tmp_path):
    model = save_model(tmp_path, "g (float[2] x) => (float[2] y) { y = Add<twice = 1>(x, x) }")
    fails(4, 'onnx.Add "y": gconv does not support its attribute "twice"', "run", model)


def test_an_index_out_of_range_names_its_node(tmp_path):
    text = "g (int64[2] ids) => (float[2] y) { y = Gather(table, ids) }"
    model = save_model(tmp_path, text, {"table": rand(5)})
    save_file({"ids": np.int64([1, 5])}, tmp_path / "x.safetensors")
    message = 'onnx.Gather "y": index 5 is out of range'
    fails(2, message, "run", model, "--inputs", tmp_path / "x.safetensors")


def test_a_result_too_large_for_memory(tmp_path):
    text = "g (float x) => (float[?,?] y) { y = Expand(x, shape) }"
    fails(5, "out of memory", "run", save_model(tmp_path, text, {"shape": np.int64([2**25] * 2)}))

"""Input past each limit of docs/trust.md is refused by name, with little memory to do it in."""

import json
import pickle
import re
import resource
import struct
import subprocess
import zipfile

import numpy as np
import onnx
import pytest
import torch
from harness import GCONV, check_session, convert
from onnx_cases import parse, rand

MEMORY = 256 << 20


def confined(*arguments):
    def confine():
        resource.setrlimit(resource.RLIMIT_DATA, (MEMORY, MEMORY))

    return subprocess.run(
        [GCONV, *arguments], capture_output=True, text=True, preexec_fn=confine, check=False
    )


def calls(levels, times):
    """A model whose functions each call the next one several times."""
    text = f"g (float[2] x) => (float[2] y) {{ y = local.F{levels}(x) }}"
    for level in range(levels + 1):
        callee = f"local.F{level - 1}" if level else "Neg"
        body = " ".join(f"v{i + 1} = {callee}(v{i})" for i in range(times))
        text += f"""<domain: "local", opset_import: ["" : 18, "local" : 1]>
            F{level} (v0) => (v{times}) {{ {body} }}"""
    return parse(text)


def with_weight(dims):
    model = parse("g (float x) => (float y) { y = Add(x, w) }", {"w": rand(1)})
    model.graph.initializer[0].dims[:] = dims
    return model.SerializeToString()


def with_input(declaration):
    return parse(f"g ({declaration} x) => (float y) {{ y = Identity(x) }}").SerializeToString()


def field(number, content):
    length, rest = b"", len(content)
    while rest > 127:
        length, rest = length + bytes([rest & 127 | 128]), rest >> 7
    return bytes([number << 3 | 2]) + length + bytes([rest]) + content


def nested_graphs(depth):
    graph = b""
    for _ in range(depth):
        graph = field(1, field(5, field(6, graph)))
    return b"\x08\x0a" + field(7, graph)


def safetensors(shape, length=None):
    header = json.dumps({"w": {"dtype": "U8", "shape": shape, "data_offsets": [0, 1]}}).encode()
    return struct.pack("<Q", length or len(header)) + header + b"1"


def forward(*lines):
    return "\n    ".join(['def forward(self, x: "f32[4]"):', *lines, "return x"]).encode()


def doubled_list():
    doubled = [0]
    for _ in range(50):
        doubled = [doubled, doubled]
    return pickle.dumps(doubled, 2)


def copies(first, count=20_000):
    """Code that keeps many copies of one variable."""
    return forward("x = x + 1", *first, *(f"v{i} = y" for i in range(count)))


LONG = "a" * 100_000
SPLIT = "y = torch.ops.aten.split.Tensor(x, 1)[{}]"
PAST_A_LIMIT = {
    "rank of a weight": (lambda: with_weight([1] * 65), "too large"),
    "rank of a type": (lambda: with_input(f"float{[1] * 65}"), "more than 64 dimensions"),
    "rank in safetensors": (lambda: safetensors([1] * 65), "64|too large"),
    "elements": (lambda: with_weight([2**55, 2]), "too large"),
    "declared size": (lambda: with_weight([2**50]), "but it holds 4"),
    "nested messages": (lambda: nested_graphs(1000), "nest more than 100 deep"),
    "declared header": (lambda: safetensors([1], 100_000_000), "the header needs"),
    "longest header": (lambda: safetensors([1], 100_000_001), "it is not a"),
    "nested JSON": (lambda: b'{"weight_map": ' + b"[" * 10**6, "nests more than 512 deep"),
    "nested code": (lambda: forward("y = " + "(" * 10**5 + "x" + ")" * 10**5), "nests"),
    "identifier": (lambda: forward("y" * 1001 + " = x"), "at most 1000"),
    "doubled list": (lambda: forward("y = [x]", *["y = [y, y]"] * 50), "lists .* too large"),
    "copied list": (lambda: copies([f"y = {[0] * 50_000}"]), "lists .* too large"),
    "copied string": (lambda: copies([f"y = '{LONG}'"]), "lists .* too large"),
    "copied symbol": (lambda: copies([f"y = torch_symbol('{LONG}')"]), "lists .* too large"),
    "copied class": (lambda: copies([f"y = typed_data('list', '{LONG}', [])"]), "lists .* large"),
    "copied member": (lambda: copies([f"y = getattr(self, '{LONG}')"]), "lists .* too large"),
    "copied global": (lambda: copies(["y = torch", *[f"y = y.{LONG[:999]}"] * 100]), "too large"),
    "copied argument": (
        lambda: forward(
            f"expect_constant(x, {[0] * 50_000})", *(f"v{i} = x" for i in range(20_000))
        ),
        "lists .* too large",
    ),
    "copied sizes": (
        lambda: forward("s = x.shape", f"y = [{'s,' * 20_000}]").replace(b"4", b"1," * 64, 1),
        "lists .* too large",
    ),
    "long type": (
        lambda: forward(f"x = [{'x,' * 20_000}]").replace(b"4", f"'{LONG}'".encode(), 1),
        "4096 characters",
    ),
    "late result": (lambda: forward(SPLIT.format(100_000)), "the position of one"),
    "many late results": (lambda: forward(*[SPLIT.format(99_999)] * 1000), "lists .* too large"),
}


@pytest.mark.parametrize("name", PAST_A_LIMIT)
def test_a_file_is_refused(name, tmp_path):
    make, pattern = PAST_A_LIMIT[name]
    (tmp_path / "model").write_bytes(make())
    result = confined("inspect", tmp_path / "model")
    assert result.returncode == 3 and re.search(pattern, result.stderr), result.stderr


WITHIN_THE_LIMITS = {
    "items taken one by one": [f"y = [{'x,' * 5000}]", *(f"v{i} = y[{i}]" for i in range(5000))],
    "pieces that nothing reads": [
        f"v{i} = torch.ones({20_000 + i}).unbind()[0]" for i in range(50)
    ],
}


@pytest.mark.parametrize("name", WITHIN_THE_LIMITS)
def test_code_is_read_in_little_memory(name, tmp_path):
    (tmp_path / "model.py").write_bytes(forward(*WITHIN_THE_LIMITS[name]))
    result = confined("inspect", tmp_path / "model.py")
    assert result.returncode == 0, result.stderr


def test_a_pickle_cannot_unfold(tmp_path):
    with zipfile.ZipFile(tmp_path / "model.pt", "w") as archive:
        archive.writestr("model/data.pkl", doubled_list())
    result = confined("inspect", tmp_path / "model.pt")
    assert result.returncode == 3 and "too much memory" in result.stderr, result.stderr


def test_an_index_of_shards_is_not_parsed_past_its_limit(tmp_path):
    with (tmp_path / "index.json").open("wb") as file:
        file.write(b'{"weight_map": {}}')
        file.truncate(100_000_001)
    result = confined("inspect", tmp_path / "index.json")
    assert result.returncode == 3 and "at most 100000000 bytes" in result.stderr, result.stderr


def test_a_note_of_sharing_cannot_have_an_expanded_tensor_compared(tmp_path):

    torch.save({name: torch.ones(1).expand(2**40) for name in "ab"}, tmp_path / "shard.pt")
    index = {
        "metadata": {"gconv.shared": json.dumps({"b": {"of": "a"}})},
        "weight_map": {"a": "shard.pt", "b": "shard.pt"},
    }
    (tmp_path / "index.json").write_text(json.dumps(index))
    result = confined("inspect", "--json", tmp_path / "index.json")
    assert result.returncode == 0, result.stderr
    assert json.loads(result.stdout)["weights"]["bytes"] == 8


@pytest.mark.parametrize("command", ["run", "examine"])
@pytest.mark.parametrize(
    ("levels", "times", "fragment"),
    [(60, 2, "more than 4000000 nodes"), (100, 1, "more than 64 deep")],
)
def test_calls_cannot_unfold(command, levels, times, fragment, tmp_path):
    onnx.save(calls(levels, times), tmp_path / "model.onnx")
    result = confined(command, tmp_path / "model.onnx")
    assert result.returncode == 4 and fragment in result.stdout + result.stderr, result.stderr


def test_calls_within_the_limit_run(tmp_path):
    onnx.save(calls(5, 3), tmp_path / "model.onnx")
    check_session(tmp_path / "model.onnx", [{"x": rand(2)}], tmp_path)


def doubling(first, step):
    lines = " ".join(f"v{i + 1} = {step.format(f'v{i}')}" for i in range(50))
    return parse(f"g (int64[1, 1] x) => (int64[2] y) {{ v0 = {first} {lines} y = Neg(v50) }}")


def one_node(shape, node):
    model = f"g (int64{shape} x) => (int64[2] y) {{ a = {node} y = Neg(a) }}"
    return parse(model, {"zero": np.array(0)})


# Each is sound as a graph. ONNX's inference would fill all memory, never end, or crash.
BEYOND_INFERENCE = {
    "calls": lambda: calls(50, 2),
    "doubled rank": lambda: doubling("Identity(x)", "Gather({0}, {0})"),
    "declared rank": lambda: one_node([10**9], "ConstantOfShape(x)"),
    "division by zero": lambda: one_node([4], "SplitToSequence(x, zero)"),
    "axis out of bounds": lambda: one_node([1, 1], "GatherND<batch_dims = -9>(x, x)"),
}


@pytest.mark.parametrize("name", BEYOND_INFERENCE)
def test_edited_code_is_refused_if_its_types_cannot_be_inferred(name, tmp_path):
    onnx.save(BEYOND_INFERENCE[name](), tmp_path / "model.onnx")
    code = convert(tmp_path / "model.onnx", tmp_path / "model.py")
    code.write_text(code.read_text().replace("onnx.Neg(", "onnx.Abs("))
    result = confined("convert", code, tmp_path / "model.gmod")
    assert result.returncode in (3, 4) and "inferring its types" in result.stderr, result.stderr
    assert not (tmp_path / "model.gmod").exists()


def test_types_that_only_the_code_can_tell_outlast_inference(tmp_path):
    model = parse(
        """g (int64[4] x) => (int64[2] y) <float[7] told, int64[9] stale> {
            told = custom.Op(x) stale = Neg(x) y = Neg(stale)
        }"""
    )
    model.opset_import.append(onnx.helper.make_opsetid("custom", 1))
    onnx.save(model, tmp_path / "model.onnx")
    code = convert(tmp_path / "model.onnx", tmp_path / "model.py")
    code.write_text(code.read_text().replace("onnx.Neg(", "onnx.Abs("))
    edited = onnx.load(convert(code, tmp_path / "edited.onnx"))
    shapes = {v.name: v.type.tensor_type.shape.dim[0].dim_value for v in edited.graph.value_info}
    assert shapes == {"told": 7, "stale": 4, "y": 4}

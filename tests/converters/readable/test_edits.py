"""Edited code, and code that PyTorch printed, mean to gconv what they mean to Python."""

import inspect
import re
import textwrap

import harness
import onnx
import pytest
import torch
from generated_code import load, ruff, save
from harness import assert_close, run_onnxruntime
from onnx_cases import parse, rand
from package import gconv, raises
from pytorch_code import round_trip
from safetensors import safe_open
from safetensors.torch import load_file, save_file
from torch import nn
from torch.fx.experimental.proxy_tensor import make_fx
from torch.utils._pytree import tree_leaves
from torch_cases import make

pytestmark = pytest.mark.usefixtures("light_python")

X = torch.from_numpy(rand(4, 6))
IMPORTS = "import math\nimport torch.nn.functional as F\naten = torch.ops.aten\n"


def forward(self, x):
    with torch.autocast("cpu", torch.bfloat16):
        low = self.fc(x)
    return (low + x).relu().view(x.shape[0], 2, 3).sum(1)


@pytest.fixture(scope="module")
def source(tmp_path_factory):
    path = tmp_path_factory.mktemp("edits") / "model.gmod"
    gconv.save(
        make(forward, fc=nn.Linear(6, 6)),
        path,
        (X,),
        dynamic_shapes=[{0: torch.export.Dim("batch")}],
    )
    return path


@pytest.fixture
def code(source, tmp_path):
    gconv.convert(source, tmp_path / "model.py")
    return tmp_path / "model.py"


@pytest.fixture
def onnx_code(tmp_path):
    text = """g (float[batch,6] x) => (float[batch,6] y)
              { h = MatMul(x, w) r = Relu(h) y = MatMul(r, w) }"""
    model = onnx.shape_inference.infer_shapes(parse(text, {"w": rand(6, 6)}, opset=18))
    gconv.convert(save(model, tmp_path), tmp_path / "model.py")
    return tmp_path / "model.py"


def replace(code, old, new):
    assert old in code.read_text()
    code.write_text(code.read_text().replace(old, new, 1))


def set_body(code, body):
    """Keep the lines of `forward` that check its arguments."""
    start = re.search(r"def forward.*\n( *check_.*\n)*", text := code.read_text()).end()
    rest = text[text.index("\n\n\n", start) :]
    code.write_text(text[:start] + textwrap.indent(body, " " * 8) + rest)
    replace(code, "import torch\n", "import torch\n" + IMPORTS)


def assert_agree(actual, expected):
    for pair in zip(tree_leaves(actual), tree_leaves(expected), strict=True):
        assert_close(*(torch.as_tensor(each).detach() for each in pair))


def assert_means(code, function, x=X, *, in_pytorch=True):
    """gconv's runtime, its loaded module and its ONNX all agree with `function`."""
    expected, exported = function(x.clone()), code.with_name("edited.onnx")
    assert_agree(gconv.Session(code)(x.clone()), expected)
    if in_pytorch:
        assert_agree(gconv.load(code)(x.clone()), expected)
    gconv.convert(code, exported)
    onnx.checker.check_model(exported, full_check=True)
    name = onnx.load(exported).graph.input[0].name
    assert_agree(list(run_onnxruntime(exported, {name: x.numpy()}).values()), expected)


BODIES = [
    "return x + 1, 2 - x, 3 * x, 2 / x, x / 4, -x, x**2, 2**x, -(x**2), x @ self.fc.weight.T",
    "n = (x * 9).long()\nreturn n // 2, n % 3, n / 2, n + 0.5, ~(n > 0) & (1 < x) | (n == 2)",
    "return torch.sin(x), x.sin().cos(), abs(x), torch.add(x, x, alpha=2), x.div(1 / 3)",
    "return x.sum(dim=1, keepdim=True), torch.mean(input=x, axis=0), x.sum(), x.softmax(dim=-1)",
    "return x.view(-1, 3), x.reshape((x.size(0), 3, -1)).permute(2, 0, 1), x / x.numel()",
    "rows, columns = x.shape\nreturn x.view(rows * 2, columns // 2) / math.sqrt(2), x / x.dim()",
    "n = x.shape[1]\nreturn x * n**-1, x * 2**-n, x * n**-0.5, x * 2 ** x.shape[0]",
    "return x[0], x[:, 1:5:2], x[..., None, -1], x[None, 1:], x[torch.tensor([2, 0])]",
    "y = x.clone()\ny[0] = x[1]\ny[:, 2] = 5\ny += 1\ny.mul_(2)\nreturn y",
    "best, at = x.max(1)\nreturn best, at, x.min(dim=0).values, torch.max(x, x * 2), x.topk(2)[1]",
    "a, b = x.chunk(2, dim=1)\nreturn torch.cat([b, a], dim=1), x.split(2, 1)[0], x.unbind(1)[2]",
    "n = x.shape[1] // 2\nreturn x.split(n, 1)[0], x.chunk(n, 1)[1], x.tensor_split(n, 1)[0]",
    "return torch.unsafe_chunk(x, 2, 1)[0], aten.split_copy.Tensor(x, 2, 1)[1]",
    "return x.tensor_split([1, 4], 1)[0], aten.unbind_copy.int(x, 1)[1]",
    "return torch.where(x > 0, x, 0.0), x.where(x > 0, -x), x.clamp(min=0), x.to(torch.float64)",
    "return x.masked_fill(x < 0, float('-inf')), x + torch.ones(4, 6, dtype=x.dtype), x.to('cpu')",
    "return F.relu(x), F.gelu(x, approximate='tanh'), F.softmax(x, dim=0), F.pad(x, (1, 0))",
    "return F.layer_norm(x, (6,), self.fc.bias), F.leaky_relu(x.clone(), 0.2, inplace=True)",
    "return F.linear(x, self.fc.weight, bias=None), F.dropout(x, training=False), F.silu(x)",
    "return F.max_pool2d(x[None], 2), F.embedding((x > 0).long(), self.fc.weight), F.elu(x)",
    "return aten.add(x, 1), torch.ops.aten.sum(x, [0]), torch.einsum('ij,kj->ik', x, x)",
    "y = x * torch.tensor([1.0, 2, 3, 4, 5, 6]); z = w = y\ndel y\nreturn {'z': z, 'w': [-w]}",
    "with torch.no_grad(), torch.autocast('cpu'):\n    return (x @ x.T).float()",
    "def up(t):\n    return t + 1\ndef down(t):\n    return t - 1\n"
    "return torch.cond(x.sum() > 0, up, down, (x,))",
]


def test_a_power_that_would_turn_out_a_fraction_fails_the_run(code):
    set_body(code, "return x * 2 ** (4 - x.shape[0])")
    assert_agree(gconv.Session(code)(X[:2]), X[:2] * 4)
    with raises(2, "out of range"):
        gconv.Session(code)(torch.cat([X, X]))


def test_the_first_of_more_pieces_than_are_counted(tmp_path):
    def first_pieces(x):
        return x.split(2)[0], x.tensor_split(50_000)[1], x.chunk(50_000)[1]

    (code := tmp_path / "printed.py").write_text(
        'def forward(self, x: "f32[100000]"):\n' + inspect.getsource(first_pieces).split("\n")[1]
    )
    x = torch.arange(100_000.0)
    assert_means(code, first_pieces, x, in_pytorch=False)


@pytest.mark.parametrize("body", BODIES)
def test_pythons_own_ways(body, code):
    set_body(code, body)
    with torch.compiler.set_stance("default" if "cond" in body else "force_eager"):
        assert_means(code, load(code))
    round_trip(code.rename(code.with_name("edited.txt")))


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("F.relu(fc + x)", "F.relu(fc + x).double()"),
        ("F.relu(fc + x)", "(fc + x)"),
        (".sum(1)", ".sum(0)"),
        (", 2, 3)", ", 3, 2)"),
        ('"cpu", torch.bfloat16', '"cpu", enabled=False'),
        ("self.fc(x)", "self.fc(x.long().float())"),
        ("fc = ", 'fc: "i8[7]" = '),
    ],
)
def test_the_types_are_inferred_after_an_edit(old, new, code):
    replace(code, old, new)
    assert_means(code, load(code), torch.cat([X, X]))


def test_new_lines_get_their_types(code):
    set_body(code, "with torch.autocast('cpu'):\n    mine = x @ x.T\nreturn mine, mine.argmax(0)")
    product, best = (each["type"] for each in gconv.inspect(code)["outputs"])
    assert re.fullmatch(r"bf16\[(\w+), \1\] i64\[\1\]", f"{product} {best}")


def test_a_new_input_is_made_up_for_a_run(code):
    set_body(code, "return x + y")
    replace(code, '6]"):', '6]", y: "f32[6]"):')
    assert_agree(gconv.Session(code)(X, X[0]), X + X[0])
    harness.gconv("run", code)


def without_annotations(text):
    return re.sub(r'(\w): "\w+\[[^"]*"( =|,|\))', r"\1\2", re.sub(r' -> "[^"]*":', ":", text))


@pytest.mark.parametrize("dialect", ["code", "onnx_code"])
@pytest.mark.parametrize(
    "change",
    [
        without_annotations,
        lambda text: re.sub(r"#.*", "", text),
        lambda text: "\ufeff" + text.replace("    ", "\t").replace("\n", "\r\n"),
        lambda text: re.sub(r"(?<!\.)\bfc\b", "renamed", text).replace("y = ", "z = y = ", 1),
        lambda text: text + "\n\nif __name__ == '__main__':\n    print(load())\n",
        40,
        88,
    ],
)
def test_changes_that_mean_nothing(dialect, change, request):
    code = request.getfixturevalue(dialect)
    edited = code.with_name("edited.py")
    edited.write_bytes((change if callable(change) else str)(code.read_text()).encode())
    if not callable(change):
        ruff("format", edited, "--line-length", change, "--config", "format.quote-style='single'")
    assert edited.read_bytes() != code.read_bytes()
    assert gconv.diff(code, edited) == []


@pytest.mark.parametrize(
    ("body", "column", "reason"),
    [
        ("return x + y", 12, "`y` is not a variable"),
        ("y = y + 1\nreturn y", 5, "read before it is assigned"),
        ("return torch.sin(x, 2)", 8, "no overload of aten.sin"),
        ("return torch.load('file')", 8, "does not know which operator `torch.load`"),
        ("return x.numpy()", 8, "the method `numpy`"),
        ("return open('file')", 8, "`open` is not a function"),
        ("return self.fc(x, x)", 19, "no parameter for this argument"),
        ("return self.fc", 8, "not a module"),
        ("return self.fc.gain", 8, 'no member called "gain"'),
        ("return x if x.sum() > 0 else -x", 21, "call run_cond"),
        ("return x and x", 10, "use run_cond"),
        ("return torch.cat(x.split(2))", 18, "unpack it"),
        ("return x.sin().dtype", 8, "only of weights and of inputs"),
        ("return F.softmax(x)", 8, "lacks its `dim`"),
        ("for _ in x:\n    pass\nreturn x", 10, "a loop goes over a list of modules"),
        ("if x.sum() > 0:\n    x = -x\nreturn x", 12, "call run_cond"),
        ("self.fc.bias = x\nreturn x", 1, "only a variable"),
        ("with torch.inference_mode():\n    return x", 6, "expected torch.autocast"),
        ("m = torch.amp.autocast_mode._enter_autocast('cpu')\nreturn x", 5, "no `_exit_autocast`"),
        ("torch.amp.autocast_mode._exit_autocast(x)\nreturn x", 1, "does not pair"),
    ],
)
def test_a_refusal_points_at_its_cause(body, column, reason, code):
    set_body(code, body)
    first = " " * 8 + body.splitlines()[0]
    line = code.read_text().splitlines().index(first) + 1
    where = f"model.py: line {line}, column {column + 8}: "
    shown = re.escape(f"\n  {first}\n  {' ' * (column + 7)}^")
    with raises(3, f"{where}.*{re.escape(reason)}.*{shown}"):
        gconv.inspect(code)


@pytest.mark.parametrize(
    "body",
    [
        "h = x @ self.w\nreturn 2 * h.sin() - torch.cos(-x) / 0.5 + self.w.abs() ** 2 @ self.w",
        "y: 'f32[batch, 6]' = (x > 0) & ~(x != x)\nreturn y",
        "h: 'f32[batch, 6]' = onnx.Transpose(x)\nreturn onnx.Cast(h * 9, to=torch.int64) + 1",
    ],
)
def test_onnx_code(body, onnx_code):
    set_body(onnx_code, body)
    # Written again, it has a helper for each of its operators.
    gconv.convert(onnx_code, again := onnx_code.with_name("again.py"))
    model = load(again if "onnx." in body else onnx_code)
    assert_means(onnx_code, model, torch.from_numpy(rand(6, 6)), in_pytorch=False)


@pytest.mark.parametrize(
    "operation", ["n / n", "n + 0.5", "n + x", "n.sin()", "x & x", "x // 2", "x.sum()", "1 + 2"]
)
def test_onnx_code_refuses_what_pytorch_would_compute_otherwise(operation, onnx_code):
    set_body(onnx_code, f"n = onnx.Cast(x, to=torch.int64)\nreturn {operation}")
    with raises(3, r"line \d+, column \d+: .*\n.*return"):
        gconv.inspect(onnx_code)


def several_kinds(x):
    with torch.autocast("cpu", torch.bfloat16):
        low = torch.mm(x, x.t())
    with torch.no_grad():
        best = torch.max(low + 2, dim=1)[0]
    first, _, last = x.split(2, dim=1)
    rest = torch.nn.functional.relu(first[:, 1:] * last).masked_fill(first > 0, -torch.inf)
    return best.float().sin(), rest, torch.arange(x.shape[0], device="cpu")


def branches(x):
    return torch.cond(x.sum() > 0, torch.sin, torch.cos, (x,))


def by_dynamo(function):
    graphs = []
    torch.compiler.reset()
    torch.compile(function, backend=lambda graph, _: graphs.append(graph) or graph)(X)
    return graphs[0]


def exported(function):
    return torch.export.export(make(lambda self, x: function(x)), (X,))


def boxed(function):
    module = make_fx(function)(X)
    module.graph.set_codegen(torch.fx.graph._BoxedCodeGen())
    module.recompile()
    return module


PRINTERS = {
    "dynamo": by_dynamo,
    "make_fx": lambda function: make_fx(function)(X),
    "before dispatch": lambda function: make_fx(function, pre_dispatch=True)(X),
    "export": lambda function: exported(function).graph_module,
    "exported module": lambda function: exported(function).module(),
}


@pytest.mark.parametrize("printer", PRINTERS)
def test_a_class_as_pytorch_prints_it(printer, tmp_path):
    module, code = PRINTERS[printer](several_kinds), tmp_path / "printed.py"
    for details in False, True:
        code.write_text(
            module.print_readable(False, include_stride=details, include_device=details)
        )
        assert_means(code, several_kinds)
    round_trip(code.rename(code.with_name("model.txt")))


@pytest.mark.parametrize("printer", ["dynamo", "make_fx", "before dispatch"])
def test_a_forward_as_pytorch_prints_it(printer, tmp_path):
    (code := tmp_path / "printed.py").write_text(PRINTERS[printer](several_kinds).code)
    assert_agree(gconv.load(code)(X), several_kinds(X))
    assert_agree(gconv.Session(code)(X), several_kinds(X))
    gconv.convert(code, tmp_path / "model.py")
    assert_agree(load(tmp_path / "model.py")(X), several_kinds(X))
    text = inspect.getsource(load(tmp_path / "model.py").forward)
    assert ("with torch.autocast" in text) == (printer != "make_fx")


@pytest.mark.full
@pytest.mark.parametrize("printer", ["dynamo", "export"])
def test_branches_as_pytorch_prints_them(printer, tmp_path):
    (code := tmp_path / "printed.py").write_text(PRINTERS[printer](branches).print_readable(False))
    for x in X.abs(), -X.abs():
        assert_means(code, lambda x: x.sin() if x.sum() > 0 else x.cos(), x)


def test_a_boxed_forward_as_pytorch_prints_it(tmp_path):
    (code := tmp_path / "printed.py").write_text(boxed(torch.sin).code)
    arguments = [X]
    assert_agree(gconv.load(code)(arguments), X.sin())
    assert arguments == []


@pytest.mark.parametrize(
    "view", [f'"strides": [{2**40}], "offset": 0', '"strides": [], "offset": 0']
)
def test_a_forged_view_in_the_weights_file_is_refused_before_it_is_read(view, tmp_path):
    module = make(lambda self, x: x[self.rows])
    module.register_buffer("rows", torch.tensor([0, 9, 1])[::2])
    gconv.save(module, tmp_path / "model.gmod", (X,))
    gconv.convert(tmp_path / "model.gmod", code := tmp_path / "model.py")
    [weights] = tmp_path.glob("*.safetensors")
    with safe_open(weights, "pt") as file:
        metadata = file.metadata()
    table = metadata["gconv.state tensors"]
    metadata["gconv.state tensors"] = table.replace('"strides": [2], "offset": 0', view)
    save_file(load_file(weights), tmp_path / "forged.safetensors", metadata)
    replace(code, weights.name, "forged.safetensors")
    assert "tensor 0: it " in harness.gconv("inspect", code, code=3).stderr

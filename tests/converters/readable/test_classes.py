"""A model is printed as the classes that a person would write, and edits to those take effect."""

import ast
import re

import numpy as np
import onnx
import pytest
import timm
import torch
from architectures import ARCHITECTURES, build, liven
from generated_code import assert_agrees_with_onnxruntime, load, ruff, save
from generated_code import round_trip as onnx_round_trip
from harness import assert_close, run_onnxruntime
from onnx_cases import parse, rand
from package import assert_same, gconv, raises, training_step
from pytorch_code import round_trip
from torch import nn
from torch_cases import make

pytestmark = pytest.mark.usefixtures("light_python")

X = torch.from_numpy(rand(4, 6))


class Block(nn.Module):
    def __init__(self, width):
        super().__init__()
        self.norm = nn.LayerNorm(6)
        self.up = nn.Linear(6, width)
        self.act = nn.GELU()
        self.down = nn.Linear(width, 6, bias=False)
        self.gain = nn.Parameter(torch.randn(6))

    def forward(self, hidden):
        update = self.down(self.act(self.up(self.norm(hidden))))
        return hidden + update.view(hidden.shape[0], 6) * self.gain


class Stack(nn.Module):
    def __init__(self, widths):
        super().__init__()
        self.blocks = nn.ModuleList(map(Block, widths))
        self.head = nn.Linear(6, 2)

    def forward(self, x):
        for block in self.blocks:
            x = block(x)
        return self.head(x)


def classes_of(code):
    return code.read_text().partition("# The rest")[0]


def replace(code, old, new):
    assert old in classes_of(code)
    code.write_text(code.read_text().replace(old, new, 1))


def code_of(folder, module, *inputs, **options):
    gconv.save(module, folder / "model.gmod", inputs or None, **options)
    code = round_trip(folder / "model.gmod")
    assert "GCONV_FORMAT = 2" in code.read_text()
    return code


@pytest.fixture(scope="module")
def stack(tmp_path_factory):
    torch.manual_seed(0)
    module, _ = liven(Stack([8, 8, 8, 12]), (X,))
    path = tmp_path_factory.mktemp("classes") / "model.gmod"
    gconv.save(module, path, (X,))
    return module, path


@pytest.fixture(params=[".gmod", ".pt2", ".onnx"])
def code(request, stack, tmp_path):
    source = tmp_path / f"source{request.param}"
    if request.param == ".pt2":
        torch.export.save(torch.export.export(stack[0], (X,)), source)
    else:
        gconv.convert(stack[1], source)
    gconv.convert(source, tmp_path / "model.py")
    assert gconv.diff(source, tmp_path / "model.py") == []
    return tmp_path / "model.py"


def test_the_text(stack, tmp_path):
    assert """
class Block(nn.Module):
    def __init__(self, out_features):
        super().__init__()
        self.gain = nn.Parameter(torch.empty(6))
        self.norm = nn.LayerNorm(6)
        self.up = nn.Linear(6, out_features)
        self.act = nn.GELU()
        self.down = nn.Linear(out_features, 6, bias=False)

    def forward(self, hidden):
        down = self.down(self.act(self.up(self.norm(hidden)))).view(hidden.shape[0], 6)
        return hidden + down * self.gain


class Stack(nn.Module):
    def __init__(self):
        super().__init__()
        self.blocks = nn.ModuleList([*[Block(8) for _ in range(3)], Block(12)])
        self.head = nn.Linear(6, 2)
""" in classes_of(round_trip(stack[1], tmp_path))


def test_every_source_gives_layers_and_a_loop(stack, code):
    ruff("check", code)
    model = load(code)
    assert_close(model(X).detach(), stack[0](X).detach())
    assert len({type(block) for block in model.blocks}) == 1
    assert (type(model.blocks[3].up), type(model.blocks[0].norm)) == (nn.Linear, nn.LayerNorm)
    assert model.state_dict().keys() == stack[0].state_dict().keys()
    assert "for block in self.blocks:" in classes_of(code)


def assert_means(code, expected):
    """Python, gconv's runtime, and the code that gconv prints of it all give that."""
    again = code.with_name("again.py")
    gconv.convert(code, again)
    assert "GCONV_FORMAT = 2" in again.read_text()
    for model in load(code), gconv.Session(code), load(again):
        assert_close(model(X).detach(), expected.detach())


def test_an_edit_to_a_class_changes_every_layer_of_it(stack, code):
    replace(code, "* self.gain", "* self.gain.sigmoid()")
    replace(code, "nn.LayerNorm(6)", "nn.LayerNorm(6, eps=0.5)")
    expected = Stack([8, 8, 8, 12])
    expected.load_state_dict(stack[0].state_dict())
    for block in expected.blocks:
        block.gain, block.norm.eps = nn.Parameter(block.gain.sigmoid()), 0.5
    assert_means(code, expected(X))


def test_layers_may_be_removed_with_their_weights(stack, code):
    replace(code, "[*[Block(8) for _ in range(3)], Block(12)]", "[Block(8) for _ in range(2)]")
    assert_means(code, stack[0].head(stack[0].blocks[1](stack[0].blocks[0](X))))
    assert not any("blocks.2" in name for name in gconv.State(code))


@pytest.mark.parametrize(
    ("old", "new", "reason"),
    [
        ("nn.Linear(6, 2)", "nn.Linear(6, 3)", r"head\.(weight|bias)"),
        ("range(3)", "range(4)", r"blocks\.[34]"),
        ("nn.Linear(6, 2)", "nn.Bilinear(6, 6, 2)", "cannot tell what this makes"),
        ("range(3)", "range(100_000_000)", "too long"),
        ("nn.LayerNorm(6)", "Block(8)", "at most 64 deep"),
        ("self.head(", "self.forward(", "too deeply"),
        ("self.head = ", "shared = self.head = ", "expected a constant"),
    ],
)
def test_an_edit_that_cannot_be_followed_is_refused(code, old, new, reason):
    replace(code, old, new)
    with raises(3, rf"line \d+, column \d+: .*{reason}"):
        gconv.inspect(code)


def test_a_dropout_that_is_added_follows_the_mode(stack, tmp_path):
    code = round_trip(stack[1], tmp_path)
    replace(code, "nn.GELU()", "nn.Dropout(0.25)")
    for mode in False, True:
        python, loaded = load(code).train(mode), gconv.load(code).train(mode)
        assert_same(training_step(loaded, X), training_step(python, X))


BODIES = [
    "y = x.clone()\nreturn y.mul_(2) + self.blocks[0](y) + self.blocks[-1](y.add_(1))",
    "for i, block in enumerate(self.blocks[1:]):\n    x = block(hidden=x) * (i + 1)\nreturn x",
    "for i in range(3):\n    if i % 2 == 0:\n        x = self.blocks[i](x)\nreturn x",
    "a, b = x, -x\na, b = self.blocks[0](b), a\nreturn a - b",
    "last = self.blocks[3]\nreturn last.down(last.up(x)) if not self.training else x",
]


@pytest.mark.parametrize("body", BODIES)
def test_calls_loops_and_branches_mean_what_they_do_in_python(stack, body, tmp_path):
    code = round_trip(stack[1], tmp_path)
    old = re.search(r"for block in.*?self\.head\(\w+\)", code.read_text(), re.S)[0]
    replace(code, old, body.replace("\n", "\n" + " " * 8))
    assert_means(code, load(code)(X))


@pytest.mark.parametrize(
    "change",
    [lambda text: "\ufeff" + text.replace("    ", "\t").replace("\n", "\r\n"), 40, 88],
)
def test_a_file_as_editors_and_formatters_save_it(code, change):
    saved = code.with_name("saved.py")
    saved.write_bytes((change if callable(change) else str)(code.read_text()).encode())
    if not callable(change):
        ruff("format", saved, "--line-length", change, "--config", "format.quote-style='single'")
    gconv.convert(saved, code.with_name("a.gmod"))
    gconv.convert(code, code.with_name("b.gmod"))
    assert code.with_name("a.gmod").read_bytes() == code.with_name("b.gmod").read_bytes()


def test_variants_are_ifs_and_methods_are_methods(tmp_path):
    def forward(self, x, mask=None, mode="sum"):
        x = self.fc(x) if mask is None else self.fc(x) * mask
        x = x * 2 if self.training else x
        return x.sum(1) if mode == "sum" else x.mean(1)

    module = make(forward, fc=nn.Linear(6, 6)).eval()
    type(module).encode = lambda self, x: self.fc(x).relu()
    calls = [(X,), (X, X > 0), (X, None, "mean")]
    methods = {"forward": [gconv.Example(each) for each in calls], "encode": (X,)}
    code = code_of(tmp_path, module, methods=methods)
    (model,) = (x for x in ast.parse(classes_of(code)).body if isinstance(x, ast.ClassDef))
    assert [method.name for method in model.body] == ["__init__", "forward", "encode"]
    assert 'if mask is None and mode == "sum":' in classes_of(code)
    loaded = load(code)
    for mode in False, True:
        for call in calls:
            assert_same(loaded.train(mode)(*call), module.train(mode)(*call))
    assert_same(loaded.encode(X), module.encode(X))
    with pytest.raises(ValueError, match="holds only"):
        loaded(X, X > 0, "mean")
    replace(code, 'mode == "sum":', 'mode == "mean":')
    with raises(3, "condition"):
        gconv.inspect(code)


def test_a_layer_that_does_something_else_gets_a_class_of_its_own(tmp_path):
    module = nn.Sequential(nn.Linear(6, 6), nn.Conv1d(4, 4, 3, padding=1, padding_mode="reflect"))
    module[0].register_forward_hook(lambda _module, _inputs, y: y * 2)
    with pytest.warns(UserWarning, match="hook"):
        code = code_of(tmp_path, module, X)
    assert_same(load(code)(X), module(X))
    assert "class Linear(nn.Module)" in code.read_text()


def test_onnx_layers_without_names(tmp_path):
    weights = {"k": rand(4, 3, 3, 3), "kb": rand(4), "m": rand(5, 7), "mb": rand(7)}
    weights |= {"g": rand(7, seed=1), "w": rand(140, 2), "wb": rand(2)}
    text = """g (float[2,3,5,5] x) => (float[2,2] y) {
        c = Conv<pads = [1, 1, 1, 1]>(x, k, kb)
        p = MatMul(c, m)
        q = Add(mb, p)
        n = LayerNormalization<epsilon = 0.25>(q, g)
        f = Flatten(n)
        y = Gemm(f, w, wb)
    }"""
    source = save(parse(text, weights, opset=18), tmp_path)
    code = onnx_round_trip(source, tmp_path / "code")
    kinds = [type(child) for child in load(code).children()]
    assert kinds == [nn.Conv2d, nn.Linear, nn.LayerNorm, nn.Linear]
    inputs = {"x": rand(2, 3, 5, 5)}
    assert_agrees_with_onnxruntime(source, code, inputs)

    replace(code, "padding=1", "padding=2, dilation=2")
    gconv.convert(code, edited := tmp_path / "edited.onnx")
    onnx.checker.check_model(edited, full_check=True)
    assert_agrees_with_onnxruntime(edited, code, inputs)
    assert not np.allclose(*(run_onnxruntime(x, inputs)["y"] for x in (source, edited)))


@pytest.mark.full
@pytest.mark.parametrize("name", ARCHITECTURES)
def test_architecture(name, tmp_path):
    module, inputs = build(name)
    code = code_of(tmp_path, module, *inputs)
    ruff("check", code)
    assert_close(load(code)(*inputs).detach(), module(*inputs).detach())


@pytest.mark.full
def test_the_length_follows_the_kinds_of_layers_and_not_their_number(tmp_path):
    def lines(name, **options):
        module = timm.create_model(name, **options).eval()
        return len(code_of(tmp_path, module, torch.randn(2, 3, 224, 224)).read_text().splitlines())

    shallow, deep = (lines("vit_tiny_patch16_224", depth=depth) for depth in (2, 12))
    assert deep <= 1.15 * shallow and deep < 200
    assert lines("resnet18") < 150

"""`gconv repro`: its scripts, against onnxruntime and eager PyTorch, and its minimizer."""

import ast
import json
import shlex
import subprocess
import sys
from pathlib import Path

import numpy as np
import onnx
import onnx_cases
import pytest
import torch
import torch_cases
from harness import DIGITS, GCONV, ROOT, assert_close, convert, gconv, run_onnxruntime
from onnx_cases import parse, rand
from reproducers import call, import_script, operators, run_script
from safetensors.numpy import load_file, save_file
from torch import nn


def repro(model, folder, *options):
    return Path(gconv("repro", model, folder, *options).stdout.strip())


def save_onnx(folder, text, weights=None):
    onnx.save(parse(text, weights), folder / "model.onnx")
    return folder / "model.onnx"


def save_pt2(folder, module, *args, **options):
    torch.export.save(torch.export.export(module, args, **options), folder / "model.pt2")
    return folder / "model.pt2"


def minimize(model, *needed, runs=True, inputs=None):
    """Shrink a model for as long as it has the operators, and require each candidate to be sound.

    Returns the script, and how many candidates there were.
    """
    folder = model.parent
    (folder / "seen").mkdir()
    gconv_path, seen = shlex.quote(str(GCONV)), shlex.quote(str(folder / "seen"))
    tests = " && ".join(f"{gconv_path} inspect --json {{}} | grep -qF '\"{op}\"'" for op in needed)
    command = f'cp -r "$(dirname "$1")" {seen}; ! ({tests})'
    given = ["--inputs", inputs] if inputs else []
    script = repro(model, folder / "out", "--minimize", command, *given)
    candidates = list(folder.glob("seen/*/*.py"))
    for candidate in candidates if runs else ():
        gconv("run", candidate)
        call(import_script(candidate))
    return script, len(candidates)


def chain(length, special):
    """An ONNX model whose nodes each read the last one, and some a weight or an earlier one."""
    kinds = ["Tanh(v{0})", "MatMul(v{0}, w{0})", "Add(v{0}, v{1})", "Neg(v{0})"]
    calls = [special.get(i, kinds[i % 4]).format(i, max(i - 7, 0)) for i in range(length)]
    lines = "\n".join(f"v{i + 1} = {text}" for i, text in enumerate(calls))
    weights = {f"w{i}": rand(4, 4, seed=i) for i in range(1, length, 4)}
    return f"g (float[N,4] v0) => (float[N,4] v{length}) {{ {lines} }}", weights


def test_a_script_stands_alone(tmp_path):
    model = save_onnx(tmp_path, "g (float[2,3] x) => (float[2,3] y) { y = Relu(x) }")
    script = repro(model, tmp_path / "new" / "folder")
    assert script == tmp_path / "new" / "folder" / "model_repro.py"
    command = [sys.executable, "-I", script, "--check", "eager", "--time", "eager"]
    printed = subprocess.run(command, capture_output=True, text=True, check=True).stdout
    assert "eager agrees with eager" in printed and "median" in printed
    ruff = [sys.executable, "-m", "ruff", "check", "--isolated", "--no-cache", script]
    subprocess.run(ruff, check=True)
    gconv("diff", model, script)


def test_no_name_of_the_support_code_hides_another():
    def names(*paths):
        statements = [node for path in paths for node in ast.parse(path.read_text()).body]
        targets = [target for node in statements for target in getattr(node, "targets", ())]
        return {n.name for n in statements if hasattr(n, "name")} | set(map(ast.unparse, targets))

    theirs = names(*ROOT.glob("converters/readable/**/support/*.py"))
    assert "helper" in theirs
    assert theirs & names(ROOT / "src/repro/support.py") <= {"Model", "load"}


def test_given_inputs_are_kept(tmp_path):
    script = repro(DIGITS / "model.onnx", tmp_path, "--inputs", DIGITS / "inputs.safetensors")
    expected = load_file(DIGITS / "expected.safetensors")
    outputs = call(import_script(script))
    assert_close(outputs[1].detach(), expected["probabilities"])
    for model in (script, repro(script, tmp_path / "again")):
        gconv("run", model, "--expect", DIGITS / "expected.safetensors")


def test_damaged_input_values_are_neither_read_nor_kept(tmp_path):
    arguments = (DIGITS / "model.onnx", tmp_path, "--inputs", DIGITS / "inputs.safetensors")
    script = repro(*arguments)
    [values] = tmp_path.glob("*.inputs.*")
    content = values.read_bytes()
    values.write_bytes(content[:-1] + bytes([content[-1] ^ 1]))
    assert "does not match the hash" in gconv("run", script, code=3).stderr
    assert "holds something else" in gconv("repro", *arguments, code=3).stderr


def test_gconv_and_the_script_draw_the_same_inputs(tmp_path):
    model = save_onnx(
        tmp_path,
        """g (float[N,5] a, int32[40] b, bool[40] c, float16[9] d)
        => (float[N,5] w, int32[40] x, bool[40] y, float16[9] z) {
            w = Identity(a) x = Identity(b) y = Identity(c) z = Identity(d)
        }""",
    )
    script = repro(model, tmp_path)
    gconv("run", script, "--outputs", tmp_path / "y.safetensors")
    outputs = load_file(tmp_path / "y.safetensors")
    for name, tensor in zip("wxyz", import_script(script).make_inputs()[0], strict=True):
        np.testing.assert_array_equal(outputs[name], tensor.numpy(), strict=True)
        assert tensor.unique().numel() > 1


@pytest.mark.parametrize("name", onnx_cases.CASES)
def test_awkward_onnx_models(name, tmp_path):
    model = onnx_cases.write_case(name, tmp_path)
    script = repro(model, tmp_path / "out", "--inputs", tmp_path / "inputs.safetensors")
    gconv("diff", model, script)
    assert run_script(script) == 0


@pytest.mark.parametrize("name", ["dataclass_input", "namedtuple_output", "autocast_and_no_grad"])
def test_a_pytorch_model_is_called_on_its_example(name, tmp_path):
    from package import gconv as package

    module, args, kwargs = torch_cases.CASES[name]()
    package.save(module, tmp_path / "model.gmod", args, example_kwargs=kwargs, keep_example=True)
    script = repro(tmp_path / "model.gmod", tmp_path)
    torch.testing.assert_close(call(import_script(script)), module(*args, **kwargs))
    assert run_script(script, "--check", "gconv", "--time", "gconv", "--repeat", "2") == 0


def test_bad_uses(tmp_path):
    model, taken = DIGITS / "model.onnx", tmp_path / "file"
    taken.touch()
    for code, fragment, *arguments in (
        (2, "no failure to narrow down", tmp_path / "out", "--minimize", "true"),
        (2, "could not start", tmp_path / "out", "--minimize", "./no-such-program"),
        (2, "needs a command", tmp_path / "out", "--minimize", " "),
        (3, "cannot create", taken),
        (3, "cannot write", taken, "--minimize", "false"),
    ):
        result = gconv("repro", model, *arguments, code=code, cwd=tmp_path)
        assert fragment in result.stderr and result.stdout == ""
    assert not list(tmp_path.glob("out/*"))


@pytest.mark.parametrize("command", ["! test -f", "! test -f {} -a '{}' = \\{\\}"])
def test_the_path_stays_text(command, tmp_path):
    folder = tmp_path / "a b'$(touch x)\";touch y"
    result = gconv("repro", DIGITS / "model.onnx", folder, "--minimize", command, cwd=tmp_path)
    assert operators(result.stdout.strip()).total() == 1
    assert list(tmp_path.iterdir()) == [folder]


@pytest.mark.parametrize("position", [0, 117, 199])
def test_one_operator_among_200(position, tmp_path):
    model = save_onnx(tmp_path, *chain(200, {position: "Erf(v{0})"}))
    script, runs = minimize(model, "onnx.Erf", runs=position == 117)
    assert operators(script) == {"onnx.Erf": 1}
    assert runs <= 17
    report = json.loads(gconv("inspect", script, "--json").stdout)
    assert (len(report["inputs"]), report["weights"]["count"]) == (1, 0)
    stems = [path.name.split(".")[0] for path in script.parent.iterdir()]
    assert len(stems) <= 3 and set(stems) == {"model_minimal"}


def test_two_distant_operators_keep_their_real_inputs(tmp_path):
    special = {30: "Erf(v{0})", 170: "Softsign(v{0})"}
    save_file({"v0": rand(3, 4)}, tmp_path / "x.safetensors")
    text, weights = chain(200, special)
    probe = save_onnx(tmp_path, text.replace("v200)", "v31, float[N,4] v171)", 1), weights)
    save_file(run_onnxruntime(probe, {"v0": rand(3, 4)}), tmp_path / "y.safetensors")
    model = save_onnx(tmp_path, text, weights)
    script, runs = minimize(model, "onnx.Erf", "onnx.Softsign", inputs=tmp_path / "x.safetensors")
    assert operators(script) == {"onnx.Erf": 1, "onnx.Softsign": 1}
    assert runs <= 32
    gconv("run", script, "--expect", tmp_path / "y.safetensors")


def test_a_value_that_gconv_cannot_compute_comes_from_its_type(tmp_path):
    def model(declared):
        nodes = "a = Neg(x) b = local.Odd(a) c = Abs(b) y = Erf(c)"
        folder = tmp_path / str(len(declared))
        folder.mkdir()
        return save_onnx(folder, f"g (float[N,4] x) => (float[N,4] y) {declared} {{ {nodes} }}")

    assert operators(minimize(model("<float[N,4] b>"), "onnx.Erf", runs=False)[0]).total() == 1
    assert operators(minimize(model(""), "onnx.Erf", runs=False)[0]).total() == 3


LOOP = """g (float[3] x) => (float[3] y) {
    go = Constant<value = bool {1}>()
    start = Constant<value = float {0}>()
    count, z = Loop("", go, start, x) <body = b (int64 i, bool on, float n, float[3] v)
                                          => (bool again, float next, float[3] last) {
        one = Constant<value = float {1}>()
        limit = Constant<value = float {3}>()
        next = Add(n, one)
        again = Less(n, limit)
        a = Tanh(v)
        last = If(on) <
            then_branch = t () => (float[3] p) { q = Sin(a) r = Erf(q) s = Abs(r) p = Neg(s) },
            else_branch = e () => (float[3] m) { k = Cos(a) m = Neg(k) }>
    }>
    y = Relu(z)
}"""


def test_an_operator_comes_out_of_its_regions(tmp_path):
    script, _ = minimize(save_onnx(tmp_path, LOOP), "onnx.Erf")
    assert operators(script) == {"onnx.Erf": 1}


def test_a_loop_that_stays_shrinks_and_still_ends(tmp_path):
    script, _ = minimize(save_onnx(tmp_path, LOOP), "onnx.Loop", "onnx.Erf")
    left = {name.removeprefix("onnx.") for name in operators(script)}
    assert left == {"Loop", "Constant", "Add", "Less", "If", "Neg", "Erf"}
    onnx.checker.check_model(convert(script, tmp_path / "back.onnx"), full_check=True)


class Layers(nn.Module):
    def __init__(self):
        super().__init__()
        self.layers = nn.ModuleList(nn.Linear(4, 4) for _ in range(8))

    def forward(self, x, *, scale):
        for i, layer in enumerate(self.layers):
            x = layer(x).relu_().reshape(x.shape[0], 2, 2).flatten(1) * scale
            with torch.no_grad():
                x = x.tanh().erf().neg() if i == 2 else x.tanh()
            with torch.autocast("cpu", torch.bfloat16):
                x = (x.cos().abs() @ x.t() @ x).float() if i == 5 else x + 1
        return {"y": torch.cond(x.sum() > 0, lambda t: t.sinh().atan() + 1, torch.neg, (x,))}


@pytest.mark.parametrize(
    ("needed", "also"),
    [
        (["aten.erf"], []),
        (["aten.relu_", "aten.cos"], []),
        (["aten.matmul"], ["torch.autocast"]),
        (["aten.reshape"], []),
        (["aten.sinh"], []),
    ],
)
def test_a_pytorch_graph(needed, also, layers, tmp_path):
    script, _ = minimize(convert(layers, tmp_path / "model.gmod"), *needed)
    assert operators(script) == dict.fromkeys([*needed, *also], 1)


@pytest.fixture(scope="module")
def layers(tmp_path_factory):
    from package import gconv as package

    path = tmp_path_factory.mktemp("layers") / "model.gmod"
    package.save(Layers(), path, (torch.randn(3, 4),), example_kwargs={"scale": torch.ones(4)})
    return path


def test_a_cut_value_is_as_it_was_before_a_write(tmp_path):
    module, x = torch_cases.make(lambda self, x: x.neg().relu_().exp()), torch.tensor([1.0, -2.0])
    save_file({"x": x.numpy()}, tmp_path / "x.safetensors")
    model = save_pt2(tmp_path, module, x)
    script, _ = minimize(model, "aten.relu_", inputs=tmp_path / "x.safetensors")
    assert import_script(script).make_inputs()[0][0].tolist() == [-1, 2]

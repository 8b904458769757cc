"""Every route reads sizes and guards as Python does, and so accepts the same calls."""

import importlib
import itertools
import math
import random

import numpy as np
import onnx
import onnxruntime
import pytest
import torch
from generated_code import load
from package import assert_near, gconv, raises
from torch.export import Dim
from torch.nn import functional

ir, sizes = (importlib.import_module(f"gconv.{name}") for name in ("_ir", "_codegen.formulas"))

INFIXES = "+ - * / // % + - * // % & | ^ == != < <= > >= and or".split()  # noqa: SIM905
FUNCTIONS = "abs float int round math.ceil math.floor math.trunc torch.sym_float".split()  # noqa: SIM905


class Writer:
    """Writes random formulas. An `exact` one computes the same in any runtime's i64 and f64."""

    def __init__(self, seed, *, exact):
        self.random, self.exact = random.Random(seed), exact

    def leaf(self):
        large = [] if self.exact else ["9007199254740993", "1e+17", "math.inf", "True"]
        return self.random.choice([*"aaaabbbb012347", "0.5", "2.5", "0.1", *large])

    def operand(self, depth):
        text = self.formula(depth)
        return f"({text})" if self.random.random() < 0.6 or text.startswith("not") else text

    def formula(self, depth):
        if depth == 0:
            return self.leaf()
        choose, x = self.random.choice, lambda: self.operand(self.random.randrange(depth))
        infixes = [each for each in INFIXES if not (self.exact and each in "&|^")]
        forms = [
            *[lambda: f"{x()} {choose(infixes)} {x()}"] * 8,
            *[lambda: f"{choose(FUNCTIONS)}({x()})"] * 2,
            lambda: f"{choose(['max', 'min'])}({x()}, {x()}, {x()})",
            lambda: f"({choose(['-', '+', 'not '])}{x()})",
            lambda: f"({x()} if ({x()}) else {x()})",
            lambda: f"(int({x()}) {choose('&|^')} int({x()}))",
            lambda: f"(int({x()}) {choose(['<<', '>>'])} b - 1)",
            lambda: f"({choose('ab23')} ** {choose('b23')})",
            lambda: f"round({x()}, {choose(['0', '1', '2', '-1'])})",
            lambda: f"math.ceil({choose(['math.log2', 'math.sqrt'])}({x()}))",
        ]
        if not self.exact:
            forms += [
                lambda: f"round({x()}, b - 2)",
                lambda: f"(abs({x()}) ** {choose(['0.5', '-1', '-b'])})",
                lambda: f"math.{choose(['sin', 'exp', 'log', 'acos', 'tanh'])}({x()})",
            ]
        return choose(forms)()


def in_python(text, a, b):
    """None if Python raises."""
    try:
        return eval(text, {"math": math, "torch": torch, "a": a, "b": b})
    except (ArithmeticError, TypeError, ValueError):
        return None


def accepts(run, *inputs, refusal=gconv.Error):
    try:
        run(*inputs)
    except refusal:
        return False
    return True


@pytest.fixture(scope="module")
def record(tmp_path_factory):
    """A model of two vectors, whose lengths are the symbols a and b."""
    path = tmp_path_factory.mktemp("formulas") / "model.gmod"
    shapes = [[Dim("a")], [Dim("b")]]
    gconv.save(lambda x, y: (x * 2, y), path, (torch.ones(2), torch.ones(3)), dynamic_shapes=shapes)
    record = gconv._native.Module.load(path).record()
    function = record.functions[0]
    for name, value in zip("ab", function.body.inputs, strict=True):
        function.values[value].type.shape = [name]
    function.symbols, record.examples = [], []
    return record


def guards_from(writer, count):
    """Each is a random formula, which must have the value that it has for some of the sizes."""
    while count:
        text = writer.formula(4)
        value = in_python(text, writer.random.randrange(10), writer.random.randrange(4))
        if value is not None and math.isfinite(value) and sizes.symbols_of(text):
            count -= 1
            yield f"({text}) == {value!r}"


def test_the_runtime_and_generated_code_compute_as_python_does(record):
    for guard in guards_from(Writer(0, exact=False), 600):
        record.functions[0].guards = [guard]
        native = gconv._native.Session(gconv._native.Module.of(record), "cpu", 1, False, False)
        for a, b in itertools.product(range(10), range(4)):
            holds = bool(in_python(guard, a, b))
            assert sizes.holds(guard, {"a": a, "b": b}) == holds, (guard, a, b)
            inputs = [
                (name, (ir.DType.float32, [n], gconv._native.Storage(np.zeros(4 * n, np.uint8))))
                for name, n in (("x", a), ("y", b))
            ]
            assert accepts(native.run, inputs) == holds, (guard, a, b)


def test_every_route_accepts_the_same_calls(record, path):
    onnxruntime.set_default_logger_severity(4)
    for guard in guards_from(Writer(1, exact=True), 60):
        record.functions[0].guards = [guard]
        gconv._native.write_archive(record, path, False)
        exported, code = path.with_suffix(".onnx"), path.with_name(f"m{abs(hash(guard))}.py")
        gconv.convert(path, exported)
        gconv.convert(path, code)
        onnx.checker.check_model(exported, full_check=True)
        ours = [gconv.load(path), gconv.Session(path), gconv.Session(exported)]
        readable, peer = load(code), onnxruntime.InferenceSession(exported)
        for a, b in itertools.product(range(10), range(4)):
            x, y = torch.ones(a), torch.ones(b)
            answers = [
                *(accepts(run, x, y) for run in ours),
                accepts(readable, x, y, refusal=(ArithmeticError, ValueError)),
                accepts(peer.run, None, {"x": x.numpy(), "y": y.numpy()}, refusal=Exception),
            ]
            assert answers == [bool(in_python(guard, a, b))] * 5, (guard, a, b)


@pytest.mark.parametrize("factor", [0.5, 0.3, 1.7])
def test_a_guard_with_floats_is_read_by_the_runtime(path, factor):
    def resize(x):
        return functional.interpolate(x, scale_factor=factor, mode="linear")

    gconv.save(resize, path, (torch.randn(2, 3, 16),), dynamic_shapes=[{2: Dim.AUTO}])
    gconv.convert(path, path.with_suffix(".onnx"))
    for run in gconv.load(path), gconv.Session(path), gconv.Session(path.with_suffix(".onnx")):
        for x in torch.randn(2, 3, 10), torch.randn(2, 3, 23):
            assert_near(run(x), resize(x))


def test_sizes_are_rounded_as_in_python(path):
    def function(x):
        n = x.shape[0]
        wholes = math.ceil(n / 4), math.floor(n * 0.7), round(n / 2), math.trunc(-n / 3)
        decimals = round(n / 20, 1), round(n * 0.005, 2), round(n * 2.5, -1)
        return [functional.pad(x, (0, k)) for k in wholes] + [x * k for k in decimals]

    exported = path.with_suffix(".onnx")
    gconv.save(function, path, (torch.ones(11, dtype=torch.float64),))
    gconv.convert(path, exported)
    ours, peer = gconv.Session(path), onnxruntime.InferenceSession(exported)
    for n in range(2, 40):
        x = torch.ones(n, dtype=torch.float64)
        expected = [y.tolist() for y in function(x)]
        assert [y.tolist() for y in ours(x)] == expected
        assert [y.tolist() for y in peer.run(None, {"x": x.numpy()})] == expected


def test_an_integer_input_keeps_to_its_range(path):
    shapes = [None, Dim.DYNAMIC(min=0, max=9)]
    gconv.save(lambda x, n: x * n, path, (torch.ones(2), 5), dynamic_shapes=shapes)
    gconv.convert(path, path.with_suffix(".py"))
    gconv.convert(path, path.with_suffix(".onnx"))
    exported = gconv.Session(path.with_suffix(".onnx"))
    routes = gconv.load(path), gconv.Session(path), lambda x, n: exported(x, np.array(n))
    for n, message in (-1, ">= 0"), (10, "<= 9"):
        for run in routes:
            assert_near(run(torch.ones(2), 9), torch.full((2,), 9.0))
            with raises(2, message):
                run(torch.ones(2), n)
        with pytest.raises(ValueError, match=message):
            load(path.with_suffix(".py"))(torch.ones(2), n)


def test_a_session_casts_no_input(path):
    gconv.save(torch.sin, path, (torch.ones(2),))
    for x in torch.ones(2).double(), np.ones(2, np.float16), np.ones(2, np.int32):
        with raises(2, r"must be f32\[\w+\], but is [fi]\d+\[2\]"):
            gconv.Session(path)(x)

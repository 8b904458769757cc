"""Seeded random PyTorch graphs, with names that Python cannot use or that the code already does."""

import contextlib
import random
import struct

import pytest
import torch
from generated_code import load, ruff
from package import assert_same, gconv
from pytorch_code import ir, round_trip, tensors

pytestmark = pytest.mark.usefixtures("light_python")

WORDS = [
    *[
        "self",
        "torch",
        "aten",
        "math",
        "inf",
        "nan",
        "operator",
        "getattr",
        "lambda",
        "None",
        "class",
        "check_sizes",
        "Model",
        "load",
        "l",
    ],
    *[
        "_",
        "__",
        "__x",
        "a",
        "a_",
        "a_2",
        "add",
        "getitem",
        "0",
        "00",
        "1",
        "Any",
        "require",
        "fill",
        "é",
        "输入",
        "🙂",
    ],
    *(" ", "\n", "\r", "'", '"', '"""', "\\", "#", "]", ":", "\0", "\u202e", "-"),
]
NAN_WITH_PAYLOAD = struct.unpack("d", struct.pack("Q", 0x7FF8_0000_0000_0123))[0]
NUMBERS = [0.0, -0.0, torch.inf, -torch.inf, torch.nan, NAN_WITH_PAYLOAD, 0.1, 1e-30, -3, True]
CPU = ir.Device("cpu", None)
Kind = ir.CollectionKind


class Generator:
    """Builds a module, and computes in eager PyTorch what each of its values must be."""

    def __init__(self, seed):
        self.random, self.taken, self.tensors = random.Random(seed), set(), {}
        self.writer = tensors.Writer()
        body = ir.Graph("", [], [], [], [])
        name = ir.OpName("", "forward")
        self.function = ir.Function(name, ir.Role.METHOD, ir.Mode.ANY, [], [body], [], [], None)

    def word(self):
        return "".join(self.random.choices(WORDS, k=self.random.choice([1, 1, 2, 3])))

    def name(self):
        name = self.word()
        while name in self.taken:
            name += self.word()
        self.taken.add(name)
        return name

    def value(self, tensor):
        dtype = tensors.encode_dtype(tensor.dtype)
        declared = ir.Type(ir.TypeKind.TENSOR, dtype, list(tensor.shape), CPU, [], "")
        self.function.values.append(ir.Value(self.name(), declared))
        value = ir.ValueId(len(self.function.values) - 1)
        self.tensors[value] = tensor
        return value

    def argument(self, depth=0):
        """Return a tree, and an argument that fits it."""
        kind = self.random.choice(["tensor"] * 2 + ["constant", "list", "dict"][: 3 - depth])
        if kind == "tensor":
            self.function.body.inputs.append(self.value(torch.randn(2, 2)))
            return self.function.body.inputs[-1], self.tensors[self.function.body.inputs[-1]]
        if kind == "constant":
            return (self.random.choice([None, self.word(), *NUMBERS]),) * 2
        trees, items = zip(*(self.argument(depth + 1) for _ in range(2)), strict=True)
        if kind == "list":
            return ir.Collection(Kind.LIST, list(trees)), list(items)
        keys = [self.name(), self.name()]
        return ir.Collection(Kind.DICT, list(trees), keys), dict(zip(keys, items, strict=True))

    def weight(self):
        tensor, entries = torch.randn(2, 2), self.writer.state.entries
        path = ".".join(f"{self.name()}{self.random.choice(['', '9'])}" for _ in range(2))
        entries.append(ir.Entry(path, self.writer.add(tensor), ir.EntryKind.BUFFER))
        self.function.body.weights.append(
            ir.Weight(self.value(tensor), ir.EntryId(len(entries) - 1))
        )
        return self.function.body.weights[-1].value

    def call(self, name, overload, *inputs):
        operator = getattr(getattr(torch.ops.aten, name), overload or "default")
        results = operator(*(self.tensors[x] if isinstance(x, ir.ValueId) else x for x in inputs))
        outputs = list(map(self.value, results if isinstance(results, tuple) else [results]))
        return ir.Node(ir.OpName("aten", name, overload), list(inputs), [], outputs)

    def region(self, visible, count, depth):
        graph = ir.Graph("", [], [], [], [])
        self.function.graphs.append(graph)
        region = ir.GraphId(len(self.function.graphs) - 1)
        visible = self.fill(graph, visible, self.random.randrange(4), depth + 1)
        results = self.random.choices(visible[-4:], k=count)
        graph.results = [ir.Result(value, self.function.values[value].type) for value in results]
        return region, [self.tensors[value] for value in results]

    def node(self, visible, depth):
        a, b = self.random.choices(visible, k=2)
        count, flag = self.random.randrange(3), self.random.random() < 0.5
        match self.random.randrange(7 if depth < 3 else 4):
            case 0:
                return self.call("add", "Tensor", a, b)
            case 1:
                return self.call("mul", "Tensor", a, self.random.choice(NUMBERS))
            case 2:
                return self.call("mm", "", *[self.random.choice(visible)] * 2)
            case 3:
                node = self.call("sort", "", a)
                node.outputs[1] = node.outputs[1] if flag else self.forget_last()
                return node
            case 4 | 5 as choice:
                name, settings = [("grad_mode", [flag]), ("autocast", ["cpu", None, flag, None])][
                    choice - 4
                ]
                mode = (
                    torch.autocast("cpu", None, flag) if choice == 5 else contextlib.nullcontext()
                )
                with mode:
                    body, results = self.region(visible, count, depth)
                attributes, inputs = [ir.Attribute("body", body)], settings
            case _:
                branches = [self.region(visible, count, depth) for _ in range(2)]
                attributes = list(
                    map(ir.Attribute, ("then", "otherwise"), [b[0] for b in branches])
                )
                name, inputs, results = "cond", [flag], branches[not flag][1]
        return ir.Node(ir.OpName("torch", name), inputs, attributes, list(map(self.value, results)))

    def forget_last(self):
        self.function.values.pop()

    def fill(self, graph, visible, count, depth):
        for _ in range(count):
            graph.nodes.append(node := self.node(visible, depth))
            node.module_path, node.source = (
                self.random.choice(["", self.word()]) for _ in range(2)
            )
            outputs = [value for value in node.outputs if value is not None]
            visible = visible + [v for v in outputs if self.tensors[v].is_floating_point()]
        return visible

    def module(self):
        """Return the module, keywords to call it with, and the result."""
        body, parameters, keywords = self.function.body, [], {}
        while len(parameters) < 2 or not body.inputs:
            name, (tree, argument) = self.name(), self.argument()
            parameters.append(ir.Parameter(name, tree, donated=self.random.random() < 0.2))
            keywords[name] = argument
        visible = body.inputs + [self.weight() for _ in range(self.random.randrange(3))]
        results = self.random.choices(self.fill(body, visible, 12, 0), k=3)
        body.results = [ir.Result(value, self.function.values[value].type) for value in results]
        keys = [self.name() for _ in results]
        self.function.signature = ir.Signature(
            parameters, ir.Collection(Kind.DICT, results, keys), []
        )
        module = ir.Module([self.function], self.writer.state)
        module.notes.metadata = [(self.word(), self.word())]
        return module, keywords, {k: self.tensors[v] for k, v in zip(keys, results, strict=True)}


@pytest.mark.parametrize(
    "seeds", [range(60), pytest.param(range(60, 1000), marks=pytest.mark.full)]
)
def test_they_come_back_and_compute_the_same(seeds, tmp_path):
    for seed in seeds:
        torch.manual_seed(seed)
        module, keywords, expected = Generator(seed).module()
        gconv._native.write_archive(module, tmp_path / f"seed_{seed}.gmod", False)
        code = round_trip(tmp_path / f"seed_{seed}.gmod")
        assert_same(load(code).forward(**keywords), expected)
    ruff("check", tmp_path)


@pytest.mark.parametrize("count", [3_000, pytest.param(100_000, marks=pytest.mark.full)])
def test_a_long_chain_of_like_names(count, tmp_path):
    generator = Generator(0)
    function = generator.function
    function.body.inputs.append(first := generator.value(torch.ones(2)))
    declared = function.values[first].type
    for i in range(1, count + 1):
        function.values.append(ir.Value(f"neg_{i}", declared))
        node = ir.Node(ir.OpName("aten", "neg"), [ir.ValueId(i - 1)], [], [ir.ValueId(i)])
        function.body.nodes.append(node)
    function.body.results.append(ir.Result(ir.ValueId(count), declared))
    function.signature = ir.Signature([ir.Parameter("x", first)], ir.ValueId(count), [])
    gconv._native.write_archive(ir.Module([function]), tmp_path / "chain.gmod", False)
    assert_same(load(round_trip(tmp_path / "chain.gmod"))(torch.ones(2)), torch.ones(2))

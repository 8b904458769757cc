"""Reads files that torch.export.save wrote, and compares them with the programs themselves."""

import ast
import collections
import dataclasses
import json
import math
import operator
import subprocess
import zipfile

import pytest
import torch
from harness import BUILD, convert, gconv
from torch import nn
from torch.export import Dim
from torch.utils import _pytree as pytree
from torch_cases import CASES, make

pytestmark = pytest.mark.filterwarnings("ignore::FutureWarning", "ignore::UserWarning")

# torch.export refuses the first three, and torch.export.save the last.
UNSAVABLE = {"compiled_root", "python_branch_on_data", "dataclass_input", "namedtuple_output"}

REGIONS = {
    "higher_order.wrap_with_autocast": "torch.autocast",
    "higher_order.wrap_with_set_grad_enabled": "torch.grad_mode",
    "higher_order.cond": "torch.cond",
    "higher_order.while_loop": "torch.while_loop",
}

DTYPES = {
    torch.bool: "bool",
    torch.uint8: "u8",
    torch.uint16: "u16",
    torch.uint32: "u32",
    torch.uint64: "u64",
    torch.int8: "i8",
    torch.int16: "i16",
    torch.int32: "i32",
    torch.int64: "i64",
    torch.float8_e4m3fn: "f8e4m3fn",
    torch.float8_e4m3fnuz: "f8e4m3fnuz",
    torch.float8_e5m2: "f8e5m2",
    torch.float8_e5m2fnuz: "f8e5m2fnuz",
    torch.float8_e8m0fnu: "f8e8m0",
    torch.bfloat16: "bf16",
    torch.float16: "f16",
    torch.float32: "f32",
    torch.float64: "f64",
    torch.complex32: "c32",
    torch.complex64: "c64",
    torch.complex128: "c128",
}

Pair = collections.namedtuple("Pair", "left right")
pytree._register_namedtuple(Pair, serialized_type_name="tests.Pair")


@dataclasses.dataclass
class Sample:
    features: torch.Tensor
    mask: torch.Tensor | None = None


torch.export.register_dataclass(Sample, serialized_type_name="tests.Sample")


def walk(graph):
    """Yield the nodes of a printed graph, those of its regions included."""
    for node in graph["nodes"]:
        yield node
        for argument in [*node["inputs"], *dict(node["attributes"]).values()]:
            if isinstance(argument, dict):
                yield from walk(argument)


def only(module, op):
    (node,) = (node for node in walk(module["body"]) if node["op"] == op)
    return node


def operator_name(target):
    if isinstance(target, torch._ops.HigherOrderOperator):
        name = f"higher_order.{target.name()}"
        return REGIONS.get(name, name)
    if isinstance(target, torch._ops.OpOverload):
        return str(target).removesuffix(".default")
    return f"{'functorch' if 'functorch' in target.__module__ else 'python'}.{target.__name__}"


def count_operators(program):
    return collections.Counter(
        operator_name(node.target)
        for graph_module in program.graph_module.modules()
        for node in graph_module.graph.nodes
        if node.op == "call_function" and node.target is not operator.getitem
    )


def check_state(module, program):
    tensors = {**program.state_dict, **program.constants}
    assert sorted(entry["name"] for entry in module["entries"]) == sorted(tensors)
    for entry in module["entries"]:
        tensor = tensors[entry["name"]]
        assert (entry["dtype"], entry["sizes"]) == (DTYPES[tensor.dtype], list(tensor.shape))
        assert (entry["strides"], entry["offset"]) == ([*tensor.stride()], tensor.storage_offset())
        assert entry["requires_grad"] == tensor.requires_grad
        packed = tensor.detach().clone(memory_format=torch.contiguous_format)
        assert entry["bytes"] == list(packed.untyped_storage())


def check_graph(module, program):
    """Require the same weights, inputs and results, and that nothing is named twice."""
    specs = program.graph_signature.input_specs
    body = module["body"]
    assert body["weights"] == [(f"%{spec.arg.name}", spec.target) for spec in specs if spec.target]
    named = [spec.arg for spec in specs if not spec.target and not hasattr(spec.arg, "value")]
    assert body["inputs"] == [f"%{argument.name}" for argument in named]
    names = [name for name, _, _ in module["values"]]
    assert len(set(names)) == len(names)
    types = {f"%{name}": text for name, text, _ in module["values"]}
    nodes = {node.name: node for node in program.graph.nodes}
    results = [nodes[name] for name in program.graph_signature.user_outputs if name in nodes]
    for result, node in zip(body["results"], results, strict=True):
        value = node.meta["val"]
        if isinstance(value, torch.Tensor) and all(type(size) is int for size in value.shape):
            assert types[result] == f"{DTYPES[value.dtype]}{list(value.shape)}"


@pytest.fixture
def path(tmp_path):
    return tmp_path / "model.pt2"


@pytest.fixture
def read(path):
    """Return a function that saves a program, reads it, checks it and returns what was read."""

    def read_program(program, added=()):
        torch.export.save(program, path)
        printed = subprocess.check_output([BUILD / "tests" / "bin" / "dump_pt2", path], text=True)
        module = ast.literal_eval(printed)
        operators = collections.Counter(node["op"] for node in walk(module["body"]))
        assert operators == count_operators(program) + collections.Counter(added)
        check_state(module, program)
        check_graph(module, program)
        return module

    return read_program


def export(forward, *args, kwargs=None, dynamic_shapes=None, **attributes):
    module = make(forward, **attributes)
    return torch.export.export(module, args, kwargs, dynamic_shapes=dynamic_shapes)


@pytest.mark.parametrize("name", sorted(CASES.keys() - UNSAVABLE))
def test_case_is_read_whole_and_survives_an_archive(name, read, path):
    program = torch.export.export(*CASES[name]())
    read(program)
    archive = convert(path, path.with_suffix(".gmod"))
    before, after = (json.loads(gconv("inspect", "--json", f).stdout) for f in (path, archive))
    assert (before["format"], before["producers"]) == ("pt2", {"torch": torch.__version__})
    assert before["operators"] == count_operators(program)
    for part in ("inputs", "outputs", "weights", "operators"):
        assert before[part] == after[part]


def test_state_keeps_kinds_ties_and_views(read):
    weight, table = nn.Parameter(torch.randn(3)), torch.randn(4, 3)
    program = export(
        lambda self, x: x * self.weight + self.row + self.scratch + self.plain,
        torch.randn(3),
        weight=weight,
        tied=weight,
        frozen=nn.Parameter(torch.randn(2), requires_grad=False),
        table=nn.Buffer(table),
        row=nn.Buffer(table[2]),
        scratch=nn.Buffer(torch.randn(3), persistent=False),
        plain=torch.randn(()),
        empty=nn.Buffer(torch.empty(0, 3)),
        also_empty=nn.Buffer(torch.empty(0, 3)),
    )
    entries = {entry["name"]: entry for entry in read(program)["entries"]}
    kinds = [entries[name]["kind"] for name in ("tied", "frozen", "table", "scratch", "plain")]
    assert kinds == ["parameter", "parameter", "buffer", "non-persistent", "attribute"]
    assert entries["weight"]["tensor"] == entries["tied"]["tensor"]
    assert entries["table"]["storage"] == entries["row"]["storage"]
    assert len({entry["tensor"] for entry in entries.values()}) == len(entries) - 1


def test_state_has_every_dtype_of_the_schema(read):
    buffers = {
        f"as_{name}": nn.Buffer(torch.randint(0, 2, (32,), dtype=torch.uint8).view(dtype))
        for dtype, name in DTYPES.items()
    }
    module = read(export(lambda self, x: -x, torch.randn(1), **buffers))
    assert len(module["entries"]) == len(DTYPES)


def test_arguments_keep_their_values_and_places(read):
    def forward(self, x, index):
        x = x.clamp(-math.inf, math.inf).masked_fill(x > 0, math.nan)[:, index][1:]
        y = torch.zeros(1, 2, 1, 1, dtype=torch.float16).clone(memory_format=torch.channels_last)
        return torch.div(x, -0.0, rounding_mode="floor") * 2j, y, index + (2**63 - 1)

    module = read(export(forward, torch.randn(2, 3), torch.tensor([0])))
    assert only(module, "aten.clamp")["inputs"] == ["%x", "<float -inf>", "<float inf>"]
    assert only(module, "aten.masked_fill.Scalar")["inputs"][2] == "<float nan>"
    assert only(module, "aten.index.Tensor")["inputs"][1] == [None, "%index"]
    assert only(module, "aten.mul.Tensor")["inputs"][1] == 2j
    assert only(module, "aten.add.Tensor")["inputs"][1] == 2**63 - 1
    divide = only(module, "aten.div.Tensor_mode")
    assert divide["inputs"][1:] == ["<float -0>"]
    assert divide["attributes"] == [("rounding_mode", "floor")]
    assert only(module, "aten.clone")["attributes"] == [("memory_format", "<torch.channels_last>")]
    options = dict(only(module, "aten.zeros")["attributes"])
    assert options == {"dtype": "<f16>", "device": "<cpu>", "pin_memory": False}


def test_nodes_have_an_output_for_each_element_and_an_origin(read):
    def forward(self, x):
        torch._assert_async(x.isfinite().all())
        return self.block(x).split(1)[0].max(0)[1]

    module = read(export(forward, torch.randn(3, 2), block=nn.Sequential(nn.Linear(2, 2))))
    ops = ("aten._assert_async", "aten.max.dim", "aten.split.Tensor")
    assert [len(only(module, op)["outputs"]) for op in ops] == [0, 2, 3]
    linear = only(module, "aten.linear")
    line = forward.__code__.co_firstlineno + 2
    assert (linear["module"], linear["source"]) == ("block.0", f"test_pt2.py:{line}")


def test_signature_keeps_trees_keywords_and_constants(read):
    def forward(self, pair, sample, count, *, table, mode):
        total = pair.left + pair.right[0] + sample.features + table[7]
        return collections.OrderedDict(z=Pair(total, None), a=[Sample(-total), count, 0.5])

    left, right, features, seven = torch.randn(4, 2).unbind()
    args = Pair(left.clone(), [right.clone()]), Sample(features.clone()), 3
    module = read(export(forward, *args, kwargs={"mode": "sum", "table": {7: seven.clone()}}))
    left, right, features, seven = module["body"]["inputs"]
    total, negated = module["body"]["results"]

    def pair(*items):
        return "namedtuple", "tests.Pair", ["left", "right"], list(items)

    def sample(features):
        return "object", "tests.Sample", ["features", "mask"], [features, None]

    assert module["parameters"] == [
        ("pair", pair(left, [right]), False),
        ("sample", sample(features), False),
        ("count", 3, False),
        ("mode", "sum", True),
        ("table", ("dict", "", [7], [seven]), True),
    ]
    items = [pair(total, None), [sample(negated), 3, "<float 0.5>"]]
    assert module["result"] == ("dict", "collections.OrderedDict", ["z", "a"], items)


def test_symbolic_sizes_evaluate_to_eagers(read):
    def forward(self, x, count):
        scaled = nn.functional.interpolate(x, scale_factor=1.5)
        return self.conv(x).flatten(), scaled, x[..., 3:].repeat(count, 1, 1), x.shape[2] % 4

    conv = nn.Conv1d(1, 2, 3, stride=2)
    shapes = {"x": {0: Dim("batch", min=3, max=9), 2: Dim.DYNAMIC}, "count": Dim.DYNAMIC}
    module = read(export(forward, torch.randn(4, 1, 16), 2, dynamic_shapes=shapes, conv=conv))
    types = {f"%{name}": text for name, text, _ in module["values"]}
    batch, _, length = types["%x"].removeprefix("f32[").removesuffix("]").split(", ")
    (count,) = (size for name, _, size in module["values"] if name == "count")
    assert (batch, 3, 9) in module["symbols"]
    assert types["%count"] == types[module["body"]["results"][3]] == "int"
    for sizes in ((3, 11, 2), (8, 30, 5)):
        symbols = {"math": math, **dict(zip((batch, length, count), sizes, strict=True))}
        outputs = make(forward, conv=conv)(torch.randn(sizes[0], 1, sizes[1]), sizes[2])
        for result, output in zip(module["body"]["results"][:3], outputs[:3], strict=True):
            assert eval(types[result].removeprefix("f32"), symbols) == list(output.shape)


def guarded(x, y, z):
    return x.sum() if x.size(0) % 3 == 0 and y.size(0) > x.size(0) and z.size(0) != 7 else y + z


@pytest.mark.parametrize("strict", [False, True])
@pytest.mark.parametrize("style", ["nested", "variadic"])
def test_guards_hold_just_where_torchs_do(read, style, strict):
    x, y, z = torch.ones(6), torch.ones(8), torch.ones(5)
    forward, args = {
        "nested": (
            lambda self, a, flag, b: guarded(*b["k"], a.features),
            (Sample(z), True, {"k": Pair(x, y)}),
        ),
        "variadic": (lambda self, *rest: guarded(*rest[1:], rest[0]), (z, x, y)),
    }[style]
    shapes = torch.export.ShapesCollection()
    for tensor in (x, y, z):
        shapes[tensor] = {0: Dim.AUTO}
    program = torch.export.export(make(forward), args, dynamic_shapes=shapes, strict=strict)
    module = read(program)
    types = {f"%{name}": text for name, text, _ in module["values"]}
    symbols = [types[name].removeprefix("f32[").rstrip("]") for name in module["body"]["inputs"]]

    def accepts(x, y, z):
        sizes = dict(zip(symbols, (z, x, y), strict=True))
        return all(eval(text, sizes) for text in module["guards"])

    assert accepts(6, 8, 5) and accepts(9, 20, 4)
    assert not any(accepts(*sizes) for sizes in ((7, 8, 5), (9, 8, 5), (6, 8, 7)))


def test_nested_regions_read_outer_values_directly(read):
    def forward(self, x):
        with torch.autocast("cpu", torch.bfloat16), torch.autocast("cpu", torch.float16):
            return x @ self.weight

    module = read(export(forward, torch.randn(2), weight=nn.Parameter(torch.randn(2, 2))))
    outer, inner, product = walk(module["body"])
    assert (outer["inputs"][:3], inner["inputs"][:3]) == (
        ["cpu", "<bf16>", True],
        ["cpu", "<f16>", True],
    )
    assert product["inputs"] == ["%x", "%p_weight"]
    assert dict(inner["attributes"])["body"]["results"] == product["outputs"]


def test_no_grad_is_a_region(read):
    def forward(self, x):
        with torch.no_grad():
            y = x.sin()
        return x * y

    region = only(read(export(forward, torch.randn(2))), "torch.grad_mode")
    (sine,) = dict(region["attributes"])["body"]["nodes"]
    assert (region["inputs"], sine["inputs"]) == ([False], ["%x"])


def test_each_branch_of_a_cond_has_its_own_weights(read):
    cond = only(read(torch.export.export(*CASES["cond_captures_parameters"]())), "torch.cond")
    reads = {name: graph["nodes"][0]["inputs"] for name, graph in cond["attributes"]}
    assert reads == {
        "then": ["%x", "%p_left_weight", "%p_left_bias"],
        "otherwise": ["%x", "%p_right_weight", "%p_right_bias"],
    }


def test_a_branch_may_return_a_constant_integer(read):
    def forward(self, x):
        return x + torch.cond(x.sum() > 0, lambda: 1, lambda: 4)

    module = read(export(forward, torch.randn(2)), added=["python.add"] * 2)
    branches = [graph for _, graph in only(module, "torch.cond")["attributes"]]
    assert [graph["nodes"][0]["inputs"] for graph in branches] == [[1, 0], [4, 0]]


def test_a_loop_takes_only_what_it_carries(read):
    def forward(self, step, x):
        return torch.while_loop(lambda i, y: i < 3, lambda i, y: (i + 1, self.fc(y)), (step, x))

    module = read(export(forward, torch.tensor(0), torch.randn(2), fc=nn.Linear(2, 2)))
    loop = only(module, "torch.while_loop")
    graphs = dict(loop["attributes"])
    assert loop["inputs"] == ["%step", "%x"]
    assert only(module, "aten.lt.Scalar")["inputs"] == [graphs["condition"]["inputs"][0], 3]
    carried = graphs["body"]["inputs"][1]
    assert only(module, "aten.linear")["inputs"] == [carried, "%p_fc_weight", "%p_fc_bias"]


def test_other_higher_order_operators_keep_their_graphs_inputs(read):
    def forward(self, x):
        return torch._higher_order_ops.map(lambda row: row.cos(), x)

    module = read(export(forward, torch.randn(3, 2)))
    graph, mapped, _ = only(module, "higher_order.map_impl")["inputs"]
    assert (mapped, graph["nodes"][0]["inputs"]) == (["%x"], graph["inputs"])


def test_mutation_stays_in_place_or_becomes_a_final_copy(read):
    def forward(self, x):
        return x.mul_(2) + self.count.add_(1)

    program = export(forward, torch.randn(2), count=nn.Buffer(torch.zeros(2)))
    assert only(read(program), "aten.add_.Tensor")["inputs"] == ["%b_count", 1]

    module = read(program.run_decompositions({}), added=["aten.copy_"] * 2)
    made_by = {node["outputs"][0]: node["inputs"] for node in module["body"]["nodes"]}
    copies = [node["inputs"] for node in module["body"]["nodes"][-2:]]
    assert {target: made_by[new] for target, new in copies} == {
        "%b_count": ["%b_count", 1],
        "%x": ["%x", 2],
    }
    assert sorted(module["written"]) == ["%b_count", "%x"]


@pytest.fixture(scope="module")
def entries(tmp_path_factory):
    """The entries of a small archive, by their names within its root folder."""
    path = tmp_path_factory.mktemp("pt2") / "linear.pt2"
    torch.export.save(torch.export.export(nn.Linear(2, 3), (torch.randn(2),)), path)
    with zipfile.ZipFile(path) as archive:
        return {name.partition("/")[2]: archive.read(name) for name in archive.namelist()}


def repack(path, entries, compression=zipfile.ZIP_STORED):
    with zipfile.ZipFile(path, "w", compression) as archive:
        for name, content in entries.items():
            archive.writestr(f"another root/{name}", content)
    return path


CONFIG = "data/weights/model_weights_config.json"


@pytest.mark.parametrize(
    ("name", "old", "new", "code", "message"),
    [
        (CONFIG, b'"use_pickle": false', b'"use_pickle": true', 4, "stored as a pickle"),
        (CONFIG, b'"layout": 7', b'"layout": 1', 4, "sparse"),
        (CONFIG, b"weight_0", b"../weight_0", 3, "the archive lacks"),
        (CONFIG, b'"storage_offset": {"as_int": 0', b'"storage_offset": {"as_int": 1', 3, "needs"),
        ("models/model.json", b'"major": 8', b'"major": 7', 4, "schema version 7."),
        ("archive_version", b"0", b"1", 4, 'archive_version is "1"'),
        ("byteorder", b"little", b"big", 4, 'byteorder is "big"'),
    ],
)
def test_a_changed_archive_is_refused(entries, path, name, old, new, code, message):
    repack(path, {**entries, name: entries[name].replace(old, new)})
    assert message in gconv("inspect", path, code=code).stderr


@pytest.mark.parametrize(
    ("name", "message"),
    [("data/weights/weight_0", "without its data"), ("models/second.json", "2 exported programs")],
)
def test_an_emptied_or_added_entry_is_refused(entries, path, name, message):
    assert message in gconv("inspect", repack(path, {**entries, name: b""}), code=4).stderr


def test_a_compressed_archive_is_refused(entries, path):
    repack(path, entries, zipfile.ZIP_DEFLATED)
    assert "is compressed" in gconv("inspect", path, code=4).stderr


def test_sample_inputs_are_never_opened(entries, path):
    gconv("inspect", repack(path, {k: v for k, v in entries.items() if "sample_inputs" not in k}))


def test_a_damaged_weight_is_found_when_it_is_read(entries, path):
    content, weight = repack(path, entries).read_bytes(), entries["data/weights/weight_0"]
    path.write_bytes(content.replace(weight, weight[::-1]))
    gconv("inspect", path)
    assert "checksum" in gconv("convert", path, path.with_suffix(".gmod"), code=3).stderr


@pytest.mark.filterwarnings("ignore::DeprecationWarning")
def test_torchs_other_zip_files_are_not_taken_for_archives(path):
    torch.save(nn.Linear(2, 2).state_dict(), path)
    assert json.loads(gconv("inspect", path, "--json").stdout)["format"] != "pt2"
    torch.jit.trace(nn.Linear(2, 2), torch.randn(2)).save(str(path))
    assert "it is a TorchScript archive" in gconv("inspect", path, code=3).stderr

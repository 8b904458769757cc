"""PyTorch modules go through readable Python unchanged, and that Python runs to their outputs."""

import collections
import difflib
import functools
import inspect
import weakref

import pytest
import torch
import without_gconv
from generated_code import load, ruff
from package import assert_same, gconv, plain
from pytorch_code import ir, round_trip
from torch import nn
from torch.export import Dim
from torch.nn.attention.flex_attention import create_block_mask, flex_attention
from torch_cases import CASES, Batch, Prediction, make

pytestmark = pytest.mark.usefixtures("light_python")

WITHOUT_GRAPH = "python_branch_on_data"
WITH_GRAPH = [name for name in CASES if name != WITHOUT_GRAPH]
X = torch.randn(2, 3)


def original(name):
    module, args, kwargs = CASES[name]()
    return getattr(module, "_orig_mod", module), args, kwargs


@pytest.fixture(scope="module")
def cases(tmp_path_factory):
    folder = tmp_path_factory.mktemp("cases")
    for name, build in CASES.items():
        module, args, kwargs = build()
        examples = {"example_inputs": args, "example_kwargs": kwargs}
        # Finding how general a graph is takes several traces, which a long one makes slow.
        examples |= {"dynamic_shapes": [None]} if name == "long_chain" else {}
        gconv.save(module, folder / f"{name}.gmod", **({} if name == WITHOUT_GRAPH else examples))
        gconv.convert(folder / f"{name}.gmod", folder / f"{name}.py")
    return folder


@pytest.fixture
def code_of(tmp_path):
    def code_of(module, *args, **options):
        gconv.save(module, tmp_path / "model.gmod", args, **options)
        code = round_trip(tmp_path / "model.gmod")
        ruff("check", code)
        return code

    return code_of


def count_graphs(model, *args, **kwargs):
    graphs = []
    torch.compiler.reset()
    compiled = torch.compile(model, backend=lambda g, _: graphs.append(g) or g, fullgraph=True)
    return compiled(*args, **kwargs), len(graphs)


@pytest.mark.parametrize("name", CASES)
def test_a_case_comes_back_with_its_state(name, cases):
    def observe(module):
        state = module.state_dict(keep_vars=True)
        first_names = {id(tensor): key for key, tensor in reversed(state.items())}
        layouts = [(tensor.stride(), first_names[id(tensor)]) for tensor in state.values()]
        return list(plain(state).items()), layouts, plain(dict(module.named_buffers()))

    assert observe(load(round_trip(cases / f"{name}.gmod"))) == observe(original(name)[0])


def test_the_cases_run_without_gconv_and_pass_ruff(cases):
    calls = {name: (cases / f"{name}.py", *original(name)[1:]) for name in WITH_GRAPH}
    results = without_gconv.run(calls, cases, ["torch_cases"])
    for name in WITH_GRAPH:
        module, args, kwargs = original(name)
        assert plain(results[name]) == plain(without_gconv.simplified(module(*args, **kwargs))), (
            name
        )
    ruff("check", cases)


def test_without_a_graph_forward_raises(cases):
    with pytest.raises(NotImplementedError, match="without a graph"):
        load(cases / f"{WITHOUT_GRAPH}.py")(X)


QUICK_TO_COMPILE = {"autocast_and_no_grad", "cond_captures_parameters", "namedtuple_output"}


@pytest.mark.parametrize(
    "name",
    [pytest.param(n, marks=[] if n in QUICK_TO_COMPILE else pytest.mark.full) for n in WITH_GRAPH],
)
def test_a_case_compiles_as_one_graph(name, cases):
    module, args, kwargs = original(name)
    result, graphs = count_graphs(load(cases / f"{name}.py"), *args, **kwargs)
    assert_same(result, module(*args, **kwargs))
    assert graphs == 1


def test_the_text_and_the_gradients(code_of):
    def forward(self, x, *, mask):
        with torch.autocast("cpu", torch.bfloat16):
            hidden = self.encoder.fc(x)
        return {"probs": (hidden + x).masked_fill(mask, -torch.inf).softmax(-1)}

    module = make(forward, encoder=nn.ModuleDict({"fc": nn.Linear(3, 3)}))
    mask, shapes = X.min(-1, keepdim=True).values + 9 < X, {"x": None, "mask": None}
    code = code_of(module, X, example_kwargs={"mask": mask}, dynamic_shapes=shapes)
    assert """
class Case(nn.Module):
    def __init__(self):
        super().__init__()
        self.encoder = nn.ModuleDict({"fc": nn.Linear(3, 3)})

    def forward(self, x: "f32[2, 3]", *, mask: "bool[2, 3]"):
        check_sizes(x, mask)
        with torch.autocast("cpu", torch.bfloat16, cache_enabled=False):
            fc = self.encoder.fc(x)
        return {"probs": (fc + x).masked_fill(mask, -math.inf).softmax(-1)}
""" in code.read_text()  # fmt: skip
    loaded = load(code)
    for each in module, loaded:
        each(X, mask=mask)["probs"][:, 0].sum().backward()
    assert_same(loaded.encoder.fc.weight.grad, module.encoder.fc.weight.grad)


def test_a_small_change_gives_a_small_diff(tmp_path):
    def forward(self, x):
        for layer in self.layers:
            x = x + layer(x).relu()
        return x

    def lines(second):
        layers = [nn.Sequential(nn.Linear(3, 3), nn.ReLU()) for _ in range(8)]
        layers[1][1] = second
        program = torch.export.export(make(forward, layers=nn.ModuleList(layers)), (X,))
        torch.export.save(program, tmp_path / "model.pt2")
        return round_trip(tmp_path / "model.pt2").read_text().splitlines()

    changes = difflib.unified_diff(lines(nn.ReLU()), lines(nn.Tanh()), n=0)
    added = [line for line in changes if line.startswith("+") and not line.startswith("+++")]
    assert "WEIGHTS" in added[0] and "nn.Tanh()" in "".join(added)
    assert not any("layer(" in line or "relu" in line for line in added)


def test_the_signature(code_of):
    def forward(self, pair, batch, named, mode="sum", unused=(1, [2]), *, torch, größe=1.5):
        total = pair[0] + pair[1][0] + batch.features + named["a b"].scores * named["k"]
        return collections.OrderedDict(total=total * größe, rest=[torch, mode, Batch(total, None)])

    module = make(forward)
    named = {"a b": Prediction(X, X + 1), "k": 3}
    args, kwargs = ((X, [X * 2]), Batch(X, X > 0), named), {"torch": X - 1, "größe": 2.5}
    loaded = load(code_of(module, *args, example_kwargs=kwargs))
    assert_same(loaded(*args, **kwargs), module(*args, **kwargs))
    assert_same(count_graphs(loaded, *args, **kwargs), (module(*args, **kwargs), 1))
    assert inspect.signature(loaded.forward).parameters["mode"].default == "sum"
    with pytest.raises(ValueError, match="only for the argument 'sum', not 'mean'"):
        loaded(*args, "mean", **kwargs)
    with pytest.raises(ValueError, match="only for 2 items"):
        loaded(*args[:2], named | {"more": X}, **kwargs)


def test_sizes_are_checked(code_of):
    def function(x, y):
        return x.view(-1, 4).sum(0) / y.shape[0] + x.shape[0] // 3

    half = Dim("half", min=2, max=50)
    shapes = {"x": [4 * half], "y": [half + 1]}
    loaded = load(code_of(function, torch.ones(8), torch.ones(3), dynamic_shapes=shapes))
    assert_same(loaded(torch.ones(12), torch.ones(4)), function(torch.ones(12), torch.ones(4)))
    for sizes in (12, 5), (13, 4), (400, 101):
        with pytest.raises(ValueError, match="holds only if"):
            loaded(*map(torch.ones, sizes))


def test_a_donated_list_is_emptied_and_its_tensors_die_early(code_of):
    alive = []

    @torch.library.custom_op("readable::probe", mutates_args=())
    def probe(x: torch.Tensor) -> list[torch.Tensor]:
        alive.append(first() is not None)
        return [x.clone()]

    probe.register_fake(lambda x: [x.clone()])

    def function(tensors):
        with torch.no_grad():
            doubled = tensors[0].t() * 2
        return probe(doubled)[0].t() + tensors[1]

    tensors = [X.clone(), X.clone()]
    first = weakref.ref(tensors[0])
    code = code_of(function, [X, X], donate=["tensors"])
    assert "        tensors.clear()\n" in code.read_text()
    assert_same(load(code)(tensors), X * 2 + X)
    assert (tensors, alive[-1]) == ([], False)


def test_views_attributes_and_extra_state(code_of):
    class Counted(nn.Linear):
        def get_extra_state(self):
            return {"steps": 3, "table": X}

        def set_extra_state(self, state):
            raise AssertionError

    def forward(self, x):
        self.calls.add_(1)
        return self.fc(x) + self.row

    whole = torch.randn(4, 3)
    buffers = {"whole": whole, "row": whole[2], "calls": torch.tensor(0)}
    module = make(forward, fc=Counted(3, 3), **{k: nn.Buffer(v) for k, v in buffers.items()})
    module.fc.bias.requires_grad_(False)
    data = {"a": (1, -0.0, 1j), b"\xff": {None}, 2: [torch.int8, torch.Size([1]), "\udcff\n'\""]}
    module.data = data
    loaded = load(code_of(module.train(), X))
    assert_same(loaded.state_dict(keep_vars=True), module.state_dict(keep_vars=True))
    assert (repr(loaded.data), loaded.training, loaded.fc.in_features) == (repr(data), True, 3)
    loaded.whole.zero_()
    assert_same(loaded(X), module.fc(X))
    assert loaded.calls == 1


def test_compile_settings_are_in_the_code(code_of):
    module = nn.Sequential(torch.compile(nn.Linear(3, 3), mode="max-autotune"))
    code = code_of(module, X, metadata={"note": "line\nbreak"})
    code.write_text(code.read_text().replace('"mode": "max-autotune"', '"mode": "default"'))
    assert [each["part"] for each in gconv.diff(code, code.with_suffix(".gmod"))] == ["compile"]


def test_a_loop_in_a_branch(code_of):
    def loop(value):
        def body(count, value):
            return count + 1, value.tanh()

        start = torch.zeros((), dtype=torch.long), value
        return torch._higher_order_ops.while_loop(lambda count, _: count < 3, body, start)[1]

    def function(x):
        return torch.cond(x.sum() > 0, loop, torch.neg, (x,))

    loaded = load(code_of(function, X.abs(), dynamic_shapes=[None]))
    assert_same(loaded(X.abs()), X.abs().tanh().tanh().tanh())
    assert_same(loaded(-X.abs()), X.abs())
    assert_same(count_graphs(loaded, -X.abs()), (X.abs(), 1))


def test_a_model_without_tensors_needs_no_other_file(code_of, tmp_path):
    def function():
        with torch.autocast("cpu"):
            pass

    assert load(code_of(function, example_kwargs={}))() is None
    assert not list(tmp_path.glob("*.safetensors"))


@pytest.mark.parametrize(
    "parts",
    [
        ("aten", "save", ""),
        ("aten", "from_file", ""),
        ("aten", "sin", "__class__"),
        ("aten", "__class__", ""),
        ("load_library", "__call__", ""),
        ("debugprims", "load_tensor", ""),
        ("higher_order", "call_torchbind", ""),
        ("python", "attrgetter", ""),
        ("functorch", "torch", ""),
        ("aten", "sin(x)\nraise SystemExit #", ""),
    ],
)
def test_code_never_calls_what_a_file_may_not(parts, cases, tmp_path):
    record = gconv._native.Module.load(cases / "dataclass_input.gmod").record()
    node = record.functions[0].body.nodes[-1]
    node.op, node.inputs[1] = ir.OpName(*parts), str(tmp_path / "written")
    gconv._native.write_archive(record, tmp_path / "model.gmod", False)
    with pytest.raises(NotImplementedError, match="a model may not call"):
        load(round_trip(tmp_path / "model.gmod"))(*original("dataclass_input")[1])
    assert not (tmp_path / "written").exists()
    assert "may not call" in str(gconv.examine(tmp_path / "model.py", target="python"))


@pytest.mark.full
@pytest.mark.parametrize("name", WITH_GRAPH)
def test_a_case_from_a_pt2_file(name, tmp_path):
    module, args, kwargs = original(name)
    try:
        torch.export.save(torch.export.export(module, args, kwargs), tmp_path / "model.pt2")
    except Exception as error:
        pytest.skip(f"torch cannot save it: {error!r:.100}")
    code = round_trip(tmp_path / "model.pt2")
    ruff("check", code)
    expected = gconv.load(tmp_path / "model.pt2")(*args, **kwargs)
    assert_same(load(code)(*args, **kwargs), expected)


@pytest.mark.full
@pytest.mark.filterwarnings("ignore:flex_attention called without")
def test_flex_attention(code_of):
    def forward(self, x):
        mask = create_block_mask(lambda b, h, q, k: q >= k, None, None, 8, 8, device="cpu")
        return flex_attention(x, x, x, lambda score, b, h, q, k: score + self.slope[h] * k, mask)

    module, x = make(forward, slope=nn.Buffer(torch.rand(2))), torch.randn(1, 2, 8, 16)
    torch.testing.assert_close(load(code_of(module, x))(x), module(x))


@pytest.mark.full
def test_another_higher_order_operator(tmp_path):
    function = functools.partial(torch._higher_order_ops.map, lambda row: row.sin())
    program = torch.export.export(make(lambda self, x: function(x)), (X,))
    torch.export.save(program, tmp_path / "model.pt2")
    assert_same(load(round_trip(tmp_path / "model.pt2"))(X), X.sin())

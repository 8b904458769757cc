"""One archive holds several methods, each with variants, over one state."""

import copy
import inspect
import pickle
import runpy

import numpy as np
import pytest
import torch
from harness import gconv as command
from harness import on_device, run_onnxruntime
from package import assert_near, assert_same, gconv, raises
from torch import nn
from torch_cases import make

X, Z = torch.randn(5, 6), torch.randn(4, 3)
Example = gconv.Example


class Autoencoder(nn.Module):
    def __init__(self):
        super().__init__()
        self.encoder, self.decoder, self.gain = nn.Linear(6, 3), nn.Linear(3, 6), 2.0

    def encode(self, x):
        return self.encoder(x).tanh()

    def decode(self, z, *, squash=False):
        y = self.decoder(z) * self.gain + torch.tensor([1.0, 2, 3, 4, 5, 6])
        return {"y": y.sigmoid() if squash else y}

    def error(self, x):
        return (self(x) - x).square().mean()

    def forward(self, x):
        return self.decode(self.encode(x))["y"]


METHODS = {"encode": (X,), "decode": [Example((Z,)), Example(Z, {"squash": True})]}


@pytest.fixture(scope="module")
def saved(tmp_path_factory):
    model, path = Autoencoder(), tmp_path_factory.mktemp("methods") / "model.gmod"
    gconv.save(model, path, (X,), methods=METHODS)
    return model, path


def methods_of(runner):
    if isinstance(runner, gconv.Session):
        return runner.methods
    return {name: getattr(runner, name, None) for name in ("forward", "encode", "decode")}


def assert_alike(runner, model):
    methods, x, z = methods_of(runner), torch.randn(2, 6), torch.randn(1, 3)
    assert_near(runner(x), model(x))
    assert_near(methods["encode"](x=x), model.encode(x))
    assert_near(methods["decode"](z), model.decode(z))
    assert_near(methods["decode"](z, squash=True), model.decode(z, squash=True))


@pytest.mark.parametrize("runner", [gconv.load, gconv.Session])
@pytest.mark.parametrize(
    "again", [lambda x: x, copy.deepcopy, lambda x: pickle.loads(pickle.dumps(x))]
)
def test_each_method_and_variant_gives_the_originals_result(runner, again, saved):
    assert_alike(again(runner(saved[1])), saved[0])


def test_methods_share_their_parameters_and_have_their_signatures(saved):
    model, loaded = copy.deepcopy(saved[0]), gconv.load(saved[1])
    for each in (model, loaded):
        each.decode(each.encode(X), squash=True)["y"].sum().backward()
        torch.optim.SGD(each.parameters(), 0.1).step()
    assert_same(loaded(X), model(X))
    assert inspect.signature(loaded.decode) == inspect.signature(model.decode)
    loaded.gain = model.gain = 3.0
    assert_same(loaded(X), model(X))


@pytest.mark.parametrize("runner", [gconv.load, gconv.Session])
def test_a_call_that_no_variant_fits_says_why(runner, saved):
    reasons = r"\(1\) squash must be False.* \(2\) squash must be True.*one more gconv.Example"
    with raises(2, f"no variant of decode fits the call. {reasons}"):
        methods_of(runner(saved[1]))["decode"](Z, squash=1)


def by_size_and_dtype(self, x):
    y = x * 2 if x.shape[0] == 1 else x - x.mean(0, dtype=torch.float32)
    return y + 1 if x.dtype == torch.float64 else y


@pytest.mark.parametrize("runner", [gconv.load, gconv.Session])
def test_sizes_and_dtypes_choose_a_variant(runner, path):
    model = make(by_size_and_dtype)
    examples = [Example(x) for x in (X, X[:3], X[:1], X.double())]
    gconv.save(model, path, methods={"forward": examples})
    assert len(gconv.inspect(path)["methods"]["forward"]) == 4
    for x in (X[:2], X[4:], X[:4].double(), X[:1].double()):
        assert_near(runner(path)(x), model(x))
    with raises(2, "no variant of forward fits"):
        runner(path)(X[0])


def test_the_command_chooses_a_variant_by_its_inputs(path, tmp_path):
    model = make(by_size_and_dtype)
    gconv.save(model, path, methods={"forward": [Example(X), Example(X[:1])]})
    for x, code in ((X[:1], 0), (X[:2], 0), (X[0], 2)):
        np.save(tmp_path / "x.npy", x.numpy())
        np.save(tmp_path / "y.npy", model(x).numpy())
        files = "--inputs", tmp_path / "x.npy", "--expect", tmp_path / "y.npy"
        assert ("no variant" in command("run", path, *files, code=code).stderr) == bool(code)


def test_a_donated_list_is_emptied_only_by_the_variant_that_runs(path):
    model = make(lambda self, xs, flag: xs[0] * 2 if flag else xs[0] + 1)
    gconv.save(model, path, ([X], True), donate="xs", methods={"forward": ([X], False)})
    given = [X]
    assert_same([gconv.load(path)(given, False), given], [X + 1, []])


class Accumulator(nn.Module):
    def __init__(self):
        super().__init__()
        self.register_buffer("x", torch.randn(6))
        self.other = nn.Module()
        self.other.register_buffer("total", self.x)

    def add(self, x):
        return self.x.add_(x.sum(0)) * 1

    def read(self, x):
        return self.other.total * x

    def clear(self):
        self.other.total.zero_()


@pytest.mark.parametrize("runner", [gconv.load, gconv.Session])
def test_a_method_reads_the_buffer_that_another_wrote(runner, path):
    model = Accumulator()
    gconv.save(model, path, methods={"read": (X,), "add": (X,), "clear": ()})
    loaded = runner(path)
    steps = "read", "add", "read", "add", "add", "copy", "read", "clear", "read", "add"
    for step, name in enumerate(steps):
        if name == "copy":
            loaded = copy.deepcopy(loaded)
            continue
        method = loaded.methods[name] if runner is gconv.Session else getattr(loaded, name)
        arguments = () if name == "clear" else (X[: step + 1],)
        assert_near(method(*arguments), getattr(model, name)(*arguments))
    with raises(4, "forward was not saved"):
        loaded(X)


@pytest.mark.parametrize(
    "remember",
    [
        lambda self, x: setattr(self, "memory", x * 2),
        lambda self, x: setattr(self, "steps", 2),
        lambda self, x: self.history.append(1),
    ],
)
def test_state_that_methods_pass_in_a_plain_attribute_is_refused(remember, path):
    def forward(self, x):
        return x * self.memory * self.steps + len(self.history)

    model = make(forward, memory=X + 1, steps=1, history=[])
    type(model).remember = remember
    with raises(4, r"remember changes the attribute \w+, which forward reads"):
        gconv.save(model, path, (X,), methods={"remember": X})


def test_constants_that_compare_equal_are_still_variants(path):
    numbers, x = (1, 1.0, True), torch.arange(3)
    gconv.save(torch.mul, path, methods={"forward": [Example((x, each)) for each in numbers]})
    assert_same([gconv.load(path)(x, each) for each in numbers], [x * each for each in numbers])


def test_a_session_refuses_a_view_of_what_another_method_writes(path):
    model = Accumulator()
    model.other.total = model.x[:1]
    gconv.save(model, path, methods={"add": (X,), "read": (X,)})
    with raises(4, "shares its memory with a buffer that a method writes"):
        gconv.Session(path).methods["read"](X)


def test_a_method_that_a_session_cannot_run_leaves_the_others(path):
    model = make(lambda self, x: torch.linalg.matrix_exp(x[:, :5]))
    type(model).twice = lambda self, x: x * 2
    gconv.save(model, path, (X,), methods={"twice": X})
    session = gconv.Session(path)
    assert_near(session.methods["twice"](X), X * 2)
    with raises(4, "matrix_exp"):
        session(X)
    command("examine", path, "--method", "twice")
    assert "matrix_exp" in command("examine", path, code=4).stdout


def test_the_roots_compile_settings_are_those_of_forward_alone(path):
    model = Autoencoder()
    model.decoder.compile(backend="eager")
    gconv.save(torch.compile(model, backend="eager"), path, (X,), methods=METHODS)
    graphs = []
    torch.compiler.reset()
    loaded = gconv.load(path, backend=lambda graph, _: graphs.append(graph) or graph.forward)
    loaded.encode(X)
    assert not graphs
    loaded.decode(Z)
    assert len(graphs) == 1
    assert_alike(loaded, model)


@pytest.mark.parametrize("squash", [False, True])
def test_a_method_with_variants_compiles(squash, saved):
    torch.compiler.reset()
    compiled = torch.compile(gconv.load(saved[1]).decode, backend="eager")
    assert_same(compiled(Z, squash=squash), saved[0].decode(Z, squash=squash))


def test_a_hook_that_a_method_would_skip_is_refused(saved, path):
    gconv.load(saved[1]).register_forward_hook(lambda *_: None)
    with raises(4, "'encode' cannot be changed"):
        gconv.load(saved[1]).encode = torch.neg
    gconv.save(saved[0], path, (X,), methods={"error": X})
    assert_same(gconv.load(path).error(X), saved[0].error(X))
    with raises(4, "a method would skip a hook"):
        gconv.load(path).register_forward_hook(lambda *_: None)


@pytest.mark.parametrize(
    "options",
    [{}, {"example_inputs": X}, {"example_inputs": X, "keep_example": True}, {"methods": METHODS}],
    ids=range(4),
)
def test_a_loaded_module_saves_again_with_all_its_methods(options, saved, path):
    gconv.save(gconv.load(saved[1]), path, **options)
    assert_alike(gconv.load(path), saved[0])


def test_methods_that_no_longer_hold_are_named(saved, path):
    with pytest.warns(UserWarning, match=r"decode \(a method that needs a new example\), encode"):
        gconv.save(gconv.load(saved[1]).double(), path, X.double())


def test_inspect_verify_and_diff_know_the_methods(saved, path):
    report = gconv.inspect(saved[1])
    assert "methods" in report["features"]
    assert {name: len(each) for name, each in report["methods"].items()} == {
        "forward": 1,
        "encode": 1,
        "decode": 2,
    }
    assert report["methods"]["forward"][0]["inputs"] == report["inputs"]
    assert command("inspect", saved[1]).stdout.count("method     decode") == 2
    assert [each.split()[2] for each in gconv.verify(saved[1])["examples"]] == ["runs,"] * 4
    gconv.save(saved[0], path, (X,), methods={"encode": (X,), "decode": (Z,)})
    differences = [each["where"] for each in gconv.diff(saved[1], path) if each["part"] == "graph"]
    assert differences == ["method decode'"]


@pytest.mark.parametrize("device", ["cpu", "cuda"])
def test_run_takes_a_method(device, saved, tmp_path):
    np.save(tmp_path / "x.npy", X.numpy())
    np.save(tmp_path / "z.npy", saved[0].encode(X).detach().numpy())
    files = "--inputs", tmp_path / "x.npy", "--expect", tmp_path / "z.npy"
    options = {"env": on_device(device)}
    command("run", saved[1], "--method", "encode", *files, "--device", device, **options)
    assert "f32[4, 6]" in command("run", saved[1], "--method", "decode").stdout
    assert '"forward", "encode", "decode"' in command("run", saved[1], "--method=x", code=2).stderr


def test_onnx_takes_one_method(saved, tmp_path):
    onnx = tmp_path / "model.onnx"
    refusal = command("convert", saved[1], onnx, code=4).stderr
    assert "no place for encode, decode beside forward, unless --method" in refusal
    assert "variants of" in command("convert", saved[1], onnx, "--method=decode", code=4).stderr
    command("convert", saved[1], onnx, "--method", "encode")
    assert list(gconv.State(onnx)) == ["encoder.weight", "encoder.bias"]
    (result,) = run_onnxruntime(onnx, {"x": X.numpy()}).values()
    assert_near(torch.from_numpy(result), saved[0].encode(X))


def test_one_method_becomes_a_model_of_its_own(saved, path, tmp_path):
    command("convert", saved[1], path, "--method", "encode")
    assert_same(gconv.load(path)(X), saved[0].encode(X))
    assert "methods" not in gconv.inspect(path)["features"]
    command("repro", saved[1], tmp_path / "repro")


def test_readable_code_has_each_method(saved, tmp_path):
    model, code = saved[0], tmp_path / "model.py"
    gconv.convert(saved[1], code)
    readable = runpy.run_path(str(code))["load"]()
    assert_alike(readable, model)
    with pytest.raises(ValueError, match="holds only if"):
        readable.encode(Z)
    gconv.convert(code, tmp_path / "back.gmod")
    assert gconv.verify(tmp_path / "back.gmod") == gconv.verify(saved[1])

    before, _, after = code.read_text().rpartition("tanh(")
    code.write_text(f"{before}relu({after}")
    for runner in (gconv.load(code), gconv.Session(code)):
        assert_near(methods_of(runner)["encode"](X), model.encoder(X).relu())
        assert_near(runner(X), model(X))

    code.write_text(code.read_text().replace("def encode(", "def encoded("))
    with raises(3, "nothing calls encoded, and the model's methods are forward, encode, decode"):
        gconv.load(code)


def test_a_method_may_be_deleted_from_readable_code(saved, path, tmp_path):
    gconv.save(saved[0], path, (X,), methods={"decode": (Z,)})
    gconv.convert(path, code := tmp_path / "model.py")
    text = code.read_text()
    code.write_text(text[: text.index("    def forward(")] + text[text.index("    def decode(") :])
    assert_same(gconv.load(code).decode(Z), saved[0].decode(Z))
    assert "f32[4, 6]" in command("run", code).stdout


@pytest.mark.parametrize(
    ("methods", "message"),
    [
        (["encode"], "must be a dict"),
        ({"encod": X}, "has no method 'encod'"),
        ({"encoder": X}, "is a child"),
        ({"half": ()}, "cannot have a method called 'half'"),
        ({"encode": [(X,), (X,)]}, "a list of gconv.Example"),
        ({"encode": []}, "a list of gconv.Example"),
        ({"encode": {"x": X}}, "must be a tuple of arguments"),
        ({"encode": (X, X)}, "does not fit"),
    ],
)
def test_unclear_methods_are_refused(methods, message, path):
    with raises(2, message):
        gconv.save(Autoencoder(), path, methods=methods)


@pytest.mark.parametrize(
    ("names", "message"),
    [
        (["forward", "a.b"], "an ASCII identifier"),
        (["forward", "__init__"], "an ASCII identifier"),
        (["a", "forward"], "forward is not its first"),
        (["a", "b", "a"], "not together"),
        (["a"] * 65, "over 64 variants"),
        ([f"a{i}" for i in range(257)], "over 256 methods"),
        (["forward", "state_dict"], "names a member"),
        (["forward", "encoder"], "names a member"),
    ],
    ids=range(8),
)
def test_forged_methods_are_refused(names, message, saved, path):
    record = gconv._native.Module.load(saved[1]).record()
    record.examples, record.functions = [], [copy.copy(record.functions[0]) for _ in names]
    for function, name in zip(record.functions, names, strict=True):
        function.name = gconv._ir.OpName("", name)
    with raises(3, message):
        gconv._native.write_archive(record, path, False)
        gconv.load(path)

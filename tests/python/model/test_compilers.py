"""Backend identity, and the wrappers around a compiler function."""

import functools
import pickle

import compilers
import pytest
import torch
from functorch.compile import make_boxed_compiler
from package import assert_same, gconv, raises
from torch import nn
from torch._dynamo.backends.common import aot_autograd

X = torch.randn(2, 3)


@pytest.fixture(autouse=True)
def fresh_compiler():
    torch.compiler.reset()
    compilers.CALLS.clear()


def settings(path):
    stored = gconv._native.Module.load(path).record().compile_settings
    return {
        each.module_path: "disabled"
        if each.disabled
        else (each.backend, each.mode, each.fullgraph, each.dynamic)
        for each in stored
    }


def model():
    return nn.Sequential(nn.Linear(3, 3), nn.Tanh(), nn.Sigmoid(), nn.ReLU())


def in_place(module, **options):
    module.compile(**options)
    return module


@pytest.mark.parametrize(
    ("compile_", "expected"),
    [
        (
            lambda m: torch.compile(m, mode="max-autotune"),
            ("inductor", "max-autotune", False, None),
        ),
        (lambda m: in_place(m, backend="eager", dynamic=True), ("eager", "", False, True)),
        (torch._dynamo.optimize("aot_eager", nopython=True), ("aot_eager", "", True, None)),
        (torch.compiler.disable, "disabled"),
        (
            lambda m: pickle.loads(pickle.dumps(torch.compile(m, fullgraph=True, dynamic=False))),
            ("inductor", "", True, False),
        ),
    ],
)
def test_settings_survive_loading_and_saving_again(compile_, expected, path):
    gconv.save(compile_(model()), path)
    assert settings(path) == {"": expected}
    gconv.save(gconv.load(path, into=model()), path)
    assert settings(path) == {"": expected}


def test_disabling_that_is_not_recursive_stays_so(path):
    module = model()
    module.forward = torch.compiler.disable(module.forward, recursive=False)
    gconv.save(module, path)
    gconv.save(gconv.load(path, into=model()), path)
    (stored,) = gconv._native.Module.load(path).record().compile_settings
    assert (stored.disabled, stored.options.keys, stored.options.items) == (
        True,
        ["recursive"],
        [False],
    )


def test_a_compiled_module_can_be_loaded_and_compiled_again(round_trip):
    module = model()
    loaded = round_trip(torch.compile(module, backend="recording", mode="inner"), X)
    outer = torch.compile(loaded, backend="recording", mode="outer", fullgraph=True)
    assert_same((outer(X), loaded(X), outer(X)), (module(X),) * 3)
    assert [options["mode"] for _, options in compilers.CALLS][:2] == ["outer", "inner"]


def test_a_compiled_function(path):
    function = torch.compile(lambda x, y=2: x * y, backend="recording", options={"level": 3})
    gconv.save(function, path, (X,))
    loaded = gconv.load(path)
    assert compilers.CALLS == []
    assert_same(loaded(X), X * 2)
    assert compilers.CALLS == [("recording", {"options": {"level": 3}})]


@pytest.mark.parametrize("with_graph", [True, False])
def test_each_child_is_compiled_as_it_was(path, with_graph):
    def compiled():
        module = model()
        module[0] = torch.compile(module[0], backend="recording", mode="first")
        module[1] = torch.compiler.disable(module[1])
        module[2] = torch.compile(module[2], backend="recording", mode="third")
        return module

    module = compiled()
    gconv.save(module, path, (X,) if with_graph else None)
    assert list(settings(path)) == ["0", "1", "2"]
    loaded = gconv.load(path, into=None if with_graph else model())
    assert list(loaded.state_dict()) == ["0.weight", "0.bias"]
    result = loaded(X)
    assert [options["mode"] for _, options in compilers.CALLS] == ["first", "third"]
    assert_same(result, module(X))


def test_the_backend_can_be_replaced_or_skipped(path):
    module = model()
    gconv.save(torch.compile(module, mode="max-autotune"), path, (X,))
    assert_same(gconv.load(path, compile=False)(X), module(X))
    assert compilers.CALLS == []
    assert_same(gconv.load(path, backend="recording")(X), module(X))
    assert compilers.CALLS == [("recording", {})]
    with raises(4, "no backend named 'absent'"):
        gconv.load(path, backend="absent")


def test_wrappers_are_rebuilt_to_behave_the_same(path):
    innermost = functools.partial(compilers.tagged, tag="forward")
    backward = compilers.Wrapper("backward", compilers.tagged).compile
    backend = compilers.Wrapper("outer", aot_autograd(fw_compiler=innermost, bw_compiler=backward))
    compiled = torch.compile(model(), backend=backend)
    compiled(X).sum().backward()
    expected, compilers.CALLS[:] = list(compilers.CALLS), []
    assert [name for name, _ in expected] == ["outer", "forward", "backward", "untagged"]
    gconv.save(compiled, path, (X,))
    (stored,) = gconv._native.Module.load(path).record().compile_settings
    assert [link.name for link in stored.chain[-5:]] == [
        "torch._TorchCompileWrapper",
        "compilers:Wrapper",
        "aot_autograd",
        "functools.partial",
        "compilers:tagged",
    ]
    with raises(4, r"allow=\['compilers'\]"):
        gconv.load(path)
    gconv.load(path, allow=["compilers"])(X).sum().backward()
    assert expected == compilers.CALLS


def test_a_boxed_compiler_and_a_partial_inside_a_partial(path):
    named = functools.partial(compilers.recording, level=1, kind="inner")
    named.__name__ = named.__qualname__ = "named"
    backend = aot_autograd(fw_compiler=make_boxed_compiler(functools.partial(named, level=2)))
    module = model()
    gconv.save(torch.compile(module, backend=backend), path, (X,))
    assert settings(path)[""][0] == "recording"
    assert_same(gconv.load(path)(X), module(X))
    assert compilers.CALLS == [("recording", {"level": 2, "kind": "inner"})]


@pytest.mark.parametrize(
    ("backend", "message"),
    [
        (lambda graph, inputs: graph, r"<lambda> is a lambda.*top level"),
        (compilers.closure(), r"closure.<locals>.inner is a lambda, a closure"),
        (compilers.Wrapper(object(), None), r"compilers:Wrapper holds a builtins.object"),
    ],
)
def test_a_compiler_that_cannot_be_stored_is_refused(backend, message, path):
    with raises(4, message):
        gconv.save(torch.compile(model(), backend=backend), path)


def test_inductors_options_are_allow_listed(path):
    gconv.save(torch.compile(model(), options={"epilogue_fusion": False}), path)
    loaded = gconv.load(path, into=model())
    assert loaded._compiled_call_impl.get_compiler_config()["epilogue_fusion"] is False
    inductor = functools.partial(
        torch._dynamo.lookup_backend("inductor"), config_patches={"cpp.cxx": ("cc",)}
    )
    for options in ({"options": {"cpp.cxx": ("cc",)}}, {"backend": inductor}):
        gconv.save(torch.compile(model(), **options), path)
        with raises(4, r"may not set Inductor's option 'cpp.cxx'"):
            gconv.load(path, into=model())


@pytest.mark.full
def test_inductor_compiles_a_loaded_module(round_trip):
    module = model()
    torch.testing.assert_close(round_trip(torch.compile(module, fullgraph=True), X)(X), module(X))


def test_without_a_cpp_compiler_it_runs_eagerly_and_keeps_its_settings(path, monkeypatch):
    model, x = nn.Sequential(nn.Linear(3, 2), nn.Tanh()).eval(), torch.randn(4, 3)
    gconv.save(torch.compile(model, mode="max-autotune"), path, (x,))
    monkeypatch.setenv("CXX", str(path.with_name("absent")))
    with pytest.warns(UserWarning, match="runs without compiling") as caught:
        loaded = gconv.load(path)
    assert caught[0].filename == __file__
    assert torch.equal(loaded(x), model(x))
    gconv.save(loaded, path)
    assert gconv.inspect(path)["compile"][0]["mode"] == "max-autotune"

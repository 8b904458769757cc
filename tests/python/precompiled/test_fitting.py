"""Stored code runs whenever it is right, and otherwise the module still gives the right result."""

import copy
import pickle
import shutil
import tempfile
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
import torch
from harness import gconv as command
from package import gconv, raises, run_python
from stored_code import assert_close, falls_back, runs_stored_code
from torch import nn
from torch.utils.flop_counter import FlopCounterMode

X = torch.randn(3, 5, 4)

pytestmark = pytest.mark.filterwarnings("ignore:.*does not keep")


class Model(nn.Module):
    def __init__(self):
        super().__init__()
        self.body = nn.Sequential(nn.Linear(4, 8), nn.LayerNorm(8), nn.Dropout(), nn.GELU())
        self.head, self.gain, self.offsets = nn.Linear(8, 2), 2.0, [1.0]
        for parameter in self.parameters():
            nn.init.normal_(parameter)

    def forward(self, x):
        return self.head(self.body(x)[:, :2].sum(1)) * self.gain + self.offsets[0]


@pytest.fixture(scope="module")
def saved(tmp_path_factory):
    torch.manual_seed(0)
    module, path = Model().eval(), tmp_path_factory.mktemp("precompiled") / "model.gmod"
    gconv.save(torch.compile(module), path, (X,), precompile=True)
    return module, path


@pytest.fixture
def no_compiler(monkeypatch):
    """This also spares each fallback the time of compiling."""
    monkeypatch.setenv("CXX", "no-such-compiler")


@pytest.fixture
def pair(saved, no_compiler):
    return copy.deepcopy(saved[0]), gconv.load(saved[1], trust_kernels=True)


def changed_kernel(source, target, **fields):
    record = gconv._native.Module.load(source).record()
    vars(record.kernels[0]).update(fields)
    gconv._native.write_archive(record, target, False)
    return target


INPUTS = {
    "example": X,
    "batch of 1": X[:1],
    "shorter than a slice": X[:, :1].clone(),
    "both": torch.randn(1, 1, 4),
    "larger": torch.randn(40, 33, 4),
    "transposed": torch.randn(4, 5, 3).permute(2, 1, 0),
    "with gaps": torch.randn(6, 5, 9)[::2, :, 1::2],
    "expanded": torch.randn(4).expand(3, 5, 4),
    "negated": torch.randn(3, 5, 4, dtype=torch.complex64).conj().imag,
}


@pytest.mark.parametrize("name", INPUTS)
def test_any_size_and_layout(name, pair):
    with runs_stored_code():
        assert_close(*(each(x=INPUTS[name]) for each in pair))


def test_a_new_process_needs_no_compiler(saved):
    script = """
import os, sys, torch, gconv
os.environ["PATH"] = ""
sys.addaudithook(lambda event, _: event.startswith(("subprocess", "os.exec")) and os._exit(1))
with torch.inference_mode():
    print(gconv.load(sys.argv[1], trust_kernels=True)(torch.ones(1, 3, 4)).tolist())
assert not {"torch._dynamo", "torch._inductor", "sympy"} & sys.modules.keys()
"""
    printed = run_python("-W", "error::UserWarning", "-c", script, saved[1])
    assert_close(torch.tensor(eval(printed)), saved[0](torch.ones(1, 3, 4)).detach())


FOLLOWED = {
    "in place": lambda m: m.head.bias.data.mul_(3),
    "new data": lambda m: setattr(m.head.bias, "data", torch.randn(2)),
    "new parameter": lambda m: setattr(m.head, "weight", nn.Parameter(torch.randn(8, 2).t())),
    "assigned state": lambda m: m.load_state_dict(Model().state_dict(), assign=True),
    "same kind of child": lambda m: setattr(m, "head", nn.Linear(8, 2).eval()),
    "there and back": lambda m: m.double().train().float().eval(),
    "removed hook": lambda m: m.head.register_forward_hook(lambda *_: 0).remove(),
    "new attribute": lambda m: setattr(m, "label", "mine"),
}
REFUSED = {
    "number": lambda m: setattr(m, "gain", 5.0),
    "layer's attribute": lambda m: setattr(m.body[1], "eps", 1.0),
    "other head": lambda m: setattr(m, "head", nn.Linear(8, 7).eval()),
    "other class": lambda m: m.body.__setitem__(3, nn.Tanh()),
    "one more layer": lambda m: m.body.append(nn.Tanh()),
    "no bias": lambda m: setattr(m.head, "bias", None),
    "hook": lambda m: m.body[0].register_forward_hook(lambda *call: -call[2]),
    "hook on a container": lambda m: m.body.register_forward_pre_hook(lambda _, x: x[0] * 2),
    "own forward": lambda m: setattr(m.body[3], "forward", torch.neg),
    "parametrisation": lambda m: nn.utils.parametrize.register_parametrization(
        m.head, "weight", nn.Tanh()
    ),
}


def change_both(pair, change):
    with runs_stored_code():
        pair[1](X)
    for module in pair:
        torch.manual_seed(1)
        change(module)


@pytest.mark.parametrize("name", FOLLOWED)
def test_a_change_that_the_code_follows(name, pair):
    change_both(pair, FOLLOWED[name])
    with runs_stored_code():
        assert_close(*(each(X) for each in pair))


@pytest.mark.parametrize("name", REFUSED)
def test_a_change_that_the_code_would_miss(name, pair):
    change_both(pair, REFUSED[name])
    with falls_back("has changed"), torch.no_grad():
        for _ in range(2):
            assert_close(*(each(X) for each in pair))


def test_a_change_inside_an_attribute_is_refused_as_without_the_code(pair):
    change_both(pair, lambda m: m.offsets.__setitem__(0, 9.0))
    with falls_back("has changed"), raises(4, "'offsets' has changed"), torch.no_grad():
        pair[1](X)


def test_hooks_on_the_root_run_around_the_code(pair):
    change_both(pair, lambda m: m.register_forward_hook(lambda *call: -call[2]))
    with runs_stored_code():
        assert_close(*(each(X) for each in pair))


def under(context, *arguments):
    def use(module):
        with context(*arguments):
            return module(X)

    return use


def with_global_hook(module):
    with nn.modules.module.register_module_forward_hook(lambda *call: call[2] + 1):
        return module(X)


def with_tangent(module):
    with torch.autograd.forward_ad.dual_level():
        result = module(torch.autograd.forward_ad.make_dual(X, X))
        return torch.autograd.forward_ad.unpack_dual(result).tangent


def flops(module):
    with FlopCounterMode(display=False) as counter:
        module(X)
    return counter.get_total_flops()


def gradient(module):
    with torch.enable_grad():
        return torch.autograd.grad(module(X).sum(), module.head.weight)


def input_gradient(module):
    with torch.enable_grad():
        x = X.clone().requires_grad_()
        return torch.autograd.grad(module.requires_grad_(False)(x).sum(), x)


class Negating(torch.Tensor):
    @classmethod
    def __torch_function__(cls, function, types, args=(), kwargs=None):
        result = super().__torch_function__(function, types, args, kwargs)
        return -result.as_subclass(torch.Tensor) if "linear" in function.__name__ else result


USES = {
    "train": (lambda m: m.train()(X), "eval mode"),
    "one layer in train mode": (lambda m: (m.body[2].train(), m(X))[1], "eval mode"),
    "gradient": (gradient, "no_grad"),
    "gradient of the input": (input_gradient, "no_grad"),
    "f64": (lambda m: m.double()(X.double()), "a weight has another dtype"),
    "meta": (lambda m: m.to("meta")(X.to("meta")).shape, "another device"),
    "autocast": (under(torch.autocast, "cpu"), "autocast"),
    "empty batch": (lambda m: m(X[:0]), "outside its guards"),
    "transform": (lambda m: torch.func.grad(lambda x: m(x).sum())(X), "a transform"),
    "tangent": (with_tangent, "a transform"),
    "mode": (flops, "a mode"),
    "global hook": (with_global_hook, "global hook"),
    "subclass": (lambda m: m(X.as_subclass(Negating)), "not a plain tensor"),
}


@pytest.mark.parametrize("name", USES)
def test_a_use_that_does_not_fit(name, pair):
    use, reason = USES[name]
    results = []
    with falls_back(reason), torch.no_grad():
        for module in pair:
            torch.manual_seed(1)
            results.append(use(module))
    assert_close(*results)


def test_frozen_weights_need_no_grad_mode(pair):
    with runs_stored_code(), torch.enable_grad():
        assert_close(*(each.requires_grad_(False)(X) for each in pair))


def test_another_dtype_of_input_is_refused_as_by_the_original(pair):
    with falls_back("another dtype"), pytest.raises(RuntimeError, match="dtype"), torch.no_grad():
        pair[1](X.double())


def test_a_wrong_call_gets_its_error_alone(pair):
    with runs_stored_code(0), raises(2, "must be a tensor of shape"):
        pair[1](torch.ones(2))


@pytest.mark.parametrize(
    ("fields", "reason"),
    [
        ({"torch": "1.0.0"}, "needs torch 1.0.0"),
        ({"features": ["x86-64", "avx1024"]}, "lacks avx1024"),
        ({"architecture": "sm_90"}, "sm_90|CUDA|driver"),
        ({"key": "0" * 64}, "another graph"),
    ],
)
def test_code_for_something_else(fields, reason, saved, path, no_compiler):
    changed_kernel(saved[1], path, **fields)
    with falls_back(f"({reason})"), torch.no_grad():
        assert_close(gconv.load(path, trust_kernels=True)(X), saved[0](X))
    (piece,) = gconv.inspect(path)["precompiled"]
    assert not piece["suits"]
    assert piece["reason"]


@pytest.mark.full
@pytest.mark.parametrize("use", [gradient, lambda m: m(X[:0])], ids=["module", "part"])
def test_what_does_not_fit_is_compiled_where_there_is_a_compiler(use, saved):
    torch.compiler.reset()
    counts = torch._dynamo.utils.counters["stats"]
    before = counts["unique_graphs"]
    with falls_back("compiled again"), torch.no_grad():
        assert_close(use(gconv.load(saved[1], trust_kernels=True)), use(saved[0]))
    assert counts["unique_graphs"] == before + 1


def test_threads_share_one_module(pair):
    barrier = threading.Barrier(4)

    def work(rows):
        x = torch.randn(rows, 6, 4)
        barrier.wait()
        with torch.no_grad():
            for _ in range(50):
                assert_close(*(each(x) for each in pair))

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(work, range(1, 5)))


def test_a_copy_has_its_own_weights(pair):
    copies = copy.deepcopy(pair)
    change_both(copies, FOLLOWED["in place"])
    with runs_stored_code(2):
        assert_close(*(each(X) for each in copies))
        assert_close(*(each(X) for each in pair))


def test_a_pickle_holds_no_code(pair):
    with runs_stored_code(0):
        assert_close(pickle.loads(pickle.dumps(pair[1]))(X), pair[0](X))


def test_another_compiler_or_exporter_sees_the_graph(pair):
    with runs_stored_code(0):
        assert_close(torch.compile(pair[1], backend="eager", fullgraph=True)(X), pair[0](X))
        assert_close(torch.export.export(pair[1], (X,)).module()(X), pair[0](X))


@pytest.mark.parametrize("options", [{"compile": False}, {"backend": "eager"}])
def test_other_settings_leave_the_code_out(options, saved):
    with runs_stored_code(0):
        assert_close(gconv.load(saved[1], trust_kernels=True, **options)(X), saved[0](X))


def test_into_says_that_it_runs_its_own_code(saved):
    with pytest.warns(UserWarning, match="not used"):
        gconv.load(saved[1], trust_kernels=True, into=Model())


# In the archive


@pytest.fixture
def damaged(saved, path):
    contents = bytearray(saved[1].read_bytes())
    contents[contents.index(b"\x7fELF") + 5000] ^= 1
    path.write_bytes(contents)
    return path


@pytest.mark.parametrize("mmap", [False, True])
def test_untrusted_code_is_not_even_read(mmap, saved, damaged):
    with runs_stored_code(0), torch.compiler.set_stance("force_eager"):
        assert_close(gconv.load(damaged, mmap=mmap)(X), saved[0](X))


def test_damaged_code_is_an_error(damaged):
    with raises(3, "damaged in kernel"):
        gconv.load(damaged, trust_kernels=True)
    command("verify", damaged, code=3)


def test_code_that_is_not_a_package_is_an_error(saved, path):
    with raises(3, "machine code is damaged"):
        gconv.load(changed_kernel(saved[1], path, code=gconv._ir.StorageId(0)), trust_kernels=True)


def test_the_digest_covers_the_code_and_the_content_id_does_not(saved, path):
    before = gconv.verify(saved[1])
    after = gconv.verify(changed_kernel(saved[1], path, code=gconv._ir.StorageId(0)))
    assert before["content_id"] == after["content_id"]
    assert before["digest"] != after["digest"]
    assert before["digest"] in command("verify", saved[1]).stdout


def test_inspect_lists_the_code(saved):
    (piece,) = gconv.inspect(saved[1])["precompiled"]
    assert (piece["method"], piece["architecture"], piece["suits"]) == ("forward", "x86-64", True)
    assert "suits this machine" in command("inspect", saved[1]).stdout


def test_the_code_holds_no_weight_and_no_local_path(saved):
    contents = saved[1].read_bytes()
    assert contents.count(saved[0].head.weight.detach().numpy().tobytes()) == 1
    for folder in (torch.__path__[0], f"{Path.home()}/", f"{tempfile.gettempdir()}/"):
        assert folder.encode() not in contents


def test_compression_and_bases_keep_the_code(saved, path):
    base = shutil.copy(saved[1], path.with_stem("base"))
    for options in ({"compress": True}, {"base": base}):
        gconv.convert(saved[1], path, **options)
        assert gconv.verify(path) == gconv.verify(base)
        with runs_stored_code():
            assert_close(gconv.load(path, trust_kernels=True)(X), saved[0](X))


def test_readable_code_keeps_the_code_until_it_is_edited(saved, path, no_compiler):
    gconv.convert(saved[1], code := path.with_suffix(".py"))
    gconv.convert(code, path)
    with runs_stored_code():
        assert_close(gconv.load(path, trust_kernels=True)(X), saved[0](X))
    code.write_text(code.read_text().replace("* 2.0", "* 3.0"))
    gconv.convert(code, path)
    assert not gconv.inspect(path)["precompiled"][0]["suits"]
    with falls_back("another graph"), torch.no_grad():
        assert_close(gconv.load(path, trust_kernels=True)(X), gconv.load(path, compile=False)(X))


@pytest.mark.parametrize("trust", [False, True])
def test_saving_again_keeps_the_code(trust, saved, path):
    pair = copy.deepcopy(saved[0]), gconv.load(saved[1], trust_kernels=trust)
    for module in pair:
        FOLLOWED["in place"](module)
    gconv.save(pair[1], path)
    with runs_stored_code():
        assert_close(gconv.load(path, trust_kernels=True)(X), pair[0](X))


@pytest.mark.filterwarnings("error:the stored code")
def test_saving_another_graph_drops_the_code(pair, path):
    REFUSED["other head"](pair[1])
    gconv.save(pair[1], path)
    assert gconv.inspect(path)["precompiled"] == []
    assert gconv.inspect(path)["compile"][0]["backend"] == "inductor"


def test_new_weights_take_their_bases_code_without_building_it(saved, path, monkeypatch):
    monkeypatch.delattr("torch._inductor.aot_compile")
    module, base = Model().eval(), shutil.copy(saved[1], path.with_stem("base"))
    gconv.save(torch.compile(module), path, (torch.randn(2, 9, 4),), precompile=True, base=base)
    with runs_stored_code():
        assert_close(gconv.load(path, trust_kernels=True)(X), module(X))


@pytest.mark.full
def test_another_machine_adds_its_own_code(saved, path):
    elsewhere = changed_kernel(saved[1], path, features=["x86-64", "avx1024"])
    gconv.save(gconv.load(elsewhere), path, precompile=True)
    assert [each["suits"] for each in gconv.inspect(path)["precompiled"]] == [False, True]
    with runs_stored_code():
        assert_close(gconv.load(path, trust_kernels=True)(X), saved[0](X))


@pytest.mark.full
def test_untrusted_code_never_stands_in_for_what_is_to_be_built(saved, path):
    foreign = gconv.load(changed_kernel(saved[1], path, code=gconv._ir.StorageId(0)))
    gconv.save(foreign, path, precompile=True)
    with runs_stored_code():
        assert_close(gconv.load(path, trust_kernels=True)(X), saved[0](X))


@pytest.mark.parametrize(
    ("make", "inputs", "code", "problem"),
    [
        (lambda m: m, (X,), 2, "no part of the model is compiled"),
        (lambda m: torch.compile(m, backend="aot_eager"), (X,), 4, "gives no machine code"),
        (torch.compile, None, 2, "needs example inputs"),
        (lambda m: {"model": m}, None, 2, "not a checkpoint"),
    ],
)
def test_nothing_to_build_is_an_error(make, inputs, code, problem, path):
    path.write_bytes(b"old")
    with raises(code, problem):
        gconv.save(make(Model().eval()), path, inputs, precompile=True)
    assert path.read_bytes() == b"old"


def test_no_compiler_is_an_error(path, no_compiler):
    with raises(4, "needs a C\\+\\+ compiler"):
        gconv.save(torch.compile(Model()), path, (X,), precompile=True)
    assert not path.exists()

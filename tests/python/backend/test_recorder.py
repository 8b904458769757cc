"""gconv.Recorder and its reproducers."""

import functools
import re
import warnings
from pathlib import Path

import compilers
import harness
import pytest
import torch
from package import gconv, raises
from reproducers import call, import_script, operators, run_script
from torch import nn
from torch._subclasses import FakeTensorMode


@pytest.fixture(autouse=True)
def fresh_compiler():
    torch.manual_seed(0)
    torch.compiler.reset()
    compilers.CALLS.clear()
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "CUDA is not available")
        yield


def record(folder, function, *inputs, real_inputs=False, **settings):
    recorder = gconv.Recorder("eager", real_inputs=real_inputs)
    result = torch.compile(function, backend=recorder, **settings)(*inputs)
    return result, recorder.save_reproducers(folder)


def test_each_side_of_a_graph_break_has_a_script(tmp_path):
    layer = nn.Linear(4, 3)

    def function(x):
        y = layer(x)
        return y.sin() * 2 if y.isfinite().all() else y

    result, paths = record(tmp_path, function, torch.randn(2, 4), real_inputs=True)
    assert [path.name for path in paths] == ["graph_0.py", "graph_1.py"]
    assert operators(paths[0])["aten.linear"] == 1
    torch.testing.assert_close(call(import_script(paths[1])), (result,))
    assert re.search(r"# .*test_recorder.py:\d+", paths[0].read_text())


def test_inputs_are_rebuilt_from_the_script_alone(tmp_path):
    inputs = (
        torch.rand(2, 3, 4, 5).add(7).to(memory_format=torch.channels_last).requires_grad_(),
        torch.randint(-40, -10, (50, 4))[:, 1],
        torch.tensor([-torch.inf, 2, 3], dtype=torch.bfloat16).expand(2, 3),
        torch.ones(3, requires_grad=True) * 2,
        torch.ones(5, dtype=torch.bool),
        torch.randn(3, dtype=torch.complex64),
        torch.zeros(0, 2),
    )
    _, (path,) = record(tmp_path / "a", lambda *xs: [x.clone() for x in xs], *inputs)
    alone = tmp_path / "alone.py"
    alone.write_text(path.read_text())
    rebuilt, _ = import_script(alone).make_inputs()
    for new, old in zip(rebuilt, inputs, strict=True):
        facts = ("dtype", "shape", "device", "requires_grad", "is_leaf")
        assert [getattr(new, fact) for fact in facts] == [getattr(old, fact) for fact in facts]
        assert new.stride() == old.stride()
        if new.numel() and not new.is_complex():
            assert old[old.isfinite()].min() <= new.min() and new.max() <= old.max()
    assert rebuilt[0].unique().numel() > 100 and rebuilt[1].unique().numel() > 10
    assert run_script(alone) == 0
    assert operators(alone) == {"aten.clone": 7}


def test_real_inputs_are_those_from_before_the_call(tmp_path):
    def function(x, row):
        return x.add_(row).t()

    x, row = torch.arange(6.0).view(3, 2).t(), torch.tensor([[1.0], [2.0]]).expand(2, 3)
    result, (path,) = record(tmp_path, function, x, row, real_inputs=True)
    torch.testing.assert_close(call(import_script(path)), (result,), check_stride=True)
    assert run_script(path, "--check", "gconv") == 0


def test_dynamic_sizes_and_numbers_stay_so(tmp_path):
    def function(x, count, scale):
        return x.reshape(x.shape[0] * 2, -1).repeat(count, 1) * scale

    _, (path,) = record(tmp_path, function, torch.randn(3, 4), 5, 0.5, dynamic=True)
    script, x = import_script(path), torch.randn(7, 6)
    assert call(script)[0].shape == (30, 2)
    (result,) = script.load()(x=x, scale=torch.tensor(2.0, dtype=torch.float64), count=3)
    torch.testing.assert_close(result, function(x, 3, 2.0))
    assert run_script(path, "--check", "gconv") == 0


def test_the_modes_around_a_graph_are_kept(tmp_path):
    with torch.no_grad(), torch.autocast("cpu", torch.float16):
        _, (path,) = record(tmp_path, nn.Linear(2, 2), torch.ones(1, 2))
    (result,) = call(import_script(path))
    assert (result.dtype, result.requires_grad) == (torch.float16, False)


def sine_under_autocast(device, x, w):
    y = x + 2
    with torch.autocast(device):
        return y.sin()


def product_under_autocast(device, x, w):
    with torch.autocast(device, torch.bfloat16):
        y = x @ w
    return y, y + x


@pytest.mark.parametrize("device", ["cpu", "cuda"])
@pytest.mark.parametrize("function", [sine_under_autocast, product_under_autocast])
def test_a_reproducer_with_autocast_is_one_graph(function, device, tmp_path):
    inputs = torch.randn(4, 4), torch.randn(4, 4)
    _, (path,) = record(tmp_path, functools.partial(function, device), *inputs)
    again = harness.gconv("repro", harness.convert(path, tmp_path / "model.gmod"), tmp_path)
    for each in (path, Path(again.stdout.strip())):
        (block,) = re.findall(r"with torch.autocast\((.*)\):", each.read_text())
        assert f'"{device}"' in block and not re.search(r"(?<!cache_)enabled=False", block)
        script = import_script(each)
        args, _ = script.make_inputs()
        report = torch._dynamo.explain(script.load())(*args)
        assert (report.graph_count, report.graph_break_count) == (1, 0)
        expected = function(device, args[0], args[-1])
        torch.testing.assert_close(call(script), expected if len(args) > 1 else (expected,))


def test_a_cuda_region_casts_cuda_tensors(tmp_path, monkeypatch):
    """It is recorded and read back with no GPU, and then given tensors that pretend to have one."""
    function = functools.partial(product_under_autocast, "cuda")
    _, (path,) = record(tmp_path, function, torch.randn(4, 4), torch.randn(4, 4))
    model = import_script(harness.convert(path, tmp_path / "a.gmod", tmp_path / "b.py")).load()
    monkeypatch.setattr(torch.cuda.amp.common, "amp_definitely_not_available", lambda: False)
    monkeypatch.setattr(torch.cuda, "is_bf16_supported", lambda: True)
    with FakeTensorMode():
        x = torch.empty(4, 4, device="cuda")
        assert [y.dtype for y in model(x, x)] == [torch.bfloat16, torch.float32]


@pytest.mark.parametrize("device", ["cpu", "cuda"])
def test_an_empty_region_works_in_every_command(device, tmp_path):
    def function():
        with torch.autocast(device):
            pass

    _, (path,) = record(tmp_path, function)
    archive = harness.convert(path, tmp_path / "model.gmod")
    code, exported = (harness.convert(archive, tmp_path / f"model.{x}") for x in ("py", "onnx"))
    harness.gconv("verify", archive)
    for model in (path, archive, code):
        assert operators(model) == {"torch.autocast": 1}
        harness.gconv("diff", path, model)
    for model in (path, archive, code, exported):
        harness.gconv("run", model, "--outputs", tmp_path / "y.safetensors", "--repeat", 1)
        harness.gconv("inspect", model)
        for target in ("cpu", "onnx", "python"):
            harness.gconv("examine", model, "--for", target)
        for options in ([], ["--minimize", "false"]):
            script = Path(harness.gconv("repro", model, tmp_path, *options).stdout.strip())
            assert run_script(script, "--check", "gconv", "--time", "eager") == 0
    assert gconv.load(archive)() == gconv.Session(archive)() == ()
    assert torch.compile(function, backend="gconv")() is None


def test_a_backend_that_raises_leaves_a_reproducer(tmp_path):
    def refuses_cosines(graph, inputs):
        if "cos" in graph.code:
            graph.graph.erase_node(graph.graph.output_node())
            raise ValueError("no cosines")
        return graph

    def function(x):
        x = x.sin()
        torch._dynamo.graph_break()
        return x.cos()

    recorder = gconv.Recorder(refuses_cosines, failure_folder=tmp_path)
    with pytest.raises(
        RuntimeError, match="refuses_cosines raised ValueError: no cosines"
    ) as caught:
        torch.compile(function, backend=recorder)(torch.ones(2))
    assert str(tmp_path / "graph_1.py") in str(caught.value)
    assert operators(tmp_path / "graph_1.py") == {"aten.cos": 1}
    assert len(recorder.save_reproducers(tmp_path / "all")) == 2


def test_one_graph_that_cannot_be_written_costs_no_other(tmp_path):
    recorder = gconv.Recorder("eager")
    with torch.inference_mode():
        torch.compile(lambda x: x + 1, backend=recorder)(torch.ones(2).as_subclass(Tagged))
        torch.compile(lambda x: x + 2, backend=recorder)(torch.ones(2))
    with raises(4, "graph 0 has no reproducer: .* subclass"):
        recorder.save_reproducers(tmp_path)
    assert [path.name for path in tmp_path.iterdir()] == ["graph_1.py"]


class Tagged(torch.Tensor):
    pass


def test_the_check_finds_wrong_results_and_gradients(tmp_path, capsys):
    @torch._dynamo.register_backend
    def wrong_result(graph, inputs):
        return lambda x: [graph(x)[0] + 0.01]

    @torch._dynamo.register_backend
    def wrong_gradient(graph, inputs):
        return lambda x: [graph(x)[0] + (x - x.detach())]

    _, (path,) = record(tmp_path, lambda x: x.sin(), torch.rand(8, requires_grad=True))
    assert run_script(path, "--check", "aot_eager") == 0
    for backend, culprit in (("wrong_result", "result[0]"), ("wrong_gradient", "the gradient of")):
        capsys.readouterr()
        assert run_script(path, "--check", backend) == 1
        assert capsys.readouterr().out.startswith(culprit)


def test_the_mode_and_options_pass_through():
    for settings in ({"mode": "fast"}, {"options": {"level": 2}}):
        torch.compile(lambda x: x + 1, backend=gconv.Recorder("recording"), **settings)(
            torch.ones(1)
        )
        assert compilers.CALLS.pop() == ("recording", settings)


@pytest.mark.parametrize(
    ("backend", "settings"),
    [
        ("inductor", {"mode": "max-autotune", "dynamic": True}),
        ("recording", {"options": {"level": 2}, "fullgraph": True}),
        (functools.partial(compilers.tagged, tag="inner"), {}),
    ],
)
def test_it_is_saved_as_its_inner_backend(backend, settings, tmp_path):
    model, files = nn.Linear(2, 2), (tmp_path / "plain.gmod", tmp_path / "recorded.gmod")
    for path, given in zip(files, (backend, gconv.Recorder(backend)), strict=True):
        gconv.save(torch.compile(model, backend=given, **settings), path)
    assert files[0].read_bytes() == files[1].read_bytes()


@pytest.mark.full
def test_inductor(tmp_path):
    layer, recorder = nn.Linear(4, 4), gconv.Recorder()

    def function(x, scale):
        return nn.functional.dropout(layer(x)) * scale

    torch.compile(function, backend=recorder, dynamic=True)(torch.ones(3, 4), 0.5).sum().backward()
    (path,) = recorder.save_reproducers(tmp_path)
    assert run_script(path, "--check", "inductor", "--time", "inductor") == 0

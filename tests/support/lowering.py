"""Exports a function or module, lowers it with the command line, and compares with eager PyTorch.

Exporting is slow, so a test should return many results from one function.
"""

import copy

import onnx
import pytest
import torch
from harness import gconv, run_onnxruntime
from safetensors.torch import save_file
from torch.utils import _pytree as pytree

TOLERANCES = {torch.bfloat16: 2**-6, torch.float16: 2**-9}


def in_full_runs(*values):
    """Parameters that only `scripts/test --full` tries."""
    return [pytest.param(value, marks=pytest.mark.full) for value in values]


def as_module(function):
    if isinstance(function, torch.nn.Module):
        return function
    return type("Case", (torch.nn.Module,), {"forward": lambda _, *x: function(*x)})()


def export(folder, function, inputs, dynamic=False, decompose=False):
    """Write a .pt2 file. With `dynamic`, every size that the function permits is left open."""
    module, inputs = as_module(function), copy.deepcopy(tuple(inputs))
    shapes = torch.export.ShapesCollection()
    for tensor in pytree.tree_leaves(inputs) if dynamic else []:
        shapes[tensor] = dict.fromkeys(range(tensor.dim()), torch.export.Dim.AUTO)
    program = torch.export.export(module, inputs, dynamic_shapes=shapes if dynamic else None)
    program = program.run_decompositions() if decompose else program
    torch.export.save(program, folder / "model.pt2")
    return folder / "model.pt2"


def lower(source, opset=21):
    """Convert to ONNX, and return a model that has passed ONNX's full check."""
    target = source.with_suffix(".onnx")
    gconv("convert", source, target, *([] if opset == 21 else ["--opset", opset]))
    model = onnx.load(target)
    onnx.checker.check_model(model, full_check=True)
    assert [(entry.domain, entry.version) for entry in model.opset_import] == [("", opset)]
    return model


def run(model, inputs, folder):
    """Run onnxruntime on tensors by name. NumPy has no bfloat16, so that crosses as float32."""
    model, bfloat16 = copy.deepcopy(model), onnx.TensorProto.BFLOAT16
    feeds, dtypes = {}, {}
    for info in (info for info in model.graph.input if info.name in inputs):
        tensor = inputs[info.name]
        if info.type.tensor_type.elem_type == bfloat16:
            cast = onnx.helper.make_node("Cast", [f"{info.name}.f32"], [info.name], to=bfloat16)
            model.graph.node.insert(0, cast)
            info.name, info.type.tensor_type.elem_type = cast.input[0], onnx.TensorProto.FLOAT
            tensor = tensor.float()
        feeds[info.name] = tensor.numpy()
    names = [info.name for info in model.graph.output]
    for info in model.graph.output:
        if info.type.tensor_type.elem_type == bfloat16:
            dtypes[info.name] = torch.bfloat16
            cast = onnx.helper.make_node("Cast", [info.name], [f"{info.name}.f32"], to=1)
            model.graph.node.append(cast)
            info.name, info.type.tensor_type.elem_type = cast.output[0], onnx.TensorProto.FLOAT
    onnx.save(model, folder / "runnable.onnx")
    arrays = run_onnxruntime(folder / "runnable.onnx", feeds).values()
    return {n: torch.from_numpy(a).to(dtypes.get(n)) for n, a in zip(names, arrays, strict=True)}


def difference(actual, expected):
    """Floats agree to 1e-3 plus 1e-4 of the largest; all else agrees exactly. Says how not."""
    rtol = atol = 0
    if expected.is_floating_point():
        finite = expected[expected.isfinite()].abs()
        rtol = TOLERANCES.get(expected.dtype, 1e-3)
        atol = 1e-4 * finite.max().item() if finite.numel() else 0
    try:
        torch.testing.assert_close(actual, expected, rtol=rtol, atol=atol, equal_nan=True)
    except AssertionError as error:
        return " ".join(str(error).split())
    return None


def assert_equal(actual, expected, name):
    problem = difference(actual, expected)
    assert problem is None, f"{name}: {problem}"


def tensors(tree):
    """The leaves of a tree as tensors, with Python's floats at their full precision."""
    return [
        torch.as_tensor(leaf, dtype=torch.float64 if isinstance(leaf, float) else None)
        .detach()
        .clone(memory_format=torch.contiguous_format)
        for leaf in pytree.tree_leaves(tree)
        if leaf is not None
    ]


def check_call(folder, model, module, inputs, native_refusal):
    names = [info.name for info in model.graph.input]
    feeds = dict(zip(names, tensors(inputs), strict=False))
    module, inputs = copy.deepcopy((module, inputs))
    with torch.no_grad():
        results = tensors(module(*inputs))
    expected = dict(zip((info.name for info in model.graph.output), results, strict=False))
    after = dict(module.named_buffers()) | module.state_dict()
    after |= zip(names, tensors(inputs), strict=False)

    actual = run(model, feeds, folder)
    assert len(expected) == len(results)
    pairs = {name: (actual.pop(name), tensor) for name, tensor in expected.items()}
    pairs |= {name: (actual.pop(f"new_{name}", x), after[name]) for name, x in feeds.items()}
    pairs |= {name: (x, after[name.removeprefix("new_")]) for name, x in actual.items()}
    problems = [f"onnxruntime: {n}: {text}" for n in pairs if (text := difference(*pairs[n]))]

    written = {info.name.removeprefix("new_") for info in model.graph.output[len(results) :]}
    given, wanted = folder / "inputs.safetensors", folder / "expected.safetensors"
    save_file(feeds, given)
    save_file(expected | {name: after[name] for name in written if name in feeds}, wanted)
    native = gconv("run", folder / "model.pt2", "--inputs", given, "--expect", wanted, code=None)
    if native_refusal:
        assert native.returncode == 4 and native_refusal in native.stderr, native.stderr
    elif native.returncode != 0:
        problems.append(native.stderr)
    assert not problems, "\n".join(problems)


def agrees(folder, function, *inputs, opset=21, also=None, decompose=False, native_refusal=None):
    """Require eager's results and writes from onnxruntime and from `gconv run`.

    With `also`, a second set of inputs of other sizes, the export has dynamic shapes. With
    `decompose`, it has only core operators. With `native_refusal`, `gconv run` must instead refuse
    in those words. Returns the ONNX model.
    """
    module = as_module(function)
    source = export(folder, copy.deepcopy(module), inputs, also is not None, decompose)
    model = lower(source, opset)
    for each in [inputs] if also is None else [inputs, also]:
        check_call(folder, model, module, each, native_refusal)
    return model


def agrees_on_calls(folder, calls, **options):
    """`calls` maps a name to a function and its arguments, whose tensors become the inputs."""
    leaves = pytree.tree_leaves([arguments for _, *arguments in calls.values()])
    inputs = {id(leaf): leaf for leaf in leaves if isinstance(leaf, torch.Tensor)}

    class Calls(torch.nn.Module):
        def __init__(self):
            super().__init__()
            functions = {name: function for name, (function, *_) in calls.items()}
            self.layers = torch.nn.ModuleDict(
                {name: f for name, f in functions.items() if isinstance(f, torch.nn.Module)}
            )

        def forward(self, *given):
            passed = dict(zip(inputs, given, strict=True))
            results = {}
            for name, (function, *arguments) in calls.items():
                arguments = pytree.tree_map_only(torch.Tensor, lambda x: passed[id(x)], arguments)
                results[name] = getattr(self.layers, name, function)(*arguments)
            return results

    return agrees(folder, Calls().eval(), *inputs.values(), **options)


def refuses(folder, function, *inputs_and_message):
    """Require that conversion is refused as unsupported, with a message and no file."""
    *inputs, message = inputs_and_message
    result = gconv("convert", export(folder, function, inputs), folder / "refused.onnx", code=4)
    assert message in result.stderr
    assert not (folder / "refused.onnx").exists()

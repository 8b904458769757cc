"""Exported ONNX fails, in any runtime, on a call that the trace does not hold for."""

import math

import lowering
import onnxruntime
import pytest
import torch
from harness import gconv
from safetensors.torch import save_file
from torch import ones, randn, tensor
from torch.export import Dim


def export(folder, function, inputs, shapes=None):
    module = lowering.as_module(function)
    program = torch.export.export(module, inputs, dynamic_shapes=shapes and (shapes,))
    torch.export.save(program, folder / "model.pt2")
    return lowering.lower(folder / "model.pt2")


def feeds_for(model, inputs):
    return dict(zip((info.name for info in model.graph.input), inputs, strict=True))


def run_optimised(model, inputs):
    """Ask onnxruntime for the last output alone, with all of its graph optimisations on."""
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_ENABLE_ALL
    options.log_severity_level = 4
    session = onnxruntime.InferenceSession(model.SerializeToString(), options)
    feeds = feeds_for(model, [x.numpy() for x in inputs])
    return torch.from_numpy(session.run([model.graph.output[-1].name], feeds)[0])


def refusal(folder, model, inputs):
    save_file(feeds_for(model, inputs), folder / "bad.safetensors")
    return gconv(
        "run", folder / "model.onnx", "--inputs", folder / "bad.safetensors", code=2
    ).stderr


def assert_fails(folder, model, inputs, message):
    with pytest.raises(Exception, match=message):
        run_optimised(model, inputs)
    assert message in refusal(folder, model, inputs)


FIRST_RESULTS = {
    "open": lambda x: x * 2,
    "fixed": lambda x: x.sum(0),
    "rank 0": lambda x: x.sum(),
    "empty": lambda x: x[:0],
    "constant": lambda x: ones(2),
    "input": lambda x: x,
    "bool": lambda x: x > 0,
}


@pytest.mark.parametrize("first", FIRST_RESULTS)
def test_a_branch_on_a_size(tmp_path, first):
    def function(x):
        return FIRST_RESULTS[first](x), x + 1 if x.shape[0] % 3 == 1 else x - 1

    model = export(tmp_path, function, (randn(4, 2),), ({0: Dim.AUTO},))
    lowering.check_call(tmp_path, model, lowering.as_module(function), (randn(7, 2),), None)
    assert_fails(tmp_path, model, [randn(5, 2)], "% 3 == 1 fails")


def test_ranges_and_sizes_that_share_a_symbol(tmp_path):
    def function(x, y, z):
        return (x + y).sum() + z.view(-1, 2).sum()

    half = Dim("half", min=3, max=6)
    model = export(tmp_path, function, (ones(4), ones(4), ones(8)), ([half], [half], [2 * half]))
    assert run_optimised(model, [ones(6), ones(6), ones(12)]) == 24
    for sizes, message in [
        ((4, 1, 8), "_1.shape"),
        ((4, 4, 6), "_2.shape"),
        ((2, 2, 4), ">= 3 fails"),
        ((7, 7, 14), "<= 6 fails"),
    ]:
        assert_fails(tmp_path, model, list(map(ones, sizes)), message)


def test_the_guard_is_named_before_a_fault_that_it_explains(tmp_path):
    model = export(tmp_path, lambda x: x.view(-1, 4), (ones(8),), ([4 * Dim("rows")],))
    assert "== 4 * s" in refusal(tmp_path, model, [ones(7)])


@pytest.mark.parametrize("shapes", [None, ({0: Dim("batch")},)])
def test_nothing_is_added_if_nothing_is_assumed(tmp_path, shapes):
    model = export(tmp_path, torch.relu, (randn(4, 2),), shapes)
    assert [node.op_type for node in model.graph.node] == ["Relu"]


@pytest.mark.parametrize("first", FIRST_RESULTS)
def test_an_assertion_on_data_keeps_its_message(tmp_path, first):
    def function(x):
        torch._assert_async((x > 0).all(), "prices are positive")
        return FIRST_RESULTS[first](x), x.log()

    model = export(tmp_path, function, (ones(3, 2),))
    lowering.check_call(tmp_path, model, lowering.as_module(function), (ones(3, 2),), None)
    assert_fails(tmp_path, model, [-ones(3, 2)], "prices are positive")


def test_an_assertion_in_a_branch_whose_result_is_not_read(tmp_path):
    def checked(x):
        torch._assert_async(x.min() > 0, "prices are positive")
        return x.log()

    def function(x, flag):
        torch.cond(flag, checked, torch.neg, (x,))
        return x * 2

    model = export(tmp_path, function, (ones(3), tensor(True)))
    assert run_optimised(model, [-ones(3), tensor(False)]).tolist() == [-2, -2, -2]
    assert_fails(tmp_path, model, [-ones(3), tensor(True)], "prices are positive")


def test_a_division_by_a_size_of_zero_fails(tmp_path):
    model = export(tmp_path, lambda x, n: x * (6 // n.item()), (ones(2), tensor(2)))
    assert run_optimised(model, [ones(2), tensor(-4)]).tolist() == [-2, -2]
    assert_fails(tmp_path, model, [ones(2), tensor(0)], "floordiv has no result")


def test_shifts_and_powers_of_sizes(agrees):
    def function(x):
        n = x.shape[0]
        return [x * k for k in (1 << n, n >> 1, 2**n, (n / 4) ** 2, math.trunc(n * 0.7), n & 6)]

    agrees(function, randn(5), also=[randn(10)])


def write_to_copy(source, view):
    copy = view(source).contiguous()
    return copy.add_(1), source * 1


def write_to_source(source, view):
    copy = view(source).contiguous()
    return source.add_(1) * 1, copy * 1


def write_beyond_a_conversion(source, view):
    # Lowering knows only that `whole` may be `source`.
    whole = source.to(memory_format=torch.contiguous_format)
    return view(whole).contiguous().add_(1), source * 1


# A view, and sizes at which it is and is not contiguous. The example's are (3, 4).
VIEWS = {
    "columns": (lambda y: y[:, 1:], (1, 5), (2, 5)),
    "prefix": (lambda y: y[:, :3], (1, 6), (4, 5)),
    "one column": (lambda y: y[:, 1], (1, 5), (2, 3)),
    "transposed columns": (lambda y: y[:, 1:].t(), (1, 5), (2, 5)),
    "transposed": (lambda y: y.t(), (1, 5), (2, 5)),
}


@pytest.mark.parametrize(
    "write, name",
    [(write_to_copy, name) for name in VIEWS]
    + [(write_to_source, "columns"), (write_beyond_a_conversion, "columns")],
)
def test_a_write_that_contiguous_would_share_at_some_sizes(tmp_path, write, name):
    view, shared, copied = VIEWS[name]
    assert view(ones(shared)).is_contiguous() and not view(ones(copied)).is_contiguous()

    def function(x):
        return write(x * 2, view)

    model = export(tmp_path, function, (randn(3, 4),), ([Dim.AUTO, Dim.AUTO],))
    lowering.check_call(tmp_path, model, lowering.as_module(function), (randn(copied),), None)
    assert_fails(tmp_path, model, [randn(shared)], "a write would pass through")


def test_contiguous_is_checked_by_the_layout_of_the_base(tmp_path):
    def function(x):
        # The source is column-major, so this view is contiguous only if it has one row.
        return write_to_copy(x.t().neg(), lambda y: y.t()[:, 1:])

    model = export(tmp_path, function, (randn(3, 4),), ([Dim.AUTO, Dim.AUTO],))
    lowering.check_call(tmp_path, model, lowering.as_module(function), (randn(2, 5),), None)
    assert_fails(tmp_path, model, [randn(1, 5)], "a write would pass through")


def test_contiguous_is_not_checked_where_no_write_shows_the_difference(agrees):
    def function(x):
        return (x * 2)[:, 1:].contiguous().add_(1), x.flip(0).t().contiguous().neg_()

    agrees(function, randn(3, 4), also=[randn(1, 5)])

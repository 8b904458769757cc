"""Every operator that PyTorch tags as core is called here, or refused for a stated reason."""

from functools import partial, reduce

import pytest
import torch
from torch import tensor

REFUSED = {
    "resize_": "it exposes memory that no tensor covers",
    "sym_is_contiguous": "the graph records no strides",
    "sym_storage_offset": "the graph records no strides",
    "sym_stride.int": "the graph records no strides",
}

# test_writes.py and test_random.py call these.
CALLED_ELSEWHERE = {"atan2.out", "rand", "randn", "randperm"}

randn = partial(torch.randn, generator=torch.Generator().manual_seed(0))
X, IMAGE, VOLUME = randn(2, 3, 4), randn(2, 4, 5, 6), randn(1, 2, 4, 5, 6)
MATRIX, ROW, MASK = randn(4, 4), randn(4), randn(3, 1) > 0
POSITIVE = ROW.abs() + 0.5
# Operands that broadcast against each other, each of another dtype.
HALVES = (4 * randn(2, 1, 4)).half()
COUNTS = tensor([[3], [-2], [1]], dtype=torch.int32)
BYTES = tensor([2, 7, 1, 3], dtype=torch.uint8)
SINGLE = tensor(1.5, dtype=torch.float64)
INDEX, INDICES = tensor([2, 0]), tensor([[[2, 0, 1, 1]], [[0, 0, 2, 1]]])

UNARY = """abs acos acosh alias asin asinh atan atanh ceil clone cos cosh erf exp expm1 floor isinf
    isnan log log10 log1p log2 logical_not neg nonzero reciprocal relu round rsqrt sigmoid sign sin
    sinh sqrt tan tanh trunc any prod"""
BINARY = """add.Tensor atan2 div.Tensor eq.Tensor fmod.Tensor ge.Tensor gt.Tensor le.Tensor
    logical_and logical_or logical_xor lt.Tensor maximum minimum mul.Tensor ne.Tensor
    pow.Tensor_Tensor remainder.Tensor sub.Tensor clamp.Tensor"""
WITH_NUMBER = """add.Scalar div.Scalar eq.Scalar fill.Scalar fmod.Scalar full_like ge.Scalar
    gt.Scalar le.Scalar lt.Scalar mul.Scalar ne.Scalar pow.Tensor_Scalar remainder.Scalar
    sub.Scalar clamp"""
BITWISE = ["bitwise_and", "bitwise_or", "bitwise_xor"]
PAIRS = [(X, COUNTS), (COUNTS, BYTES), (HALVES, SINGLE), (HALVES, POSITIVE)]

# Each operator's argument lists. A dict at the end holds keywords.
POINTWISE = {
    **{name: [(X,), (COUNTS,)] for name in UNARY.split()},
    **dict.fromkeys(BINARY.split(), PAIRS),
    **{name: [(HALVES, 3), (COUNTS, 2.5), (BYTES, 2)] for name in WITH_NUMBER.split()},
    **{f"{name}.Tensor": [(COUNTS, BYTES), (MASK, BYTES)] for name in BITWISE},
    **{f"{name}.Scalar": [(COUNTS, 6), (MASK, True)] for name in BITWISE},
    "bitwise_not": [(COUNTS,), (MASK,)],
    "copy": [(X, COUNTS), (BYTES, SINGLE)],
    "div.Scalar_mode": [(x, 2, {"rounding_mode": "trunc"}) for x in (X, COUNTS)],
    "div.Tensor_mode": [(*pair, {"rounding_mode": "floor"}) for pair in PAIRS],
    "pow.Scalar": [(2, BYTES), (0.5, COUNTS)],
    "where.self": [(MASK, *pair) for pair in PAIRS],
}
# Each operator's one argument list.
OTHERS = {
    "_adaptive_avg_pool2d": (IMAGE, [2, 4]),
    "_adaptive_avg_pool3d": (VOLUME, [3, 2, 3]),
    "_cdist_forward": (X, MATRIX, 1.0, None),
    "_embedding_bag": (MATRIX, INDEX, tensor([0, 1])),
    "_fft_c2r": (X, [1, 2], 2, 7),
    "_fft_r2c": (X, [0, 2], 1, True),
    "_local_scalar_dense": (SINGLE,),
    "_log_softmax": (X, 1, False),
    "_native_batch_norm_legit": (IMAGE, ROW, POSITIVE, ROW, POSITIVE, False, 0.1, 0.01),
    "_native_batch_norm_legit.no_stats": (IMAGE, ROW, POSITIVE, True, 0.1, 0.01),
    "_native_batch_norm_legit_no_training": (IMAGE, ROW, POSITIVE, ROW, POSITIVE, 0.1, 0.01),
    "_pdist_forward": (MATRIX, 3.0),
    "_softmax": (X, 0, False),
    "_to_copy": (HALVES, {"dtype": torch.int16}),
    "adaptive_avg_pool1d": (X, [3]),
    "addmm": (ROW, MATRIX, MATRIX, {"beta": 0.5}),
    "amax": (X, [0, 2]),
    "amin": (COUNTS, [0], True),
    "any.dim": (MASK, 1),
    "any.dims": (BYTES, [0]),
    "arange.start_step": (1, 4, 0.75),
    "argmax": (X, 1),
    "argmin": (COUNTS,),
    "as_strided": (X, [3, 2], [5, 1], 2),
    "avg_pool1d": (X, [2]),
    "avg_pool2d": (IMAGE, [3, 2], [1, 2], [1, 0]),
    "avg_pool3d": (VOLUME, [2, 2, 3]),
    "bmm": (X, randn(2, 4, 2)),
    "cat": ([X, HALVES], 1),
    "col2im": (MATRIX, [3, 3], [2, 2], [1, 1], [0, 0], [1, 1]),
    "constant_pad_nd": (COUNTS, [1, 2, -1, 0], 5),
    "convolution": (IMAGE, randn(4, 2, 3, 2), ROW, [1, 2], [1, 0], [1, 1], False, [0, 0], 2),
    "cumsum": (BYTES, 0),
    "diagonal": (X, 1, 1, 2),
    "elu": (X, 0.5),
    "embedding": (MATRIX, INDICES),
    "empty.memory_format": ([2, 0],),
    "empty_strided": ([0, 3], [3, 1]),
    "expand": (COUNTS, [2, -1, 4]),
    "flip": (X, [0, -1]),
    "full": ([2], 1.5),
    "gather": (X, 1, INDICES),
    "gelu": (X,),
    "grid_sampler_2d": (IMAGE, randn(2, 3, 2, 2), 0, 1, False),
    "hardtanh": (X, -0.5, 1),
    "index.Tensor": (X, [None, INDEX, INDEX]),
    "index_put": (MATRIX, [INDEX], ROW),
    "index_select": (X, 2, INDEX),
    "leaky_relu": (X, 0.2),
    "masked_scatter": (X, MASK, IMAGE),
    "max.dim": (X, 1),
    "max_pool2d_with_indices": (IMAGE, [2, 3]),
    "max_pool3d_with_indices": (VOLUME, [2, 2, 2], [1, 2, 2], [1, 0, 1]),
    "mean": (HALVES,),
    "mean.dim": (X, [-1], True),
    "min.dim": (COUNTS, 0),
    "mm": (MATRIX, MATRIX),
    "native_dropout": (X, 0.5, False),
    "native_group_norm": (IMAGE, ROW, POSITIVE, 2, 4, 30, 2, 0.01),
    "native_layer_norm": (X, [4], ROW, POSITIVE, 0.01),
    "permute": (X, [2, 0, 1]),
    "prod.dim_int": (COUNTS, 0),
    "reflection_pad1d": (X, [1, 2]),
    "reflection_pad2d": (IMAGE, [1, 2, 0, 3]),
    "reflection_pad3d": (VOLUME, [1, 2, 0, 3, 1, 1]),
    "repeat": (MASK, [2, 1, 2]),
    "replication_pad2d": (IMAGE, [1, 2, 0, 3]),
    "replication_pad3d": (VOLUME, [1, 2, 0, 3, 1, 1]),
    "scalar_tensor": (3,),
    "scatter.src": (X, 1, INDICES, X),
    "scatter.value": (X, 1, INDICES, 2),
    "scatter_add": (X, 1, INDICES, X),
    "scatter_reduce.two": (X, 2, INDICES, X, "amax"),
    "select.int": (X, 1, -1),
    "select_scatter": (MATRIX, ROW, 1, 2),
    "slice.Tensor": (X, 2, 1, None, 2),
    "slice_scatter": (ROW, tensor([5.0, 6.0]), 0, 1, 3),
    "sort": (X, 1, True),
    "split_with_sizes": (X, [1, 3], -1),
    "squeeze.dim": (HALVES, 1),
    "squeeze.dims": (HALVES, [0, 1]),
    "sum.dim_IntList": (MASK, [0]),
    "topk": (X, 2),
    "unsqueeze": (X, -2),
    "upsample_bilinear2d.vec": (IMAGE, [7, 4], True, None),
    "upsample_nearest2d.vec": (IMAGE, None, [1.5, 2.0]),
    "var.correction": (X, [1], {"correction": 0}),
    "var.dim": (X, [0, 2]),
    "view": (X, [4, -1]),
}
SIZES = {"sym_numel": (), "sym_size.int": (1,)}
CALLS = POINTWISE | {name: [arguments] for name, arguments in OTHERS.items()}


def find(name):
    return reduce(getattr, [*name.split("."), "default"][:2], torch.ops.aten)


def call(name, *arguments):
    *positional, keywords = arguments if isinstance(arguments[-1], dict) else (*arguments, {})
    if name == "_fft_c2r":
        positional[0] = torch.fft.rfft2(positional[0].flip(0), (3, 7))
    result = find(name)(*positional, **keywords)
    if name == "_fft_r2c":
        return torch.view_as_real(result)
    # The other results of these are for the backward pass, and differ between devices.
    return result[0] if name.startswith(("_embedding_bag", "_native_batch_norm")) else result


def test_no_core_operator_is_overlooked():
    registered = torch._C._dispatch_get_all_op_names()
    names = {name.removeprefix("aten::") for name in registered if name.startswith("aten::")}
    core = {name for name in names if "backward" not in name and torch.Tag.core in find(name).tags}
    assert len(core) > 150
    assert core - CALLS.keys() - SIZES.keys() - CALLED_ELSEWHERE == REFUSED.keys() & core


@pytest.mark.parametrize("table", [POINTWISE, OTHERS], ids=["pointwise", "others"])
def test_core_operators(agrees_on_calls, table):
    agrees_on_calls(
        {
            f"{name}_{i}": (partial(call, name), *arguments)
            for name in table
            for i, arguments in enumerate(CALLS[name])
        }
    )


def test_sizes(agrees):
    agrees(lambda x: [find(name)(x, *SIZES[name]) for name in SIZES], MATRIX, also=[X[0, :1]])


def test_refused_operators_are_named(refuses):
    refuses(lambda x: x.igamma(x).nextafter(x), ROW, "aten.igamma, aten.nextafter")


def test_a_random_number_that_nothing_reads_is_dropped(agrees):
    agrees(lambda x: (torch.rand(()), -x)[1], ROW)

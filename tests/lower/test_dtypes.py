"""Each dtype is computed as eager does, by operators that ONNX allows to take it."""

import re

import onnx
import pytest
import torch
import torch.nn.functional as F
from harness import ROOT
from lowering import export, lower
from package import gconv
from torch import randint, randn, tensor


@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16])
def test_a_single_factor_or_divisor_is_not_rounded(agrees_on_calls, dtype):
    x, large = (randn(32) / 8).to(dtype), (randn(32) * 9000).to(dtype)
    scale, count = tensor(70000.0), tensor([100_000])
    agrees_on_calls(
        {
            "product": (torch.mul, x, scale),
            "by_a_count": (torch.mul, x, count),
            "in_place": (lambda a, b: a.clone().mul_(b[None]), x, scale),
            "quotient": (torch.div, large, scale),
            "over_a_count": (torch.div, large, count),
            "floor": (lambda a, b: a // (b / 8e4), large, scale),
            "trunc": (lambda a: a.div(0.1234567, rounding_mode="trunc"), x * 800),
            "alpha": (lambda a: torch.add(-a.sign() * 6e4, a.sign() * 4e4, alpha=2), x),
        }
    )


@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16])
def test_other_numbers_are_rounded_first(agrees_on_calls, dtype):
    x = tensor([0.1234567, -0.1234567, 3, 200]).to(dtype)
    agrees_on_calls(
        {
            "power": (lambda a: a.abs() ** 1.7777, x),
            "base": (lambda a: 1.0207**a, x),
            "bound": (lambda a: F.hardshrink(a, 0.1234567), x),
            "wide_elu": (lambda a: F.celu(a, 60000.0), x),
        }
    )


@pytest.mark.parametrize("dtype", [torch.int64, torch.uint8])
def test_convolutions_of_integers(agrees_on_calls, dtype):
    def ints(*shape):
        return randint(9, shape).to(dtype)

    x, bias = ints(2, 4, 7, 6), ints(6)
    agrees_on_calls(
        {
            "plain": (F.conv1d, x[0], ints(3, 7, 2)),
            "unbatched": (F.conv1d, x[0, 0], ints(3, 7, 2)),
            "grouped": (F.conv2d, x, ints(6, 2, 3, 2), bias, (2, 1), (1, 2), 1, 2),
            "same": (F.conv2d, x, ints(6, 4, 2, 3), bias, 1, "same"),
            "volume": (F.conv3d, x, ints(3, 2, 2, 3, 1)),
        }
    )


def test_transposed_convolutions_that_onnx_lacks(agrees_on_calls):
    x, weight, bias = randint(9, (2, 4, 5, 3)), randint(9, (4, 3, 3, 2)), randint(9, (6,))
    dilated = (None, 1, 3, 1, 1, 3)
    agrees_on_calls(
        {
            "integers": (F.conv_transpose2d, x, weight, bias, (3, 2), (3, 0), (2, 1), 2),
            "dilated": (F.conv_transpose2d, x.float(), weight.float(), *dilated),
        }
    )


def test_losses_of_integers_are_floats(agrees_on_calls):
    a, b, c = (randint(-5, 5, (4, 3)) for _ in range(3))
    agrees_on_calls(
        {
            "distance": (F.pairwise_distance, a, b),
            "triplet": (F.triplet_margin_loss, a, b, c),
            "cosine": (F.cosine_embedding_loss, a, b, tensor([1, -1, 1, -1])),
        }
    )


@pytest.mark.parametrize("opset", [19, 21])
@pytest.mark.parametrize("dtype", [torch.float8_e4m3fn, torch.float8_e5m2])
def test_floats_of_8_bits_are_moved_by_operators_that_take_them(dtype, opset, tmp_path):
    def moves(x):
        small = x.to(dtype)
        joined = torch.cat([small.T, torch.zeros(2, 3, dtype=dtype)])
        return joined[1:, None].expand(-1, 2, -1)[tensor([0, 4])].float()

    x = randn(3, 4)
    source = export(tmp_path, moves, [x])
    lower(source, opset)
    assert torch.equal(gconv.Session(source)(x), moves(x))


@pytest.mark.parametrize("opset", range(18, 26))
def test_the_table_allows_only_what_onnx_does(opset):
    levels = {
        "Signed": "float16 float double int32 int64",
        "Integers": "uint32 uint64",
        "Bool": "bool",
        "Standard": "bfloat16 int8 int16 uint8 uint16",
        "Anything": "float8e4m3fn float8e5m2" if opset >= 19 else "",
    }
    table = re.findall(
        r'\{"(\w+)", TypeConstraint::k(\w+)\}', (ROOT / "src/lower/dtypes.cc").read_text()
    )
    assert len(table) > 50
    for op, level in table:
        if op in ("If", "Loop", "Range") or re.fullmatch("And|Not|Or|Xor|Bitwise.*", op):
            continue  # The rules give these one kind of operand.
        schema = onnx.defs.get_schema(op, opset)
        allowed = schema.inputs[op == "Where"].types
        names = " ".join(list(levels.values())[: list(levels).index(level) + 1]).split()
        assert {f"tensor({name})" for name in names} <= allowed, op

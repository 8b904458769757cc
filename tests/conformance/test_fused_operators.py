"""Attention in all its forms, and onnxruntime's other fused operators."""

import itertools

import numpy as np
import pytest
import torch
from harness import check_session
from onnx_cases import rand
from operator_rows import assert_survives_mutation, check, ints, row, run, write_model
from package import raises
from torch.nn import functional

TOKENS = rand(2, 5, 24)
IMAGE = rand(2, 4, 5, 6)
SCALE, SHIFT, BIAS = (rand(24, seed=i) for i in range(3))
COSINES, SINES = rand(12, 8), rand(12, 8, seed=1)


def fused(op, *inputs, **attributes):
    return row(24, f"com.microsoft.{op}", *inputs, **attributes)


def standard_attention():
    for batch, queries, groups, causal in itertools.product([1, 2], [1, 3], [1, 2, 4], [0, 1]):
        query, key = rand(batch, 4, queries, 8) * 3, rand(batch, groups, 5, 8)
        operands = query, key, rand(batch, groups, 5, 6)
        masks = [None, rand(queries, 5), rand(batch, 1, queries, 5) > 0, rand(1, 4, queries, 5)]
        for mask in masks:
            yield row(24, "Attention", *operands, mask, is_causal=causal)
        counts = ints(4, 2)[:batch]
        yield row(24, "Attention", *operands, None, None, None, counts, is_causal=causal)


def bert_attention():
    weights = rand(24, 36), rand(36)
    flags = np.int32([[1, 1, 1, 0, 0], [0, 1, 1, 1, 1]])
    masks = [None, flags, 0 * flags, np.int32([5, 2]), np.int32([4, 5, 1, 2])]
    for mask, causal in itertools.product([*masks, np.int32(rand(2, 5, 5) > 0)], [0, 1]):
        yield fused("Attention", TOKENS, *weights, mask, num_heads=3, unidirectional=causal)
    yield fused(
        "Attention", TOKENS, *weights, flags, num_heads=2, mask_filter_value=-2.0, scale=0.5
    )
    yield fused("Attention", TOKENS, *weights, None, None, rand(1, 3, 5, 5), num_heads=3)
    past = rand(2, 2, 3, 4, 4)
    for tokens in (TOKENS, TOKENS[:, :1]):
        yield fused(
            "Attention", tokens, *weights, None, past, outputs=2, num_heads=3, unidirectional=1
        )


def multi_head_attention():
    operands = TOKENS, rand(2, 5, 24, seed=1), rand(2, 5, 24, seed=2), rand(72)
    past = rand(2, 3, 2, 8), rand(2, 3, 2, 8, seed=1)
    for causal, mask in itertools.product([0, 1], [None, np.int32(rand(2, 7) > -0.5)]):
        inputs = *operands, mask, rand(2, 1, 5, 7), *past
        yield fused("MultiHeadAttention", *inputs, outputs=3, num_heads=3, unidirectional=causal)
    yield fused("MultiHeadAttention", *operands, np.int32(rand(2, 5, 5) > 0), num_heads=2)


def group_query(batch, length, capacity, totals, *more, **attributes):
    operands = rand(batch, length, 64) * 3, rand(batch, length, 32), rand(batch, length, 32, seed=1)
    past = [rand(batch, 2, capacity, 16, seed=seed) for seed in (2, 3)]
    lengths = np.int32(totals) - 1, np.int32(max(totals))
    attributes |= {"num_heads": 4, "kv_num_heads": 2, "outputs": 3}
    return fused("GroupQueryAttention", *operands, *past, *lengths, *more, **attributes)


def group_query_attention():
    # A prompt, single tokens after pasts of different lengths, and a further prompt.
    for step in [
        (2, 4, 0, [4, 4]),
        (1, 4, 9, [4]),
        (2, 1, 6, [7, 3]),
        (2, 1, 9, [2, 5]),
        (1, 3, 4, [7]),
    ]:
        batch, length, _, totals = step
        yield group_query(*step)
        yield group_query(*step, local_window_size=2, softcap=0.5, scale=0.75)
        yield group_query(*step, COSINES, SINES, do_rotary=1, rotary_interleaved=1)
        yield group_query(*step, None, None, None, rand(1, 4, length, max(totals)), rand(4))
        yield group_query(*step, smooth_softmax=1)
        positions = np.arange(batch * length).reshape(batch, length)[:, ::-1] + 2
        yield group_query(*step, COSINES, SINES, positions.copy(), do_rotary=1)


def others():
    yield fused("FastGelu", TOKENS * 5)
    yield fused("QuickGelu", TOKENS * 5, alpha=1.0)
    for skip in (rand(1, 5, 24), rand(5, 24)):
        yield fused("SkipLayerNormalization", TOKENS, skip, SCALE, epsilon=0.1)
        yield fused("SkipSimplifiedLayerNormalization", TOKENS, skip, SCALE, outputs=(0, 3))
    yield row(24, "SimplifiedLayerNormalization", TOKENS, rand(5, 24), axis=1, outputs=2)
    ids, tables = np.int32([[3, 0, 6], [1, 1, 5]]), (rand(7, 24), rand(9, 24))
    inputs = ids, None, *tables, None, SCALE, SHIFT, None, np.int32([[8, 2, 2]])
    yield fused("EmbedLayerNormalization", *inputs, outputs=2)
    yield fused("FusedMatMul", TOKENS, rand(7, 24), transB=1, alpha=0.25)
    yield fused("FusedMatMul", rand(5, 2, 3, 4), rand(4, 2, 3, 6), transBatchA=1, transBatchB=1)
    yield fused("TransposeMatMul", rand(24), rand(2, 3, 24), transA=1, transB=1)
    for name, parameters in [
        ("Relu", {}),
        ("Tanh", {}),
        ("LeakyRelu", {"activation_alpha": 0.25}),
        ("HardSigmoid", {"activation_alpha": 0.5, "activation_beta": 0.25}),
        ("Selu", {"activation_alpha": 0.5, "activation_gamma": 2.0}),
    ]:
        yield fused(
            "FusedGemm", TOKENS[0], rand(3, 24), rand(3), transB=1, activation=name, **parameters
        )
    convolution = IMAGE, rand(6, 2, 3, 3), rand(6)
    yield fused("FusedConv", *convolution, rand(2, 6, 3, 4), group=2, activation="Relu")
    for name, parameters in [
        ("Clip", [-0.5, 1.0]),
        ("LeakyRelu", [0.25]),
        ("HardSigmoid", [0.5, 0.25]),
    ]:
        yield fused(
            "FusedConv", *convolution, group=2, activation=name, activation_params=parameters
        )
    yield fused("RotaryEmbedding", rand(2, 3, 5, 16), ints(4), COSINES, SINES)


FAMILIES = [standard_attention, bert_attention, multi_head_attention, group_query_attention, others]


@pytest.mark.parametrize("constant", [True, False])
@pytest.mark.parametrize("family", FAMILIES)
def test_beside_onnxruntime(family, constant, tmp_path):
    check(list(family()), tmp_path, constant)


@pytest.mark.full
@pytest.mark.parametrize("family", FAMILIES)
def test_on_cuda(family, tmp_path):
    inputs = write_model(tmp_path / "model.onnx", list(family())[::3], constant=False)
    check_session(tmp_path / "model.onnx", [inputs], tmp_path, "cuda")


@pytest.mark.full
@pytest.mark.parametrize("family", FAMILIES)
def test_malformed(family, tmp_path):
    for case in list(family())[:: 1 if family is others else 7]:
        assert_survives_mutation(case, tmp_path)


def test_those_that_onnxruntime_runs_only_on_a_gpu(tmp_path):
    tokens, image, bias = map(torch.tensor, (TOKENS, IMAGE, BIAS))
    left, right = (tokens + bias).chunk(2, -1)
    scale, shift, skip, offset = rand(6), rand(6, seed=1), rand(2, 6), rand(6, seed=2)
    total = image + torch.tensor(skip[:, None, None] + offset)
    weight, packed = rand(3, 2, 2, 6), rand(2, 5, 3, 3, 8)

    def group_norm(x):
        normal = functional.group_norm(x.movedim(3, 1), 2, torch.tensor(scale), torch.tensor(shift))
        return normal.movedim(1, 3)

    heads = torch.tensor(packed).permute(3, 0, 2, 1, 4)
    attended = functional.scaled_dot_product_attention(*heads).transpose(1, 2).flatten(2)
    convolved = functional.conv2d(image.movedim(3, 1), torch.tensor(weight).movedim(3, 1))
    query, pair = packed[..., 0, :].reshape(2, 5, 24), packed[..., 1:, :].copy()
    planes = np.moveaxis(IMAGE, 3, 1).copy()
    cases = [
        (fused("BiasAdd", TOKENS, BIAS, TOKENS * 2), [tokens * 3 + bias]),
        (fused("BiasSplitGelu", TOKENS, BIAS), [left * functional.gelu(right)]),
        (
            fused("GemmFastGelu", TOKENS, rand(24, 24), BIAS),
            [functional.gelu(tokens @ torch.tensor(rand(24, 24)) + bias, approximate="tanh")],
        ),
        (
            fused("GroupNorm", IMAGE, scale, shift, groups=2, activation=1),
            [functional.silu(group_norm(image))],
        ),
        (
            fused("GroupNorm", planes, scale, shift, groups=2, activation=0, channels_last=0),
            [group_norm(image).movedim(3, 1)],
        ),
        (
            fused(
                "SkipGroupNorm",
                IMAGE,
                scale,
                shift,
                skip,
                offset,
                groups=2,
                activation=0,
                outputs=2,
            ),
            [group_norm(total), total],
        ),
        (fused("NhwcConv", IMAGE, weight), [convolved.movedim(1, 3)]),
        (fused("MultiHeadAttention", packed, num_heads=3), [attended]),
        (fused("MultiHeadAttention", query, pair, num_heads=3), [attended]),
    ]
    expected = [result.numpy() for _, results in cases for result in results]
    check([case for case, _ in cases], tmp_path, expected=expected)


def test_group_query_attention_with_norms_and_no_causal_mask(tmp_path):
    scales = rand(16), rand(16, seed=1)
    case = group_query(1, 4, 0, [4], *[None] * 7, *scales, causal=0, qk_norm_epsilon=0.25)
    query, key, value = (
        torch.tensor(x).unflatten(2, (-1, 16)).transpose(1, 2) for x in case.inputs[:3]
    )
    query = functional.rms_norm(query, [16], torch.tensor(scales[0]), 0.25)
    key = functional.rms_norm(key, [16], torch.tensor(scales[1]), 0.25)
    result = functional.scaled_dot_product_attention(query, key, value, enable_gqa=True)
    check(
        [case],
        tmp_path,
        expected=[x.numpy() for x in (result.transpose(1, 2).flatten(2), key, value)],
    )


def test_attention_in_double_precision(tmp_path):
    operands = [np.float64(rand(2, heads, 3, 4, seed=i)) for i, heads in enumerate([4, 2, 2])]
    mask = np.tri(3, k=-1, dtype=bool)
    tensors = map(torch.tensor, (*operands, mask))
    expected = functional.scaled_dot_product_attention(*tensors, enable_gqa=True)
    (actual,) = run(row(23, "Attention", *operands, mask), tmp_path)
    np.testing.assert_allclose(actual, expected, atol=1e-14)


@pytest.mark.parametrize(
    ("case", "code", "message"),
    [
        (row(23, "Attention", TOKENS, TOKENS, TOKENS), 2, "does not divide into 0 parts"),
        (row(23, "Attention", IMAGE, IMAGE[:, :3], IMAGE[:, :3]), 2, "do not fit"),
        (row(23, "Attention", IMAGE, IMAGE, IMAGE, rand(3, 1, 1, 5, 5)), 2, "is no mask"),
        (fused("RotaryEmbedding", rand(1, 5, 16), ints(8), COSINES, SINES), 2, "index 12 is out"),
        (fused("Attention", TOKENS, rand(24, 9), num_heads=1, do_rotary=1), 4, "do_rotary"),
        (
            fused("Attention", TOKENS, rand(24, 9), num_heads=1, qkv_hidden_sizes=[9]),
            2,
            "cannot take",
        ),
        (fused("FusedGemm", rand(2, 2), rand(2, 2), activation="Sine"), 4, 'activation "Sine"'),
        (group_query(2, 1, 6, [7, 0]), 2, "index -1 is out of range"),
        (group_query(1, 1, 6, [7], k_quant_type="PER_TENSOR"), 4, "quantised cache"),
    ],
    ids=lambda value: str(value) if isinstance(value, tuple) else "",
)
def test_errors(case, code, message, tmp_path):
    with raises(code, message):
        run(case, tmp_path)

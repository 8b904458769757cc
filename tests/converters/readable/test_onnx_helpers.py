"""The helpers for ONNX's operators, where the corpus does not reach."""

import ml_dtypes
import numpy as np
import pytest
import torch
from generated_code import (
    assert_agrees_with_onnxruntime,
    assert_examine_foresees,
    load,
    round_trip,
    save,
)
from harness import assert_close, convert, gconv
from onnx_cases import parse, rand
from onnx_variants import DIFFERENTIABLE, OTHERS, X, variant

pytestmark = pytest.mark.usefixtures("light_python")


def graph_name(model):
    return model.graph.name


def generate(model, folder):
    return convert(save(model, folder), folder / "model.py")


@pytest.mark.filterwarnings("ignore:invalid value encountered in cast")
@pytest.mark.parametrize("model", DIFFERENTIABLE + OTHERS, ids=graph_name)
def test_variant(model, tmp_path):
    code = generate(model, tmp_path)
    assert_agrees_with_onnxruntime(tmp_path / "source.onnx", code, {"x": X})
    gconv("examine", tmp_path / "source.onnx", "--for", "python")


@pytest.mark.parametrize("model", DIFFERENTIABLE, ids=graph_name)
def test_gradients_match_finite_differences(model, tmp_path):
    module = load(generate(model, tmp_path)).double()
    weights = dict(module.named_parameters())

    def run(x, *values):
        return torch.func.functional_call(module, dict(zip(weights, values, strict=True)), x)

    x = torch.tensor(X, dtype=torch.float64, requires_grad=True)
    torch.autograd.gradcheck(run, (x, *weights.values()), fast_mode=True)


@pytest.mark.parametrize(
    ("call", "dtype", "mean", "deviation"),
    [
        ("RandomNormal<shape = [200, 200], mean = 3.0, scale = 2.0>()", torch.float32, 3, 2),
        ("RandomNormalLike<dtype = 11, seed = 1.5>(x)", torch.float64, 0, 1),
        ("RandomUniform<shape = [200, 200], low = -5.0, dtype = 10>()", torch.float16, -2, 3**0.5),
        ("RandomUniformLike(x)", torch.float32, 0.5, 12**-0.5),
        ("Bernoulli<dtype = 6>(x)", torch.int32, 0.2, 0.4),
        ("Multinomial<sample_size = 200>(logits)", torch.int32, 0.8, 0.4),
        ("Dropout<seed = 7>(x, ratio, training)", torch.float32, 0.2, 0.4),
    ],
)
def test_distribution(call, dtype, mean, deviation, tmp_path):
    logits = np.log(np.float32([[1, 4]] * 200))
    model = variant(22, f"y = {call}", logits=logits, ratio=np.float32(0.8), training=True)
    module = load(generate(model, tmp_path))
    torch.manual_seed(0)
    first, second = (module(torch.full((200, 200), 0.2)) for _ in range(2))
    assert (first.dtype, first.shape) == (dtype, (200, 200))
    assert not first.equal(second)
    assert first.double().mean().item() == pytest.approx(mean, abs=0.03 * deviation)
    assert first.double().std().item() == pytest.approx(deviation, rel=0.03)


def test_a_seed_gives_each_load_the_same_numbers(tmp_path):
    code = generate(variant(22, "y = RandomNormalLike<seed = 3.0>(x)"), tmp_path)
    assert load(code)(torch.empty(9)).equal(load(code)(torch.empty(9)))


def test_weights_of_4_bit_floats(tmp_path):
    weight = np.arange(16, dtype=np.uint8).view(ml_dtypes.float4_e2m1fn)
    model = variant(23, "y = DequantizeLinear(w, scale)", w=weight, scale=np.float32(2))
    assert_close(load(generate(model, tmp_path))(None).detach(), 2 * weight.astype(np.float32))


def test_literals_follow_the_inputs_to_their_device(tmp_path):
    model = variant(18, "k = Constant<value = float[6] {1, 2, 3, 4, 5, 6}>() y = Mul(k, x)")
    assert load(generate(model, tmp_path))(torch.empty(X.shape, device="meta")).is_meta


@pytest.mark.parametrize(
    ("opset", "statements", "reason"),
    [
        (18, "y = local.Op(x)", "local.Op at opset 1"),
        (99, "y = Relu(x)", "onnx.Relu at opset 99"),
        (18, "y = Relu<leak = 1>(x)", "leak"),
        (18, "y = Softmax<opset = 11>(x)", "opset_"),
        (18, "y = Unsqueeze<axes = [0]>(x)", "as an attribute"),
        (9, "y = Clip(x, x)", "more than one input"),
        (20, 'y = Gelu<approximate = "sigmoid">(x)', "sigmoid"),
    ],
)
def test_a_helper_raises_for_what_it_lacks(opset, statements, reason, tmp_path):
    model = parse(f"g (float[2] x) => (float[] y) {{ {statements} }}", opset=opset)
    code = round_trip(save(model, tmp_path), tmp_path)
    with pytest.raises(NotImplementedError, match=reason):
        load(code)(torch.ones(2))


@pytest.mark.parametrize(
    "model",
    [
        variant(6, "y = Add<broadcast = 1>(x, x)"),
        variant(18, 'y = Pad<mode = "symmetric">(x, pads)', pads=[1] * 8),
        variant(18, "y = MaxPool<kernel_shape = [2, 2], spacing = 2>(x)"),
        variant(18, 'y = LpPool<kernel_shape = [2, 2], auto_pad = "VALID", ceil_mode = 1>(x)'),
        variant(18, "y = AveragePool<kernel_shape = [1, 1, 1, 1]>(w)", w=rand(1, 1, 2, 2, 2, 2)),
        variant(18, "y = Conv(w, w)", w=rand(1, 1, 2, 2, 2, 2)),
        variant(20, 'y = GridSample<mode = "cubic">(w, w)', w=rand(1, 2, 2, 2, 3)),
        variant(18, 'y = Resize<mode = "linear">(w, , , s)', w=np.uint8([1, 2]), s=[5]),
        variant(9, "y, a, b, c, d = BatchNormalization(x, w, w, w, w)", w=rand(4)),
        variant(21, "y = QuantizeLinear(x, s, z)", s=np.float32(1), z=ml_dtypes.int4(0)),
        variant(21, "y = QuantizeLinear<output_dtype = 22>(x, s)", s=np.float32(1)),
        variant(18, "y = Identity(w)", w=np.complex64([1j])),
        variant(18, 'y = Constant<value_string = "text">()'),
        variant(18, "y = Relu(x, x)"),
        variant(18, "y = com.microsoft.Attention<num_heads = 1, do_rotary = 1>(x, x)"),
    ],
    ids=graph_name,
)
def test_examine_foresees_a_refusal(model, tmp_path):
    with pytest.raises(NotImplementedError) as refusal:
        load(generate(model, tmp_path))(torch.tensor(X))
    assert_examine_foresees(tmp_path / "source.onnx", refusal.value)

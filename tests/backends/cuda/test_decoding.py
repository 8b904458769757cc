"""What a token costs on the stand-in, and what attention reads. Each is in a new process."""

import json

import numpy as np
import onnx
import pytest
import torch
from harness import gconv as command
from harness import on_device
from package import gconv, run_python

STEADY = """
import sys, foreign_gpu as gpu, gconv, numpy as np

def cost_of(step):
    for _ in range(4):
        step()
    with gpu.counted() as work:
        step()
    assert work["graph_launches"] == 1, work
    for name in "plain_calls", "allocations", "instantiations":
        assert work[name] == 0, work
    return work["bytes_uploaded"], work["bytes_downloaded"], work["bytes_copied"]
"""


@pytest.fixture(autouse=True)
def stand_in(monkeypatch):
    for name, value in on_device("cuda").items():
        monkeypatch.setenv(name, value)


@pytest.mark.parametrize("dtype", ["float32", "bfloat16"])
def test_a_steady_token_is_one_launch_and_its_copies_do_not_grow(dtype, tmp_path):
    code = """
import torch, transformers, gconv.transformers
torch.manual_seed(0)
sizes = dict(hidden_size=64, intermediate_size=96, num_attention_heads=4, num_key_value_heads=2)
sizes |= dict(vocab_size=600, num_hidden_layers=1, initializer_range=0.3)
exact = transformers.LlamaForCausalLM(transformers.LlamaConfig(**sizes))
exact.eval().requires_grad_(False).to(getattr(torch, sys.argv[2]))
gconv.transformers.save(exact, sys.argv[1])
loaded, costs = gconv.transformers.load(sys.argv[1], device="cuda"), []
for length in 20, 300:
    ids = torch.randint(600, (1, length + 5))
    cache = loaded(ids[:, :length], logits_to_keep=1).past_key_values
    tokens, logits = iter(ids.T[length:]), []
    step = lambda: logits.append(loaded(next(tokens)[None], past_key_values=cache).logits)
    costs.append(cost_of(step))
    actual, expected = torch.cat(logits, 1).float(), exact(ids).logits[:, length:].float()
    tolerance = max(8 * torch.finfo(exact.dtype).eps, 1e-4)
    assert (actual - expected).norm() < tolerance * expected.norm()
assert costs[0][:2] == costs[1][:2] and gpu.counters()["captures"] == 0, costs
assert all(max(cost) < 2 * logits[0].nbytes for cost in costs), costs
"""
    run_python("-c", STEADY + code, tmp_path / "model.gmod", dtype)


WIDTH, WORDS, LAYERS = 512, 2048, 2


def write_4_bit_decoder(path):
    """Return the bytes of its weights, and what it carries."""
    rng, weights = np.random.default_rng(0), {}

    def project(output, x, columns):
        weights[f"{output}_levels"] = rng.integers(
            256, size=(columns, WIDTH // 32, 16), dtype=np.uint8
        )
        weights[f"{output}_scales"] = rng.uniform(0.005, 0.015, columns * WIDTH // 32).astype("f")
        attributes = f"K={WIDTH}, N={columns}, bits=4, block_size=32"
        operands = f"{x}, {output}_levels, {output}_scales"
        return f"{output} = com.microsoft.MatMulNBits<{attributes}>({operands})"

    lines = ["x0 = Identity(embedded)"]
    for i in range(LAYERS):
        lines += [
            project(f"{x}{i}", f"x{i}", n) for x, n in zip("qkv", (WIDTH, 128, 128), strict=True)
        ]
        lines.append(
            f"a{i}, present_k{i}, present_v{i} = "
            "Attention<q_num_heads=8, kv_num_heads=2, is_causal=1>"
            f'(q{i}, k{i}, v{i}, "", past_k{i}, past_v{i})'
        )
        lines += [project(f"o{i}", f"a{i}", WIDTH), f"x{i + 1} = Add(x{i}, o{i})"]
    lines.append(project("logits", f"x{LAYERS}", WORDS))
    caches = [f"{x}{i}" for i in range(LAYERS) for x in "kv"]
    inputs = "".join(f", float[1,2,past,64] past_{name}" for name in caches)
    outputs = "".join(f", float[1,2,total,64] present_{name}" for name in caches)
    model = onnx.parser.parse_model(
        '<ir_version: 10, opset_import: ["": 23, "com.microsoft": 1]>'
        f"g (float[1,n,{WIDTH}] embedded{inputs}) => (float[1,n,{WORDS}] logits{outputs})"
        f"{{ {' '.join(lines)} }}"
    )
    model.graph.initializer.extend(onnx.numpy_helper.from_array(x, k) for k, x in weights.items())
    onnx.save(model, path)
    return sum(x.nbytes for x in weights.values()), {f"present_{x}": f"past_{x}" for x in caches}


def test_a_4_bit_decoder_matches_the_cpu_and_stays_packed(tmp_path):
    weight_bytes, carry = write_4_bit_decoder(tmp_path / "model.onnx")
    code = """
import json
carry = json.loads(sys.argv[2])
sessions = [gconv.Session(sys.argv[1], device=x, carry=carry) for x in ("cuda", "cpu")]
rng = np.random.default_rng(1)

def say(count=1):
    x = rng.standard_normal((1, count, 512), np.float32)
    actual, expected = (session(x) for session in sessions)
    np.testing.assert_allclose(actual, expected, atol=1e-4 * np.abs(expected).max())

say(3)
cost_of(say)
print(gpu.counters()["bytes_in_use"])
say(12)
assert gpu.counters()["blas_calls"] > 0
"""
    used = int(run_python("-c", STEADY + code, tmp_path / "model.onnx", json.dumps(carry)))
    cache_bytes = len(carry) * 2 * 256 * 64 * 4
    assert weight_bytes + cache_bytes <= used <= 1.2 * (weight_bytes + cache_bytes)


class Attend(torch.nn.Module):
    def forward(self, q, k, v):
        return torch.nn.functional.scaled_dot_product_attention(
            q, k, v, is_causal=True, enable_gqa=True
        )


@pytest.mark.parametrize(("dtype", "name"), [(torch.bfloat16, "bf16"), (torch.float16, "f16")])
def test_causal_grouped_attention_is_one_step_in_half_precision(dtype, name, tmp_path):
    inputs = [torch.randn(1, heads, 130, 32).to(dtype) for heads in (4, 2, 2)]
    path = tmp_path / "model.gmod"
    gconv.save(Attend(), path, inputs)
    listing = command("run", path, "--device", "cuda", "--print-ir=schedule").stderr
    assert listing.count("\nstep ") == 1 and listing.count(f" as {name}[1, 2, 130, 32]") == 2, (
        listing
    )
    assert "f32" not in listing and "130, 130" not in listing, listing

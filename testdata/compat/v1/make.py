"""Write the frozen archives of format version 1, and what is expected of them, beside this script.

It records how they were made. The files are never made again: a later gconv must read these very
bytes. Expected outputs are eager PyTorch's and onnxruntime's, and expected tensors are those that
went in. It runs with build/python and tests/support on PYTHONPATH.
"""

import functools
import hashlib
import json
import tempfile
from pathlib import Path
from typing import Any

import compilers
import harness
import numpy as np
import onnx
import torch
from onnx_cases import parse, rand
from safetensors.numpy import save_file
from torch import Tensor, nn
from torch._dynamo.backends.common import aot_autograd

import gconv
from gconv import _ir as ir
from gconv import _native
from gconv._storage import tensor_codec

FOLDER = Path(__file__).parent
EXPECTED: dict[str, dict[str, Any]] = {}


def digest(tensor: Tensor) -> str:
    elements = tensor.detach().contiguous().view(-1).view(torch.uint8)
    return hashlib.sha256(elements.numpy().tobytes()).hexdigest()


def expect(name: str, digests: dict[str, str], call: str | None = None) -> None:
    """`call` is the stem of the files that hold the inputs and the outputs."""
    path = FOLDER / f"{name}.gmod"
    EXPECTED[name] = {
        "file_sha256": hashlib.sha256(path.read_bytes()).hexdigest(),
        "content_id": gconv.verify(path)["content_id"],
        "tensors": digests,
        "call": call,
        "inspect": gconv.inspect(path),
    }


def save_call(stem: str, inputs: dict[str, Any], outputs: dict[str, Any]) -> None:
    for part, tensors in (("inputs", inputs), ("outputs", outputs)):
        arrays = {name: np.asarray(tensor) for name, tensor in tensors.items()}
        save_file(arrays, FOLDER / f"{stem}.{part}.safetensors")


def from_onnx(stem: str, model: onnx.ModelProto, inputs: dict[str, Any], *command: str) -> None:
    with tempfile.TemporaryDirectory() as folder:
        source = Path(folder) / "model.onnx"
        onnx.save(model, source)
        save_call(stem, inputs, harness.run_onnxruntime(source, inputs))
        harness.gconv(command[0], source, FOLDER / f"{stem}.gmod", *command[1:])
    weights = model.graph.initializer
    expect(stem, {x.name: hashlib.sha256(x.raw_data).hexdigest() for x in weights}, stem)


def onnx_graph() -> None:
    """Symbolic sizes, a local function, nested regions, a literal tensor and metadata."""
    text = """
    g (float[batch, 4] x, int64 steps) => (float[batch, 3] y, float[batch, 3] z) {
        h = Gemm<alpha = 0.5, transB = 1>(x, "fc.weight", "fc.bias")
        y = local.Leaky<slope = 0.25>(h)
        yes = Constant<value = bool {1}>()
        z = Loop(steps, yes, y) <body = step (int64 i, bool go, float[batch, 3] a)
                                        => (bool again, float[batch, 3] b) {
            again = Identity(go)
            b = If(go) <then_branch = t () => (float[batch, 3] p) { p = Add(a, "fc.bias") },
                        else_branch = e () => (float[batch, 3] q) { q = Neg(a) }>
        }>
    }
    <domain: "local", opset_import: ["" : 18]>
    Leaky <slope> (a) => (b) { b = LeakyRelu<alpha: float = @slope>(a) }
    """
    model = parse(text, {"fc.weight": rand(3, 4), "fc.bias": rand(3)})
    model.doc_string = "A frozen model."
    onnx.helper.set_model_props(model, {"licence": "none", "größe": "klein"})
    from_onnx("onnx_graph", model, {"x": rand(2, 4), "steps": np.array(3)}, "convert")


def kernels() -> None:
    text = "g (float[4] x) => (float[4] y) { h = Mul(x, scale) y = Relu(h) }"
    model = parse(text, {"scale": rand(4)})
    from_onnx("kernels", model, {"x": rand(4, seed=1)}, "compile", "--arch", "sm_90", "--compress")


class Net(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.fc, self.out = nn.Linear(4, 4), nn.Linear(4, 4)
        self.out.weight = self.fc.weight
        self.table = nn.Buffer(torch.randn(3, 4))
        self.row = nn.Buffer(self.table[1], persistent=False)
        self.sizes = {"depth": 2, "shape": (4, None), "dtype": torch.float16}

    def forward(self, x: Tensor, *, scale: Tensor) -> dict[str, Tensor]:
        hidden = self.fc(x) * scale + self.row
        with torch.no_grad(), torch.autocast("cpu", enabled=False):
            hidden = hidden.tanh()
        chosen = torch.cond(hidden.sum() > 0, self.out, torch.neg, (hidden,))
        return {"logits": chosen, "total": hidden.sum(0)}


def pytorch_graph() -> None:
    """A signature, regions, ties, views, a chain of wrappers and an example with its outputs."""
    model, x, scale = Net().eval(), torch.randn(5, 4), torch.rand(4)
    backend = aot_autograd(fw_compiler=functools.partial(compilers.tagged, tag="frozen"))
    compiled = torch.compile(model, backend=backend, fullgraph=True)
    path = FOLDER / "pytorch_graph.gmod"
    with torch.no_grad():
        outputs = model(x, scale=scale)
    example: dict[str, Any] = {"example_kwargs": {"scale": scale}, "example_outputs": outputs}
    gconv.save(compiled, path, (x,), **example, metadata={"step": "7"})
    save_call("pytorch_graph", {"x": x, "scale": scale}, outputs)
    state = {**model.state_dict(), "row": model.row}
    expect("pytorch_graph", {name: digest(x) for name, x in state.items()}, "pytorch_graph")


def every_dtype() -> None:
    state = ir.State()
    digests: dict[str, str] = {}
    for dtype in filter(None, ir.DType):
        if dtype.name.startswith("packed"):
            data = torch.randint(256, (1 if dtype.name.endswith("2") else 2,), dtype=torch.uint8)
        elif dtype == ir.DType.string:
            data = torch.tensor([2, 0, 0, 0, 0, 0, 0, 0, *b"ok"] * 4, dtype=torch.uint8)
        else:
            size, values = 4 * tensor_codec.decode_dtype(dtype).itemsize, 256
            data = torch.randint(2 if dtype.name == "bool" else values, (size,), dtype=torch.uint8)
        storage, tensor = ir.StorageId(len(digests)), ir.TensorId(len(digests))
        state.storages.append(_native.Storage(data))
        state.tensors.append(ir.Tensor(dtype, [2, 2], [2, 1], 0, storage, False, None))
        state.entries.append(ir.Entry(dtype.name, tensor, ir.EntryKind.BUFFER))
        digests[dtype.name] = digest(data)
    _native.write_archive(ir.Module(state=state), FOLDER / "every_dtype.gmod", False)
    expect("every_dtype", digests)


def save_state(name: str, tensors: dict[str, Tensor], base: str | None = None) -> None:
    module = nn.Module()
    for key, tensor in tensors.items():
        module.register_buffer(key, tensor)
    module.compile(mode="max-autotune")
    gconv.save(module, FOLDER / f"{name}.gmod", compress=True, base=base and FOLDER / base)
    expect(name, {key: digest(tensor) for key, tensor in tensors.items()})


def compressed_and_bases() -> None:
    """State with no graph, in each of the codec's widths, transforms and methods."""
    tensors = {
        "rotated_twice": (0.02 * torch.randn(32_771)).bfloat16(),
        "rotated_once": torch.randn(300),
        "doubles": torch.randn(200, dtype=torch.float64),
        "two_chunks": torch.arange(2**18 + 500, dtype=torch.int32) // 1000,
        "flags": torch.rand(1000) < 0.1,
        "noise": torch.randint(256, (100,), dtype=torch.uint8),
        "empty": torch.ones(0, 3),
    }
    tensors["duplicate"] = tensors["rotated_once"].clone()
    save_state("compressed", tensors)

    tensors["two_chunks"][-7] -= 3
    tensors["rotated_once"] *= 1.0001
    tensors["rotated_twice"][::50] *= 0.99
    tensors["renamed"] = tensors.pop("doubles")
    tensors["added"] = torch.randn(100)
    save_state("delta", tensors, "compressed.gmod")

    tensors["rotated_once"] *= 0.9999
    tensors["renamed"] += 1e-12
    tensors["flags"][::100] = True
    save_state("second_delta", tensors, "delta.gmod")


if __name__ == "__main__":
    torch.manual_seed(0)
    for make in (onnx_graph, kernels, pytorch_graph, every_dtype, compressed_and_bases):
        make()
    (FOLDER / "expected.json").write_text(json.dumps(EXPECTED, indent=1) + "\n")

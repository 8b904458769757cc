"""Write a frozen file for each feature that came after the first release, beside this script.

It records how they were made, and they are never made again. Expected values are eager PyTorch's.
It runs with build/python on PYTHONPATH.
"""

import shutil
from pathlib import Path
from typing import Any

import numpy as np
import torch
import transformers
from safetensors.torch import save_file
from torch import Tensor, nn
from torch.utils.checkpoint import checkpoint

import gconv
import gconv.transformers

FOLDER = Path(__file__).parent


class Coder(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.encoder, self.decoder = nn.Linear(4, 2), nn.Linear(2, 4)

    def encode(self, x: Tensor, squash: bool = False) -> Tensor:
        code: Tensor = self.encoder(x)
        return code.tanh() if squash else code

    def forward(self, x: Tensor) -> Tensor:
        result: Tensor = self.decoder(self.encode(x))
        return result


class Block(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.layers = nn.Sequential(nn.Linear(4, 4), nn.BatchNorm1d(4))

    def forward(self, x: Tensor, gain: float) -> Tensor:
        result: Tensor = self.layers(x) * (gain if self.training else 1) / x.shape[0]
        return result


class Tree(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.block, self.head = Block(), nn.Linear(4, 2)

    def forward(self, x: Tensor) -> Tensor:
        result: Tensor = self.head(self.block(x, gain=2.0))
        return result


class Reversed(torch.autograd.Function):
    @staticmethod
    def forward(context: Any, x: Tensor) -> Tensor:
        return x.sin()

    @staticmethod
    def backward(context: Any, gradient: Tensor) -> Tensor:
        return -gradient


class Adversary(nn.Module):
    """It has a backward, a checkpoint, a number operand, and a constant that its dtype chooses."""

    def __init__(self) -> None:
        super().__init__()
        self.first, self.last, self.gain = nn.Linear(4, 4), nn.Linear(4, 2), 3.0

    def forward(self, x: Tensor) -> Tensor:
        hidden = Reversed.apply(self.first(x))  # type: ignore[no-untyped-call]
        result: Tensor = checkpoint(self.last, hidden * self.gain, use_reentrant=False)
        result = result + torch.finfo(result.dtype).eps
        return result.neg() if x.shape[0] == 1 else result


def write_gradients() -> None:
    torch.manual_seed(0)
    model, x = Adversary(), torch.randn(3, 4)
    gconv.save(model, FOLDER / "gradients.gmod", (x,))
    gconv.convert(FOLDER / "gradients.gmod", FOLDER / "gradients.py")
    (FOLDER / "gradients.py").rename(FOLDER / "gradients.txt")
    (gradient,) = torch.autograd.grad(model(x).sum(), model.first.weight)
    with torch.no_grad():
        expected = {"x": x, "result": model(x), "one": model(x[:1]), "gradient": gradient}
        model.gain = 0.5
        expected |= {"changed": model(x), "bf16": model.bfloat16()(x.bfloat16())}
    save_file(expected, FOLDER / "gradients.expected")


def write_precompiled() -> None:
    """It ran with ATEN_CPU_CAPABILITY=avx2. The results are those of module-tree.expected."""
    model = gconv.load(FOLDER / "module-tree.gmod", backend="inductor")
    gconv.save(model, FOLDER / "precompiled.gmod", precompile=True, compress=True)


def write_module_tree() -> None:
    torch.manual_seed(0)
    model, x = Tree().eval(), torch.randn(3, 4)
    for parameter in model.parameters():
        nn.init.normal_(parameter)
    gconv.save(model, FOLDER / "module-tree.gmod", (x,))
    gconv.convert(FOLDER / "module-tree.gmod", FOLDER / "module-tree.py")
    (FOLDER / "module-tree.py").rename(FOLDER / "module-tree.txt")
    with torch.no_grad():
        expected = {"x": x, "eval": model(x), "block": model.block(x, 2.0)}
        save_file(expected | {"train": model.train()(x)}, FOLDER / "module-tree.expected")


def write_methods_files_and_checkpoint() -> None:
    torch.manual_seed(0)
    model, x = Coder(), torch.randn(3, 4)
    examples = [gconv.Example((x,)), gconv.Example((x, True))]
    gconv.save(model, FOLDER / "methods.gmod", (x,), methods={"encode": examples})
    gconv.convert(FOLDER / "methods.gmod", FOLDER / "methods.py", allow_loss=True)
    (FOLDER / "methods.py").rename(FOLDER / "methods.txt")  # Linters leave that alone.
    gconv.save(model, FOLDER / "files.gmod", files={"a/labels.txt": b"cat\n", "empty": b""})
    expected = {
        "x": x,
        "forward": model(x),
        "code": model.encode(x),
        "squashed": model.encode(x, True),
    }

    optimizer, generator = torch.optim.Adam(model.parameters()), torch.Generator().manual_seed(1)

    def step() -> None:
        optimizer.zero_grad()
        model(torch.randn(3, 4, generator=generator)).sum().backward()
        optimizer.step()

    step()
    data = np.array([[1, 2]], ">i2"), np.arange(3.0), np.float16(0.5), -(2**70)
    tree = {"model": model, "optimizer": optimizer, "generator": generator, "data": data}
    gconv.save(tree, FOLDER / "checkpoint.gmod", compress=True)
    step()
    expected["after a further step"] = model(x)
    save_file(
        {name: each.detach() for name, each in expected.items()}, FOLDER / "expected.safetensors"
    )


def write_classes() -> None:
    """The readable form 2, of a PyTorch model and of its export."""
    torch.manual_seed(0)
    model, x = nn.Sequential(Coder(), Coder(), nn.LayerNorm(4), Tree()), torch.randn(3, 4)
    with torch.no_grad():
        for tensor in model.state_dict().values():
            if tensor.is_floating_point():
                tensor.add_(torch.rand_like(tensor) / 2)
    gconv.save(model.eval(), FOLDER / "classes.gmod", (x,))
    gconv.convert(FOLDER / "classes.gmod", FOLDER / "onnx-classes.onnx")
    for source in FOLDER / "classes.gmod", FOLDER / "onnx-classes.onnx":
        gconv.convert(source, source.with_suffix(".py"))
        source.with_suffix(".py").rename(source.with_suffix(".txt"))
    save_file({"x": x, "y": model(x).detach()}, FOLDER / "classes.expected")


def write_history() -> None:
    """A sparse step, whose base was rewritten to stand alone."""
    folder, weights = FOLDER / "history", torch.arange(5000, dtype=torch.int32) * 48271 % 65521
    folder.mkdir()
    for step in range(3):
        weights[step::700] += 1
        base = folder / f"{step - 1}.gmod" if step else None
        gconv.save({"w": weights}, folder / f"{step}.gmod", base=base)
    gconv.prune(folder, 2)
    shutil.rmtree(folder / ".gconv-bases")


def write_transformers() -> None:
    torch.manual_seed(0)
    sizes = {"hidden_size": 16, "intermediate_size": 16, "num_attention_heads": 2}
    config = transformers.LlamaConfig(
        vocab_size=32, num_hidden_layers=1, initializer_range=0.5, eos_token_id=None, **sizes
    )
    model, prompt = transformers.LlamaForCausalLM(config).eval(), torch.tensor([[3, 9, 4]])
    gconv.transformers.save(model, FOLDER / "transformers.gmod", compress=True)
    tokens = model.generate(prompt, max_new_tokens=12, do_sample=False)
    save_file({"prompt": prompt, "tokens": tokens}, FOLDER / "transformers.expected")


if __name__ == "__main__":
    write_methods_files_and_checkpoint()
    write_module_tree()
    write_gradients()
    write_precompiled()
    write_transformers()
    write_classes()
    write_history()

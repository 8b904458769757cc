"""Write a frozen file for each feature that came after the first release, beside this script.

It records how they were made, and they are never made again. Expected values are eager PyTorch's.
It runs with build/python on PYTHONPATH.
"""

from pathlib import Path

import numpy as np
import torch
from safetensors.torch import save_file
from torch import Tensor, nn

import gconv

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


if __name__ == "__main__":
    write_methods_files_and_checkpoint()
    write_module_tree()

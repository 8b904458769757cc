"""What the tests of safetensors and of torch.save's files share."""

import torch
from harness import gconv
from package import plain
from safetensors import safe_open
from torch import nn


class Tied(nn.Module):
    def __init__(self, seed):
        super().__init__()
        self.table, self.norm = nn.Embedding(7, 4), nn.BatchNorm1d(4)
        self.head = nn.Linear(4, 7)
        self.head.weight = self.table.weight
        generator = torch.Generator().manual_seed(seed)
        for tensor in self.state_dict().values():
            tensor.copy_(1 + 3 * torch.rand(tensor.shape, generator=generator))
        self.eval()

    def forward(self, ids):
        return self.head(self.norm(self.table(ids)))


def random_bits(dtype, *shape):
    top = 2 if dtype == torch.bool else 256
    return torch.randint(top, (*shape[:-1], shape[-1] * dtype.itemsize), dtype=torch.uint8).view(
        dtype
    )


def read_safetensors(path):
    """Return the tensors and the metadata, as the safetensors package reads them."""
    with safe_open(path, "pt") as file:
        return {name: file.get_tensor(name) for name in file.offset_keys()}, file.metadata()


def tensors_in(path, *options):
    """Return the tensors that gconv finds in a file, after a trip through an archive."""
    archive, result = path.with_name("trip.gmod"), path.with_name("trip.safetensors")
    gconv("convert", path, archive)
    gconv("diff", path, archive)
    gconv("convert", archive, result, *options)
    return read_safetensors(result)[0]


def assert_same_tensors(actual, expected):
    assert plain(actual) == plain({name: tensor.detach() for name, tensor in expected.items()})


def refused(code, fragment, *arguments):
    message = gconv(*arguments, code=code).stderr
    assert fragment in message, message

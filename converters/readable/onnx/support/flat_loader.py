"""The `load` of flat code, which gives the model a module for each group of its weights."""

from pathlib import Path
from typing import TYPE_CHECKING, Any

import torch
from safetensors import safe_open
from safetensors.torch import load_file
from torch import Tensor

from .core import Packed

if TYPE_CHECKING:
    WEIGHTS = "model.safetensors"
    Model = torch.nn.Module


def load() -> torch.nn.Module:
    """Return the model with its weights, of which those that can be trained are parameters."""
    model = Model()
    file = Path(__file__).with_name(WEIGHTS)
    # They are copied, so that the model does not depend on the file.
    tensors: dict[str, Tensor] = {key: view.clone() for key, view in load_file(file).items()}
    header: Any = safe_open(file, "pt")
    metadata = header.metadata()
    for key, tensor in tensors.items():
        path, _, encoding = key.partition(":")
        *parents, name = path.split(".")
        owner = model
        for parent in parents:
            if not hasattr(owner, parent):
                owner.add_module(parent, Group())
            owner = getattr(owner, parent)
        fixed = parents[:1] == ["constants"] or f"gconv.buffer {path}" in metadata
        if encoding == "bytes":
            owner.add_module(name, Packed(tensor, metadata[f"gconv.tensor {path}"]))
        elif encoding:
            setattr(owner, name, NotImplemented)
        elif tensor.is_floating_point() and tensor.element_size() > 1 and not fixed:
            owner.register_parameter(name, torch.nn.Parameter(tensor))
        else:
            owner.register_buffer(name, tensor)
    return model


class Group(torch.nn.Module):
    """The weights whose names start alike."""

    def __getitem__(self, index: int) -> Any:
        return getattr(self, str(index))

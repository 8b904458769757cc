"""The `load` of a tree of classes."""

from pathlib import Path
from typing import TYPE_CHECKING, Any

import torch
from safetensors import safe_open
from safetensors.torch import load_file
from torch import Tensor

if TYPE_CHECKING:
    WEIGHTS = "model.safetensors"
    Model = torch.nn.Module


def load() -> torch.nn.Module:
    """Return the model with its weights, in eval mode."""
    with torch.device("meta"):
        model = Model()
    file = Path(__file__).with_name(WEIGHTS)
    header: Any = safe_open(file, "pt")
    metadata, stored = header.metadata(), load_file(file)
    state: dict[str, Tensor] = {}
    for key in model.state_dict():
        path, _, name = key.rpartition(".")
        if name == "num_batches_tracked" and key not in stored:
            state[key] = torch.tensor(0)
        elif name == "weight" and f"gconv.transposed {path}" in metadata:
            state[key] = stored[key].T.clone(memory_format=torch.contiguous_format)
        else:
            state[key] = stored[key].clone()
    model.load_state_dict(state, assign=True)
    return model.eval()

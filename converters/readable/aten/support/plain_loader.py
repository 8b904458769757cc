"""The `load` of a tree of classes whose state is a state dict and Python's literals."""

import ast
from pathlib import Path
from typing import TYPE_CHECKING

import safetensors
import torch
from torch import nn

from converters.readable.aten.support.restoring import outline

if TYPE_CHECKING:
    WEIGHTS = "model.safetensors"
    Model = nn.Module


def load() -> nn.Module:
    with torch.device("meta"):
        model = Model()
    with safetensors.safe_open(Path(__file__).with_name(WEIGHTS), "pt") as file:
        state = {key: file.get_tensor(key).clone() for key in model.state_dict()}
        members = ast.literal_eval(file.metadata()["gconv.state members"])
    model.load_state_dict(state, assign=True)
    for path, module in model.named_modules():
        attributes, built_in = members.get(path, ({}, []))
        vars(module).update(attributes | vars(module))
        vars(module)["_built_in"] = {x: outline(getattr(module, x, None)) for x in built_in}
    return model.eval()

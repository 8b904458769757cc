"""How `load` fills in a tree of classes, and how that notices a change which it would ignore."""

import ast
from typing import Any

import torch
from torch import nn

from converters.readable.aten.support.loading import ExtraState, read_state


def rebuild(model: nn.Module, arrays: dict[str, torch.Tensor], metadata: dict[str, str]) -> Any:
    """Restore ties, views, shared modules, and all else that a state dict leaves out."""
    rows, entries = read_state(arrays, metadata)
    tensors, modules = {x["name"]: x["tensor"] for x in entries}, dict(model.named_modules())
    for path, module in modules.items():
        stores: list[Any] = [module._parameters, module._buffers, vars(module)]
        for store in stores:
            for name in [name for name, each in store.items() if torch.is_tensor(each)]:
                key, wanted = f"{path}.{name}".lstrip("."), store[name].shape
                if tensors[key].shape != wanted:
                    raise RuntimeError(f"{key} has sizes {tensors[key].shape}, not {wanted}")
                store[name] = tensors[key]
    for row in (row for row in rows if row["path"] in modules):
        module, attributes = modules[row["path"]], row["attributes"] or {}
        if "_gconv_same_as" in attributes:
            model.set_submodule(row["path"], modules[attributes["_gconv_same_as"]])
            continue
        own = {k: v for k, v in attributes.items() if not str(k).startswith("_gconv_")}
        for name, first in attributes.get("_gconv_shared", {}).items():
            path, _, original = first.rpartition(".")
            holder = own if path == row["path"] else vars(modules.get(path, module))
            own[name] = holder.get(original, own[name])
        module.__dict__.update(own | vars(module), training=row["training"])
        if "extra_state" in row:
            module.__class__ = type(type(module).__name__, (ExtraState, type(module)), {})
            module.set_extra_state(row["extra_state"])
    members = ast.literal_eval(metadata["gconv.state members"])
    for path, module in modules.items():
        _, built_in = members.get(path, ({}, []))
        module.__dict__["_built_in"] = {x: outline(getattr(module, x, None)) for x in built_in}
    return model


def outline(value: Any) -> Any:
    if isinstance(value, (dict, list, tuple)):
        return [outline(x) for x in (value.items() if isinstance(value, dict) else value)]
    if isinstance(value, (torch.Tensor, nn.Module)):
        return type(value) if isinstance(value, nn.Module) else [value.dtype, *value.shape]
    return set(value) if isinstance(value, set) else value


def check_unchanged(model: nn.Module) -> None:
    for path, module in model.named_modules(prefix="self"):
        for name, value in getattr(module, "_built_in", {}).items():
            if [outline(getattr(module, name, None))] != [value]:
                raise RuntimeError(f"this graph holds only if {path}.{name} keeps its value")


def check_mode(module: nn.Module, *, training: bool) -> None:
    if module.training != training:
        raise RuntimeError(f"this graph holds only if training is {training}")

"""How `load` gives a model its state, from the tables that state_tables.cc writes."""

import ast
import math
from pathlib import Path
from typing import Any

import safetensors
import torch

from converters.readable.aten.support.running import decode_text, from_bits, typed_data


def read_weights(name: str) -> tuple[dict[str, torch.Tensor], dict[str, str]]:
    with safetensors.safe_open(Path(__file__).with_name(name), "pt") as file:
        keys = file.keys()
        return {key: file.get_tensor(key) for key in keys}, file.metadata()


def read_state(arrays: dict[str, torch.Tensor], metadata: dict[str, str]) -> tuple[Any, Any]:
    """Return the rows of the metadata's tables of modules and of entries, which have tensors."""
    tensors: list[torch.Tensor] = []
    kinds = torch.dtype, torch.layout, torch.memory_format
    names: dict[str, Any] = {str(v): v for v in vars(torch).values() if type(v) in kinds}
    names |= {f.__name__: f for f in (complex, decode_text, from_bits, set, typed_data)}
    names |= {"math.inf": math.inf, "math.nan": math.nan, "torch.device": torch.device}
    names |= {"stored_tensor": tensors.__getitem__, "torch_symbol": str}

    def table(name: str) -> Any:
        text = metadata.get(f"gconv.state {name}", "[]")
        return read_data(ast.parse(text, mode="eval").body, names)

    storages, entries = [arrays[row["key"]] for row in table("storages")], table("entries")
    parameters = {entry["tensor"] for entry in entries if entry["kind"] == "parameter"}
    copies: dict[int, torch.Tensor] = {}
    for index, row in enumerate(table("tensors")):
        if row["storage"] not in copies:
            copies[row["storage"]] = storages[row["storage"]].to(row.get("device"), copy=True)
        tensor = copies[row["storage"]].detach()
        if "dtype" in row:
            place = tensor.untyped_storage(), row["offset"], row["sizes"], row["strides"]
            tensor = tensor.new_empty(0, dtype=row["dtype"]).set_(*place)
        wrap: Any = torch.nn.Parameter if index in parameters else torch.Tensor.requires_grad_
        tensors.append(wrap(tensor, row["requires_grad"]))
    return table("modules"), [entry | {"tensor": tensors[entry["tensor"]]} for entry in entries]


def fill(root: Any, arrays: dict[str, torch.Tensor], metadata: dict[str, str]) -> Any:
    """Give flat code's `root` its submodules, tensors and attributes."""
    rows, entries = read_state(arrays, metadata)
    root.training = False
    for row in rows:
        attributes = row["attributes"] or {}
        if "_gconv_same_as" in attributes:
            parent, _, name = row["path"].rpartition(".")
            submodule(root, parent).add_module(name, submodule(root, attributes["_gconv_same_as"]))
            continue
        module = submodule(root, row["path"])
        vars(module).update(attributes, training=row["training"])
        for name, first in vars(module).pop("_gconv_shared", {}).items():
            path, _, original = first.rpartition(".")
            vars(module)[name] = vars(submodule(root, path))[original]
        if "extra_state" in row:
            module.__class__ = type(type(module).__name__, (ExtraState, type(module)), {})
            module.set_extra_state(row["extra_state"])
    for entry in entries:
        path, _, name = entry["name"].rpartition(".")
        module, tensor = submodule(root, path), entry["tensor"]
        if entry["kind"] == "parameter":
            module.register_parameter(name, tensor)
        elif entry["kind"] == "attribute":
            vars(module)[name] = tensor
        else:
            module.register_buffer(name, tensor, persistent=entry["kind"] == "buffer")
    return root


def read_data(node: Any, names: dict[str, Any]) -> Any:
    """Like ast.literal_eval, but it also knows `names`."""
    if isinstance(node, ast.Name | ast.Attribute):
        return names[ast.unparse(node)]
    if isinstance(node, ast.Call):
        return read_data(node.func, names)(*(read_data(item, names) for item in node.args))
    if isinstance(node, ast.UnaryOp):
        return -read_data(node.operand, names)
    if isinstance(node, ast.Dict):
        pairs = zip(node.keys, node.values, strict=True)
        return {read_data(key, names): read_data(item, names) for key, item in pairs}
    if make := {ast.List: list, ast.Tuple: tuple, ast.Set: set}.get(type(node)):
        return make(read_data(item, names) for item in node.elts)
    return ast.literal_eval(node)


def submodule(root: torch.nn.Module, path: str) -> Any:
    """Find a submodule, and add it if it is not there yet."""
    module = root
    for name in path.split(".") if path else ():
        if name not in module._modules:
            module.add_module(name, Group().eval())
        module = module.get_submodule(name)
    return module


class Group(torch.nn.Module):
    """Holds a submodule's state. Its operators are in the model's `forward`."""

    def __getitem__(self, key: int | str) -> Any:
        return getattr(self, str(key))


class ExtraState:
    def get_extra_state(self) -> Any:
        return self._extra_state

    def set_extra_state(self, state: Any) -> None:
        self._extra_state = state

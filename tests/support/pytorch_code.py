"""Takes PyTorch modules through readable code, and checks that nothing changes."""

import dataclasses
import importlib

import torch
from package import gconv

ir, tensors = (importlib.import_module(f"gconv.{x}") for x in ("_ir", "_storage.tensor_codec"))


def described(path):
    """Everything in a module, with its values and regions in place of their numbers."""
    record = gconv._native.Module.load(path).record()
    numbers, functions = {}, []

    def describe(part):
        if isinstance(part, ir.ValueId):
            number = numbers.setdefault((len(functions), part), len(numbers))
            return number, describe(functions[-1].values[part])
        if isinstance(part, ir.GraphId):
            return describe(functions[-1].graphs[part])
        if isinstance(part, ir.Function):
            functions.append(part)
            return describe(part.body), describe(vars(part) | {"values": None, "graphs": None})
        if isinstance(part, gconv._native.Storage):
            data = torch.empty(part.size, dtype=torch.uint8)
            gconv._native.copy_storages([(part, data)])
            return hash(data.numpy().tobytes())
        if dataclasses.is_dataclass(part):
            return describe(vars(part))
        if isinstance(part, dict):
            return {key: describe(item) for key, item in part.items()}
        return list(map(describe, part)) if isinstance(part, list | tuple) else repr(part)

    return describe(record)


def round_trip(source, folder=None):
    """Return the code for a file, once it has given that module back and printed the same again."""
    code = (folder or source.parent) / f"{source.stem}.py"
    again = code.parent / "again" / code.name
    again.parent.mkdir(exist_ok=True)
    gconv.convert(source, code)
    assert gconv.diff(source, code) == []
    assert described(code) == described(source)
    gconv.convert(code, again)
    assert again.read_text() == code.read_text()
    return code

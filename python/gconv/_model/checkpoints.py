"""What saving and loading a checkpoint agree on. docs/internals/gmod-format.md has the layout."""

import random
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch

from gconv import _ir as ir
from gconv._error import Code, Error

ROOT_TYPE = "gconv.checkpoint"

# The type names of the records in a checkpoint's tree.
ARRAY = "numpy.ndarray"
BIG_INT = "int"
MODULE = "gconv.module"
OBJECT = "gconv.object"
SCALAR = "numpy.generic"
STATE_DICT = "gconv.state_dict"


@dataclass(frozen=True)
class StateAccess:
    """How an object gives its state, and takes it back."""

    get: Callable[[], Any]
    set: Callable[[Any], object]


def state_access(value: Any) -> StateAccess | None:
    """Return None unless it has a state dict or is a random number generator."""
    if isinstance(value, torch.Generator):
        return StateAccess(value.get_state, lambda state: value.set_state(state.cpu()))
    if isinstance(value, random.Random):
        return StateAccess(value.getstate, value.setstate)
    if isinstance(value, np.random.RandomState):
        return StateAccess(lambda: value.get_state(legacy=False), value.set_state)
    if isinstance(value, np.random.Generator):
        bits = value.bit_generator
        return StateAccess(lambda: bits.state, lambda state: setattr(bits, "state", state))
    if callable(getattr(value, "state_dict", None)) and not isinstance(value, type):
        return StateAccess(value.state_dict, lambda state: value.load_state_dict(state))
    return None


def is_checkpoint(state: ir.State) -> bool:
    return bool(state.submodules) and state.submodules[0].type_name == ROOT_TYPE


def make_record(type_name: str, **fields: ir.Datum) -> ir.Collection:
    return ir.Collection(ir.CollectionKind.OBJECT, list(fields.values()), list(fields), type_name)


def is_record(datum: ir.Datum, type_name: str) -> bool:
    is_object = isinstance(datum, ir.Collection) and datum.kind == ir.CollectionKind.OBJECT
    return is_object and datum.type_name == type_name


def field(record: ir.Collection, name: str, kind: Any = object) -> Any:
    found = [item for key, item in zip(record.keys, record.items, strict=True) if key == name]
    if not found or not isinstance(found[0], kind):
        raise Error(Code.BAD_FILE, f"a {record.type_name!r} in it has no valid {name!r}")
    return found[0]

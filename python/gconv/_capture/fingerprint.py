"""Tells whether two exported programs compute alike."""

import hashlib
import sys
from collections.abc import Collection
from typing import Any

import torch
from torch import fx
from torch.export import ExportedProgram

from gconv._storage import tensor_codec
from gconv._torch import exporter, fx_nodes, symbolic

_aten = torch.ops.aten
_DROPOUTS = _aten.dropout.default, _aten.dropout_.default, _aten.feature_dropout.default


def fingerprint(
    program: ExportedProgram, backwards: list[fx.GraphModule], ones: Collection[str], casts: bool
) -> list[object]:
    """Equal for programs with the same operators and constants, when the symbols in `ones` are 1.

    What they chose to make contiguous does not count, nor the grad mode that they ran in. Without
    `casts`, nor does a cast to the dtype that its operand has.
    """
    constants = program.graph_signature.lifted_tensor_constants
    return [
        [_digest(program.constants[name]) for name in constants],
        *(_rows(module, ones, casts) for module in (*backwards, program.graph_module)),
    ]


def _rows(module: fx.GraphModule, ones: Collection[str], casts: bool) -> list[object]:
    names: dict[fx.Node, Any] = {}
    rows: list[object] = []
    for node in module.graph.nodes:
        value = node.meta.get("val")
        if _changes_no_value(node) or (not casts and _keeps_dtype(node)):
            names[node] = names[node.all_input_nodes[0]]
        elif symbolic.is_backed_size(value):
            names[node] = symbolic.size_with_ones(value, ones)
        elif node.op == "get_attr":
            member = getattr(module, node.target)
            is_graph = isinstance(member, fx.GraphModule)
            names[node] = _rows(member, ones, casts) if is_graph else _digest(member)
        else:
            names[node] = f"%{len(rows)}"
            given = () if exporter.restores_grad_mode(node) else (node.args, node.kwargs)
            rows.append((str(node.target), repr(fx.map_arg(given, names.__getitem__))))
    return rows


def _changes_no_value(node: fx.Node) -> bool:
    if node.target in _DROPOUTS:
        return bool(node.args[1] == 0 or not node.args[2])
    if node.target is _aten.view_as.default:  # As autograd makes, for a result that is an operand.
        return node.args[0] is node.args[1]
    if node.target is _aten.slice.Tensor:  # Indexing leaves this out along a size that it knows.
        return node.args[2:] == (0, sys.maxsize)
    return node.target in (_aten.alias.default, _aten.contiguous.default)


def _keeps_dtype(node: fx.Node) -> bool:
    is_cast = getattr(node.target, "overloadpacket", None) in (_aten.to, _aten.type_as)
    return is_cast and node.meta["val"].dtype == node.all_input_nodes[0].meta["val"].dtype


def _digest(constant: object) -> object:
    if not torch.is_tensor(constant) or fx_nodes.is_traced(constant) or constant.is_meta:
        return repr(constant)
    elements = hashlib.sha256(tensor_codec.row_major_bytes(constant).numpy().data).hexdigest()
    return constant.dtype, tuple(constant.shape), elements

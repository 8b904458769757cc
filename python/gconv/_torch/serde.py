"""Serialises an exported program to the JSON of a .pt2 file, which the extension imports."""

import json
import math
import operator
from typing import Any
from unittest.mock import patch

import torch

from gconv import _ir as ir
from gconv._torch import fx_nodes
from gconv._torch.dispatcher import FLEX_ATTENTION
from gconv._torch.exporter import CLOSES_GRAD_MODE
from gconv._torch.fx_nodes import VMAP_MODULE, is_traced

# Calls that open and close regions are serialised as operators of this domain.
MARKER_DOMAIN = "marker"
# The places of flex_attention's mask and of while_loop's carried values among their arguments.
_BLOCK_MASK, _CARRIED = 4, 2
# The importer's numbers for the dtypes that some versions of torch have none for.
_DTYPE_NUMBERS: dict[torch.dtype, Any] = {
    torch.float8_e8m0fnu: 33,
    torch.uint32: 34,
    torch.uint64: 35,
    torch.float4_e2m1fn_x2: 1000,
}
# What export records of arithmetic on sizes, but torch's serialiser refuses.
_UNSERIALISED = (math.ceil, math.floor, operator.abs, operator.not_, round)


class PlainOperator:
    """A node's target that the dispatcher lacks. It is there only to be serialised by name."""

    def __init__(self, domain: str, name: str) -> None:
        on_numbers = domain == ir.PYTHON_DOMAIN
        self.__module__ = "_operator" if on_numbers else f"torch.ops.{domain}"
        self.__name__ = name if on_numbers else f"{name}.default"

    def __call__(self) -> None:
        raise NotImplementedError


def to_json(program: torch.export.ExportedProgram) -> str:
    """Serialise the graph as a .pt2 file has it, but for guards. It changes the program."""
    from torch._export.serde import schema, serialize

    for module in program.graph_module.modules():
        if isinstance(module, torch.fx.GraphModule):
            for node in module.graph.nodes:
                _rename_call(node)
                _unwrap_index(node)
                _number_mixed_tuples(node)
    serializer = serialize.GraphModuleSerializer(program.graph_signature, program.module_call_graph)
    serializer.handle_call_function = _with_plain_calls(serializer)  # type: ignore[method-assign]
    dtypes = _DTYPE_NUMBERS | serialize._TORCH_TO_SERIALIZE_DTYPE
    with (
        patch.object(serialize, "_TORCH_TO_SERIALIZE_DTYPE", dtypes),
        patch.object(serialize.log, "disabled", True),  # It warns of each empty list of operands.
    ):
        graph_module = serializer.serialize(program.graph_module)
    record = schema.ExportedProgram(
        graph_module=graph_module,
        opset_version={"aten": torch._C._get_max_operator_version()},
        range_constraints=serialize.serialize_range_constraints(program.range_constraints),
        schema_version=schema.SchemaVersion(*schema.SCHEMA_VERSION),
        torch_version=torch.__version__,
    )
    return json.dumps(serialize._dataclass_to_dict(record), cls=serialize.EnumEncoder)


def _with_plain_calls(serializer: Any) -> Any:
    """Have a serialiser take our markers and vmap's calls, which an older torch's refuses."""
    from torch._export.serde import schema

    usual = serializer.handle_call_function

    def handle(node: torch.fx.Node) -> None:
        if not isinstance(node.target, PlainOperator) and node.target.__module__ != VMAP_MODULE:
            usual(node)
            return
        value = node.meta["val"]
        record = schema.Node(
            target=serializer.serialize_operator(node.target),
            inputs=serializer.serialize_hoo_inputs(node.args, node.kwargs),
            outputs=[serializer.serialize_output(node.name, value)]
            if is_traced(value)
            else serializer.serialize_hoo_outputs(node),
            metadata=serializer.serialize_metadata(node),
        )
        serializer.graph_state.nodes.append(record)

    return handle


def restore_arguments(node: ir.Node) -> None:
    """Undo, in an imported node, what `to_json` did to get its arguments through."""
    if node.op == FLEX_ATTENTION:
        mask = node.inputs[_BLOCK_MASK]
        parts = [part for _, part in sorted(zip(map(int, mask.keys), mask.items, strict=True))]
        node.inputs[_BLOCK_MASK] = ir.Collection(ir.CollectionKind.TUPLE, parts)


def _rename_call(node: torch.fx.Node) -> None:
    """Make an operator of a call that the serialiser would refuse, such as entering autocast."""
    closes = node.meta.get(CLOSES_GRAD_MODE)
    if node.target is fx_nodes.ENTER_AUTOCAST:
        node.target = PlainOperator(MARKER_DOMAIN, "autocast")
    elif node.target is fx_nodes.EXIT_AUTOCAST:
        node.target, node.args = PlainOperator(MARKER_DOMAIN, "leave"), ("autocast", 1)
    elif node.target is fx_nodes.SET_GRAD_ENABLED and closes:
        node.target, node.args = PlainOperator(MARKER_DOMAIN, "leave"), ("grad_mode", closes)
    elif node.target is fx_nodes.SET_GRAD_ENABLED:
        node.target = PlainOperator(MARKER_DOMAIN, "grad_mode")
    elif node.target in _UNSERIALISED:
        node.target = PlainOperator(ir.PYTHON_DOMAIN, node.target.__name__)
    if node.op == "call_function":
        node.meta.setdefault("val", None)


def _number_mixed_tuples(node: torch.fx.Node) -> None:
    """The serialiser takes a dict of anything, but no tuple of mixed kinds."""
    places = {"flex_attention": _BLOCK_MASK, "while_loop": _CARRIED}
    if isinstance(node.target, torch._ops.HigherOrderOperator) and node.target.name() in places:
        place = places[node.target.name()]
        parts: Any = node.args[place]
        node.update_arg(place, {f"{i:06}": part for i, part in enumerate(parts)})


def _unwrap_index(node: torch.fx.Node) -> None:
    """An older torch records indexing inside flex_attention as a call of a Python class."""
    name = getattr(node.target, "__name__", "")
    if name == "flat_apply" and str(node.args[2]).endswith(".ModIndex"):
        specifications, (tensor, *indices) = node.all_input_nodes[:2], node.args[3:]
        node.target, node.args = torch.ops.aten.index.Tensor, (tensor, indices)
        for specification in specifications:
            if not specification.users:
                node.graph.erase_node(specification)

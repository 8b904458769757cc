"""Takes the inputs and outputs that a session carries out of a function's interface."""

from collections.abc import Iterator, Mapping
from dataclasses import replace

from gconv import _ir as ir
from gconv._error import Code, Error
from gconv._storage.plain_data import Kind

# What is left of a tree whose every tensor is carried.
_GONE = ir.ABSENT


def checked(carry: Mapping[str, str] | None) -> dict[str, str]:
    names = {} if carry is None else carry
    if not isinstance(names, Mapping) or not all(
        isinstance(name, str) for pair in names.items() for name in pair
    ):
        raise Error(Code.INVALID_INPUT, "carry must map the names of outputs to those of inputs")
    return dict(names)


def without_carried(
    function: ir.Function, output_names: list[str], carry: Mapping[str, str]
) -> ir.Function:
    """The library alone then checks symbolic sizes, since only it knows the carried ones."""
    body, targets = function.body, set(carry.values())
    hidden = {value for value in body.inputs if function.values[value].name in targets}
    is_carried = [name in carry for name in output_names]
    results = [each for each, gone in zip(body.results, is_carried, strict=True) if not gone]
    inputs = [value for value in body.inputs if value not in hidden]
    visible = replace(function, graphs=[replace(body, inputs=inputs, results=results)])
    if function.signature is None or not (hidden or any(is_carried)):
        return visible
    parameters = [
        replace(each, tree=tree)
        for each in function.signature.parameters
        if (tree := _pruned(each.tree, (value in hidden for value in _leaves(each.tree))))
        is not _GONE
    ]
    result = _pruned(function.signature.result, iter(is_carried))
    if isinstance(result, ir.Collection) and result.kind == Kind.TUPLE and len(result.items) == 1:
        result = result.items[0] if any(is_carried) else result
    result = None if result is _GONE else result
    signature = replace(function.signature, parameters=parameters, result=result)
    values = [replace(each, type=_without_symbols(each.type)) for each in function.values]
    return replace(visible, values=values, symbols=[], guards=[], signature=signature)


def _leaves(tree: ir.Datum) -> Iterator[ir.ValueId]:
    if isinstance(tree, ir.ValueId):
        yield tree
    for item in tree.items if isinstance(tree, ir.Collection) else ():
        yield from _leaves(item)


def _pruned(tree: ir.Datum, is_carried: Iterator[bool]) -> ir.Datum:
    """`is_carried` has a flag for each leaf. A record keeps its fields, with None in them."""
    if isinstance(tree, ir.ValueId):
        return _GONE if next(is_carried) else tree
    if not isinstance(tree, ir.Collection) or not tree.items:
        return tree
    items = [_pruned(item, is_carried) for item in tree.items]
    kept = [i for i, item in enumerate(items) if item is not _GONE]
    if not kept:
        return _GONE
    if tree.kind in (Kind.NAMED_TUPLE, Kind.OBJECT):
        return replace(tree, items=[None if item is _GONE else item for item in items])
    keys = [tree.keys[i] for i in kept] if tree.keys else []
    return replace(tree, items=[items[i] for i in kept], keys=keys)


def _without_symbols(declared: ir.Type) -> ir.Type:
    shape = declared.shape and [size if isinstance(size, int) else None for size in declared.shape]
    return replace(declared, shape=shape, name="")

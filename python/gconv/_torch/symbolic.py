"""Symbolic sizes, and the guards and ranges that a trace puts on them."""

from collections.abc import Collection
from typing import Any

import torch


def concrete(value: Any) -> Any:
    """Return what a symbolic number was in the example, without adding a guard."""
    symbolic = isinstance(value, torch.SymInt | torch.SymFloat | torch.SymBool)
    return value.node.pytype(value.node.hint) if symbolic else value


def is_static(size: Any) -> bool:
    """Whether it is no symbolic number. Dynamo tells `isinstance` that one is an int."""
    if not torch.compiler.is_compiling():
        return not isinstance(size, torch.SymInt)
    from torch.fx.experimental.symbolic_shapes import has_static_value

    return has_static_value(size)


def symbols_in(size: Any) -> set[str]:
    return set(map(str, size.node.expr.free_symbols)) if hasattr(size, "node") else set()


def evaluate(size: Any, sizes: dict[str, int]) -> int:
    if not hasattr(size, "node"):
        return int(size)
    expression = size.node.expr
    return int(expression.xreplace({s: sizes[s.name] for s in expression.free_symbols}))


def is_backed_size(value: object) -> bool:
    """Whether it is a symbolic size that depends on no tensor's elements."""
    return isinstance(value, torch.SymInt) and value.node.has_hint()


def size_text(size: Any) -> str:
    """Return a symbolic or plain number as a Python expression."""
    return _print(size.node.expr) if hasattr(size, "node") else repr(size)


def size_with_ones(size: Any, ones: Collection[str]) -> int | str:
    """Return a size as a number or as text, given the symbols that are 1."""
    if not hasattr(size, "node"):
        return int(size)
    expression = size.node.expr
    expression = expression.subs({each: 1 for each in expression.free_symbols if each.name in ones})
    return int(expression) if expression.is_Integer else _print(expression)


def _print(expression: Any) -> str:
    from torch.utils._sympy.printers import PythonPrinter

    return str(PythonPrinter().doprint(expression)).replace("torch.sym_", "")


def size_complexity(size: Any) -> int:
    """Count the terms of a size's formula."""
    import sympy

    return sum(1 for _ in sympy.preorder_traversal(size.node.expr)) if hasattr(size, "node") else 1


def guards(program: torch.export.ExportedProgram) -> list[str]:
    """Return the conditions on the inputs' sizes under which the graph was traced."""
    from torch._export.utils import _get_shape_env_from_gm

    shapes = _get_shape_env_from_gm(program.graph_module)
    if shapes is None:
        return []
    asserted = (check.expr for check in shapes.deferred_runtime_asserts.get(None, ()))
    conditions = map(shapes.replace, (*(guard.expr for guard in shapes.guards), *asserted))
    return list(dict.fromkeys(_print(each) for each in conditions if each.free_symbols))


def input_conditions(
    program: torch.export.ExportedProgram, least: int
) -> tuple[list[list[int | str]], list[str]]:
    """Return each input's sizes as numbers or symbols, and all that has been assumed of those."""
    import sympy

    inputs = [node.meta["val"] for node in program.graph.find_nodes(op="placeholder")]
    inputs = inputs[len(inputs) - len(program.graph_signature.user_inputs) :]
    sizes = [[x.node._expr if hasattr(x, "node") else x for x in each.shape] for each in inputs]
    symbols = {x for each in sizes for x in each if isinstance(x, sympy.Symbol)}
    shapes = inputs[0].fake_mode.shape_env if inputs else None
    conditions = [each.expr for each in shapes.guards] if shapes else []
    conditions += (x.expr for x in shapes.deferred_runtime_asserts.get(None, ())) if shapes else ()
    texts = list(map(_print, conditions))
    for symbol in sorted(symbols, key=str):
        assert shapes is not None
        bounds = shapes.var_to_range[symbol]
        texts.append(f"{symbol} >= {max(int(bounds.lower), least)}")
        texts += [f"{symbol} <= {bounds.upper}"] * bounds.upper.is_Integer
        texts += [f"{symbol} == {_print(x)}" for x in [shapes.replace(symbol)] if x != symbol]
    listed = [[str(x) if x in symbols else int(x) for x in each] for each in sizes]
    return listed, list(dict.fromkeys(texts))


def size_oblivious(enabled: bool) -> Any:
    """A context in which sizes of 0 and 1 are not special, or are."""
    from torch.fx.experimental import _config

    return _config.patch(backed_size_oblivious=enabled)


def ranges(program: torch.export.ExportedProgram) -> dict[str, tuple[float, float]]:
    """Return the least and the greatest value of each symbol, which may be infinite."""
    bounds = program.range_constraints.items()
    return {str(symbol): (float(each.lower), float(each.upper)) for symbol, each in bounds}


def require_equal(size: Any, other: Any) -> None:
    """In a trace, the two become one symbol or formula."""
    torch._check(size == other)

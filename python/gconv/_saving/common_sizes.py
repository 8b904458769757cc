"""The sizes for which a graph's machine code is built."""

import collections
from collections.abc import Iterator, Mapping

from gconv import _ir as ir
from gconv._codegen import formulas
from gconv._error import Code, Error
from gconv._model import module_calls

Sizing = Mapping[str, int]  # A value for each symbol.
USUAL_SIZE = 8  # Stands for a size that the example did not fix, as one that depends on data.
_LARGE_BATCH = 32  # From 16 on, a convolution may choose another algorithm.
_GUESSES = 64, 8, 2, 1024


def common_sizes(function: ir.Function, traced: Sizing) -> Iterator[Sizing]:
    """Values for the symbols: no size of 1, the example's, and a batch of 1 and a large one."""
    table = module_calls.decode(function)
    example = traced or (table.example if table else _guess_sizes(function))
    shapes = (function.values[value].type.shape for value in function.body.inputs)
    batch = [str(shape[0]) for shape in shapes if shape and shape[0] in example]
    general, small = dict(example), [name for name, size in example.items() if size == 1]
    # Guards often tie sizes to each other.
    for names in (small, batch, *([name] for name in small)):
        trial = general | {name: 2 for name in names if name in small}
        general = trial if _admits(function, trial) else general
    ones, large = dict.fromkeys(batch, 1), dict.fromkeys(batch, _LARGE_BATCH)
    for sizes in (general, example, general | ones, {**example, **ones}, general | large):
        if sizes is example or _admits(function, sizes):
            yield collections.defaultdict(lambda: USUAL_SIZE, sizes)


def _guess_sizes(function: ir.Function) -> Sizing:
    """A loaded graph that has no table of calls does not say what it was traced with."""
    ranges = [(x.name, x.min or 0, x.max or _GUESSES[-1]) for x in function.symbols]
    guesses = ({name: min(max(x, low), high) for name, low, high in ranges} for x in _GUESSES)
    for sizes in (each for each in guesses if _admits(function, each)):
        return sizes
    remedy = "Give example inputs, and keep_example=True."
    raise Error(Code.INVALID_INPUT, f"no usual sizes meet the guards of {function.name}. {remedy}")


def _admits(function: ir.Function, sizes: Sizing) -> bool:
    known = [(x, sizes[x.name]) for x in function.symbols if x.name in sizes]
    is_in_range = all((x.min or 0) <= size <= (x.max or size) for x, size in known)
    return is_in_range and all(formulas.holds(guard, sizes) for guard in function.guards)

"""Finds the numbers in a module's attributes that its code only does arithmetic on tensors with.

The graph need not keep such a number, as in `x / self.temperature`. Python cannot watch what is
done with a float, so the bytecode shows where the attribute's value goes.
"""

import bisect
import collections
import dis
import functools
import types
from collections.abc import Callable
from typing import Any

from torch import fx, nn

from gconv._torch import interception

# Each of these ends in an operator that has the number as its second operand.
ARITHMETIC = """
    __add__ __iadd__ __imul__ __isub__ __itruediv__ __mul__ __pow__ __radd__ __rmul__ __rsub__
    __rtruediv__ __sub__ __truediv__
"""
_BINARY = ("BINARY_", "INPLACE_")
_PUSHES = ("LOAD_CONST", "LOAD_DEREF", "LOAD_FAST", "LOAD_GLOBAL", "LOAD_SMALL_INT", "PUSH_NULL")
_SHUFFLES = ("COPY", "DUP_", "ROT_", "SWAP")

Attribute = tuple[nn.Module, str]


class NumberOperands:
    def __init__(self) -> None:
        self._reads: collections.Counter[Attribute] = collections.Counter()
        self._uses: dict[fx.Node, Attribute] = {}
        self._pending: dict[tuple[types.FrameType, int], Attribute] = {}

    def read(self, module: nn.Module, name: str) -> None:
        if type(vars(module).get(name)) not in (int, float):
            return
        self._reads[module, name] += 1
        frame, position = _calling_instruction()
        if (consumer := _consumer(_instructions(frame.f_code), position, name)) is not None:
            self._pending[frame, consumer] = module, name

    def compute(self, proceed: Callable[[], Any], tensor: Any, other: Any, *_: Any) -> Any:
        attribute = self._pending.pop(_calling_instruction(), None) if self._pending else None
        result = proceed()
        for node in interception.nodes_of([result]) if attribute else ():
            if attribute and type(other) in (int, float) and node.args[1:] == (other,):
                self._uses[node] = attribute
        return result

    def found(self) -> dict[fx.Node, Attribute]:
        """The nodes whose second operand is an attribute that nothing else depends on."""
        self._pending.clear()
        counts = collections.Counter(self._uses.values())
        return {
            node: each for node, each in self._uses.items() if counts[each] == self._reads[each]
        }


@functools.lru_cache(maxsize=1024)
def _instructions(code: types.CodeType) -> list[dis.Instruction]:
    return list(dis.get_instructions(code))


def _calling_instruction() -> tuple[types.FrameType, int]:
    frame = interception.calling_frame()
    instructions = _instructions(frame.f_code)
    return frame, bisect.bisect(instructions, frame.f_lasti, key=lambda each: each.offset) - 1


def _consumer(instructions: list[dis.Instruction], load: int, name: str) -> int | None:
    """The position of the binary operator that takes a loaded attribute, if nothing else can."""
    if (instructions[load].opname, instructions[load].argval) != ("LOAD_ATTR", name):
        return None
    above = 0  # How many values lie on it in the stack.
    for position, each in enumerate(instructions[load + 1 :], load + 1):
        if above <= 1 and each.opname.startswith(_BINARY):
            return position
        is_plain = each.opcode not in dis.hasjrel and not each.opname.startswith(_SHUFFLES)
        if not (is_plain and (above or each.opname.startswith(_PUSHES))):
            return None
        if (above := above + dis.stack_effect(each.opcode, each.arg)) < 1:
            return None
    return None

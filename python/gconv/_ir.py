"""The IR as plain records. The headers of src/ir say what each means.

The extension converts them by position, so fields are in the order of extension/records.cc.
"""

from __future__ import annotations

import enum
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace
from typing import Any, TypeVar

# None, bool, int, float, complex, str, or one of the classes that ir::Datum may hold.
Datum = Any
# Stands for a missing Datum, since None is one.
ABSENT = ...

FORWARD = "forward"

# The domain of arithmetic on sizes.
PYTHON_DOMAIN = "python"

_Leaf = TypeVar("_Leaf")


class ValueId(int):
    pass


class GraphId(int):
    pass


class StorageId(int):
    pass


class TensorId(int):
    pass


class EntryId(int):
    pass


class DType(enum.IntEnum):
    """The members are named as torch and NumPy name them, where they have the dtype."""

    undefined = 0
    float32 = 1
    uint8 = 2
    int8 = 3
    uint16 = 4
    int16 = 5
    int32 = 6
    int64 = 7
    string = 8
    bool = 9
    float16 = 10
    float64 = 11
    uint32 = 12
    uint64 = 13
    complex64 = 14
    complex128 = 15
    bfloat16 = 16
    float8_e4m3fn = 17
    float8_e4m3fnuz = 18
    float8_e5m2 = 19
    float8_e5m2fnuz = 20
    packed_uint4 = 21
    packed_int4 = 22
    packed_float4 = 23
    float8_e8m0fnu = 24
    packed_uint2 = 25
    packed_int2 = 26
    complex32 = 64
    float4_e2m1fn_x2 = 65


class CollectionKind(enum.IntEnum):
    LIST, TUPLE, SET, DICT, NAMED_TUPLE, OBJECT = range(6)


class EntryKind(enum.IntEnum):
    PARAMETER, BUFFER, NON_PERSISTENT_BUFFER, ATTRIBUTE = range(4)


class Mode(enum.IntEnum):
    ANY, TRAIN, EVAL = range(3)


class Role(enum.IntEnum):
    METHOD, OPERATOR = range(2)


class TypeKind(enum.IntEnum):
    UNKNOWN, TENSOR, SPARSE_TENSOR, INT, FLOAT, BOOL, STRING = range(7)
    LIST, OPTIONAL, MAP, OPAQUE = range(7, 11)


NUMBERS = (TypeKind.INT, TypeKind.FLOAT, TypeKind.BOOL)


@dataclass(frozen=True)
class Blob:
    text: str  # The bytes, decoded as UTF-8 with "surrogateescape".


@dataclass(frozen=True)
class Symbol:
    name: str


@dataclass(frozen=True)
class AttributeRef:
    name: str


@dataclass(frozen=True)
class Device:
    kind: str
    index: int | None


@dataclass
class Collection:
    kind: CollectionKind
    items: list[Datum]
    keys: list[Datum] = field(default_factory=list)
    type_name: str = ""


@dataclass
class Type:
    kind: TypeKind
    dtype: DType
    shape: list[int | str | None] | None
    device: Device | None
    element: list[Type]
    name: str


@dataclass(frozen=True)
class OpName:
    domain: str
    name: str
    overload: str = ""

    def __str__(self) -> str:
        return ".".join(filter(None, (self.domain, self.name, self.overload)))


@dataclass
class Value:
    name: str
    type: Type


@dataclass
class Attribute:
    name: str
    value: Datum


@dataclass
class Node:
    op: OpName
    inputs: list[Datum]
    attributes: list[Attribute]
    outputs: list[ValueId | None]
    name: str = ""
    module_path: str = ""
    source: str = ""

    def arguments(self, kind: type[_Leaf]) -> Iterator[_Leaf]:
        for datum in (*self.inputs, *(attribute.value for attribute in self.attributes)):
            yield from leaves(datum, kind)


@dataclass
class Weight:
    value: ValueId
    entry: EntryId


@dataclass
class Result:
    value: ValueId
    type: Type


@dataclass
class Graph:
    name: str
    inputs: list[ValueId]
    weights: list[Weight]
    nodes: list[Node]
    results: list[Result]


@dataclass
class SizeSymbol:
    name: str
    min: int | None
    max: int | None


@dataclass
class Parameter:
    name: str
    tree: Datum
    default: Datum = ABSENT
    keyword_only: bool = False
    donated: bool = False


@dataclass
class Signature:
    parameters: list[Parameter]
    result: Datum
    written: list[ValueId]
    module_calls: Datum = ABSENT


@dataclass(frozen=True)
class Opset:
    domain: str
    version: int


@dataclass
class Function:
    name: OpName
    role: Role
    mode: Mode
    values: list[Value]
    graphs: list[Graph]
    symbols: list[SizeSymbol]
    guards: list[str]
    signature: Signature | None
    opsets: list[Opset] = field(default_factory=list)
    attributes: list[Attribute] = field(default_factory=list)

    @property
    def body(self) -> Graph:
        return self.graphs[0]

    def uses(self, node: Node) -> Iterator[ValueId]:
        """Yield each value that the node reads, itself or anywhere inside its regions."""
        yield from node.arguments(ValueId)
        for region in node.arguments(GraphId):
            for inner in self.graphs[region].nodes:
                yield from self.uses(inner)
            yield from (result.value for result in self.graphs[region].results)

    def free_values(self, nodes: list[Node]) -> set[ValueId]:
        """Return the values that the nodes read, and that none of them or their regions define."""
        used = {value for node in nodes for value in node.arguments(ValueId)}
        for region in (region for node in nodes for region in node.arguments(GraphId)):
            graph = self.graphs[region]
            inner = self.free_values(graph.nodes) | {result.value for result in graph.results}
            used |= inner.difference(graph.inputs, *(node.outputs for node in graph.nodes))
        return used.difference(*(node.outputs for node in nodes))


@dataclass
class Tensor:
    dtype: DType
    sizes: list[int]
    strides: list[int]
    offset: int
    storage: StorageId | None
    requires_grad: bool
    device: Device | None


@dataclass
class Entry:
    name: str
    tensor: TensorId
    kind: EntryKind


@dataclass
class Submodule:
    path: str
    type_name: str
    training: bool
    attributes: Datum = None
    extra_state: Datum = ABSENT


@dataclass
class State:
    storages: list[Any] = field(default_factory=list)  # Each is a _native.Storage.
    tensors: list[Tensor] = field(default_factory=list)
    entries: list[Entry] = field(default_factory=list)
    submodules: list[Submodule] = field(default_factory=list)


@dataclass
class Wrapper:
    name: str
    state: Datum = None


@dataclass
class CompileSettings:
    module_path: str
    backend: str = ""
    mode: str = ""
    options: Datum = None
    fullgraph: bool = False
    dynamic: bool | None = None
    disabled: bool = False
    chain: list[Wrapper] = field(default_factory=list)


@dataclass
class Notes:
    doc: str = ""
    metadata: list[tuple[str, str]] = field(default_factory=list)


@dataclass
class Example:
    inputs: list[tuple[str, TensorId]]
    outputs: list[tuple[str, TensorId]]
    function: int = 0


@dataclass
class Kernel:
    key: str
    architecture: str
    code: StorageId
    torch: str
    features: list[str]


@dataclass
class File:
    name: str
    contents: StorageId


@dataclass
class Module:
    functions: list[Function] = field(default_factory=list)
    state: State = field(default_factory=State)
    compile_settings: list[CompileSettings] = field(default_factory=list)
    notes: Notes = field(default_factory=Notes)
    producers: list[tuple[str, str]] = field(default_factory=list)
    examples: list[Example] = field(default_factory=list)
    files: list[File] = field(default_factory=list)
    kernels: list[Kernel] = field(default_factory=list)


def leaves(datum: Datum, kind: type[_Leaf]) -> Iterator[_Leaf]:
    if isinstance(datum, Collection):
        for item in (*datum.keys, *datum.items):
            yield from leaves(item, kind)
    elif isinstance(datum, kind):
        yield datum


def map_values(datum: Datum, change: Callable[[ValueId], Datum]) -> Datum:
    """Return a copy of the tree with each ValueId changed."""
    if isinstance(datum, Collection):
        return replace(datum, items=[map_values(item, change) for item in datum.items])
    return change(datum) if isinstance(datum, ValueId) else datum

"""A model's graphs, as src/reports/graphs.cc lists them. All the text is escaped already."""

from typing import Literal, TypedDict


class Output(TypedDict):
    value: int
    name: str
    type: str  # Empty if it is unknown.


class Node(TypedDict):
    id: str  # Unique in its function.
    kind: Literal["input", "weight", "operator", "output"]
    label: str
    group: list[str]  # The modules and regions that it is in, outermost first.
    place: str  # How `diff` refers to an operator.
    location: str  # How `examine` does.
    facts: dict[str, str]
    inputs: list[int]  # Values.
    outputs: list[Output]


class Function(TypedDict):
    name: str
    nodes: list[Node]


class Submodule(TypedDict):
    group: list[str]
    facts: dict[str, str]


class Listing(TypedDict):
    functions: list[Function]  # The main method is the first.
    modules: list[Submodule]

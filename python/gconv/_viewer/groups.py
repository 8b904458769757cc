"""Give nodes their places in Model Explorer's tree of groups, which it calls namespaces."""

import collections
import math
import re
from collections.abc import Sequence
from dataclasses import dataclass, field

from gconv._viewer.listing import Node

Group = tuple[str, ...]

# Model Explorer divides a group of over 1,000 itself, but by a recursion that a long chain of nodes
# can overflow, and then the page waits for ever.
_MOST_MEMBERS = 400


@dataclass
class Namespaces:
    of_node: dict[str, str] = field(default_factory=dict)  # By id.
    of_group: dict[Group, str] = field(default_factory=dict)


def namespaces(nodes: Sequence[Node]) -> Namespaces:
    """Each group keeps its name. One with too many members has them in parts, in their order."""
    # A member is a group, by its path, or a node, by its id.
    positions: dict[Group, dict[Group | str, int]] = collections.defaultdict(dict)
    for node in nodes:
        for group, member in _memberships(node):
            positions[group].setdefault(member, len(positions[group]))
    found = Namespaces()
    for node in nodes:
        names = []
        for group, member in _memberships(node):
            if (count := math.ceil(len(positions[group]) / _MOST_MEMBERS)) > 1:
                names.append(f"part {positions[group][member] // _MOST_MEMBERS + 1} of {count}")
            if isinstance(member, str):
                found.of_node[member] = "/".join(names)
            else:
                names.append(_escape(member[-1]))
                found.of_group[member] = "/".join(names)
    return found


def _memberships(node: Node) -> list[tuple[Group, Group | str]]:
    """Each group that the node is in, from the root, with its member that is or holds the node."""
    groups = [tuple(node["group"][:depth]) for depth in range(len(node["group"]) + 1)]
    members: list[Group | str] = [*groups[1:], node["id"]]
    return list(zip(groups, members, strict=True))


def _escape(name: str) -> str:
    """Model Explorer gives a meaning to slashes, semicolons and a backslash before a slash."""
    return re.sub(r"\\\\|[/;]", lambda found: f"\\x{ord(found[0][0]):02x}", name)

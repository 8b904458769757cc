"""Graphs and overlays in Model Explorer's JSON."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from gconv._viewer import groups
from gconv._viewer.listing import Function, Listing, Node
from gconv._viewer.overlays import Overlay

Json = dict[str, Any]

_UNPLACED_SHOWN = 10
_BACKGROUNDS = {"input": "#d7e8fd", "output": "#d7e8fd", "weight": "#eeeeee"}
_GRADIENT = [{"stop": 0, "bgColor": "#fff8e1"}, {"stop": 1, "bgColor": "#d32f2f"}]


@dataclass(frozen=True)
class Pane:
    """One model, with its overlays."""

    title: str
    listing: Listing
    overlays: Sequence[Overlay] = ()

    def graph_id(self, function: str) -> str:
        """Model Explorer needs ids that no other model's graphs have."""
        return f"{self.title}: {function}"

    @property
    def main_graph_id(self) -> str:
        return self.graph_id(self.listing["functions"][0]["name"])


def graphs(pane: Pane) -> Json:
    """Return what an adapter's `convert` would: a graph for each function."""
    return {"graphs": [_graph(pane, function) for function in pane.listing["functions"]]}


def node_data(pane: Pane, overlay: Overlay) -> Json:
    """Return what a node data provider would: the values and colours in each graph."""
    results: dict[str, Json] = {function["name"]: {} for function in pane.listing["functions"]}
    for (function, node), value in overlay.values.items():
        colour = {"bgColor": overlay.colours[value]} if isinstance(value, str) else {}
        results[function][node] = {"value": value, **colour}
    style: Json = (
        {"showLabelCountColumnsInChildrenStatsTable": True, "hideInAggregatedStatsTable": True}
        if overlay.colours
        else {"gradient": _GRADIENT}
    )
    return {pane.graph_id(name): {"results": each, **style} for name, each in results.items()}


def _graph(pane: Pane, function: Function) -> Json:
    namespaces = groups.namespaces(function["nodes"])
    # An input that has a default comes before that weight, and is the value's source.
    sources = {
        output["value"]: (node["id"], position)
        for node in reversed(function["nodes"])
        for position, output in enumerate(node["outputs"])
    }
    nodes = []
    for node in function["nodes"]:
        facts = dict(node["facts"])
        for overlay in pane.overlays:
            facts.update(overlay.node_facts.get((function["name"], node["id"]), {}))
        nodes.append(_node(node, namespaces.of_node[node["id"]], facts, sources))
    group_facts = {
        namespace: module["facts"]
        for module in pane.listing["modules"]
        if (namespace := namespaces.of_group.get(tuple(module["group"])))
    }
    return {
        "id": pane.graph_id(function["name"]),
        "nodes": nodes,
        "groupNodeAttributes": {"": _model_facts(pane), **group_facts},
        "nodeLabelsToHide": [],
    }


def _model_facts(pane: Pane) -> dict[str, str]:
    """The root's facts, with every submodule's compile settings, which are hard to come across."""
    facts = {}
    for module in pane.listing["modules"]:
        path = ".".join(module["group"])
        for key, text in module["facts"].items():
            if not path or key.startswith("compile"):
                facts[f"{key} of {path}" if path else key] = text
    for overlay in pane.overlays:
        facts.update(overlay.model_facts)
        for number, text in enumerate(overlay.unplaced[:_UNPLACED_SHOWN], 1):
            facts[f"at no node, {number} of {len(overlay.unplaced)}"] = text
    return facts


def _pairs(facts: Mapping[str, str]) -> list[Json]:
    return [{"key": key, "value": value} for key, value in facts.items() if value]


def _node(
    node: Node, namespace: str, facts: Mapping[str, str], sources: Mapping[int, tuple[str, int]]
) -> Json:
    background = _BACKGROUNDS.get(node["kind"])
    return {
        "id": node["id"],
        "label": node["label"],
        "namespace": namespace,
        "attrs": _pairs(facts),
        "incomingEdges": [
            {
                "sourceNodeId": sources[value][0],
                "sourceNodeOutputId": str(sources[value][1]),
                "targetNodeInputId": str(position),
            }
            for position, value in enumerate(node["inputs"])
        ],
        "outputsMetadata": [
            {"id": str(position), "attrs": _pairs({"value": each["name"], "shape": each["type"]})}
            for position, each in enumerate(node["outputs"])
        ],
        **({"style": {"backgroundColor": background}} if background else {}),
    }

"""Lay the findings of `examine`, of a trace and of `diff` on a model's nodes."""

import collections
import json
import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from gconv._error import Code, Error
from gconv._viewer.listing import Listing, Node

# A function's name, and the id of a node in it.
NodeKey = tuple[str, str]

_GREEN, _YELLOW, _RED = "#c8e6c9", "#ffd54f", "#ef6c60"


@dataclass
class Overlay:
    """A value for some nodes: a word, which has a colour, or a number, which is a shade."""

    name: str
    colours: Mapping[str, str] = field(default_factory=dict)
    values: dict[NodeKey, str | float] = field(default_factory=dict)
    node_facts: dict[NodeKey, dict[str, str]] = field(default_factory=dict)
    model_facts: dict[str, str] = field(default_factory=dict)
    unplaced: list[str] = field(default_factory=list)  # Findings that belong to no node.

    def mark(self, key: NodeKey, value: str | float, facts: Mapping[str, str]) -> None:
        self.values[key] = value
        self.node_facts.setdefault(key, {}).update(facts)


def _nodes(listing: Listing, kind: str) -> Iterator[tuple[NodeKey, Node]]:
    for function in listing["functions"]:
        for node in function["nodes"]:
            if node["kind"] == kind:
                yield (function["name"], node["id"]), node


def support(listing: Listing, report: Mapping[str, Any], origins: Mapping[str, str]) -> Overlay:
    """Mark each operator with the verdict in a report of `examine`."""
    colours = {"supported": _GREEN, "on the host": _YELLOW, "unsupported": _RED}
    overlay = Overlay(f"support for {report['target']}", colours)
    main = listing["functions"][0]["name"]
    located: dict[tuple[str, str], list[NodeKey]] = collections.defaultdict(list)
    for key, node in _nodes(listing, "operator"):
        located[node["label"], node["location"]].append(key)
        overlay.values[key] = "supported"
    for verdict, rows in (
        ("on the host", report["on_host"]),
        ("unsupported", report["unsupported"]),
    ):
        for row in rows:
            reasons = "; ".join(row["reasons"])
            for location in row["locations"]:
                lowered = [(main, origins[location])] if location in origins else []
                keys = located.get((row["operator"], location), lowered)
                for key in keys:
                    overlay.mark(key, verdict, {verdict: reasons})
                if not keys:
                    overlay.unplaced.append(
                        f"{verdict}: {row['operator']} at {location}: {reasons}"
                    )
    overlay.model_facts[overlay.name] = f"{report['supported_nodes']} of {report['nodes']} nodes"
    overlay.unplaced += report["obstacles"]
    return overlay


def _step_times(trace: Path) -> dict[str, float]:
    """Return each step's mean microseconds in a call, by label.

    The first call also packs weights, so it counts only if it is the only one.
    """
    try:
        events = json.loads(trace.read_bytes())["traceEvents"]
        spans = [(e.get("cat"), str(e["name"]), float(e["ts"]), float(e["dur"])) for e in events]
    except OSError as error:
        raise Error(Code.BAD_FILE, f"cannot read {trace}: {error.strerror}") from error
    except (AttributeError, KeyError, RecursionError, TypeError, ValueError) as error:
        raise Error(Code.BAD_FILE, f"{trace} is not a trace that gconv run wrote") from error
    calls = sorted(start for kind, name, start, _ in spans if (kind, name) == ("run", "call"))
    counted = calls[1:] or calls
    times: dict[str, float] = collections.defaultdict(float)
    for kind, label, start, duration in spans:
        if kind == "step" and counted and start >= counted[0]:
            times[label] += duration / len(counted)
    return times


def times(listing: Listing, trace: Path, origins: Mapping[str, str]) -> Overlay:
    """Give each node the time of the steps that are named after it."""
    steps, main = _step_times(trace), listing["functions"][0]["name"]
    by_node: dict[str, float] = collections.defaultdict(float)
    for label in steps.keys() & origins.keys():
        by_node[origins[label]] += steps[label]
    if not by_node:
        message = f"{trace} has no step of this model. Write a trace of it with gconv run --trace."
        raise Error(Code.INVALID_INPUT, message)
    overlay = Overlay("time in microseconds")
    overlay.values = {(main, node): round(time, 1) for node, time in by_node.items()}
    overlay.model_facts["time of all steps"] = f"{sum(steps.values()):.1f} microseconds"
    if strays := steps.keys() - origins.keys():
        stray_time = sum(steps[label] for label in strays)
        overlay.model_facts["time of steps with no node"] = f"{stray_time:.1f} microseconds"
    return overlay


def differences(listing: Listing, report: Mapping[str, Any]) -> Overlay:
    """Mark the operators and weights that differ, in the first model of a report of `diff`."""
    overlay = Overlay("differences", {"changed": _YELLOW, "only here": _RED})
    placed: dict[tuple[str, str], list[NodeKey]] = collections.defaultdict(list)
    for key, node in _nodes(listing, "operator"):
        placed["graph", node["place"]].append(key)
    for key, node in _nodes(listing, "weight"):
        placed["state", node["label"]].append(key)
    for difference in report["differences"]:
        part, where, here, there = (difference[key] for key in ("part", "where", "a", "b"))
        if here is None:
            continue  # The other model's overlay has it.
        subject = re.sub(
            r"^the elements of |, in \d+ of \d+ elements, the first at \d+$", "", where
        )
        keys = placed.get((part, where)) or placed.get((part, subject), [])
        facts = {"difference": where, "here": here, "in the other": there or "nothing"}
        for key in keys:
            overlay.mark(key, "only here" if there is None else "changed", facts)
        if not keys:
            overlay.unplaced.append(
                f"{part}: {where}: {here}, and in the other {there or 'nothing'}"
            )
    overlay.model_facts["differences"] = str(len(report["differences"]))
    return overlay

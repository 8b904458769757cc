"""Rewrites the tables of docs/reference/operators.md by asking the built gconv about every schema.

Usage: scripts/operator-table

The column of limits is edited in the page itself, and is kept.
"""

import json
import os
import re
import subprocess
import tempfile
from pathlib import Path

import onnx
from onnx import helper
from onnxruntime.capi.onnxruntime_pybind11_state import get_all_operator_schema

ROOT = Path(__file__).resolve().parents[2]
PAGE = ROOT / "docs" / "reference" / "operators.md"
GCONV = Path(os.environ.get("GCONV_BUILD_DIR", ROOT / "build")) / "bin" / "gconv"
OLDEST_OPSET = 7
MICROSOFT = "com.microsoft"
UNKNOWN = "gconv cannot run this operator"  # Any other reason is the fault of the made-up node.
HEADER = "| Operator | Runs from opset | Limits |\n|---|---|---|\n"
# A domain's heading, the text after it, and its table.
SECTION = re.compile(rf"(^### `(\S+)`\n.*?){re.escape(HEADER)}((?:\|[^\n]*\n)*)", re.M | re.S)

Operator = tuple[str, str]  # Its domain and name.


def defined_operators() -> dict[Operator, int]:
    """Return the first opset of each operator that ONNX or onnxruntime defines."""
    first: dict[Operator, int] = {}
    schemas = [schema for schema in get_all_operator_schema() if schema.domain == MICROSOFT]
    for schema in [*onnx.defs.get_all_schemas_with_history(), *schemas]:
        operator = schema.domain or "onnx", schema.name
        first[operator] = min(schema.since_version, first.get(operator, schema.since_version))
    return first


def refused(operators: list[Operator], opset: int) -> set[Operator]:
    """Ask about nodes whose input is of no known type, so that only their operators count."""
    nodes = [helper.make_node("Source", [], ["x"], domain="unknown")]
    for domain, name in operators:
        spelling = "" if domain == "onnx" else domain
        nodes.append(helper.make_node(name, ["x"], [f"y{len(nodes)}"], domain=spelling))
    versions = {node.domain: 1 for node in nodes} | {"": opset}
    model = helper.make_model(
        helper.make_graph(nodes, "operators", [], []),
        opset_imports=[helper.make_opsetid(*item) for item in versions.items()],
    )
    with tempfile.TemporaryDirectory() as folder:
        onnx.save(model, path := Path(folder) / "model.onnx")
        result = subprocess.run([GCONV, "examine", path, "--json"], stdout=subprocess.PIPE)
    report = json.loads(result.stdout)
    if report["obstacles"]:
        raise RuntimeError(f"opset {opset}: {report['obstacles']}")
    names = {entry["operator"] for entry in report["unsupported"] if UNKNOWN in entry["reasons"]}
    return {operator for operator in operators if ".".join(operator) in names}


def survey() -> dict[Operator, str]:
    """Return the opset from which each operator always runs, or "no"."""
    first = defined_operators()
    newest = onnx.defs.onnx_opset_version()
    since = {
        operator: max(version, OLDEST_OPSET) if operator[0] == "onnx" else version
        for operator, version in first.items()
    }
    for opset in range(OLDEST_OPSET, newest + 1):
        for operator in refused(list(first), opset):
            since[operator] = max(since[operator], opset + 1)
    return {operator: str(opset) if opset <= newest else "no" for operator, opset in since.items()}


def listed(page: str) -> dict[Operator, tuple[str, str]]:
    """Return the opset and the limits in each row of the page."""
    rows = {}
    for _, domain, table in SECTION.findall(page):
        for line in table.splitlines():
            name, opset, limits = (cell.strip() for cell in line.split("|")[1:-1])
            rows[domain, name] = opset, limits
    return rows


def rewritten(page: str) -> str:
    """Operators that do not run, and have no limits to explain it, share a table's last row."""
    opsets = survey()
    limits = {operator: text for operator, (_, text) in listed(page).items()}

    def table(section: re.Match[str]) -> str:
        operators = sorted(operator for operator in opsets if operator[0] == section[2])
        absent = [key for key in operators if opsets[key] == "no" and not limits.get(key)]
        rows = [
            (key[1], opsets[key], limits.get(key, "")) for key in operators if key not in absent
        ]
        if absent:
            rows.append((", ".join(name for _, name in absent), "no", ""))
        return section[1] + HEADER + "".join(f"| {' | '.join(row)} |\n" for row in rows)

    return SECTION.sub(table, page).replace("|  |", "| |")


if __name__ == "__main__":
    PAGE.write_text(rewritten(PAGE.read_text()))

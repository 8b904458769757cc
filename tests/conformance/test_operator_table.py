"""docs/reference/operators.md promises nothing that the built gconv refuses."""

import runpy

from harness import ROOT


def test_each_operator_runs_from_the_opset_that_the_page_gives():
    script = runpy.run_path(str(ROOT / "scripts" / "tools" / "operator_table.py"))
    rows, actual = script["listed"](script["PAGE"].read_text()), script["survey"]()
    promised = {operator: opset for operator, (opset, _) in rows.items() if opset != "no"}
    assert promised["onnx", "Add"] == "7" and promised["com.microsoft", "Gelu"] == "1"
    assert promised == {key: actual.get(key) for key in promised}, "run scripts/operator-table"

"""What gconv is expected to do with each model in ONNX's test data."""

from pathlib import Path

LIST = Path(__file__).parents[1] / "conformance" / "refused.txt"
HEADER = """\
# The models in ONNX's test data that gconv refuses, and why. Every other one must pass. To renew:
#   GCONV_RENEW_REFUSED=1 pytest tests/conformance/test_onnx_backend.py
"""


def name_of(model):
    """Return "node/test_abs" for the path of that case's model."""
    return f"{model.parents[1].name}/{model.parent.name}"


def is_random(name):
    """Whether the case's expected outputs are one draw, which no other implementation repeats."""
    return name.startswith("node/test_bernoulli")


def refused():
    lines = LIST.read_text().splitlines()
    return dict(line.split(": ", 1) for line in lines if not line.startswith("#"))


def renew(reasons):
    LIST.write_text(HEADER + "".join(f"{name}: {reasons[name]}\n" for name in sorted(reasons)))

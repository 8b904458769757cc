"""The variants that test the readable form's helpers, on gconv's own runtime."""

import onnx
import pytest
from onnx_variants import DIFFERENTIABLE, OTHERS, X
from operator_rows import check_model


@pytest.mark.parametrize("model", DIFFERENTIABLE + OTHERS, ids=lambda model: model.graph.name)
def test_variant(model, tmp_path):
    onnx.save(model, tmp_path / "model.onnx")
    check_model(tmp_path / "model.onnx", {"x": X})

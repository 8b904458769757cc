"""Published ONNX models are loaded as modules, trained, saved, and run in a session."""

import pytest
import reference_models
import torch
from harness import assert_close, run_onnxruntime
from package import gconv

pytestmark = pytest.mark.full


def minilm(path):
    reference_models.minilm(path)
    return [reference_models.text_inputs(*shape) for shape in [(2, 16), (3, 9), (1, 40)]]


def resnet18(path):
    import timm

    calls = [{"x": torch.randn(batch, 3, 224, 224).numpy()} for batch in (2, 3, 1)]
    module = timm.create_model("resnet18.a1_in1k", pretrained=True)
    reference_models.export(module, calls[0], path, dynamic_shapes=({0: "batch"},))
    return calls


def assert_agrees(runs, source, calls):
    for inputs in calls:
        (expected,) = run_onnxruntime(source, inputs).values()
        for run in runs:
            assert_close(run(**as_tensors(inputs)).detach(), expected)


def as_tensors(inputs):
    return {name: torch.from_numpy(x) for name, x in inputs.items()}


@pytest.mark.parametrize("write", [minilm, resnet18])
def test_fine_tuning(write, tmp_path, path):
    source, trained = tmp_path / "model.onnx", tmp_path / "trained.onnx"
    calls = write(source)
    model, inputs = gconv.load(source), as_tensors(calls[0])
    assert_agrees([model], source, calls)

    compiled = torch.compile(model, backend="aot_eager", fullgraph=True, dynamic=True)
    optimizer = torch.optim.Adam(model.parameters(), lr=1e-5)
    before = compiled(**inputs).square().mean()
    before.backward()
    assert all(each.grad.isfinite().all() for each in model.parameters() if each.requires_grad)
    optimizer.step()
    assert model(**inputs).square().mean() < 0.999 * before

    gconv.save(model, path)
    gconv.convert(path, trained)
    assert_agrees([model, gconv.Session(path)], trained, calls)
    with torch.compiler.set_stance("fail_on_recompile"):
        assert_agrees([compiled], trained, calls[:2])

"""Measure steady calls of 8-bit models in gconv and in onnxruntime, taking turns in one run."""

import argparse
import statistics
import tempfile
from pathlib import Path
from typing import Any

import harness
import minilm_variants
import reference_models
import timm
from onnxruntime import quantization
from processes import report_of, script_report
from safetensors.numpy import save_file
from timing import hardware

CALLS = 100


class OneImage(quantization.CalibrationDataReader):  # type: ignore[misc]
    def __init__(self) -> None:
        self._inputs = iter([reference_models.image_inputs()])

    def get_next(self) -> Any:
        return next(self._inputs, None)


def write_models(folder: Path) -> dict[str, tuple[Path, Any]]:
    """Return each model's file and inputs."""
    minilm = Path(minilm_variants.download("model_quantized"))
    models = {"MiniLM, dynamic": (minilm, reference_models.text_inputs(1, 128))}
    for name in "resnet18", "resnet50":
        module, source = timm.create_model(f"{name}.a1_in1k", pretrained=True), folder / "f32.onnx"
        inputs = reference_models.export(module, reference_models.image_inputs(), source)
        for dtype, kind in (
            ("i8", quantization.QuantType.QInt8),
            ("u8", quantization.QuantType.QUInt8),
        ):
            path = folder / f"{name}_{dtype}.onnx"
            quantization.quantize_static(
                source, path, OneImage(), per_channel=True, activation_type=kind
            )
            models[f"`{name}`, QDQ in {dtype}"] = path, inputs
    return models


def measure(model: Path, inputs: Path, threads: int, rounds: int) -> list[float]:
    run = harness.GCONV, "run", model, "--inputs", inputs, "--threads", threads, "--json"
    samples = [
        (
            report_of(*run, "--repeat", CALLS),
            script_report("peer.py", "onnxruntime", model, inputs, threads, CALLS),
        )
        for _ in range(rounds)
    ]
    return [statistics.median(x["median_ms"] for x in side) for side in zip(*samples, strict=True)]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--threads", type=int, default=2)
    parser.add_argument("--rounds", type=int, default=7)
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        models, inputs_file = write_models(Path(scratch)), Path(scratch, "inputs.safetensors")
        print(f"{hardware()}, {arguments.threads} threads; ms, medians of {arguments.rounds}")
        print("\n| Model | Steady | onnxruntime | Ratio |\n|---|--:|--:|--:|")
        for name, (model, inputs) in models.items():
            save_file(inputs, inputs_file)
            ours, theirs = measure(model, inputs_file, arguments.threads, arguments.rounds)
            print(f"| {name} | {ours:.2f} | {theirs:.2f} | {ours / theirs:.2f} |", flush=True)


if __name__ == "__main__":
    main()

"""Measure how far gconv's results for quantised models are from onnxruntime's."""

import argparse
import logging
import tempfile
from pathlib import Path

import harness
import minilm_variants as minilm
import onnxruntime
from timing import hardware

import gconv

PUBLISHED = "model", "model_quantized"


def distances(path: Path) -> list[float]:
    inputs = minilm.sentence_inputs()
    (plain,) = harness.run_onnxruntime(path, inputs).values()
    (optimised,) = onnxruntime.InferenceSession(path).run(None, inputs)
    (unquantised,) = harness.run_onnxruntime(minilm.download("model"), inputs).values()
    pairs = (gconv.Session(path)(**inputs), plain), (optimised, plain), (plain, unquantised)
    return [minilm.distance(*pair) for pair in pairs]


def main() -> None:
    variants = [*PUBLISHED, *minilm.REMADE]
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("variants", nargs="*", help=", ".join(variants))
    arguments = parser.parse_args()
    logging.disable(logging.WARNING)  # The quantisers report every node.

    print(f"{hardware()}, onnxruntime {onnxruntime.__version__}\n")
    columns = "gconv to onnxruntime | onnxruntime, optimised to not | onnxruntime to the f32 model"
    print(f"| Variant | {columns} |\n|---|--:|--:|--:|")
    for variant in arguments.variants or variants:
        with tempfile.TemporaryDirectory() as scratch:
            if variant in PUBLISHED:
                path = Path(minilm.download(variant))
            else:
                minilm.remake(variant, path := Path(scratch, "model.onnx"))
            cells = (f"{x:.0e} |".replace("e-0", "e-") if x else "|" for x in distances(path))
        print(f"| `{variant}` |", *cells, flush=True)


if __name__ == "__main__":
    main()

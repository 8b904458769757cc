"""Measure planning: for a new sequence length, and as graphs grow."""

import argparse
import statistics
import tempfile
from collections.abc import Callable, Iterator
from pathlib import Path

import harness
import numpy as np
import onnx
import reference_models
from onnx.helper import make_node
from processes import output_of, report_of
from safetensors.numpy import load_file
from timing import hardware, timed

import gconv

WIDTH = 8
SIZES = 10, 10_000, 100_000

Nodes = Iterator[onnx.NodeProto]


def chain(count: int) -> Nodes:
    """Maps, each of the one before."""
    for i in range(count):
        yield make_node(["Tanh", "Neg", "Sigmoid"][i % 3], [f"x{i}"], [f"x{i + 1}"])
    yield make_node("Identity", [f"x{count}"], ["y"])


def layers(count: int) -> Nodes:
    """Residual layers, each with weights of its own."""
    for i in range(count // 5):
        yield make_node("MatMul", [f"x{i}", f"weight{i}"], [f"product{i}"])
        yield make_node("Relu", [f"product{i}"], [f"active{i}"])
        yield make_node("Transpose", [f"active{i}"], [f"turned{i}"])
        yield make_node("Add", [f"turned{i}", f"x{i}"], [f"sum{i}"])
        yield make_node("Softmax", [f"sum{i}"], [f"x{i + 1}"])
    yield make_node("Identity", [f"x{count // 5}"], ["y"])


def wide(count: int) -> Nodes:
    """Results that all stay live until the end."""
    for i in range(count):
        yield make_node("Softmax", [f"x{i}"], [f"x{i + 1}"])
    yield make_node("Concat", [f"x{i}" for i in range(count)], ["y"], axis=0)


def segments(count: int) -> Nodes:
    """Shapes that depend on data, every twenty nodes."""
    for i in range(count):
        if i % 20 == 0:
            yield make_node("NonZero", [f"x{i}"], [f"found{i}"])
        yield make_node("Softmax", [f"x{i}"], [f"x{i + 1}"])
    yield make_node("Concat", [f"found{i}" for i in range(0, count, 20)], ["y"], axis=1)


def write_model(nodes: list[onnx.NodeProto], path: Path) -> None:
    random = np.random.default_rng(0)
    weights = [
        onnx.numpy_helper.from_array(random.random((WIDTH, WIDTH), np.float32), name)
        for node in nodes
        for name in node.input
        if name.startswith("weight")
    ]
    x = onnx.helper.make_tensor_value_info("x0", onnx.TensorProto.FLOAT, [WIDTH, WIDTH])
    graph = onnx.helper.make_graph(nodes, "graph", [x], [onnx.ValueInfoProto(name="y")], weights)
    onnx.save(onnx.helper.make_model(graph, opset_imports=[onnx.helper.make_opsetid("", 21)]), path)


def cost_of(build: Callable[[int], Nodes], size: int, rounds: int) -> np.ndarray:
    """Return the milliseconds to a first result, and the peak memory in MiB."""
    with tempfile.TemporaryDirectory() as scratch:
        model, archive = Path(scratch) / "model.onnx", Path(scratch) / "model.gmod"
        write_model(list(build(size)), model)
        output_of(harness.GCONV, "convert", model, archive)
        run = harness.GCONV, "run", archive, "--threads", 1, "--json"
        reports = [report_of(*run) for _ in range(rounds)]
    costs = [(report["load_ms"] + report["first_run_ms"], report["peak_mib"]) for report in reports]
    return np.asarray(np.median(costs, axis=0))


def print_growth(rounds: int) -> None:
    print("| Graph | ms at 10,000 | At 100,000 | Ratio | MiB at 10,000 | At 100,000 | Ratio |")
    print("|---|--:|--:|--:|--:|--:|--:|")
    for build in (chain, layers, wide, segments):
        fixed, small, large = (cost_of(build, size, rounds) for size in SIZES)
        pairs = zip(small - fixed, large - fixed, strict=True)
        cells = (f"{low:.0f} | {high:.0f} | {high / low:.1f} |" for low, high in pairs)
        print(f"| {build.__name__} |", *cells, flush=True)


def new_length_ms(name: str) -> float:
    """Return how much longer the first call with a length takes than the next."""
    folder = reference_models.folder_of(name)
    session = gconv.Session(folder / "model.onnx")
    names = load_file(folder / "inputs.safetensors").keys()

    def call_ms(length: int) -> float:
        inputs = reference_models.text_inputs(1, length)
        return timed(lambda: session(**{key: inputs[key] for key in names}))

    return statistics.median(call_ms(length) - call_ms(length) for length in range(100, 129))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=3)
    rounds = parser.parse_args().rounds
    print(f"{hardware()}; medians of {rounds}\n")
    for name in ("bert_any_length", "minilm"):
        print(f"A new length costs {new_length_ms(name):.1f} ms on `{name}`.")
    print()
    print_growth(rounds)


if __name__ == "__main__":
    main()

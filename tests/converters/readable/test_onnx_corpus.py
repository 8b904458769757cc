"""ONNX's own test models, as generated code: each gives the right outputs, or else raises."""

import os
from concurrent.futures import ThreadPoolExecutor

import onnx
import onnx_corpus
import pytest
from generated_code import (
    RANDOM,
    assert_examine_foresees,
    assert_same,
    call,
    load,
    read_values,
    round_trip,
    ruff,
)

pytestmark = pytest.mark.usefixtures("light_python")

# How many of each suite's models run. The rest raise, and examine must say that they will.
RUNNING = {"node": 1643, "simple": 15, "pytorch-converted": 81, "pytorch-operator": 30}


def run_on_test_data(source, code):
    graph = onnx.load(source).graph
    defaults = {weight.name for weight in graph.initializer}
    required = [value for value in graph.input if value.name not in defaults]
    model = load(code)
    for folder in sorted(source.parent.glob("test_data_set_*")):
        values = read_values(folder, "input", required)
        inputs = dict(zip((value.name for value in required), values, strict=True))
        actual, expected = call(model, graph, inputs), read_values(folder, "output", graph.output)
        if RANDOM.fullmatch(source.parent.name):
            assert [(y.dtype, y.shape) for y in actual] == [(y.dtype, y.shape) for y in expected]
        else:
            assert_same(actual, expected)


@pytest.mark.filterwarnings("ignore:invalid value encountered in cast")
@pytest.mark.parametrize("suite", onnx_corpus.SUITES)
def test_corpus(suite, tmp_path):
    sources = onnx_corpus.models(suite)
    running, wrong = 0, []
    with ThreadPoolExecutor(2 * os.cpu_count()) as pool:
        codes = pool.map(lambda path: round_trip(path, tmp_path / path.parent.name), sources)
        for source, code in zip(sources, codes, strict=True):
            try:
                run_on_test_data(source, code)
                running += 1
            except NotImplementedError as error:
                assert_examine_foresees(source, error)
            except Exception as error:
                wrong.append(f"{source.parent.name}: {error!r:.300}")
    ruff("check", tmp_path)
    assert not wrong, "\n".join(wrong)
    assert running == RUNNING[suite]

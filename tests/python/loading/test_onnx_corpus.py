"""ONNX's own test models, through gconv.load: each gives the right outputs, or else is refused."""

import onnx
import onnx_corpus
import pytest
from generated_code import RANDOM, assert_same, read_values
from package import gconv

# How many of each suite's models run.
RUNNING = {"node": 1641, "simple": 15, "pytorch-converted": 81, "pytorch-operator": 30}


def run_on_test_data(source):
    model, graph = gconv.load(source), onnx.load(source).graph
    defaults = {weight.name for weight in graph.initializer}
    required = [value for value in graph.input if value.name not in defaults]
    for folder in sorted(source.parent.glob("test_data_set_*")):
        results = model(*read_values(folder, "input", required))
        actual = results if isinstance(results, tuple) else (results,)
        expected = read_values(folder, "output", graph.output)
        if RANDOM.fullmatch(source.parent.name):
            assert [(y.dtype, y.shape) for y in actual] == [(y.dtype, y.shape) for y in expected]
        else:
            assert_same(actual, expected)


@pytest.mark.filterwarnings("ignore:invalid value encountered in cast")
@pytest.mark.parametrize("suite", onnx_corpus.SUITES)
def test_corpus(suite):
    running, wrong = 0, []
    for source in onnx_corpus.models(suite):
        try:
            run_on_test_data(source)
            running += 1
        except Exception as error:
            if not (isinstance(error, gconv.Error) and error.code == 4):
                wrong.append(f"{source.parent.name}: {error!r:.300}")
    assert not wrong, "\n".join(wrong)
    assert running == RUNNING[suite]

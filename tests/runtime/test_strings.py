"""Strings, and the operators of classical models."""

import numpy as np
import onnx
import pytest
import torch
from in_process import assert_alike, check, run
from onnx import helper, numpy_helper
from onnx.reference import ReferenceEvaluator
from onnx_cases import parse, rand
from package import raises

WORDS = np.array([["b", "", "größe"], ["a b", "b", "日本"]], object)


def one_node(op, x, outputs=1, domain="", **attributes):
    names = [f"y{i}" for i in range(outputs)]
    graph = helper.make_graph(
        [helper.make_node(op, ["x"], names, domain=domain, **attributes)],
        "g",
        [helper.make_tensor_value_info("x", helper.np_dtype_to_tensor_dtype(x.dtype), x.shape)],
        [helper.make_empty_tensor_value_info(name) for name in names],
    )
    imports = [helper.make_opsetid("", 20), helper.make_opsetid("ai.onnx.ml", 5)]
    return helper.make_model(graph, opset_imports=imports, ir_version=10)


def check_node(op, x, **options):
    check(one_node(op, x, **options), {"x": x})


def test_strings_are_moved_compared_and_joined():
    model = parse("""
        g (string[2,3] x, int64[2] picks)
          => (string[] y, bool[] same, int64[2] shape, string[] stacked)
        <int64[1] flat = {-1}, int64 count = {2}, bool yes = {1}> {
            turned = Transpose(x)
            rows = Gather(turned, picks)
            joined = StringConcat(rows, suffix)
            same = Equal(rows, suffix)
            chosen = Where(same, rows, joined)
            both = Concat<axis = 0>(chosen, turned)
            y = Reshape(both, flat)
            shape = Shape(both)
            stacked = Loop(count, yes) <body = b (int64 i, bool go) => (bool again, string[3] row) {
                again = Identity(go)
                row = Gather(x, i)
            }>
        }""", {"suffix": np.array(["b"], object)}, opset=20)  # fmt: skip
    # onnxruntime's Gather copies only the first string of each row.
    for picks in np.int64([[0, -1], [1, 1]]):
        expected = ReferenceEvaluator(model).run(None, {"x": WORDS, "picks": picks})
        for found, wanted in zip(run(model, x=WORDS, picks=picks), expected, strict=True):
            assert found.tolist() == wanted.tolist()
    with raises(2, "out of range"):
        run(model, x=WORDS, picks=np.int64([0, 3]))


def test_python_takes_any_array_of_text():
    for x in (np.array(["é", ""]), np.array(["é".encode(), b""]), np.array(["é", b""], object)):
        assert run(one_node("Identity", WORDS[0, :2]), x=x)[0].tolist() == ["é", ""]
    with raises(2, "int objects, which are not strings"):
        run(one_node("Identity", WORDS[0, :2]), x=np.array(["a", 1], object))


def test_arithmetic_on_strings_is_refused():
    with raises(4, "string"):
        run(one_node("Neg", WORDS), x=WORDS)


@pytest.mark.parametrize("limit", [{}, {"maxsplit": 0}, {"maxsplit": 2}])
@pytest.mark.parametrize("delimiter", [{}, {"delimiter": ",,"}])
def test_split(delimiter, limit):
    x = np.array([["  a  b c d ", " "], [",,a,,,b,,,,", "é"]], object)
    check_node("StringSplit", x, outputs=2, **delimiter, **limit)


@pytest.mark.parametrize("action", ["NONE", "LOWER", "UPPER"])
def test_normalizer_changes_the_case_of_any_script(action):
    x = np.array([["École", "THE", "Привет", "été", "the end", "日本"]], object)
    model = one_node("StringNormalizer", x, case_change_action=action, stopwords=["the", "ÉTÉ"])
    change = {"NONE": str, "LOWER": str.lower, "UPPER": str.upper}[action]
    assert run(model, x=x)[0].tolist() == [[change(word) for word in x[0, [0, 2, 4, 5]]]]


@pytest.mark.parametrize("mode", ["TF", "IDF", "TFIDF"])
@pytest.mark.parametrize("shortest", [1, 2])
def test_tf_idf(mode, shortest):
    words = np.array(["a", "ab", "b"], object)
    check_node(
        "TfIdfVectorizer",
        words[np.random.RandomState(0).randint(0, 3, (3, 9))],
        mode=mode,
        min_gram_length=shortest,
        max_gram_length=3,
        max_skip_count=2,
        pool_strings=["a", "b", "a", "b", "ab", "a", "a", "a", "b"],
        ngram_counts=[0, 2, 6],
        ngram_indexes=[4, 0, 2, 1, 3],
        weights=[0.5, 2.0, 3.0, 5.0, 7.0],
    )


def test_labels_of_floats():
    x = np.float32([np.nan, -0.0, 2, 3])
    keys = [2.0, 0.0, float("nan")]
    check_node("LabelEncoder", x, domain="ai.onnx.ml", keys_floats=keys, values_strings=list("abc"))


def forest(**changes):
    return {
        "domain": "ai.onnx.ml",
        "n_targets": 3,
        "tree_roots": [0, 2, 4],
        "nodes_modes": numpy_helper.from_array(np.uint8([0, 1, 2, 3, 4, 5])),
        "nodes_splits": numpy_helper.from_array(np.float32([0, 0.5, -0.5, 0, 0.5, 0])),
        "nodes_featureids": [0, 1, 1, 2, 0, 2],
        "nodes_missing_value_tracks_true": [1, 0, 0, 1, 0, 1],
        "nodes_trueleafs": [0, 1, 1, 1, 1, 1],
        "nodes_truenodeids": [1, 0, 3, 4, 6, 7],
        "nodes_falseleafs": [1, 1, 0, 1, 0, 1],
        "nodes_falsenodeids": [2, 1, 3, 5, 5, 8],
        "leaf_targetids": [0, 1, 0, 0, 1, 2, 0, 1, 0],
        "leaf_weights": numpy_helper.from_array(rand(9)),
        **changes,
    }


@pytest.mark.parametrize("aggregate", range(4))
def test_trees(aggregate):
    x = (rand(60, 3) * 2).round() / 2
    x[rand(60, 3, seed=1) > 0.8] = np.nan
    check_node("TreeEnsemble", x, **forest(aggregate_function=aggregate))


def test_the_transforms_of_trees_scores():
    """onnxruntime takes the codes of these two for each other."""
    x = rand(9, 3)
    plain, *transformed = (
        run(one_node("TreeEnsemble", x, **forest(post_transform=code)), x=x)[0] for code in range(3)
    )
    scores = torch.from_numpy(plain)
    assert_alike(transformed, [scores.softmax(1).numpy(), scores.sigmoid().numpy()])


@pytest.mark.parametrize(
    "damage",
    [
        {"nodes_truenodeids": [0, 0, 3, 4, 6, 7]},
        {"nodes_truenodeids": [1, 9, 3, 4, 6, 7]},
        {"leaf_targetids": [3] * 9},
        {"tree_roots": [6]},
        {"nodes_modes": helper.make_tensor("", onnx.TensorProto.UINT8, [6], [6] * 6)},
    ],
)
def test_a_malformed_tree_is_an_error(damage):
    x = np.zeros((1, 3), np.float32)
    with raises(3, "TreeEnsemble"):
        run(one_node("TreeEnsemble", x, **forest(**damage)), x=x)

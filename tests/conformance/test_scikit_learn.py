"""Models from scikit-learn, converted by skl2onnx, give what they do in onnxruntime."""

import numpy as np
import onnx
import onnxruntime
import pytest
from onnx_cases import parse
from package import gconv, raises
from skl2onnx import to_onnx
from skl2onnx.common.data_types import FloatTensorType, StringTensorType
from sklearn import compose, ensemble, impute, linear_model, preprocessing, svm, tree
from sklearn.base import is_classifier
from sklearn.pipeline import make_pipeline

pytestmark = pytest.mark.filterwarnings("ignore")

RANDOM = np.random.default_rng(0)
X = RANDOM.normal(size=(400, 5)).astype(np.float32)
SCORE = X[:, 0] - X[:, 1] * X[:, 2] + 0.3 * RANDOM.normal(size=400)
TARGETS = {
    "two": (SCORE > 0) * 5 + 2,
    "four": np.array(["a", "b", "c", "d"])[np.digitize(SCORE, [-1, 0, 1])],
}

MODELS = [
    linear_model.LinearRegression(),
    linear_model.Ridge(),
    linear_model.LogisticRegression(),
    linear_model.RidgeClassifier(),
    linear_model.SGDClassifier(loss="log_loss", random_state=0),
    svm.LinearSVC(),
    svm.LinearSVR(random_state=0),
    *(svm.SVC(kernel=kernel, coef0=0.5) for kernel in ("linear", "poly", "rbf", "sigmoid")),
    svm.SVC(probability=True, random_state=0),
    svm.SVR(),
    svm.OneClassSVM(),
    tree.DecisionTreeClassifier(random_state=0),
    tree.DecisionTreeClassifier(random_state=0, min_samples_split=1000),
    tree.DecisionTreeRegressor(random_state=0),
    ensemble.RandomForestClassifier(7, max_depth=5, random_state=0),
    ensemble.RandomForestRegressor(7, random_state=0),
    ensemble.ExtraTreesClassifier(7, max_depth=5, random_state=0),
    ensemble.GradientBoostingClassifier(n_estimators=9, random_state=0),
    ensemble.GradientBoostingRegressor(n_estimators=9, random_state=0),
    ensemble.AdaBoostClassifier(n_estimators=5, random_state=0),
    ensemble.IsolationForest(n_estimators=3, random_state=0),
    *(preprocessing.Normalizer(norm) for norm in ("l1", "l2", "max")),
    make_pipeline(preprocessing.StandardScaler(), tree.DecisionTreeRegressor(random_state=0)),
]
CASES = [(x, key) for x in MODELS for key in (TARGETS if is_classifier(x) else ["real"])]


def assert_agrees(model, feeds, folder):
    onnx.save(model, path := folder / "model.onnx")
    expected = onnxruntime.InferenceSession(path).run(None, feeds)
    actual = gconv.Session(path)(feeds)
    for found, wanted in zip(actual if len(expected) > 1 else [actual], expected, strict=True):
        if isinstance(wanted, list):
            assert found == [pytest.approx(row, abs=1e-4) for row in wanted]
        elif wanted.dtype.kind == "f":
            np.testing.assert_allclose(found, wanted, rtol=1e-4, atol=1e-4, strict=True)
        else:
            np.testing.assert_array_equal(found, wanted, strict=True)


@pytest.mark.parametrize(("estimator", "target"), CASES, ids=str)
def test_estimator(estimator, target, tmp_path):
    estimator.fit(X[:300], TARGETS.get(target, SCORE)[:300])
    model = to_onnx(estimator, X[:1], target_opset={"": 18, "ai.onnx.ml": 3})
    for rows in X[300:], X[:1]:
        assert_agrees(model, {"X": rows}, tmp_path)


def test_a_pipeline_that_imputes_scales_and_encodes(tmp_path):
    numbers = np.where(RANDOM.random((400, 2)) < 0.1, np.nan, X[:, :2]).astype(np.float32)
    words = np.array(["red", "green", "blue", "new"], object)[np.digitize(X[:, 2:3], [-1, 0, 2.5])]
    columns = compose.make_column_transformer(
        (make_pipeline(impute.SimpleImputer(), preprocessing.StandardScaler()), [0, 1]),
        (preprocessing.OneHotEncoder(handle_unknown="ignore"), [2]),
    )
    known = words[:, 0] != "new"
    pipeline = make_pipeline(columns, linear_model.LogisticRegression())
    pipeline.fit(np.hstack([numbers, words])[known], TARGETS["four"][known])
    types = [("numbers", FloatTensorType([None, 2])), ("words", StringTensorType([None, 1]))]
    model = to_onnx(pipeline, initial_types=types, target_opset=18)
    assert not known.all()
    assert_agrees(model, {"numbers": numbers, "words": words}, tmp_path)


def ml_model(signature, body):
    model = parse(f"g {signature} {{ {body} }}", opset=18)
    model.opset_import.append(onnx.helper.make_opsetid("ai.onnx.ml", 3))
    return model


LINEAR = "y = ai.onnx.ml.LinearRegressor<targets = 3, coefficients = [0.1, 0.0, -0.1], "


@pytest.mark.parametrize(
    "body",
    [
        LINEAR + 'intercepts = [0.5, 0.0, 0.5], post_transform = "SOFTMAX_ZERO">(x)',
        "y = ai.onnx.ml.FeatureVectorizer<inputdimensions = [1, 2]>(x, x)",
        "h = ai.onnx.ml.OneHotEncoder<cats_int64s = [0, -1, 1]>(x) y = Flatten(h)",
        "n = Cast<to = 7>(x) "
        's = ai.onnx.ml.CategoryMapper<cats_int64s = [0, 1], cats_strings = ["a", "b"]>(n) '
        'm = ai.onnx.ml.CategoryMapper<cats_int64s = [7], cats_strings = ["b"]>(s) '
        "y = Cast<to = 1>(m)",
    ],
)
def test_operator(body, tmp_path):
    model = ml_model("(float[n, 1] x) => (float[n, m] y)", body)
    assert_agrees(model, {"x": X[:, :1].copy()}, tmp_path)


def test_maps_may_only_be_returned(tmp_path):
    body = "m = ai.onnx.ml.ZipMap<classlabels_int64s = [1, 2]>(x) y = SequenceLength(m)"
    onnx.save(ml_model("(float[n, 2] x) => (int64 y)", body), tmp_path / "model.onnx")
    with raises(4, "ZipMap"):
        gconv.Session(tmp_path / "model.onnx")(X[:, :2].copy())

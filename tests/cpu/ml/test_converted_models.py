"""Models that the converters write give the predictions of the libraries that fitted them."""

import lightgbm
import numpy as np
import onnxmltools
import pytest
import xgboost
from onnxmltools.convert.common.data_types import FloatTensorType
from skl2onnx import to_onnx
from sklearn import ensemble, linear_model, preprocessing, svm, tree
from sklearn.base import is_classifier
from sklearn.impute import SimpleImputer
from sklearn.pipeline import make_pipeline
from threadpoolctl import threadpool_limits

from support.models import open_session, run_onnxruntime

RANDOM = np.random.default_rng(0)
X = RANDOM.standard_normal((500, 6)).astype("f4")
X[:, 5] = RANDOM.integers(0, 12, len(X))
Y = X[:, 0] + X[:, 1] * X[:, 2] + (X[:, 5] % 3 == 0)
WITH_GAPS = np.where(RANDOM.random(X.shape) < 0.15, np.float32("nan"), X)
TARGETS = {0: Y, 2: (Y > 0.3).astype(int), 4: np.digitize(Y, [-0.5, 0.3, 1.2])}


@pytest.fixture(autouse=True, scope="module")
def _without_openmp():
    """On a busy machine its spinning threads take most of the time."""
    with threadpool_limits(1):
        yield


def name(value):
    return None if isinstance(value, int) else type(value).__name__


def run(model, x):
    """The outputs for the table, whose last row gives the same bits by itself."""
    outputs = open_session(model, threads=2).run(None, {"X": x})
    for alone, together in zip(open_session(model).run(None, {"X": x[-1:]}), outputs, strict=True):
        np.testing.assert_array_equal(alone, together[-1:])
    return outputs


def as_table(scores):
    return [list(row.values()) for row in scores] if isinstance(scores, list) else scores


def check(estimator, model, x, atol=1e-5):
    outputs = run(model, x)
    if not is_classifier(estimator):
        np.testing.assert_allclose(outputs[0].ravel(), estimator.predict(x).ravel(), atol=atol)
        return
    np.testing.assert_array_equal(outputs[0].ravel(), estimator.predict(x))
    if hasattr(estimator, "predict_proba"):
        expected = estimator.predict_proba(x)
    else:
        expected = as_table(run_onnxruntime(model, {"X": x})[1])
    np.testing.assert_allclose(as_table(outputs[1]), expected, atol=atol)


def check_sklearn(estimator, x, y, **options):
    estimator.fit(x[:200], y[:200])
    check(estimator, to_onnx(estimator, x[:1], target_opset={"": 18, "ai.onnx.ml": 3}), x, **options)


@pytest.mark.parametrize("classes", [2, 4])
@pytest.mark.parametrize(
    ("estimator", "x"),
    [
        (tree.DecisionTreeClassifier(random_state=0), X),
        (ensemble.RandomForestClassifier(10, random_state=0), X),
        (ensemble.ExtraTreesClassifier(9, max_depth=4, random_state=0), X),
        (ensemble.GradientBoostingClassifier(n_estimators=5, random_state=0), X),
        (ensemble.HistGradientBoostingClassifier(max_iter=5), WITH_GAPS),
        (linear_model.LogisticRegression(), X),
        (svm.LinearSVC(), X),
        (svm.SVC(), X),
        (svm.SVC(kernel="poly", coef0=1), X[:, :5]),
        (svm.SVC(kernel="linear", C=0.1), X),
        (svm.SVC(probability=True, random_state=0), X),
        (make_pipeline(SimpleImputer(), preprocessing.StandardScaler(), linear_model.LogisticRegression()), WITH_GAPS),
    ],
    ids=name,
)
def test_sklearn_classifiers(estimator, x, classes):
    check_sklearn(estimator, x, np.array(["a", "b", "c", "d"])[TARGETS[classes]], atol=5e-5)


@pytest.mark.parametrize(
    ("estimator", "x"),
    [
        (ensemble.RandomForestRegressor(9, random_state=0), X),
        (ensemble.HistGradientBoostingRegressor(max_iter=9), WITH_GAPS),
        (linear_model.Ridge(), X),
        (svm.SVR(), X + 1000),
        (svm.SVR(gamma=1), X * np.array([1, 1, 1, 1, 1, 1000], "f4")),
        (svm.SVR(kernel="sigmoid", gamma=0.01), X),
        (svm.SVR(kernel="poly", degree=4, gamma=0.01, coef0=0.5), X),
    ],
    ids=name,
)
def test_sklearn_regressors(estimator, x):
    check_sklearn(estimator, x, Y, atol=5e-5)


@pytest.mark.parametrize("classes", list(TARGETS))
def test_xgboost(classes):
    kind = xgboost.XGBClassifier if classes else xgboost.XGBRegressor
    estimator = kind(n_estimators=10, n_jobs=1).fit(WITH_GAPS, TARGETS[classes])
    check(
        estimator, onnxmltools.convert_xgboost(estimator, initial_types=[("X", FloatTensorType([None, 6]))]), WITH_GAPS
    )


@pytest.mark.parametrize("classes", list(TARGETS))
def test_lightgbm(classes):
    kind = lightgbm.LGBMClassifier if classes else lightgbm.LGBMRegressor
    estimator = kind(n_estimators=10, n_jobs=1, min_child_samples=3, min_data_per_group=3, verbose=-1)
    estimator.fit(WITH_GAPS, TARGETS[classes], categorical_feature=[5])
    check(
        estimator, onnxmltools.convert_lightgbm(estimator, initial_types=[("X", FloatTensorType([None, 6]))]), WITH_GAPS
    )

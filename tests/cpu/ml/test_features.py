"""The operators that prepare features and dress up results, and the corners of linear models and SVMs."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from onnx import TensorProto, helper, numpy_helper

import ortolan
from support.arrays import layouts, random_array, seeds, sizes, with_layout
from support.models import Op, assert_close, make_model, run_ortolan

NAN = float("nan")
dtypes = st.sampled_from(["f4", "f8", "i4", "i8"])


def ml(op_type, version=4, outputs=1, **attributes):
    return Op(op_type, domain="ai.onnx.ml", domain_version=version, outputs=outputs, **attributes)


def strings(*items):
    return np.array(items, object)


def floats(*items):
    return np.array(items, "f4")


@given(sizes, sizes.filter(bool), dtypes, layouts, seeds)
def test_tables(rows, width, dtype, layout, seed):
    x = with_layout(random_array((rows, width), dtype, seed), layout)
    wide, each = x.astype("f8"), random_array(width, seed=seed + 1)
    assert_close(ml("Scaler", offset=each, scale=[2.0])(x), ((wide - each) * 2).astype("f4"))
    assert_close(ml("Binarizer", threshold=0.5)(x), (x > 0.5).astype(dtype))
    for norm, size in {"MAX": wide.max(1), "L1": abs(wide).sum(1), "L2": np.linalg.norm(wide, axis=1)}.items():
        assert_close(ml("Normalizer", norm=norm)(x), (wide / np.where(size == 0, 1, size)[:, None]).astype("f4"))
    assert_close(ml("ArrayFeatureExtractor")(x, np.array([[width - 1], [0]])), x[:, [-1, 0]])
    joined = np.hstack([x[:, :1], x, np.zeros((rows, 2))]).astype("f4")
    assert_close(ml("FeatureVectorizer", inputdimensions=[1, width + 2])(x, x), joined)
    weights = random_array((3, width), seed=seed + 2)
    linear = ml("LinearRegressor", targets=3, coefficients=weights.ravel(), intercepts=[1.0, 2.0, 3.0])
    assert_close(linear(x), (wide @ weights.T + [1, 2, 3]).astype("f4"), atol=1e-4)


@pytest.mark.parametrize(
    ("op", "x", "expected"),
    [
        (
            ml("Imputer", imputed_value_floats=[1.0, 2.0], replaced_value_float=NAN),
            floats([NAN, 0], [5, NAN]),
            floats([1, 0], [5, 2]),
        ),
        (ml("Imputer", imputed_value_floats=[3.0]), np.array([0, NAN]), np.array([3, NAN])),
        (
            ml("Imputer", imputed_value_int64s=[7], replaced_value_int64=-1),
            np.array([-1, 0], "i4"),
            np.array([7, 0], "i4"),
        ),
        (ml("Scaler", offset=[1.0]), np.float32(3), np.float32(2)),
        (ml("ArrayFeatureExtractor"), (strings("a", "b"), np.array([1, 1, 0])), strings(["b", "b", "a"])),
        (ml("CategoryMapper", cats_strings=["a", "b"], cats_int64s=[5, 6]), strings("b", "c"), np.array([6, -1])),
        (
            ml("CategoryMapper", cats_strings=["a"], cats_int64s=[5], default_string="?"),
            np.array([5, 0]),
            strings("a", "?"),
        ),
        (ml("LabelEncoder", 1, classes_strings=["a", "b"], default_int64=9), strings("b", ""), np.array([1, 9])),
        (ml("LabelEncoder", 1, classes_strings=["a", "b"]), np.array([0, 2]), strings("a", "_Unused")),
        (
            ml("LabelEncoder", 2, keys_floats=[NAN, 0.0], values_int64s=[1, 2]),
            floats(-NAN, -0.0, 1),
            np.array([1, 2, -1]),
        ),
        (
            ml("LabelEncoder", keys_int64s=[1, 1], values_floats=[1.0, 2.0], default_float=5.0),
            np.array([1, 0]),
            floats(2, 5),
        ),
        (ml("LabelEncoder", keys_int64s=range(999), values_int64s=range(1, 1000)), np.arange(999), np.arange(1, 1000)),
        (
            ml(
                "LabelEncoder",
                keys_tensor=numpy_helper.from_array(np.array([0.1])),
                values_tensor=numpy_helper.from_array(np.array([4], "i2")),
            ),
            np.array([0.1, np.float32(0.1)]),
            np.array([4, -1], "i2"),
        ),
        (ml("OneHotEncoder", cats_strings=["a", "b"]), strings("b", "c"), floats([0, 1], [0, 0])),
        (ml("OneHotEncoder", cats_int64s=[0, 2]), floats(2.5, NAN, 1e30), floats([0, 1], [0, 0], [0, 0])),
        (ml("OneHotEncoder", cats_int64s=[-3, 2], zeros=0), np.int32(-3), floats(1, 0)),
        (
            ml("SVMRegressor", coefficients=[1.0, -1.0], rho=[0.5], one_class=1),
            floats([1, 1], [0, 1]),
            floats([1], [-1]),
        ),
        (
            ml("LinearClassifier", outputs=2, coefficients=[1.0, 2.0], intercepts=[-4.0], classlabels_ints=[5, 6]),
            floats([1, 1], [1, 2]),
            [np.array([5, 6]), floats([1, -1], [-1, 1])],
        ),
        (
            ml("SVMClassifier", outputs=2, coefficients=[1.0, 2.0, -1.0], rho=[0.5], classlabels_strings=list("abc")),
            floats(2),
            [strings("b"), floats([2.5, 4.5, -1.5])],
        ),
    ],
)
def test_examples(op, x, expected):
    assert_close(op(*x) if isinstance(x, tuple) else op(x), expected)


def run_node(op_type, x, declared=None, **attributes):
    model = make_model([helper.make_node(op_type, ["x"], ["y"], domain="ai.onnx.ml", **attributes)], {}, ["y"])
    model.graph.input.append(helper.make_value_info("x", declared or helper.make_tensor_type_proto(1, x.shape)))
    return run_ortolan(model, {"x": x})[0]


def map_of(keys, values):
    return helper.make_map_type_proto(keys, helper.make_tensor_type_proto(values, []))


def test_zip_map():
    assert run_node("ZipMap", floats([1, 2], [3, 4]), classlabels_strings=["b", "a"]) == [
        {"b": 1, "a": 2},
        {"b": 3, "a": 4},
    ]
    assert run_node("ZipMap", floats(1, 2), classlabels_int64s=[7, 3]) == [{7: 1, 3: 2}]
    assert run_node("ZipMap", np.zeros((0, 1), "f4"), classlabels_int64s=[7]) == []


def test_dict_vectorizer():
    declared = map_of(TensorProto.STRING, TensorProto.DOUBLE)
    vector = run_node("DictVectorizer", {"c": 8.0, "x": 1.0, "a": 4.0}, declared, string_vocabulary=list("acb"))
    assert_close(vector, np.array([[4.0, 8, 0]]))
    declared = map_of(TensorProto.INT64, TensorProto.STRING)
    assert_close(run_node("DictVectorizer", {3: "x"}, declared, int64_vocabulary=[1, 3]), strings(["", "x"]))
    with pytest.raises(ortolan.Error, match="has keys of type int64"):
        run_node("DictVectorizer", {3: "x"}, declared, string_vocabulary=["a"])


def test_cast_map():
    numbers, texts = map_of(TensorProto.INT64, TensorProto.FLOAT), map_of(TensorProto.INT64, TensorProto.STRING)
    assert_close(run_node("CastMap", {3: 1.5, -1: 2.5, 0: 4.0}, numbers, cast_to="TO_INT64"), np.array([[2, 4, 1]]))
    assert_close(run_node("CastMap", {2: "1.5"}, texts, map_form="SPARSE", max_map=4), floats([0, 0, 1.5, 0]))
    with pytest.raises(ortolan.Error, match="has the key 4, but max_map is 4"):
        run_node("CastMap", {4: 1.0}, numbers, map_form="SPARSE", max_map=4)


SVC = {
    "classlabels_ints": [0, 1],
    "vectors_per_class": [1, 1],
    "support_vectors": [1.0] * 4,
    "coefficients": [1.0, -1.0],
    "rho": [0.0],
}


@pytest.mark.parametrize(
    ("op", "message"),
    [
        (ml("Scaler", scale=[1.0] * 3), "is for 3 features"),
        (ml("Imputer", imputed_value_int64s=[1]), "Give them as 'imputed_value_floats'"),
        (ml("LabelEncoder", keys_floats=[1.0], values_int64s=[1, 2]), "1 keys but 2 values"),
        (ml("LabelEncoder", keys_strings=["a"], values_int64s=[1]), "the keys have type string"),
        (ml("LabelEncoder", values_int64s=[1]), "none of the attributes keys_strings"),
        (ml("OneHotEncoder", cats_int64s=[1], zeros=0), r"'2' at x0\[0, 1\] is not one of the categories"),
        (ml("ZipMap", classlabels_int64s=[1]), "there are 1 labels"),
        (ml("LinearRegressor", coefficients=[1.0] * 3), "reads 3 features a row"),
        (ml("LinearRegressor", coefficients=[1.0] * 3, targets=2), "equal rows for 2 targets"),
        (ml("SVMClassifier", **SVC | {"coefficients": [1.0]}), "'coefficients' has 1 entries, but needs 2"),
        (ml("SVMClassifier", **SVC | {"vectors_per_class": [3, -1]}), r"vectors_per_class\[1\] is -1"),
        (ml("SVMClassifier", **SVC, prob_a=[1.0]), "'prob_b' has 0 entries"),
        (ml("SVMClassifier", **SVC, kernel_type="RBF"), "'kernel_params' has 0 entries"),
    ],
)
def test_errors(op, message):
    with pytest.raises(ortolan.Error, match=message):
        op(floats([1, 2]))


def test_feature_index_out_of_range():
    with pytest.raises(ortolan.Error, match=r"index 2 at x1\[1\] is outside"):
        ml("ArrayFeatureExtractor")(floats([1, 2]), np.array([0, 2]))

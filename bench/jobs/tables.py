"""The operators of scikit-learn's pipelines, and those for text."""

import numpy as np

from jobs.formula import floats, indices, ints, microsoft, ml, op, positive, words

VOCABULARY = [f"word{k}" for k in range(50)]


def table(n):
    return floats(200 * n, 30)


def sentences(count):
    return np.array([" ".join(row) for row in words(50, count, 12)], object)


def linear_classifier(n):
    parameters = {"coefficients": floats(90), "intercepts": floats(3), "classlabels_ints": [0, 1, 2]}
    return ml.LinearClassifier(table(n), outputs=2, post_transform="SOFTMAX", **parameters)


def support_vectors(n):
    parameters = {"support_vectors": floats(3000), "coefficients": floats(100), "rho": [0.5], "n_supports": 100}
    return ml.SVMRegressor(table(n), kernel_type="RBF", kernel_params=[0.03, 0.0, 3.0], **parameters)


def tf_idf(n):
    grams = {"min_gram_length": 1, "max_gram_length": 1, "max_skip_count": 0, "ngram_counts": [0]}
    return op.TfIdfVectorizer(
        words(80, 20 * n, 40), mode="TF", ngram_indexes=range(50), pool_strings=VOCABULARY, **grams
    )


JOBS = {
    "ZipMap, integers": lambda n: ml.ZipMap(positive(200 * n, 3), classlabels_int64s=[0, 1, 2]),
    "ZipMap, strings": lambda n: ml.ZipMap(positive(200 * n, 10), classlabels_strings=VOCABULARY[:10]),
    "LinearClassifier": linear_classifier,
    "LinearRegressor": lambda n: ml.LinearRegressor(table(n), coefficients=floats(30), intercepts=[1.0]),
    "SVMRegressor": support_vectors,
    "Scaler": lambda n: ml.Scaler(table(n), offset=floats(30), scale=positive(30)),
    "Normalizer": lambda n: ml.Normalizer(positive(2000 * n, 3), norm="L1"),
    "Binarizer": lambda n: ml.Binarizer(table(n)),
    "Imputer": lambda n: ml.Imputer(table(n), imputed_value_floats=floats(30), replaced_value_float=np.nan),
    "ArrayFeatureExtractor": lambda n: ml.ArrayFeatureExtractor(table(n), ints(1, 5, 7)),
    "FeatureVectorizer": lambda n: ml.FeatureVectorizer(table(n), table(n), inputdimensions=[30, 30]),
    "OneHotEncoder, integers": lambda n: ml.OneHotEncoder(indices(20, 200 * n, 1), cats_int64s=range(20)),
    "OneHotEncoder, strings": lambda n: ml.OneHotEncoder(words(50, 200 * n, 1), cats_strings=VOCABULARY),
    "LabelEncoder": lambda n: ml.LabelEncoder(words(50, 500 * n), keys_strings=VOCABULARY, values_int64s=range(50)),
    "CategoryMapper": lambda n: ml.CategoryMapper(indices(50, 500 * n), cats_strings=VOCABULARY, cats_int64s=range(50)),
    "TfIdfVectorizer": tf_idf,
    "Tokenizer": lambda n: microsoft.Tokenizer(sentences(20 * n), mark=0, mincharnum=1, pad_value="#", tokenexp=r"\w+"),
    "StringSplit": lambda n: op.StringSplit(sentences(50 * n), outputs=2),
    "StringSplit, at a delimiter": lambda n: op.StringSplit(sentences(50 * n), delimiter=" ", outputs=2),
    "StringConcat": lambda n: op.StringConcat(words(50, 500 * n), words(50, 500 * n)),
    "StringNormalizer": lambda n: op.StringNormalizer(words(50, 500 * n), case_change_action="UPPER", locale="C"),
    "RegexFullMatch": lambda n: op.RegexFullMatch(words(50, 500 * n), pattern="word[1-3]+"),
    "Equal, strings": lambda n: op.Equal(words(5, 500 * n), words(5, 500 * n)),
    "Cast, int64 to string": lambda n: op.Cast(indices(9999, 500 * n), to=8),
    "Cast, string to float32": lambda n: op.Cast(np.array(list(map(str, floats(500 * n))), object), to=1),
}

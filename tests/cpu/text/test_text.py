import re
import unicodedata

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from skl2onnx import to_onnx
from skl2onnx.common.data_types import StringTensorType
from sklearn.feature_extraction.text import CountVectorizer, TfidfVectorizer

import ortolan
from support.arrays import layouts, random_array, seeds, with_layout
from support.models import Op, assert_close, make_model, run_ortolan

texts = st.lists(st.text("ab ,\té\u2003𝄞", max_size=12), min_size=1, max_size=4).map(lambda items: strings(*items))


def strings(*items):
    return np.array(items, object)


def tokenizer(mark=0, mincharnum=1, **attributes):
    return Op(
        "Tokenizer", opset=18, domain="com.microsoft", mark=mark, mincharnum=mincharnum, pad_value="#", **attributes
    )


@pytest.mark.parametrize(("action", "change"), [("LOWER", str.lower), ("UPPER", str.upper)])
def test_case_of_every_character(action, change):
    # utf8proc knows the pairs of Unicode 14, and a later Python may know more than it does.
    is_known = (
        (lambda c: True)
        if unicodedata.unidata_version == "14.0.0"
        else (lambda c: unicodedata.ucd_3_2_0.category(c) != "Cn")
    )
    characters = [c for c in map(chr, range(1, 0x1F000)) if unicodedata.category(c) != "Cs" and len(change(c)) == 1]
    characters = [c for c in characters if is_known(c) and is_known(change(c))]
    [changed] = Op("StringNormalizer", case_change_action=action)(strings("".join(characters)))
    assert [c for c, got in zip(characters, changed, strict=True) if got != change(c)] == []


@pytest.mark.parametrize(
    ("attributes", "x", "expected"),
    [
        ({"stopwords": ["ŻÓŁĆ"]}, ["żółć", "Café", ""], ["Café", ""]),
        ({"stopwords": ["a"], "is_case_sensitive": 1, "case_change_action": "LOWER"}, [["A", "a"]], [["a"]]),
        ({"stopwords": ["a"]}, [["A", "a"]], [[""]]),
        ({}, [], [""]),
        ({"case_change_action": "UPPER", "locale": "no such locale"}, ["straße i"], ["STRAßE I"]),
        ({"case_change_action": "UPPER", "locale": "tr_TR.UTF-8"}, ["iı"], ["İI"]),
        ({"case_change_action": "LOWER", "locale": "tr-TR"}, ["İI"], ["iı"]),
    ],
)
def test_normalizer(attributes, x, expected):
    assert_close(Op("StringNormalizer", **attributes)(strings(*x)), strings(*expected))


@given(st.sampled_from([((), ()), ((3, 1), (4,)), ((0, 2), (1,)), ((40, 9), (40, 9))]), layouts, seeds)
def test_concat(shapes, layout, seed):
    a, b = (with_layout(random_array(shape, object, seed + k), layout) for k, shape in enumerate(shapes))
    assert_close(Op("StringConcat")(a, b), np.asarray(a + b, object))


@given(texts, st.sampled_from([None, ",", "ab", "é"]), st.sampled_from([None, 0, 1, 2]))
def test_split(x, delimiter, maxsplit):
    rows = [text.split(delimiter, -1 if maxsplit is None else maxsplit) for text in x]
    padded = strings(*(row + [""] * (max(map(len, rows)) - len(row)) for row in rows))
    split = Op("StringSplit", outputs=2, delimiter=delimiter, maxsplit=maxsplit)
    assert_close(split(x), [padded, np.array([len(row) for row in rows])])


def test_split_at_every_space():
    text = "x".join(map(chr, range(1, 0x3100)))
    assert Op("StringSplit", outputs=2)(strings(text))[0][0].tolist() == text.split()


def test_split_of_long_words_and_gaps():
    text = "a" * 63 + " " * 64 + "b" * 64 + " " * 65 + "\u2003" + "c" * 200 + "é\t"
    assert Op("StringSplit", outputs=2)(strings(text))[0][0].tolist() == text.split()


@pytest.mark.parametrize("pattern", [r"\w+", r"\b\W", r"\Bb", "^a", "(?i)k", "é|b", "ab,|b", "(?m)^.b", r"\pL\pL"])
def test_tokens_wherever_they_begin(pattern):
    op, x = tokenizer(tokenexp=pattern), strings(" a ab, b\u212a,é\nbb", "ab  _~é")
    expected = [
        re.findall(pattern.replace(r"\pL", r"[^\W_]"), text, 0 if "L" in pattern or "?i" in pattern else re.A)
        for text in x
    ]
    assert [[token for token in row if token != "#"] for row in op(x)] == expected


def test_regex_full_match():
    matches = Op("RegexFullMatch", pattern=r"a|a.\pL")(strings(["a", "a𝄞é"], ["ab", ""]))
    assert_close(matches, np.array([[True, True], [False, False]]))


@given(
    texts,
    st.sampled_from(
        [{"tokenexp": "[abé]+"}, {"tokenexp": "a|ab|b,"}, {"separators": [" ", ",+"]}, {"separators": ["é"]}]
    ),
    st.integers(0, 1),
    st.integers(1, 3),
)
def test_tokenizer(x, rule, mark, mincharnum):
    op = tokenizer(mark, mincharnum, **rule)
    assert_close(op(x), op.onnxruntime(x))


@pytest.mark.parametrize(
    ("rule", "expected"),
    [
        ({"separators": [""]}, [["é", "a", "a"], ["#", "#", "#"]]),
        ({"tokenexp": "."}, [["é", "a", "a"], ["#", "#", "#"]]),
        ({"tokenexp": "a*"}, [["aa"], ["#"]]),
        ({"separators": ["x*"]}, [[], []]),
    ],
)
def test_tokenizer_with_empty_matches_and_single_characters(rule, expected):
    assert_close(tokenizer(**rule)(strings(["éaa", ""])), strings(expected))


GRAMS = [(0,), (2,), (0, 1), (1, 1), (2, 0), (0, 1, 2), (1, 0, 0)]
TF_IDF = {
    "mode": "TF",
    "min_gram_length": 1,
    "max_gram_length": 3,
    "max_skip_count": 0,
    "ngram_counts": [0, 2, 8],
    "ngram_indexes": range(7),
}
POOL = [token for gram in GRAMS for token in gram]


@given(
    st.sampled_from([(9,), (3, 20), (2, 0), (0, 4)]),
    st.sampled_from(["TF", "IDF", "TFIDF"]),
    st.sampled_from([(1, 1), (1, 3), (2, 2), (2, 3)]),
    st.sampled_from([0, 2, 2**62]),
    st.sampled_from(["i4", "i8", "O"]),
    seeds,
)
def test_tf_idf(shape, mode, lengths, skips, dtype, seed):
    random = np.random.default_rng(seed)
    x, columns, weights = random.integers(0, 4, shape), random.permutation(7), np.arange(1, 8) / 4
    expected = np.zeros((*shape[:-1], 7), "f4")
    for row, scores in zip(np.atleast_2d(x).tolist(), np.atleast_2d(expected), strict=True):
        for gram, column, weight in zip(GRAMS, columns, weights, strict=True):
            steps = range(1, min(skips, len(row)) + 2) if len(gram) > 1 else [1]
            count = sum(tuple(row[first::step][: len(gram)]) == gram for step in steps for first in range(len(row)))
            if lengths[0] <= len(gram) <= lengths[1]:
                scores[column] = {"TF": count, "IDF": weight * (count > 0), "TFIDF": weight * count}[mode]
    attributes = {"mode": mode, "min_gram_length": lengths[0], "max_gram_length": lengths[1], "max_skip_count": skips}
    attributes |= {"pool_strings": list(map(str, POOL))} if dtype == "O" else {"pool_int64s": POOL}
    op = Op("TfIdfVectorizer", **TF_IDF | attributes | {"ngram_indexes": columns.tolist(), "weights": weights})
    assert_close(op((x.astype(str) if dtype == "O" else x).astype(dtype)), expected)


@pytest.mark.parametrize("vectorizer", [CountVectorizer(), TfidfVectorizer(ngram_range=(1, 2))], ids=["count", "tfidf"])
def test_sklearn_pipeline(vectorizer):
    documents = strings("This is the first document.", "THIS document is the second document", "", "Is this the first?")
    model = to_onnx(vectorizer.fit(documents), initial_types=[("X", StringTensorType([None]))], target_opset=18)
    assert_close(run_ortolan(model, {"X": documents})[0], vectorizer.transform(documents).toarray().astype("f4"))


@pytest.mark.parametrize("text", [b"\x80", b"\xc3", b"\xc0\xaf", b"\xed\xa0\x80", b"\xf4\x90\x80\x80", b"\xff"])
@pytest.mark.parametrize(
    "op", [Op("StringNormalizer"), Op("StringSplit"), Op("RegexFullMatch", pattern="a"), tokenizer(tokenexp="a")]
)
def test_invalid_utf8(op, text):
    model = make_model([op.make_node(["x"], ["y"])], {}, ["y"], {"x": strings("fine", "")})
    model.graph.initializer[0].string_data[1] = b"ab" + text
    with pytest.raises(ortolan.Error, match=r"string at x\[1\] is not UTF-8: see byte 2"):
        run_ortolan(model, {})


@pytest.mark.parametrize(
    ("op", "message"),
    [
        (Op("StringNormalizer"), "must be one row of strings"),
        (Op("RegexFullMatch", pattern="(?=a)"), "'pattern' is not a valid regular expression"),
        (tokenizer(), "exactly one of the attributes"),
        (tokenizer(mincharnum=2, tokenexp="."), "tokens are single characters"),
        (Op("TfIdfVectorizer", pool_int64s=POOL, **TF_IDF), "the pool has type int64"),
        (Op("TfIdfVectorizer", pool_int64s=POOL[:7], **TF_IDF), "2-grams entries 2 to 8 of a pool of 7"),
        (Op("TfIdfVectorizer", pool_int64s=[0] * 14, **TF_IDF), "is there twice"),
    ],
)
def test_errors(op, message):
    with pytest.raises(ortolan.Error, match=message):
        op(strings(["a"], ["b"]))

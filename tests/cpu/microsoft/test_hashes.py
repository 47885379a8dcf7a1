"""MurmurHash3 and the hashes of n-grams, against ONNX Runtime."""

import numpy as np
import pytest

from support.arrays import random_array
from support.microsoft import check, refuses

NGRAMS = {"max_ngram_size": 4, "n_head_per_ngram": 2, "pad_id": 9}
END = 2


@pytest.mark.parametrize("dtype", ["i4", "u4", "i8", "u8", "f4", "f8"])
def test_murmur_hash_of_numbers(dtype):
    check("MurmurHash3", random_array((3, 5), dtype))
    check("MurmurHash3", random_array((), dtype), seed=-7, positive=0)


def test_murmur_hash_of_text():
    check("MurmurHash3", np.array(["zażółć gęślą"[:length] for length in range(13)], object), seed=42)


def hash_functions(dtype):
    """The multipliers, which overflow, and each head's size and offset."""
    most = np.iinfo(dtype).max
    multipliers = np.array([most // 3, 10007, -most // 5, most], dtype)
    return multipliers, np.array([97, 101, 1, most, 5003, 7], dtype), np.array([0, 97, most - 1, 0, 1, 2], dtype)


def ids(*shape, dtype):
    return np.random.default_rng(sum(shape)).integers(0, 6, shape).astype(dtype)


@pytest.mark.parametrize("dtype", ["i4", "i8"])
@pytest.mark.parametrize("length", [0, 1, 19])
def test_ngram_hashes(dtype, length):
    multipliers, sizes, offsets = hash_functions(dtype)
    inputs = ids(3, length, dtype=dtype), multipliers, sizes
    past, end, segments = ids(3, 3, dtype=dtype), np.array(END, dtype), ids(3, length, dtype="i4").cumsum(1, "i4") // 9
    check("NGramHashMapping", *inputs, outputs=2, **NGRAMS)
    check("NGramHashMapping", *inputs, None, None, end, outputs=2, **NGRAMS)
    check("NGramHashMapping", *inputs, past, offsets, end, reset_on_eos=1, outputs=2, **NGRAMS)
    check("NGramHashMapping", *inputs, past, None, None, segments, reset_on_eos=1, outputs=2, **NGRAMS)


@pytest.mark.parametrize("dtype", ["i4", "i8"])
def test_ngram_hashes_of_joined_sequences(dtype):
    multipliers, sizes, offsets = hash_functions(dtype)
    inputs = ids(24, dtype=dtype), multipliers, sizes, np.int32([0, 1, 3, 20, 24])
    past, end, segments = ids(4, 3, dtype=dtype), np.array(END, dtype), np.arange(24, dtype="i4") // 7
    past_segments = np.int32([[0, 0, 0], [5, 0, 0], [0, 0, 5], [1, 2, 2]])
    options = NGRAMS | {"reset_on_eos": 1}
    check("VarlenNGramHashMapping", *inputs, outputs=2, **options)
    check("VarlenNGramHashMapping", *inputs, past, offsets, end, segments, outputs=3, **options)
    options |= {"state_update_capacity": 3, "outputs": 4}
    counts = np.int32([2, -1, 9, 2])
    check("VarlenNGramHashMapping", *inputs, past, None, None, segments, past_segments, counts, **options)
    check("VarlenNGramHashMapping", *inputs, None, None, end, segments, past_segments, counts, **options)


def test_ngram_errors():
    multipliers, sizes, _ = hash_functions("i4")
    x = ids(2, 3, dtype="i4")
    refuses(r"\[2\] is 0. Give each head a positive size", "NGramHashMapping", x, multipliers, sizes - 1, **NGRAMS)
    refuses("a multiplier for each", "NGramHashMapping", x, multipliers[:3], sizes, **NGRAMS)
    refuses(r"Give it shape \[2, 3\]", "NGramHashMapping", x, multipliers, sizes, x[:1], **NGRAMS)
    refuses("int32 ids cannot hold", "NGramHashMapping", x, multipliers, sizes, **NGRAMS | {"pad_id": 2**40})
    for starts in [], [0], [0, 7], [1, 6], [0, 9, 6], [0, 0, 6]:
        inputs = x.ravel(), multipliers, sizes, np.int32(starts)
        refuses("does not rise from 0 to 6", "VarlenNGramHashMapping", *inputs, **NGRAMS)

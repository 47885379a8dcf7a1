"""A real model, end to end: all-MiniLM-L6-v2 from the Hugging Face Hub."""

import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import onnxruntime
import pytest
from huggingface_hub import hf_hub_download
from tokenizers import Padding, Tokenizer

import ortolan

REPOSITORY = "Xenova/all-MiniLM-L6-v2"
TEXTS = [
    "Where do ortolans winter?",
    "Two ferries waited outside the breakwater until dawn, and their passengers slept on the benches.",
    "Yes.",
    "The committee will publish its findings on groundwater quality in March, after a second round of sampling. " * 3,
]


def open_session(module, path, threads, **settings):
    options = module.SessionOptions()
    options.intra_op_num_threads = threads
    for name, value in settings.items():
        setattr(options, name, value)
    return module.InferenceSession(path, options)


@pytest.fixture(scope="module")
def path():
    return hf_hub_download(REPOSITORY, "onnx/model.onnx")


@pytest.fixture(scope="module")
def session(path):
    return open_session(ortolan, path, threads=2)


@pytest.fixture(scope="module")
def feeds():
    tokenizer = Tokenizer.from_file(hf_hub_download(REPOSITORY, "tokenizer.json"))
    tokenizer.padding = Padding()
    encodings = tokenizer.compile().encode_batch(TEXTS)
    fields = {"input_ids": "ids", "attention_mask": "attention_mask", "token_type_ids": "type_ids"}
    return {name: np.array([getattr(encoding, field) for encoding in encodings]) for name, field in fields.items()}


@pytest.fixture(scope="module")
def expected(path, feeds):
    return open_session(onnxruntime, path, threads=1).run(None, feeds)[0]


def first_text(feeds):
    length = feeds["attention_mask"][0].sum()
    return {name: value[:1, :length] for name, value in feeds.items()}


def test_agrees_with_onnxruntime(session, feeds, expected):
    np.testing.assert_allclose(session.run(None, feeds)[0], expected, rtol=0, atol=1e-4)
    (alone,) = session.run(None, first_text(feeds))
    np.testing.assert_allclose(alone, expected[:1, : alone.shape[1]], rtol=0, atol=1e-4)


def test_agrees_with_onnxruntime_unoptimised(path, feeds, expected):
    plain = open_session(ortolan, path, 2, graph_optimization_level=ortolan.GraphOptimizationLevel.ORT_DISABLE_ALL)
    np.testing.assert_allclose(plain.run(None, feeds)[0], expected, rtol=0, atol=1e-4)


def test_skipping_padding_keeps_the_real_rows(path, feeds, expected):
    (tokens,) = open_session(ortolan, path, 2, skip_padding=True).run(None, feeds)
    real = feeds["attention_mask"] == 1
    np.testing.assert_allclose(tokens[real], expected[real], rtol=0, atol=1e-4)


def test_bits_do_not_depend_on_threads(path, session, feeds):
    single = open_session(ortolan, path, threads=1)
    for each in (feeds, first_text(feeds)):
        assert single.run(None, each)[0].tobytes() == session.run(None, each)[0].tobytes()


def test_describes_its_ports_as_onnxruntime_does(path, session):
    stock = open_session(onnxruntime, path, threads=1)
    for ours, theirs in ((session.get_inputs(), stock.get_inputs()), (session.get_outputs(), stock.get_outputs())):
        assert [(a.name, a.type, a.shape) for a in ours] == [(a.name, a.type, a.shape) for a in theirs]


def test_truncated_file(path, tmp_path):
    with open(path, "rb") as file:
        (tmp_path / "half.onnx").write_bytes(file.read(3_000_000))
    with pytest.raises(ortolan.InvalidProtobuf, match=r"(?si)half\.onnx.*(truncated|cut short).*again"):
        ortolan.InferenceSession(tmp_path / "half.onnx")


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (lambda ids: ids.astype("f4"), r"'input_ids' has type float32, but the model takes int64.*astype"),
        (lambda ids: ids[0], r"'input_ids' has shape \[\d+\].*\[batch_size, sequence_length\].*batch axis"),
        (lambda ids: np.where(np.arange(ids.shape[1]) == 2, 30600, ids), r"30600.*\[0, 2\].*30522.*tokenizer"),
        (lambda ids: ids[:, :-1], r"\[1, \d+"),
        (lambda ids: None, r"'input_ids' is missing"),
    ],
    ids=["type", "rank", "token", "length", "missing"],
)
def test_bad_input_is_explained_and_leaves_the_session_working(session, feeds, spoil, message):
    good = first_text(feeds)
    before = session.run(None, good)[0]
    with pytest.raises(ortolan.InvalidArgument, match=message):
        session.run(None, {**good, "input_ids": spoil(good["input_ids"])})
    np.testing.assert_array_equal(session.run(None, good)[0], before)


def test_python_example_ranks_the_answer_first():
    example = Path(__file__).parents[2] / "examples/search.py"
    lines = subprocess.check_output([sys.executable, example], text=True).splitlines()
    assert "Songbirds steer by the stars" in lines[2]
    assert lines[-1].endswith(" ms.")


def test_cpp_example_gives_the_same_numbers(path, session):
    program = Path(ortolan._native.__file__).parents[2] / "ortolan_example"
    if not os.access(program, os.X_OK):
        pytest.skip("the target ortolan_example is not built")
    printed = np.array(subprocess.check_output([program, path], text=True).split(), float)
    feeds = {"input_ids": [[101, 7592, 2088, 102]], "attention_mask": [[1] * 4], "token_type_ids": [[0] * 4]}
    np.testing.assert_allclose(printed, session.run(None, feeds)[0][0, 0, :4], rtol=0, atol=1e-6)

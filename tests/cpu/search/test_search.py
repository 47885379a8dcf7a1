"""BeamSearch, WhisperBeamSearch, GreedySearch and Sampling."""

import numpy as np
import pytest

import ortolan
from support.language_models import (
    FEATURES,
    GPT,
    PADDING,
    START,
    T5,
    VOCABULARY,
    WHISPER,
    decoder,
    encoder,
    gpt,
    search,
)
from support.models import assert_close, open_session, run_onnxruntime, run_ortolan

RANDOM = np.random.default_rng(0)
PROMPTS = np.array([[5, 9, 4, 7], [PADDING, PADDING, 11, 2], [8, PADDING, 6, 6], [20, 13, 17, PADDING]])
AUDIO = RANDOM.normal(size=(3, FEATURES, 7))
SCORED = ("sequences", "sequence_scores")
SHARED_RULES = [
    {},
    {"min_length": 9},
    {"repetition_penalty": 1.7},
    {"no_repeat_ngram_size": 1},
    {"no_repeat_ngram_size": 2},
    {"vocab_mask": RANDOM.random(VOCABULARY) < 0.6},
    {"prefix_vocab_mask": RANDOM.random((4, VOCABULARY)) < 0.4},
    {"attention_mask": np.array([[0, 1, 1, 1], [1, 1, 0, 1], [1, 1, 1, 1], [1, 0, 0, 1]])},
    {"max_length": 5},
]
WHISPER_TOKENS = {
    "translate_token_id": 4,
    "transcribe_token_id": 5,
    "start_of_lm_token_id": 6,
    "no_speech_token_id": 7,
    "no_timestamps_token_id": 8,
    "beginning_timestamp_token_id": 15,
}


def beam_search(inputs=PROMPTS, outputs=SCORED, operator="BeamSearch", family=GPT, **settings):
    usual = {"num_beams": 3, "num_return_sequences": 2, "length_penalty": 1.0, "min_length": 0, "model_type": family}
    if family == GPT:
        usual["decoder"] = gpt()
    else:
        usual |= {"encoder": encoder(family), "decoder": decoder(family), "decoder_start_token_id": START}
    return search(operator, inputs, outputs, **(usual | settings))


def whisper(outputs=SCORED, **settings):
    usual = {"eos_token_id": 9, **WHISPER_TOKENS}
    return beam_search(AUDIO, outputs, "WhisperBeamSearch", WHISPER, **(usual | settings))


def each_alone(case):
    """ONNX Runtime's beam search for one sample at a time. In a batch, it stops a sample by another one's scores."""
    model, feeds = case
    samples = [
        {name: value[i : i + 1] if value.ndim > 1 else value for name, value in feeds.items()}
        for i in range(len(feeds["input_ids"]))
    ]
    results = [run_onnxruntime(model, sample) for sample in samples]
    return [np.concatenate(parts) for parts in zip(*results, strict=True)]


def check_beams(case):
    return check(case, each_alone(case))


def check(case, expected=None):
    expected = expected or run_onnxruntime(*case)
    assert_close(run_ortolan(*case, optimize=False), expected, rtol=1e-4, atol=1e-5)
    assert_close(run_ortolan(*case, threads=2), expected, rtol=1e-4, atol=1e-5)
    return expected


@pytest.mark.parametrize(
    "settings",
    [
        *SHARED_RULES,
        {"num_beams": 1, "num_return_sequences": 1},
        {"num_beams": 9, "num_return_sequences": 9},
        {"length_penalty": 0.0},
        {"length_penalty": 2.5},
        {"init_decoder": gpt()},
    ],
    ids=lambda settings: "-".join(settings),
)
def test_beam_search_of_gpt(settings):
    check_beams(beam_search(**settings))


@pytest.mark.parametrize("early_stopping", [0, 1])
def test_beam_search_ends_with_any_token(early_stopping):
    ended = 0
    for end in range(1, VOCABULARY):
        case = beam_search(eos_token_id=end, early_stopping=early_stopping, max_length=20)
        expected = each_alone(case)
        assert_close(run_ortolan(*case), expected, rtol=1e-4)
        ended += np.count_nonzero(expected[0][..., -1] == PADDING)
    assert ended > 20


def test_the_scores_of_each_step():
    check(beam_search(outputs=(*SCORED, "scores"), min_length=11, repetition_penalty=1.2))
    check(beam_search(outputs=(*SCORED, "scores"), early_stopping=1))


@pytest.mark.parametrize(
    "settings",
    [
        {},
        {"attention_mask": PROMPTS != PADDING},
        {"decoder": decoder(T5, takes_hidden=True)},
        {"decoder": decoder(T5, takes_hidden=True, takes_source=True)},
        {"decoder": decoder(T5, length="?"), "max_length": 6},
        {"encoder": encoder(T5, decodes=False)},
        {"encoder": encoder(T5, decodes=False), "num_beams": 1, "num_return_sequences": 1},
    ],
    ids=lambda settings: "-".join(settings),
)
def test_beam_search_of_t5(settings):
    check_beams(beam_search(family=T5, **settings))


@pytest.mark.parametrize(
    "settings",
    [
        {},
        {"decoder": decoder(WHISPER, takes_hidden=True)},
        {"decoder_input_ids": [[START, 10, 5]] * 3},
        {"temperature": 0.6, "repetition_penalty": 1.3},
        {"extra_decoding_ids": [[2, 2]] * 3},
        {"logits_processor": 1, "max_length": 20},
        {"logits_processor": 1, "decoder_input_ids": [[START, 4, 15], [START, 16, 2], [17, 2, 19]]},
    ],
    ids=lambda settings: "-".join(settings),
)
def test_beam_search_of_whisper(settings):
    check_beams(whisper(**settings))


def test_beam_search_serves_whisper_too():
    check_beams(beam_search(AUDIO, family=WHISPER))


def test_the_probability_of_no_speech_is_that_of_the_first_step():
    scores, no_speech = run_ortolan(*whisper(("", "", "scores", "", "no_speech")))
    assert_close(no_speech, np.exp(scores[0, :, 0, WHISPER_TOKENS["no_speech_token_id"]]))


def test_caches_in_shared_buffers_give_the_same_texts():
    """ONNX Runtime keeps such caches only on CUDA, so the plain model is the oracle."""
    check(beam_search(decoder=gpt(shares_buffer=True)), each_alone(beam_search()))
    check(whisper(decoder=decoder(WHISPER, shares_buffer=True)), each_alone(whisper()))
    for first in encoder(T5), encoder(T5, decodes=False):
        shared = beam_search(family=T5, encoder=first, decoder=decoder(T5, shares_buffer=True))
        check(shared, each_alone(beam_search(family=T5, encoder=first)))


def test_a_vocabulary_may_be_smaller_than_the_logits():
    masked = search("GreedySearch", PROMPTS, decoder=gpt(), vocab_mask=np.arange(VOCABULARY) < 10)
    check(search("GreedySearch", PROMPTS, decoder=gpt(), vocab_size=10), run_ortolan(*masked))


@pytest.mark.parametrize("settings", SHARED_RULES, ids=lambda settings: "-".join(settings))
def test_greedy_search(settings):
    check(search("GreedySearch", PROMPTS, decoder=gpt(), **settings))


def test_greedy_search_pads_from_the_end_of_each_text():
    (endless,) = check(search("GreedySearch", PROMPTS, decoder=gpt(), eos_token_id=VOCABULARY))
    for row in range(len(PROMPTS)):
        expected = endless[row : row + 1].copy()
        generated, end = expected[0, 4:], int(expected[0, 7])
        generated[np.argmax(generated == end) :] = PADDING
        check(search("GreedySearch", PROMPTS[row : row + 1], decoder=gpt(), eos_token_id=end), [expected])


@pytest.mark.parametrize(
    "settings",
    [
        {},
        {"seed": 7},
        {"top_p": 1.0, "temperature": 3.0},
        {"top_p": 0.1, "min_tokens_to_keep": 3},
        {"top_p": 0.6, "custom": 1},
        {"top_p": 0.3, "filter_value": 1.0},
        {"repetition_penalty": 1.5, "no_repeat_ngram_size": 2},
    ],
    ids=lambda settings: "-".join(settings),
)
def test_sampling_draws_the_tokens_that_onnxruntime_does(settings):
    check(search("Sampling", PROMPTS, decoder=gpt(), **({"top_p": 0.9, "eos_token_id": 2} | settings)))


def test_the_presence_penalty_lowers_the_tokens_of_its_mask():
    def last_scores(**settings):
        case = search("Sampling", PROMPTS, ("", "scores"), decoder=gpt(), top_p=1.5, max_length=5, **settings)
        return run_ortolan(*case)[0]

    mask = RANDOM.integers(0, 3, (4, VOCABULARY))
    assert_close(last_scores(presence_mask=mask, presence_penalty=0.5), last_scores() - mask.astype("f4") / 2)


def test_an_empty_batch():
    sequences, scores = run_ortolan(*beam_search(PROMPTS[:0]))
    assert (sequences.shape, scores.shape) == ((0, 2, 12), (0, 2))


@pytest.mark.parametrize(
    ("name", "value", "message"),
    [
        ("max_length", [4], "max_length is 4, which leaves no room"),
        ("num_beams", [0], "num_beams is 0"),
        ("num_beams", [2, 2], "must have one element"),
        ("num_return_sequences", [4], "from 1 to num_beams, which is 3"),
        ("repetition_penalty", [-1], "repetition_penalty is -1"),
        ("vocab_mask", [1, 1], r"Give it shape \[24\]"),
        ("input_ids", PROMPTS[:, :0], "is empty"),
        ("input_ids", PROMPTS + 50, "index 55 .* is outside"),
    ],
)
def test_bad_feeds(name, value, message):
    model, feeds = beam_search(repetition_penalty=1.0, vocab_mask=np.ones(VOCABULARY, int))
    session = open_session(model)
    with pytest.raises(ortolan.InvalidArgument, match=message):
        session.run(None, feeds | {name: np.array(value, feeds[name].dtype)})
    assert_close(session.run(None, feeds), run_onnxruntime(model, feeds), rtol=1e-4)


def test_a_length_beyond_the_memory_limit():
    with pytest.raises(ortolan.OutOfMemory):
        run_ortolan(*beam_search(max_length=2**31 - 1), memory_limit=1 << 26)


def test_scores_that_are_nan():
    with pytest.raises(ortolan.InvalidArgument, match="sample 0 has NaN among its scores in step 0"):
        run_ortolan(*beam_search(AUDIO * np.nan, family=WHISPER))


@pytest.mark.parametrize(
    ("case", "message"),
    [
        (beam_search(model_type=3), "model_type is 3"),
        (beam_search(model_type=T5), "'encoder' is missing"),
        (beam_search(decoder=decoder(T5)), "does not suit its model_type"),
        (beam_search(AUDIO), "its model_type takes int32"),
        (beam_search(vocab_size=25), "gives 24 logits"),
        (beam_search(family=T5, decoder_start_token_id=-1), "no token to start with"),
        (
            beam_search(family=T5, encoder=encoder(T5, decodes=False), decoder=decoder(T5, takes_hidden=True)),
            "needs 10",
        ),
        (whisper(decoder_output_cross_qk=1), "only for CUDA"),
        (whisper(logits_processor=1, beginning_timestamp_token_id=99), "beginning_timestamp_token_id is 99"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_bad_models(case, message):
    with pytest.raises(ortolan.Error, match=message):
        run_ortolan(*case)

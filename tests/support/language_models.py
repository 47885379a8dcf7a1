"""Small seeded language models, laid out as the bodies of com.microsoft's search operators."""

import numpy as np
import onnx
from onnx import helper, numpy_helper

from support.models import make_model

VOCABULARY, HEADS, HEAD_SIZE, LAYERS, FEATURES = 24, 2, 4, 2, 5
WIDTH = HEADS * HEAD_SIZE
PADDING, START, END = 0, 1, 3
GPT, T5, WHISPER = range(3)
BY_HEADS = f"float[rows, {HEADS}, ?, {HEAD_SIZE}]"
LOGITS = f"float[rows, ?, {VOCABULARY}] logits"
HIDDEN = f"float[rows, ?, {WIDTH}] encoder_hidden_states"
BUFFER_INPUTS = ["int32[1] past_sequence_length", "int32[1] beam_width", "int32[?, ?, ?] cache_indirection"]


def caches(time, kind):
    return [f"{BY_HEADS} {time}_{part}_{kind}_{layer}" for layer in range(LAYERS) for part in ("key", "value")]


def body(inputs, outputs, lines):
    """Each weight that the lines name is seeded by that name, so that all bodies share it."""
    graph = onnx.parser.parse_graph(f"body ({', '.join(inputs)}) => ({', '.join(outputs)}) {{ {' '.join(lines)} }}")
    shapes = {
        "words": (VOCABULARY, WIDTH),
        "places": (64, WIDTH),
        "head": (WIDTH, VOCABULARY),
        "mel": (FEATURES, WIDTH),
    }
    shapes |= {"qkv": (WIDTH, 3 * WIDTH), "bias": (3 * WIDTH,), "square": (WIDTH, WIDTH)}
    for name in sorted({name for node in graph.node for name in node.input if name.startswith("w_")}):
        weight = np.random.default_rng(list(name.encode())).normal(0, 0.6, shapes[name.split("_")[1]])
        graph.initializer.append(numpy_helper.from_array(weight.astype("f4"), name))
    return graph


def gpt(*, shares_buffer=False):
    stacked = f"float[2, rows, {HEADS}, ?, {HEAD_SIZE}]"
    inputs = ["int32[rows, ?] input_ids", "int32[rows, ?] position_ids", "int32[rows, ?] attention_mask"]
    inputs += [f"{stacked} past_{layer}" for layer in range(LAYERS)] + BUFFER_INPUTS[:shares_buffer]
    lines = ["w = Gather(w_words, input_ids) p = Gather(w_places, position_ids) x0 = Add(w, p)"]
    sharing, length = (", past_present_share_buffer = 1", ', "", past_sequence_length') if shares_buffer else ("", "")
    for k in range(LAYERS):
        lines.append(f"""
            a{k}, present_{k} = com.microsoft.Attention<num_heads = {HEADS}, unidirectional = 1{sharing}>(
                x{k}, w_qkv_{k}, w_bias_{k}, attention_mask, past_{k}{length})
            t{k} = Tanh(a{k}) x{k + 1} = Add(x{k}, t{k})""")
    outputs = [LOGITS] + [f"{stacked} present_{layer}" for layer in range(LAYERS)]
    return body(inputs, outputs, [*lines, f"logits = MatMul(x{LAYERS}, w_head)"])


def decoding(ids, cross_time, mask, self_attention):
    lines = [f"x0 = Gather(w_words, {ids})"]
    for k in range(LAYERS):
        lines.append(f"""
            k{k} = MatMul(x{k}, w_square_k{k}) v{k} = MatMul(x{k}, w_square_v{k})
            a{k}, present_key_self_{k}, present_value_self_{k} = com.microsoft.{self_attention(k)}
            c{k} = com.microsoft.MultiHeadAttention<num_heads = {HEADS}>(
                a{k}, {cross_time}_key_cross_{k}, {cross_time}_value_cross_{k}, "", {mask})
            s{k} = Add(a{k}, c{k}) t{k} = Tanh(s{k}) x{k + 1} = Add(x{k}, t{k})""")
    return [*lines, f"logits = MatMul(x{LAYERS}, w_head)"]


def encoder(family, *, decodes=True):
    if family == WHISPER:
        inputs, mask = [f"float[rows, {FEATURES}, ?] encoder_input_ids"], '""'
        lines = [
            "frames = Transpose<perm = [0, 2, 1]>(encoder_input_ids) encoder_hidden_states = MatMul(frames, w_mel)"
        ]
    else:
        inputs = ["int32[rows, ?] encoder_input_ids", "int32[rows, ?] encoder_attention_mask"]
        lines, mask = ["encoder_hidden_states = Gather(w_words_source, encoder_input_ids)"], "encoder_attention_mask"
    lines.append(f"heads = Constant<value_ints = [0, 0, {HEADS}, {HEAD_SIZE}]>()")
    for name in (declared.split()[-1] for declared in caches("present", "cross")):
        lines.append(f"""
            flat_{name} = MatMul(encoder_hidden_states, w_square_{name}) split_{name} = Reshape(flat_{name}, heads)
            {name} = Transpose<perm = [0, 2, 1, 3]>(split_{name})""")
    if not decodes:
        return body(inputs, caches("present", "cross"), lines)
    attention = f"MultiHeadAttention<num_heads = {HEADS}, unidirectional = 1>(x{{0}}, k{{0}}, v{{0}})"
    lines += decoding("decoder_input_ids", "present", mask, attention.format)
    outputs = [LOGITS, HIDDEN, *caches("present", "self"), *caches("present", "cross")]
    return body([*inputs, "int32[rows, ?] decoder_input_ids"], outputs, lines)


def decoder(family, *, length=1, takes_source=False, takes_hidden=False, shares_buffer=False):
    inputs = [f"int32[rows, {length}] input_ids", *["int32[rows, ?] encoder_input_ids"] * takes_source]
    inputs += ["int32[rows, ?] encoder_attention_mask"] * (family == T5) + [HIDDEN] * takes_hidden
    inputs += caches("past", "self") + caches("past", "cross") + BUFFER_INPUTS * shares_buffer

    def attention(k):
        operands = f'x{k}, k{k}, v{k}, "", ""'
        past = f"past_key_self_{k}, past_value_self_{k}"
        if not shares_buffer:
            return f'MultiHeadAttention<num_heads = {HEADS}>({operands}, "", {past})'
        return f"""DecoderMaskedMultiHeadAttention<num_heads = {HEADS}, past_present_share_buffer = 1>(
            {operands}, {past}, past_sequence_length, beam_width, cache_indirection)"""

    lines = decoding("input_ids", "past", "encoder_attention_mask" if family == T5 else '""', attention)
    return body(inputs, [LOGITS, *caches("present", "self")], lines)


_SHARED = "repetition_penalty vocab_mask prefix_vocab_mask attention_mask"
_BEAMS = f"num_beams num_return_sequences length_penalty {_SHARED} decoder_input_ids logits_processor"
INPUTS = {
    "GreedySearch": _SHARED,
    "Sampling": f"{_SHARED} presence_mask seed",
    "BeamSearch": _BEAMS,
    "WhisperBeamSearch": f"{_BEAMS} cross_qk_layer_head extra_decoding_ids temperature",
}


def search(operator, input_ids, outputs=("sequences",), **settings):
    """A model of one search, and its feeds. A setting is an input if the operator has one of that name."""
    settings = {"input_ids": input_ids, "eos_token_id": END, "pad_token_id": PADDING, "max_length": 12, **settings}
    order = ["input_ids", "max_length", "min_length", *INPUTS[operator].split()]
    feeds = {name: np.atleast_1d(settings.pop(name)) for name in order if name in settings}
    feeds = {name: feed.astype("f4" if feed.dtype.kind == "f" else "i4") for name, feed in feeds.items()}
    names = [name if name in feeds else "" for name in order]
    node = helper.make_node(operator, names, outputs, domain="com.microsoft", **settings)
    return make_model([node], feeds, filter(None, outputs), opset=17, dynamic=True), feeds

"""The real job of each library that uses ONNX Runtime. Nothing here knows of Ortolan.

usage: jobs.py JOB FOLDER      (pickles the job's results, and the module that ran it, to FOLDER/results)
"""

import pickle
import shutil
import sys
import types
from pathlib import Path

import numpy as np
from huggingface_hub import hf_hub_download

MINILM = "Xenova/all-MiniLM-L6-v2"
VOICE = "en/en_US/ljspeech/medium/en_US-ljspeech-medium.onnx"
TEXTS = [
    "Ortolans winter south of the Sahara.",
    "Two ferries waited outside the breakwater until dawn, and their passengers slept on the benches.",
    "The committee will publish its findings on groundwater quality in March.",
    "Yes.",
]


def minilm_in(folder, model_path):
    """A folder with the model and its tokenizer, so that no client has to search for them."""
    (folder / model_path).parent.mkdir(parents=True, exist_ok=True)
    shutil.copy(hf_hub_download(MINILM, "onnx/model.onnx"), folder / model_path)
    for name in ("config.json", "special_tokens_map.json", "tokenizer.json", "tokenizer_config.json", "vocab.txt"):
        shutil.copy(hf_hub_download(MINILM, name), folder)
    return folder


def speech():
    """Six seconds at 16 kHz: twice a buzz through the resonances of changing vowels, with silence around."""
    time = np.arange(24000) / 16000
    pitch = 130 + 25 * np.sin(2 * np.pi * 1.3 * time)
    phase, vowel = 2 * np.pi * np.cumsum(pitch) / 16000, np.sin(2 * np.pi * 2.1 * time)
    formants = [520 + 220 * vowel, 1600 - 500 * vowel, 2600]
    voiced = sum(np.sin(k * phase) / k / (1 + ((k * pitch - f) / 90) ** 2) for k in range(1, 30) for f in formants)
    voiced *= 0.4 * np.sin(2 * np.pi * 2 * time) ** 2 / abs(voiced).max()
    return np.concatenate([np.zeros(16000), voiced] * 2 + [np.zeros(16000)]).astype("f4")


def fastembed(folder):
    from fastembed import TextEmbedding

    path = str(minilm_in(folder / "model", "model.onnx"))
    model = TextEmbedding("sentence-transformers/all-MiniLM-L6-v2", cache_dir=str(folder), specific_model_path=path)
    return [list(model.embed(TEXTS)), list(model.embed(TEXTS, batch_size=2, parallel=2))]


def chromadb(folder):
    import chromadb
    from chromadb.utils.embedding_functions import ONNXMiniLM_L6_V2

    ONNXMiniLM_L6_V2.DOWNLOAD_PATH = minilm_in(folder / "onnx", "model.onnx").parent
    client = chromadb.EphemeralClient(chromadb.Settings(anonymized_telemetry=False))
    collection = client.create_collection("texts")
    collection.add(ids=list("abcd"), documents=TEXTS)
    found = collection.query(query_texts=["Where do birds migrate?"], n_results=3)
    assert found["ids"][0][0] == "a"
    return [found["ids"], np.array(found["distances"])]


def piper(folder):
    from piper import PiperVoice, SynthesisConfig

    voice = PiperVoice.load(*(hf_hub_download("rhasspy/piper-voices", VOICE + suffix) for suffix in ("", ".json")))
    steady = SynthesisConfig(noise_scale=0, noise_w_scale=0)
    return [chunk.audio_float_array for chunk in voice.synthesize(TEXTS[0], steady)]


def faster_whisper(folder):
    from faster_whisper import vad

    spans = vad.get_speech_timestamps(speech(), min_silence_duration_ms=300)
    assert spans
    return [spans, vad.get_vad_model()(speech()[: 150 * 512])]


def rapidocr(folder):
    from PIL import Image, ImageDraw
    from rapidocr import RapidOCR

    page = Image.new("RGB", (640, 200), "white")
    ImageDraw.Draw(page).text((20, 30), "Ortolans winter in Africa\nInvoice 20417", "black", font_size=44, spacing=30)
    read = RapidOCR()(np.asarray(page))
    assert "20417" in read.txts[-1]
    return [read.txts, read.boxes, np.array(read.scores)]


def magika(folder):
    from magika import Magika

    paths = [Path(__file__), Path(np.__file__), Path(hf_hub_download(MINILM, "config.json")), Path(sys.executable)]
    results = Magika().identify_paths([path.resolve() for path in paths])
    assert results[0].output.label == "python"
    return [[str(result.output.label) for result in results], np.array([result.score for result in results])]


def skl2onnx(folder):
    import onnxruntime
    from skl2onnx import to_onnx
    from skl2onnx.common.data_types import StringTensorType
    from sklearn.compose import make_column_transformer
    from sklearn.feature_extraction.text import TfidfVectorizer
    from sklearn.linear_model import LogisticRegression
    from sklearn.pipeline import make_pipeline
    from sklearn.preprocessing import OneHotEncoder

    rows = np.array([TEXTS, ["wild", "town", "town", "wild"]], object).T
    columns = make_column_transformer((TfidfVectorizer(ngram_range=(1, 2)), 0), (OneHotEncoder(), [1]))
    pipeline = make_pipeline(columns, LogisticRegression()).fit(rows, ["birds", "travel", "water", "birds"])
    # ONNX Runtime would otherwise need the locale en_US.UTF-8.
    options = {TfidfVectorizer: {"locale": "C.UTF-8"}}
    model = to_onnx(pipeline, initial_types=[("rows", StringTensorType([None, 2]))], options=options)
    labels, scores = onnxruntime.InferenceSession(model.SerializeToString()).run(None, {"rows": rows})
    return [labels.tolist(), [list(row) for row in scores], np.array([list(row.values()) for row in scores])]


def onnxruntime_extensions(folder):
    """A tokenizer ahead of an encoder in one graph, another with its decoder, and an operator in Python."""
    import onnx
    import onnxruntime
    from onnxruntime_extensions import OrtPyFunction, PyOp, get_library_path, onnx_op

    model = onnx.load(minilm_in(folder, "model.onnx") / "model.onnx")
    graph, names = model.graph, ["input_ids", "token_type_ids", "attention_mask"]
    vocabulary = (folder / "vocab.txt").read_bytes()
    for name in names:
        graph.node.insert(0, onnx.helper.make_node("Unsqueeze", [f"flat_{name}"], [name], axes=[0]))
    flat = [f"flat_{name}" for name in names]
    graph.node.insert(
        0, onnx.helper.make_node("BertTokenizer", ["text"], flat, domain="ai.onnx.contrib", vocab_file=vocabulary)
    )
    del graph.input[:]
    graph.input.append(onnx.helper.make_tensor_value_info("text", onnx.TensorProto.STRING, [None]))
    graph.output.append(onnx.helper.make_tensor_value_info(flat[0], onnx.TensorProto.INT64, [None]))
    model.opset_import.append(onnx.helper.make_opsetid("ai.onnx.contrib", 1))
    options = onnxruntime.SessionOptions()
    options.register_custom_ops_library(get_library_path())
    session = onnxruntime.InferenceSession(model.SerializeToString(), options)
    encoded = [session.run(None, {"text": [text]}) for text in TEXTS]
    assert encoded[-1][1].tolist() == [101, 2748, 1012, 102]

    decode = OrtPyFunction.from_customop("BertTokenizerDecoder", vocab_file=str(folder / "vocab.txt"))
    texts = [decode(ids, np.array([[0, len(ids)]])).tolist() for _, ids in encoded]

    @onnx_op(op_type="Shout", inputs=[PyOp.dt_string], outputs=[PyOp.dt_string])
    def shout(words):
        return np.array([word.upper() for word in words])

    text = """<ir_version: 10, opset_import: ["": 21, "ai.onnx.contrib": 1]>
        g (string[n] words) => (string[n] loud) { loud = ai.onnx.contrib.Shout(words) }"""
    loud = OrtPyFunction.from_model(onnx.parser.parse_model(text))(TEXTS)
    return [[[vectors, ids.tolist()] for vectors, ids in encoded], texts, loud.tolist()]


def transformer_optimizer(folder):
    """Given a `ModelProto`, it passes the weights through the session's options."""
    import onnx
    import onnxruntime
    from onnxruntime.transformers.optimizer import optimize_model

    # It imports PyTorch only to ask which kind of GPU there is.
    sys.modules["torch"] = types.SimpleNamespace(version=None)
    model = onnx.load(hf_hub_download(MINILM, "onnx/model.onnx"))
    model = optimize_model(model, "bert", num_heads=12, hidden_size=384, opt_level=1).model
    ids = np.array([[101, 7592, 2088, 102]])
    feeds = {"input_ids": ids, "attention_mask": np.ones_like(ids), "token_type_ids": np.zeros_like(ids)}
    fused = [node.op_type for node in model.graph.node].count("Attention")
    return [fused, *onnxruntime.InferenceSession(model.SerializeToString()).run(None, feeds)]


def silero_vad(folder):
    import torch
    from silero_vad import get_speech_timestamps, load_silero_vad

    model, audio = load_silero_vad(onnx=True), torch.from_numpy(speech())
    spans = get_speech_timestamps(audio, model)
    assert spans
    return [spans, model.audio_forward(audio, 16000).numpy()]


def sentence_transformers(folder):
    from sentence_transformers import SentenceTransformer

    path = str(minilm_in(folder / "model", "onnx/model.onnx"))
    return SentenceTransformer(path, backend="onnx").encode(TEXTS)


def optimum(folder):
    import torch
    import transformers
    from optimum.onnxruntime import ORTModelForCausalLM, ORTModelForFeatureExtraction, pipeline

    path = minilm_in(folder / "model", "model.onnx")
    tokenizer = transformers.AutoTokenizer.from_pretrained(path)
    torch.manual_seed(0)
    sizes = {"hidden_size": 64, "intermediate_size": 128, "num_attention_heads": 4, "num_key_value_heads": 2}
    config = transformers.LlamaConfig(vocab_size=500, num_hidden_layers=2, initializer_range=0.2, **sizes)
    transformers.LlamaForCausalLM(config).save_pretrained(folder / "llama")
    ORTModelForCausalLM.from_pretrained(folder / "llama", export=True).save_pretrained(folder / "decoder")

    results = []
    for binds in (False, True):
        encoder = ORTModelForFeatureExtraction.from_pretrained(path, use_io_binding=binds)
        results.append(encoder(**tokenizer(TEXTS, padding=True, return_tensors="pt")).last_hidden_state.numpy())
        decoder = ORTModelForCausalLM.from_pretrained(folder / "decoder", use_io_binding=binds)
        prompt = torch.tensor([[1, 7, 99, 340]])
        results.append(decoder.generate(prompt, min_new_tokens=24, max_new_tokens=24, do_sample=False).tolist())
    return [*results, np.array(pipeline("feature-extraction", model=encoder, tokenizer=tokenizer)(TEXTS[0]))]


def optimum_optimizer(folder):
    import onnx
    import transformers
    from optimum.onnxruntime import AutoOptimizationConfig, ORTModelForFeatureExtraction, ORTOptimizer

    path = minilm_in(folder / "model", "model.onnx")
    tokens = transformers.AutoTokenizer.from_pretrained(path)(TEXTS, padding=True, return_tensors="pt")
    optimizer = ORTOptimizer.from_pretrained(ORTModelForFeatureExtraction.from_pretrained(path))
    saved = optimizer.optimize(AutoOptimizationConfig.O2(), folder / "optimized")
    types = [node.op_type for node in onnx.load(saved / "model_optimized.onnx").graph.node]
    encoder = ORTModelForFeatureExtraction.from_pretrained(saved, file_name="model_optimized.onnx")
    return [types.count("Attention"), encoder(**tokens).last_hidden_state.numpy()]


def torch(folder):
    import torch

    class Gate(torch.nn.Module):
        def forward(self, x, narrow):
            return x * x.sigmoid(), narrow.T

    x = torch.linspace(-2, 2, 12).reshape(3, 4)
    program = torch.onnx.export(Gate().eval(), (x, x.bfloat16()), dynamo=True)
    return [result.float().numpy() for result in program(x, x.bfloat16())]


if __name__ == "__main__":
    job, folder = sys.argv[1], Path(sys.argv[2])
    results = globals()[job](folder)
    engine = sys.modules["onnxruntime"].InferenceSession.__module__.partition(".")[0]
    (folder / "results").write_bytes(pickle.dumps((engine, results)))

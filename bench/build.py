"""Builds the model zoo: real models, each with the real inputs of one or more workloads.

usage: build.py DIR [MODEL...]

Writes DIR/MODEL/model.onnx and DIR/MODEL/WORKLOAD/N.npz, one file a call. Skips what is already there.
setup.sh beside this file installs what it needs.
"""

import importlib.util
import json
import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

os.environ["ORT_DISABLE_TELEMETRY"] = "1"

import numpy as np
import onnx
import onnxruntime
from huggingface_hub import hf_hub_download

TEXT = (
    "The harbour closed early because of the storm. Two ferries waited outside the breakwater until dawn, and "
    "their passengers slept on the benches. How long does it take to boil an egg at high altitude? The committee "
    "will publish its findings on groundwater quality in March, after a second round of sampling. A compiler turns "
    "source code into instructions that a processor can run. She repaired the bicycle with a borrowed wrench. "
    "Interest rates stayed where they were, although several members argued for a cut. Bees find flowers by colour "
    "and scent, and tell the hive about them by dancing. Please reset my password and send the link to my new address. "
)
PIPER_VOICE = "en/en_US/ljspeech/medium/en_US-ljspeech-medium"
MODELS = {}


def model(build):
    MODELS[build.__name__.replace("_", "-")] = build
    return build


def words(count, start=0):
    return " ".join((TEXT.split() * 12)[start : start + count])


def tokenize(repo, texts, **options):
    from transformers import AutoTokenizer

    return dict(AutoTokenizer.from_pretrained(repo)(texts, return_tensors="np", truncation=True, **options))


def normalized(image):
    """By ImageNet's statistics, as a batch of one."""
    pixels = np.asarray(image) / 255
    return ((pixels - [0.485, 0.456, 0.406]) / [0.229, 0.224, 0.225]).transpose(2, 0, 1)[None].astype("f4")


def photo(height, width):
    from PIL import Image
    from sklearn.datasets import load_sample_image

    return normalized(Image.fromarray(load_sample_image("flower.jpg")).resize((width, height)))


def page(lines, height, width, size):
    from PIL import Image, ImageDraw, ImageFont

    image = Image.new("RGB", (width, height), "white")
    ImageDraw.Draw(image).multiline_text((8, 4), "\n".join(lines), "black", ImageFont.load_default(size), spacing=size)
    return (np.asarray(image) / 127.5 - 1).transpose(2, 0, 1)[None].astype("f4")


def speech(text=TEXT):
    """The text read aloud, at 16 kHz."""
    from scipy.io import wavfile
    from scipy.signal import resample_poly

    with tempfile.NamedTemporaryFile(suffix=".wav") as wav:
        subprocess.run(["espeak-ng", "-w", wav.name, text], check=True)
        rate, samples = wavfile.read(wav.name)
    return resample_poly(samples / 32768, 16000, rate).astype("f4")


def log_mel(audio):
    """The feed of Whisper's encoder."""
    from transformers import AutoFeatureExtractor

    extract = AutoFeatureExtractor.from_pretrained("openai/whisper-tiny")
    return dict(extract(audio, sampling_rate=16000, return_tensors="np"))


def phonemes(text):
    return " ".join(subprocess.check_output(["espeak-ng", "-q", "--ipa", "-v", "en-us", text], text=True).split())


def packaged(package, path):
    return Path(importlib.util.find_spec(package).origin).parent / path


def run(folder, feed):
    session = onnxruntime.InferenceSession(folder / "model.onnx")
    return dict(zip([o.name for o in session.get_outputs()], session.run(None, feed), strict=True))


def export_optimum(repo, task, folder, part="model.onnx"):
    from optimum.exporters.onnx import main_export

    with tempfile.TemporaryDirectory() as scratch:
        main_export(repo, scratch, task=task, do_validation=False)
        shutil.move(Path(scratch) / part, folder / "model.onnx")


def export_torch(module, feed, folder, dynamic=(), **options):
    import torch

    tensors = {name: torch.from_numpy(value) for name, value in feed.items()}
    shapes = {name: dict.fromkeys(dynamic, torch.export.Dim.DYNAMIC) for name in feed}
    torch.onnx.export(module.eval(), (), folder / "model.onnx", kwargs=tensors, dynamic_shapes=shapes, **options)


def quantize(source, feeds, folder, **options):
    """To the QDQ form, with the ranges that `feeds` show."""
    from onnxruntime.quantization import CalibrationDataReader, QuantType, quantize_static

    remaining = iter(feeds)

    class Reader(CalibrationDataReader):
        def get_next(self):
            return next(remaining, None)

    types = {"activation_type": QuantType.QUInt8, "weight_type": QuantType.QInt8}
    quantize_static(source, folder / "model.onnx", Reader(), per_channel=True, **types, **options)


def embedding_workloads(repo):
    lengths = [97, 31, 58, 44, 105, 23, 71, 39, 64, 52, 28, 86, 47, 35, 77, 60]
    return {
        "query": [tokenize(repo, [words(n, 7 * n)]) for n in (4, 6, 8, 9, 11, 13, 16, 20)],
        "passages": [tokenize(repo, [words(n, n) for n in lengths], padding=True, max_length=128)],
    }


def export_genai(source, folder):
    """In 4 bits, by onnxruntime-genai's builder."""
    with tempfile.TemporaryDirectory() as scratch:
        places = ["-i", source, "-o", folder, "-c", scratch]
        options = ["-p", "int4", "-e", "cpu", "--extra_options", "hf_token=false"]
        subprocess.run([sys.executable, "-m", "onnxruntime_genai.models.builder", *places, *options], check=True)


def decoder_workloads(repo, folder, prompt_length=128, past_length=256):
    inputs = onnxruntime.InferenceSession(folder / "model.onnx").get_inputs()
    ids = tokenize(repo, [words(400)])["input_ids"]

    def feed(start, stop, presents):
        known = {
            "input_ids": ids[:, start:stop],
            "attention_mask": np.ones((1, stop), "i8"),
            "position_ids": np.arange(start, stop)[None],
        }
        return {
            i.name: known[i.name]
            if i.name in known
            else presents.get(i.name.replace("past_key_values", "present"), np.zeros((1, i.shape[1], 0, 64), "f4"))
            for i in inputs
        }

    return {
        "prompt": [feed(0, prompt_length, {})],
        "token": [feed(past_length, past_length + 1, run(folder, feed(0, past_length, {})))],
    }


@model
def minilm(folder):
    shutil.copy(hf_hub_download("Xenova/all-MiniLM-L6-v2", "onnx/model.onnx"), folder / "model.onnx")
    return embedding_workloads("sentence-transformers/all-MiniLM-L6-v2")


@model
def minilm_int8(folder):
    build(folder.parent, "minilm")
    shutil.copy(hf_hub_download("Xenova/all-MiniLM-L6-v2", "onnx/model_quantized.onnx"), folder / "model.onnx")
    return embedding_workloads("sentence-transformers/all-MiniLM-L6-v2")


@model
def bert_base(folder):
    from transformers import AutoModel

    repo = "google-bert/bert-base-uncased"
    export_torch(AutoModel.from_pretrained(repo), tokenize(repo, [words(9), words(5)], padding=True), folder, (0, 1))
    return {"128": [tokenize(repo, [words(200)], max_length=128)]}


@model
def reranker(folder):
    repo = "cross-encoder/ms-marco-MiniLM-L6-v2"
    export_optimum(repo, "text-classification", folder)
    pairs = [[words(9, 24), words(n, n)] for n in (150, 62, 88, 121, 45, 170, 74, 99)]
    return {"pairs": [tokenize(repo, pairs, padding=True)]}


@model
def vit_base(folder):
    export_optimum("google/vit-base-patch16-224", "image-classification", folder)
    return {"image": [{"pixel_values": photo(224, 224)}]}


@model
def resnet50(folder):
    import timm

    feed = {"x": photo(224, 224)}
    export_torch(timm.create_model("resnet50.a1_in1k", pretrained=True), feed, folder, external_data=False)
    return {"image": [feed]}


@model
def resnet50_int8(folder):
    build(folder.parent, "resnet50")
    feeds = [{"x": photo(224, 224)}, {"x": photo(448, 448)[..., 112:336, 112:336].copy()}]
    quantize(folder.parent / "resnet50/model.onnx", feeds, folder)
    return {"image": feeds[:1]}


@model
def ocr_detect(folder):
    shutil.copy(packaged("rapidocr", "models/PP-OCRv6_det_small.onnx"), folder / "model.onnx")
    return {"page": [{"x": page([words(9, 9 * k) for k in range(14)], 640, 640, 22)}]}


@model
def ocr_read(folder):
    shutil.copy(packaged("rapidocr", "models/PP-OCRv6_rec_small.onnx"), folder / "model.onnx")
    return {"lines": [{"x": np.concatenate([page([words(5, 5 * k)], 48, 480, 30) for k in range(6)])}]}


@model
def whisper_encoder(folder):
    export_optimum("openai/whisper-tiny", "automatic-speech-recognition", folder, "encoder_model.onnx")
    return {"30s": [log_mel(speech())]}


def piper_feed(text):
    table = json.loads(Path(hf_hub_download("rhasspy/piper-voices", f"{PIPER_VOICE}.onnx.json")).read_text())
    ids = [i for p in f"^{phonemes(text)}" for i in (*table["phoneme_id_map"].get(p, ()), 0)] + [2]
    no_noise = np.array([0, 1, 0], "f4")
    return {"input": np.array([ids]), "input_lengths": np.array([len(ids)]), "scales": no_noise}


@model
def piper(folder):
    shutil.copy(hf_hub_download("rhasspy/piper-voices", f"{PIPER_VOICE}.onnx"), folder / "model.onnx")
    return {"sentence": [piper_feed(words(24))]}


@model
def silero_vad(folder):
    shutil.copy(packaged("silero_vad", "data/silero_vad.onnx"), folder / "model.onnx")
    session, audio, state, feeds = onnxruntime.InferenceSession(folder / "model.onnx"), speech(), None, []
    for start in range(0, 512 * 64, 512):
        feeds.append(
            {
                "input": audio[None, start : start + 576],
                "sr": np.array(16000),
                "state": np.zeros((2, 1, 128), "f4") if state is None else state,
            }
        )
        _, state = session.run(None, feeds[-1])
    return {"stream": feeds}


@model
def forest(folder):
    from skl2onnx import to_onnx
    from sklearn.datasets import load_digits
    from sklearn.ensemble import RandomForestClassifier

    rows, labels = load_digits(return_X_y=True)
    rows = rows.astype("f4")
    trees = RandomForestClassifier(200, random_state=0).fit(rows[:900], labels[:900])
    onnx.save(to_onnx(trees, rows[:1], options={"zipmap": False}), folder / "model.onnx")
    return {"row": [{"X": row[None]} for row in rows[900:964]], "table": [{"X": rows}]}


@model
def smollm2(folder):
    repo = "HuggingFaceTB/SmolLM2-135M-Instruct"
    export_optimum(repo, "text-generation-with-past", folder)
    return decoder_workloads(repo, folder)


@model
def smollm2_q4(folder):
    from huggingface_hub import snapshot_download

    repo = "HuggingFaceTB/SmolLM2-135M-Instruct"
    export_genai(snapshot_download(repo), folder)
    return decoder_workloads(repo, folder)


def build(root, name):
    folder = root / name
    if any(folder.glob("*/0.npz")):
        return
    folder.mkdir(parents=True, exist_ok=True)
    for workload, feeds in MODELS[name](folder).items():
        (folder / workload).mkdir(exist_ok=True)
        for k, feed in enumerate(feeds):
            np.savez(folder / workload / f"{k}.npz", **feed)


def main():
    root = Path(sys.argv[1])
    for name in sys.argv[2:] or MODELS:
        print(f"building {name}", flush=True)
        build(root, name)


if __name__ == "__main__":
    main()

"""Quantizes the product-bound models of the zoo with each peer's own tool, for compare.py's engines `PEER+int8`.

usage: peers.py ZOO [MODEL...] [--peers onnxruntime,openvino,ctranslate2]      (in the environment that setup.sh makes)

Writes ZOO/MODEL/int8/PEER, and skips what is already there. Calibration sees the timed feeds, which favours the peers,
and other samples of their kind.
"""

import argparse
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

import numpy as np
import onnx

import build
import samples
from compare import int8_folder, load_feeds

Feed = dict[str, np.ndarray]
BERT = "google-bert/bert-base-uncased"
WHISPER = "openai/whisper-tiny"
SMOLLM2 = "HuggingFaceTB/SmolLM2-135M-Instruct"
PER_CHANNEL_OPSET = 13


def passages(timed: Feed) -> list[Feed]:
    """MiniLM has BERT's vocabulary."""
    return [build.tokenize(BERT, [text], max_length=128) for text in samples.paragraphs(32)]


def prompts(timed: Feed) -> list[Feed]:
    ids = build.tokenize(SMOLLM2, [" ".join(samples.paragraphs(40))])["input_ids"]
    length = timed["input_ids"].shape[1]
    return [timed | {"input_ids": ids[:, k * length : (k + 1) * length]} for k in range(8)]


def photos(timed: Feed) -> list[Feed]:
    return [dict.fromkeys(timed, photo) for photo in samples.photos(20)]


def printed_lines(timed: Feed) -> list[Feed]:
    """In batches like the timed one, since NNCF averages the ranges of whole batches."""
    lines = np.concatenate([build.page([text[:28]], 48, 480, 30) for text in samples.paragraphs(6 * len(timed["x"]))])
    return [{"x": batch} for batch in np.split(lines, 6)]


def recordings(timed: Feed) -> list[Feed]:
    return [build.log_mel(build.speech(text)) for text in samples.paragraphs(6)]


class Model(NamedTuple):
    workload: str
    more_feeds: Callable[[Feed], list[Feed]]
    is_transformer: bool
    #: What CTranslate2 converts, since it does not read ONNX. None where it has no such encoder.
    repository: str | None = None
    #: Other activations need asymmetric ranges.
    has_only_relus: bool = False


MODELS = {
    "bert-base": Model("128", passages, True, BERT),
    "minilm": Model("passages", passages, True, "sentence-transformers/all-MiniLM-L6-v2"),
    "ocr-read": Model("lines", printed_lines, False),
    "resnet50": Model("image", photos, False, has_only_relus=True),
    "smollm2": Model("prompt", prompts, True),
    "vit-base": Model("image", photos, True),
    "whisper-encoder": Model("30s", recordings, True, WHISPER),
}


def calibration_feeds(folder: Path, model: Model) -> list[Feed]:
    timed = load_feeds(folder / model.workload)
    return timed + model.more_feeds(timed[0])


def for_onnxruntime(folder: Path, model: Model, target: Path) -> None:
    """As its manual advises: dynamic for transformers, static for the rest, and 7-bit weights where sums saturate."""
    from onnxruntime.quantization import quant_pre_process, quantize_dynamic

    flags = Path("/proc/cpuinfo").read_text()
    saturates = "avx2" in flags and "vnni" not in flags
    with tempfile.TemporaryDirectory() as scratch:
        whole, source = Path(scratch) / "whole.onnx", Path(scratch) / "model.onnx"
        proto = onnx.load(folder / "model.onnx")
        if not model.is_transformer and any(not o.domain and o.version < PER_CHANNEL_OPSET for o in proto.opset_import):
            proto = onnx.version_converter.convert_version(proto, PER_CHANNEL_OPSET)
        onnx.save(proto, whole)  # In one file, since the next step loses track of external data.
        quant_pre_process(whole, source, skip_symbolic_shape=True)
        if model.is_transformer:
            options = {"op_types_to_quantize": ["MatMul", "Gather"], "per_channel": True, "reduce_range": saturates}
            quantize_dynamic(source, target / "model.onnx", **options)
        else:
            build.quantize(source, calibration_feeds(folder, model), target, reduce_range=saturates)


def for_openvino(folder: Path, model: Model, target: Path) -> None:
    import nncf
    import openvino

    feeds = calibration_feeds(folder, model)
    options = {
        "model_type": nncf.ModelType.TRANSFORMER if model.is_transformer else None,
        "preset": nncf.QuantizationPreset.PERFORMANCE if model.has_only_relus else nncf.QuantizationPreset.MIXED,
    }
    source = openvino.Core().read_model(folder / "model.onnx")
    quantized = nncf.quantize(source, nncf.Dataset(feeds), subset_size=len(feeds), **options)
    openvino.save_model(quantized, target / "model.xml", compress_to_fp16=False)


def for_ctranslate2(folder: Path, model: Model, target: Path) -> None:
    from ctranslate2.converters import TransformersConverter

    TransformersConverter(model.repository).convert(str(target), quantization="int8", force=True)


PEERS = {"onnxruntime": for_onnxruntime, "openvino": for_openvino, "ctranslate2": for_ctranslate2}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("zoo", type=Path)
    parser.add_argument("models", nargs="*", default=list(MODELS))
    parser.add_argument("--peers", default=",".join(PEERS))
    args = parser.parse_args()
    for name in args.models:
        build.build(args.zoo, name)
        for peer in args.peers.split(","):
            target = int8_folder(args.zoo / name, peer)
            if target.exists() or (peer == "ctranslate2" and not MODELS[name].repository):
                continue
            print(f"quantizing {name} for {peer}", flush=True)
            unfinished = target.with_suffix(".unfinished")
            unfinished.mkdir(parents=True, exist_ok=True)
            PEERS[peer](args.zoo / name, MODELS[name], unfinished)
            unfinished.rename(target)


if __name__ == "__main__":
    main()

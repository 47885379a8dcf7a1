"""Checks that real tasks come out at the precisions high and medium as they do at highest. Fails if a bound is missed.

usage: tasks.py ZOO [TASK...]      (in the environment that setup.sh makes, with Ortolan on its path)

The two models that the zoo lacks are exported once, to a folder `tasks` beside it.
"""

import argparse
import functools
import itertools
import json
import sys
import tempfile
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from huggingface_hub import hf_hub_download

import build
import ortolan
import samples

SENTIMENT = "distilbert/distilbert-base-uncased-finetuned-sst-2-english"
KOKORO = "onnx-community/Kokoro-82M-v1.0-ONNX"
WHISPER = "openai/whisper-tiny"
QUERIES = [
    "how do I catch an exception",
    "what does the with statement do",
    "setting a breakpoint in the debugger",
    "default values of function parameters",
    "are dictionary keys kept in order",
    "format a number with a fixed width",
    "when is an object garbage collected",
    "difference between is and ==",
    "how are names looked up in nested scopes",
    "slicing a sequence with a negative index",
    "importing a module from a package",
    "what is a metaclass",
]
SUBJECTS = ["The film", "Our hotel room", "This kettle", "Her second novel"]
VERDICTS = [
    "a delight",
    "dull and overpriced",
    "better than I feared",
    "not bad",
    "fine, I suppose",
    "hard to love",
]
AFTERTHOUGHTS = [".", ", but I would not pay for it again.", ", though my sister adored it.", ", as the reviews said."]


class Models:
    """Opens models at one precision."""

    def __init__(self, zoo: Path, precision: str) -> None:
        self.zoo, self.precision = zoo, precision

    def open(self, path: Path | str) -> ortolan.InferenceSession:
        options = ortolan.SessionOptions()
        options.precision = self.precision
        return ortolan.InferenceSession(path, options)

    def of_zoo(self, name: str) -> ortolan.InferenceSession:
        build.build(self.zoo, name)
        return self.open(self.zoo / name / "model.onnx")

    def exported(self, repository: str, task: str, part: str = "model.onnx") -> ortolan.InferenceSession:
        folder = self.zoo.resolve().parent / "tasks" / repository.partition("/")[2]
        if not folder.exists():
            from optimum.exporters.onnx import main_export

            folder.parent.mkdir(exist_ok=True)
            unfinished = tempfile.mkdtemp(dir=folder.parent)
            main_export(repository, unfinished, task=task, do_validation=False, no_post_process=True)
            Path(unfinished).rename(folder)
        return self.open(folder / part)


def run(session: ortolan.InferenceSession, known: dict[str, np.ndarray]) -> dict[str, np.ndarray]:
    """Feeds it what it takes of `known`."""
    results = session.run(None, {port.name: known[port.name] for port in session.get_inputs()})
    return {port.name: result for port, result in zip(session.get_outputs(), results, strict=True)}


# Each task gives its result at one precision.


def search(models: Models) -> np.ndarray:
    """The unit embeddings of the queries, and then of the passages."""
    feed = build.tokenize("sentence-transformers/all-MiniLM-L6-v2", QUERIES + samples.paragraphs(200), padding=True)
    sums = (models.of_zoo("minilm").run(None, feed)[0] * feed["attention_mask"][..., None]).sum(1)
    return sums / np.linalg.norm(sums, axis=1, keepdims=True)


def sentiment(models: Models) -> np.ndarray:
    """Of made-up reviews, many of which are mixed."""
    reviews = [f"{a} was {b}{c}" for a, b, c in itertools.product(SUBJECTS, VERDICTS, AFTERTHOUGHTS)]
    session = models.exported(SENTIMENT, "text-classification")
    return run(session, build.tokenize(SENTIMENT, reviews, padding=True))["logits"].argmax(-1)


def classes(name: str, count: int, models: Models) -> np.ndarray:
    session = models.of_zoo(name)
    return np.array([session.run(None, {session.get_inputs()[0].name: x})[0].argmax() for x in samples.photos(count)])


def ocr(models: Models) -> list[str]:
    """Of lines in several sizes, from clean to grainy."""
    session, random = models.of_zoo("ocr-read"), np.random.default_rng(0)
    clean = (build.page([text[:28]], 48, 480, 22 + k % 9) for k, text in enumerate(samples.paragraphs(60)))
    lines = (np.clip(x + random.normal(0, k % 4 / 10, x.shape), -1, 1).astype("f4") for k, x in enumerate(clean))
    alphabet = ["", *session.get_modelmeta().custom_metadata_map["character"].splitlines(), " "]
    paths = (session.run(None, {"x": line})[0][0].argmax(-1) for line in lines)
    return ["".join(alphabet[k] for k, _ in itertools.groupby(path)) for path in paths]


@functools.cache
def recording(zoo: Path, text: str) -> dict[str, np.ndarray]:
    """Piper's reading at the highest precision, as Whisper takes it."""
    from scipy.signal import resample_poly

    audio = Models(zoo, "highest").of_zoo("piper").run(None, build.piper_feed(text))[0].ravel()
    return build.log_mel(resample_poly(audio, 16000, 22050))


def transcripts(models: Models) -> list[list[str]]:
    """The words of greedy decoding."""
    from transformers import AutoTokenizer

    tokenizer = AutoTokenizer.from_pretrained(WHISPER, language="en", task="transcribe")
    encoder, first_step, next_step = (
        models.exported(WHISPER, "automatic-speech-recognition-with-past", f"{part}_model.onnx")
        for part in ("encoder", "decoder", "decoder_with_past")
    )

    def transcribe(text: str) -> list[str]:
        ids = list(tokenizer.prefix_tokens)
        known = {"encoder_hidden_states": encoder.run(None, recording(models.zoo, text))[0]}
        step, fresh = first_step, len(ids)
        while ids[-1] != tokenizer.eos_token_id and len(ids) < 120:
            results = run(step, known | {"input_ids": np.array([ids[-fresh:]])})
            known |= {name.replace("present", "past_key_values"): value for name, value in results.items()}
            ids.append(int(results["logits"][0, -1].argmax()))
            step, fresh = next_step, 1
        return tokenizer.decode(ids, skip_special_tokens=True).split()

    return [transcribe(build.words(36, start)) for start in range(0, 720, 36)]


def perplexity(models: Models) -> float:
    from scipy.special import log_softmax

    session, length, losses = models.of_zoo("smollm2"), 256, []
    ids = build.tokenize("HuggingFaceTB/SmolLM2-135M-Instruct", [" ".join(samples.paragraphs(60))])["input_ids"][0]
    known = dict(np.load(models.zoo / "smollm2/prompt/0.npz"))
    known |= {"attention_mask": np.ones((1, length), "i8"), "position_ids": np.arange(length)[None]}
    for window in ids[: 6 * length].reshape(-1, length):
        logits = run(session, known | {"input_ids": window[None]})["logits"][0]
        losses.append(-log_softmax(logits, -1)[np.arange(length - 1), window[1:]])
    return float(np.exp(np.mean(losses)))


def piper(models: Models) -> np.ndarray:
    return models.of_zoo("piper").run(None, build.piper_feed(build.words(24)))[0].ravel()


def kokoro_feed() -> dict[str, np.ndarray]:
    """With zeros for a voice, as the model's file has none. The sound has the rhythm of speech, and much noise."""
    vocabulary = json.loads(Path(hf_hub_download(KOKORO, "tokenizer.json")).read_text())["model"]["vocab"]
    ids = [0, *(vocabulary[p] for p in build.phonemes(build.words(8)) if p in vocabulary), 0]
    return {"input_ids": np.array([ids]), "style": np.zeros((1, 256), "f4"), "speed": np.ones(1, "f4")}


def kokoro(models: Models) -> np.ndarray:
    return models.open(hf_hub_download(KOKORO, "onnx/model.onnx")).run(None, kokoro_feed())[0].ravel()


@functools.cache
def kokoro_on_onnxruntime() -> np.ndarray:
    session = build.onnxruntime.InferenceSession(hf_hub_download(KOKORO, "onnx/model.onnx"))
    return session.run(None, kokoro_feed())[0].ravel()


# Each measure is 0 for equal results.


def cosine_distance(got: np.ndarray, expected: np.ndarray) -> float:
    return float(1 - (got.astype("f8") * expected).sum(1).min())


def hits_lost(count: int, got: np.ndarray, expected: np.ndarray) -> float:
    """The share of each query's best `count` passages that are no longer among them."""
    hits = (np.argsort(-x[: len(QUERIES)] @ x[len(QUERIES) :].T)[:, :count] for x in (got, expected))
    return float(np.mean([len(set(b) - set(a)) / count for a, b in zip(*hits, strict=True)]))


def share_changed(got: np.ndarray, expected: np.ndarray) -> float:
    return float(np.mean(got != expected))


def edit_rate(got: list[Sequence[str]], expected: list[Sequence[str]]) -> float:
    """The Levenshtein distance over the expected length."""

    def distance(first: Sequence[str], second: Sequence[str]) -> int:
        row = list(range(len(second) + 1))
        for i, a in enumerate(first, 1):
            above, row = row, [i]
            for j, b in enumerate(second):
                row.append(min(above[j] + (a != b), above[j + 1] + 1, row[j] + 1))
        return row[-1]

    return sum(map(distance, got, expected)) / sum(map(len, expected))


def relative_change(got: float, expected: float) -> float:
    return abs(got / expected - 1)


def length_change(got: np.ndarray, expected: np.ndarray) -> float:
    return abs(len(got) - len(expected))


def spectral_distance(got: np.ndarray, expected: np.ndarray) -> float:
    """The mean difference of 80-band mel spectrograms in decibels, down to 60 below the peak. Phase does not count."""
    from transformers.audio_utils import mel_filter_bank, spectrogram, window_function

    if len(got) != len(expected):
        return np.inf
    filters = mel_filter_bank(513, 80, 0, 12000, 24000)
    options = {"power": 2.0, "mel_filters": filters, "log_mel": "dB", "db_range": 60}
    a, b = (spectrogram(x, window_function(1024), 1024, 256, **options) for x in (got, expected))
    return float(abs(a - b).mean())


def over_float32_distance(got: np.ndarray, expected: np.ndarray) -> float:
    """Kokoro's spectrum moves by decibels between two float32 engines, so that distance is the unit."""
    return spectral_distance(got, expected) / spectral_distance(kokoro_on_onnxruntime(), expected)


class Check(NamedTuple):
    name: str
    measure: Callable[[Any, Any], float]
    #: The most that is allowed at each level.
    high: float
    medium: float


CLASSES = [Check("share of classes changed", share_changed, 0, 0.05)]
LENGTH = Check("change of length", length_change, 0, 0)
TASKS: dict[str, tuple[Callable[[Models], Any], list[Check]]] = {
    "search": (
        search,
        [
            Check("1 - least cosine", cosine_distance, 0.001, 0.001),
            Check("share of best hits lost", functools.partial(hits_lost, 1), 0, 0.1),
            Check("share of the top ten lost", functools.partial(hits_lost, 10), 0.01, 0.05),
        ],
    ),
    "sentiment": (sentiment, [Check("share of labels changed", share_changed, 0, 0.02)]),
    "resnet50": (functools.partial(classes, "resnet50", 40), CLASSES),
    "vit-base": (functools.partial(classes, "vit-base", 20), CLASSES),
    "ocr": (ocr, [Check("character edit rate", edit_rate, 0.001, 0.01)]),
    "whisper": (transcripts, [Check("word edit rate", edit_rate, 0.01, 0.05)]),
    "smollm2": (perplexity, [Check("change of perplexity", relative_change, 0.01, 0.01)]),
    "piper": (piper, [LENGTH, Check("spectral distance, dB", spectral_distance, 1, 1)]),
    "kokoro": (kokoro, [LENGTH, Check("spectral distance, ratio", over_float32_distance, 1.5, 1.5)]),
}


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("zoo", type=Path)
    parser.add_argument("tasks", nargs="*", default=list(TASKS), help=", ".join(TASKS))
    args = parser.parse_args()
    if unknown := set(args.tasks) - set(TASKS):
        parser.error(f"there is no task {' or '.join(sorted(unknown))}. Choose from {', '.join(TASKS)}.")
    print(f"{'':37}{'high (bound)':28}medium (bound)")
    misses = 0
    for name in args.tasks:
        task, checks = TASKS[name]
        expected, *results = (task(Models(args.zoo, level)) for level in ("highest", "high", "medium"))
        for check in checks:
            cells = []
            for got, bound in zip(results, (check.high, check.medium), strict=True):
                holds = (figure := check.measure(got, expected)) <= bound
                misses += not holds
                cells.append(f"{figure:.3g} ({bound}){'' if holds else ' MISSED'}")
            print(f"{name:10} {check.name:25} {cells[0]:27} {cells[1]}", flush=True)
    return 1 if misses else 0


if __name__ == "__main__":
    sys.exit(main())

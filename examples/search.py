"""Semantic search with all-MiniLM-L6-v2: ranks a few passages by how well they answer a question.

usage: search.py [QUERY]
"""

import json
import sys
import time
from pathlib import Path
from typing import Any

import numpy as np
from huggingface_hub import hf_hub_download
from numpy.typing import NDArray
from tokenizers import Tokenizer

import ortolan as ort

REPOSITORY = "Xenova/all-MiniLM-L6-v2"
QUERY = "How do birds find their way when they migrate?"
PASSAGES = [
    "Bread rises because yeast turns sugar into carbon dioxide.",
    "The ortolan is a small bunting that winters south of the Sahara.",
    "A compiler turns source code into instructions that a processor can run.",
    "Songbirds steer by the stars and the Earth's magnetic field on their long autumn flights.",
    "The central bank left interest rates unchanged.",
    "Sailors once fixed their position with a sextant and a good clock.",
    "Water boils at a lower temperature high in the mountains.",
    "To reset your password, follow the link in the email that we sent you.",
]


def load_tokenizer() -> Any:
    """It pads a batch to its longest text."""
    settings = json.loads(Path(hf_hub_download(REPOSITORY, "tokenizer.json")).read_bytes())
    settings["padding"]["strategy"] = "BatchLongest"
    tokenizer = Tokenizer.from_str(json.dumps(settings))
    return tokenizer.compile() if hasattr(tokenizer, "compile") else tokenizer  # Releases before 1.0 need no such step.


def embed(session: ort.InferenceSession, tokenizer: Any, texts: list[str]) -> NDArray[np.float32]:
    """A unit vector for each text: the mean of its tokens' vectors."""
    encodings = tokenizer.encode_batch(texts)
    mask = np.array([encoding.attention_mask for encoding in encodings])
    feeds = {
        "input_ids": np.array([encoding.ids for encoding in encodings]),
        "attention_mask": mask,
        "token_type_ids": np.zeros_like(mask),
    }
    (tokens,) = session.run(None, feeds)
    sums = (tokens * mask[..., None]).sum(axis=1)
    return np.asarray(sums / np.linalg.norm(sums, axis=1, keepdims=True), np.float32)


def main() -> None:
    query = " ".join(sys.argv[1:]) or QUERY
    tokenizer = load_tokenizer()
    model = hf_hub_download(REPOSITORY, "onnx/model.onnx")

    start = time.perf_counter()
    session = ort.InferenceSession(model)
    loaded = time.perf_counter()
    vectors = embed(session, tokenizer, [query, *PASSAGES])
    done = time.perf_counter()

    print(f"{query}\n")
    for score, passage in sorted(zip(vectors[1:] @ vectors[0], PASSAGES, strict=True), reverse=True):
        print(f"{score:6.3f}  {passage}")
    print(
        f"\nLoaded in {1e3 * (loaded - start):.0f} ms; embedded {len(vectors)} texts in {1e3 * (done - loaded):.1f} ms."
    )


if __name__ == "__main__":
    main()

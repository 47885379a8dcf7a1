"""Adds a column "embedding" to a Parquet file with a column "text", on a Ray cluster or on this machine.

usage: embed_parquet.py INPUT OUTPUT_FOLDER
"""

import sys
from pathlib import Path

import numpy as np
import ray.data
from huggingface_hub import hf_hub_download
from tokenizers import CompiledTokenizer, Padding, Tokenizer

from ortolan import InferenceSession
from ortolan.ray import Batch, map_model

REPOSITORY = "Xenova/all-MiniLM-L6-v2"


class Embed:
    """Each actor gets a copy, and loads its own tokenizer for its first batch."""

    tokenizer: CompiledTokenizer | None = None

    def __call__(self, session: InferenceSession, batch: Batch) -> Batch:
        if self.tokenizer is None:
            tokenizer = Tokenizer.from_file(hf_hub_download(REPOSITORY, "tokenizer.json"))
            tokenizer.padding = Padding()
            self.tokenizer = tokenizer.compile()
        encodings = self.tokenizer.encode_batch(list(batch["text"]))
        ids = np.array([encoding.ids for encoding in encodings])
        mask = np.array([encoding.attention_mask for encoding in encodings])
        (tokens,) = session.run(None, {"input_ids": ids, "attention_mask": mask, "token_type_ids": np.zeros_like(ids)})
        sums = (tokens * mask[..., None]).sum(axis=1, dtype=np.float32)
        return {**batch, "embedding": sums / np.linalg.norm(sums, axis=1, keepdims=True)}


def main() -> None:
    if len(sys.argv) != 3:
        sys.exit(__doc__)
    model = Path(hf_hub_download(REPOSITORY, "onnx/model.onnx")).read_bytes()
    map_model(ray.data.read_parquet(sys.argv[1]), model, Embed()).write_parquet(sys.argv[2])


if __name__ == "__main__":
    main()

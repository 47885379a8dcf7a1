"""Decodes greedily with onnxruntime-genai, and saves its choices, their logits, and the library that served it.

usage: generate.py MODEL_FOLDER RESULT.npz [EARLIER.npz]

With an earlier result, the sequence goes on with that one's tokens, so that all logits can be compared.
"""

import sys
from pathlib import Path

import numpy as np
import onnxruntime_genai as og

# Longer than the models' windows. Phi-4 changes its rotary tables on the way, at 256.
PROMPT_LENGTH, STEPS = 230, 64


def generate(folder, forced):
    model = og.Model(folder)
    parameters = og.GeneratorParams(model)
    parameters.set_search_options(min_length=PROMPT_LENGTH + STEPS + 1, max_length=PROMPT_LENGTH + STEPS + 1)
    generator = og.Generator(model, parameters)
    generator.append_tokens(np.random.default_rng(0).integers(3, 8192, PROMPT_LENGTH, "i4"))
    for step in range(STEPS):
        logits = generator.get_logits().flatten()
        if forced is None:
            generator.generate_next_token()
            yield generator.get_next_tokens()[0], logits
        else:
            generator.append_tokens(forced[step : step + 1])
            yield logits.argmax(), logits


if __name__ == "__main__":
    folder, result, *earlier = sys.argv[1:]
    tokens, logits = zip(*generate(folder, np.load(earlier[0])["tokens"] if earlier else None), strict=True)
    mapped = {line.split(maxsplit=5)[-1] for line in Path("/proc/self/maps").read_text().splitlines()}
    libraries = [path for path in mapped if Path(path).name.startswith("libonnxruntime.so")]
    np.savez(result, tokens=np.int32(tokens), logits=logits, libraries=libraries)

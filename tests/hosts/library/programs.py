"""Uses a package that is built on libonnxruntime, and prints its results as JSON.

usage: programs.py (sherpa_onnx | onnxruntime_genai) ZOO
"""

import json
import sys
from pathlib import Path

import numpy as np


def sherpa_onnx(zoo):
    """Where Silero VAD finds speech."""
    import sherpa_onnx

    config = sherpa_onnx.VadModelConfig(sample_rate=16000)
    config.silero_vad.model = str(zoo / "silero-vad/model.onnx")
    detector = sherpa_onnx.VoiceActivityDetector(config, buffer_size_in_seconds=30)
    speech = [np.load(zoo / f"silero-vad/stream/{n}.npz")["input"][0, :512] for n in range(64)]
    silence = [np.zeros(512, "f4")] * 40
    for window in [*silence, *speech, *silence, *speech[20:], *silence]:
        detector.accept_waveform(window)
    segments = []
    while not detector.empty():
        segments.append([detector.front.start, len(detector.front.samples)])
        detector.pop()
    return segments


def onnxruntime_genai(zoo):
    """Greedy continuations: with the cache in one buffer, with a cache that grows, and in a batch."""
    import onnxruntime_genai as og

    model = og.Model(str(zoo / "smollm2-q4"))
    tokenizer = og.Tokenizer(model)

    def generate(prompts, **search):
        tokens = tokenizer.encode_batch(prompts)
        parameters = og.GeneratorParams(model)
        parameters.set_search_options(max_length=28, batch_size=len(prompts), **search)
        generator = og.Generator(model, parameters)
        generator.append_tokens(tokens)
        while not generator.is_done():
            generator.generate_next_token()
        return [tokenizer.decode(generator.get_sequence(k)) for k in range(len(prompts))]

    days, numbers = "The days of the week are Monday, Tuesday,", "Count to twenty: one, two, three, four,"
    return [generate([numbers]), generate([numbers], past_present_share_buffer=False), generate([days, numbers])]


if __name__ == "__main__":
    print(json.dumps(globals()[sys.argv[1]](Path(sys.argv[2]))))

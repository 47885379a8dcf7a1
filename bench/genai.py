"""Times onnxruntime-genai, unmodified, on ONNX Runtime and on Ortolan's libonnxruntime.

usage: genai.py MODEL_FOLDER... [--prompt TOKENS] [--generate TOKENS] [--rounds N]

The engines take turns, each in a new process for every round. The figures are medians over the rounds.
"""

import argparse
import json
import os
import statistics
import subprocess
import sys
import time
from pathlib import Path

LAUNCHERS = {"onnxruntime": [], "ortolan": ["-m", "ortolan.dropin"]}
TEXT = "The ortolan is a small bird that breeds in Europe and western Asia, and spends the winter in Africa. "
os.environ["ORT_DISABLE_TELEMETRY"] = "1"


def measure(folder, arguments):
    import onnxruntime_genai as og

    start = time.perf_counter()
    model = og.Model(folder)
    figures = {"load, s": time.perf_counter() - start}
    prompt = og.Tokenizer(model).encode(TEXT * arguments.prompt)[: arguments.prompt]
    length = arguments.prompt + arguments.generate + 1
    parameters = og.GeneratorParams(model)
    parameters.set_search_options(min_length=length, max_length=length)
    generator = og.Generator(model, parameters)

    start = time.perf_counter()
    generator.append_tokens(prompt)
    generator.generate_next_token()
    figures["first token, s"] = time.perf_counter() - start
    start = time.perf_counter()
    for _ in range(arguments.generate):
        generator.generate_next_token()
    figures["tokens a second"] = arguments.generate / (time.perf_counter() - start)
    return figures


def compare(folder, arguments):
    once = [__file__, folder, f"--prompt={arguments.prompt}", f"--generate={arguments.generate}", "--once"]
    rounds = {engine: [] for engine in LAUNCHERS}
    for _ in range(arguments.rounds):
        for engine, launcher in LAUNCHERS.items():
            rounds[engine].append(json.loads(subprocess.check_output([sys.executable, *launcher, *once])))
    print(f"{Path(folder).name:16}{'onnxruntime':>12}{'ortolan':>12}{'ratio':>8}")
    for figure in rounds["ortolan"][0]:
        theirs, ours = (statistics.median(each[figure] for each in rounds[engine]) for engine in LAUNCHERS)
        print(f"{figure:16}{theirs:12.3f}{ours:12.3f}{ours / theirs:8.2f}", flush=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("folders", nargs="+")
    parser.add_argument("--prompt", type=int, default=64)
    parser.add_argument("--generate", type=int, default=128)
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--once", action="store_true", help=argparse.SUPPRESS)
    arguments = parser.parse_args()
    for folder in arguments.folders:
        if arguments.once:
            print(json.dumps(measure(folder, arguments)))
        else:
            compare(folder, arguments)


if __name__ == "__main__":
    main()

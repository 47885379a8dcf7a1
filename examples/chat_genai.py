"""Answers several users at once with onnxruntime-genai on Ortolan, by sampling.

usage: chat_genai.py MODEL_FOLDER MESSAGE...
"""

import json
import os
import sys
from concurrent.futures import ThreadPoolExecutor

import ortolan

ortolan.install()
os.environ["ORT_DISABLE_TELEMETRY"] = "1"

import onnxruntime_genai as og  # noqa: E402 (it must find Ortolan in place)

MOST_NEW_TOKENS = 64


def answer(model: og.Model, tokenizer: og.Tokenizer, message: str) -> str:
    """Each user has a generator, which holds that user's cache. All share the model's weights."""
    messages = json.dumps([{"role": "user", "content": message}])
    prompt = tokenizer.encode(tokenizer.apply_chat_template(messages, add_generation_prompt=True))
    parameters = og.GeneratorParams(model)
    length = len(prompt) + MOST_NEW_TOKENS
    parameters.set_search_options(max_length=length, do_sample=True, temperature=0.3, top_p=0.9, random_seed=0)
    generator = og.Generator(model, parameters)
    generator.append_tokens(prompt)
    while not generator.is_done():
        generator.generate_next_token()
    return str(tokenizer.decode(generator.get_sequence(0)[len(prompt) :]))


def main(folder: str, *messages: str) -> None:
    model = og.Model(folder)
    tokenizer = og.Tokenizer(model)
    with ThreadPoolExecutor() as users:
        for message, text in zip(
            messages, users.map(lambda each: answer(model, tokenizer, each), messages), strict=True
        ):
            print(f"> {message}\n{text}\n")


if __name__ == "__main__":
    if len(sys.argv) < 3:
        sys.exit(__doc__)
    main(*sys.argv[1:])

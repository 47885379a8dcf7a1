"""Streams a chat with SmolLM2-135M-Instruct, and prints how many tokens it makes a second.

MODEL is an ONNX export with a cache of keys and values, from Optimum or from ONNX Runtime's model builder.
Without it, or a tokenizer.json beside it, those on the Hugging Face hub are used.
Without a message, the chat is read from the terminal.
"""

import argparse
import sys
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
from huggingface_hub import hf_hub_download
from huggingface_hub.errors import EntryNotFoundError
from tokenizers import Tokenizer

import ortolan as ort

REPOSITORY = "HuggingFaceTB/SmolLM2-135M-Instruct"
SYSTEM = "You are a helpful AI assistant named SmolLM, trained by Hugging Face"
END_OF_TURN = "<|im_end|>"
TYPES = {"tensor(float)": np.float32, "tensor(float16)": np.float16}


class Decoder:
    """A language model, and its cache of all the tokens that it has read."""

    def __init__(self, session: ort.InferenceSession) -> None:
        self.session = session
        self.length = 0
        self.takes_positions = any(port.name == "position_ids" for port in session.get_inputs())
        self.cache = {
            port.name: np.zeros((1, int(port.shape[1] or 0), 0, int(port.shape[3] or 0)), TYPES[port.type])
            for port in session.get_inputs()
            if port.name.startswith("past_key_values")
        }
        self.presents = [name.replace("past_key_values", "present") for name in self.cache]
        # This operator takes the length from the mask, and adds to a longer cache in place. Others copy all of it.
        self.keeps_cache_in_place = "GroupQueryAttention" in session.explain()
        self.binding = session.io_binding()

    def read(self, tokens: list[int]) -> int:
        """Reads the tokens, and returns the likeliest to come next."""
        start, self.length = self.length, self.length + len(tokens)
        feeds = {"input_ids": np.array([tokens], np.int64), "attention_mask": np.ones((1, self.length), np.int64)}
        if self.takes_positions:
            feeds["position_ids"] = np.arange(start, self.length)[None]
        if self.keeps_cache_in_place:
            logits = self.run_in_place(feeds)
        else:
            logits, *present = self.session.run(["logits", *self.presents], {**feeds, **self.cache})
            self.cache = dict(zip(self.cache, present, strict=True))
        return int(logits[0, -1].argmax())

    def run_in_place(self, feeds: dict[str, Any]) -> Any:
        """Each part of the cache is bound both as an input and as an output. It doubles when it is full."""
        self.binding.bind_output("logits")
        for (name, part), present in zip(self.cache.items(), self.presents, strict=True):
            if part.shape[2] < self.length:
                self.cache[name] = np.pad(part, [(0, 0), (0, 0), (0, 2 * self.length - part.shape[2]), (0, 0)])
                self.binding.bind_cpu_input(name, self.cache[name])
                self.binding.bind_ortvalue_output(present, self.cache[name])
        for name, value in feeds.items():
            self.binding.bind_cpu_input(name, value)
        self.session.run_with_iobinding(self.binding)
        return self.binding.get_outputs()[0].numpy()

    def continue_from(self, token: int, end: int, limit: int) -> Iterator[int]:
        for _ in range(limit):
            if token == end:
                return
            yield token
            token = self.read([token])


def turn(role: str, text: str) -> str:
    return f"<|im_start|>{role}\n{text}{END_OF_TURN}\n"


def answer(decoder: Decoder, tokenizer: Any, message: str, limit: int) -> None:
    before = f"{END_OF_TURN}\n" if decoder.length else turn("system", SYSTEM)
    prompt = tokenizer.encode(f"{before}{turn('user', message)}<|im_start|>assistant\n").ids
    (end,) = tokenizer.encode(END_OF_TURN).ids

    start = time.perf_counter()
    first = decoder.read(list(prompt))
    read = time.perf_counter()
    tokens: list[int] = []
    shown = 0
    for token in decoder.continue_from(first, end, limit):
        tokens.append(token)
        # A token may end in the middle of a character.
        text = tokenizer.decode(tokens).rstrip("\N{REPLACEMENT CHARACTER}")
        print(text[shown:], end="", flush=True)
        shown = len(text)
    done = time.perf_counter()
    print(
        f"\n[read {len(prompt)} tokens at {len(prompt) / (read - start):.0f} a second; "
        f"wrote {len(tokens)} at {len(tokens) / (done - read):.0f} a second]"
    )


def messages() -> Iterator[str]:
    try:
        while True:
            yield input("> ")
    except (EOFError, KeyboardInterrupt):
        print()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("message", nargs="*")
    parser.add_argument("--model")
    parser.add_argument("--max-tokens", type=int, default=256)
    arguments = parser.parse_args()
    try:
        model = arguments.model or hf_hub_download(REPOSITORY, "onnx/model.onnx")
    except EntryNotFoundError:
        sys.exit(
            f"Could not get onnx/model.onnx from {REPOSITORY}. "
            "Export it with 'bench/setup.sh DIR smollm2', and pass --model DIR/zoo/smollm2/model.onnx."
        )
    beside = Path(model).with_name("tokenizer.json")
    vocabulary = str(beside) if beside.exists() else hf_hub_download(REPOSITORY, beside.name)
    tokenizer: Any = Tokenizer.from_file(vocabulary)
    if hasattr(tokenizer, "compile"):  # Releases before 1.0 need no such step.
        tokenizer = tokenizer.compile()
    decoder = Decoder(ort.InferenceSession(model))
    for message in [" ".join(arguments.message)] if arguments.message else messages():
        answer(decoder, tokenizer, message, arguments.max_tokens)


if __name__ == "__main__":
    main()

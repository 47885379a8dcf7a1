"""Exports small untrained transformers with both of PyTorch's exporters, for test_families.py.

usage: export_families.py DIR [FAMILY...]

Writes DIR/FAMILY-ATTENTION-EXPORTER-OPSET/{model.onnx, feeds.npz, expected.npy}, where the expected output is PyTorch's
own on inputs of other sizes than those of the export. Needs torch and transformers; skips what is already there.
"""

import logging
import sys
import warnings
from pathlib import Path

import numpy as np
import torch
import transformers

SIZES = {"vocab_size": 99, "hidden_size": 64, "num_hidden_layers": 2, "num_attention_heads": 4, "intermediate_size": 96}
CONFIGS = {
    "roberta": transformers.RobertaConfig(**SIZES),
    "t5": transformers.T5Config(
        vocab_size=99, d_model=64, d_kv=16, d_ff=96, num_layers=2, num_heads=4, feed_forward_proj="gated-gelu"
    ),
    "bart": transformers.BartConfig(
        vocab_size=99,
        d_model=64,
        **{
            f"{side}_{key}": n
            for side in ("encoder", "decoder")
            for key, n in (("layers", 2), ("attention_heads", 4), ("ffn_dim", 96))
        },
    ),
    "gpt2": transformers.GPT2Config(vocab_size=99, n_embd=64, n_layer=2, n_head=4),
    "llama": transformers.LlamaConfig(**SIZES, num_key_value_heads=2),
}
EXPORTERS = [
    ("torchscript", 14),
    ("torchscript", 17),
    ("torchscript", 20),
    ("dynamo", 18),
    ("dynamo", 21),
    ("dynamo", 23),
]


class LastHiddenState(torch.nn.Module):
    def __init__(self, model):
        super().__init__()
        self.model = model

    def forward(self, input_ids, attention_mask, decoder_input_ids=None):
        decoder = {} if decoder_input_ids is None else {"decoder_input_ids": decoder_input_ids}
        return self.model(
            input_ids=input_ids, attention_mask=attention_mask, use_cache=False, **decoder
        ).last_hidden_state


def make_feeds(config, lengths, decoded):
    mask = (torch.arange(max(lengths)) < torch.tensor(lengths)[:, None]).long()
    feeds = {"input_ids": torch.randint(3, 99, mask.shape), "attention_mask": mask}
    if config.is_encoder_decoder:
        feeds["decoder_input_ids"] = torch.randint(3, 99, (len(lengths), decoded))
    return feeds


def make_module(config, attention):
    torch.manual_seed(0)
    module = LastHiddenState(transformers.AutoModel.from_config(config, attn_implementation=attention)).eval()
    # Fresh norms scale by 1 and shift by 0, which an exporter would drop and a wrong fusion would survive.
    for parameter in module.parameters():
        parameter.requires_grad_(False).add_(0.1 * torch.randn_like(parameter))
    return module


def export(module, feeds, path, exporter, opset):
    if exporter == "dynamo":
        options = {"dynamic_shapes": [dict.fromkeys((0, 1), torch.export.Dim.DYNAMIC)] * len(feeds), "verbose": False}
    else:
        options = {
            "dynamic_axes": {name: {0: "batch", 1: "decoded" if "decoder" in name else "length"} for name in feeds}
        }
    torch.onnx.export(
        module,
        tuple(feeds.values()),
        path,
        input_names=list(feeds),
        opset_version=opset,
        dynamo=exporter == "dynamo",
        **options,
    )


def main():
    warnings.simplefilter("ignore")
    logging.disable(logging.WARNING)
    torch.set_num_threads(1)
    for family in sys.argv[2:] or CONFIGS:
        config = CONFIGS[family]
        for attention in ("eager",) if family == "t5" else ("eager", "sdpa"):
            module = make_module(config, attention)
            example, feeds = make_feeds(config, [7, 4], 5), make_feeds(config, [19, 11, 6], 9)
            for exporter, opset in EXPORTERS:
                folder = Path(sys.argv[1]) / f"{family}-{attention}-{exporter}-{opset}"
                if (folder / "expected.npy").exists():
                    continue
                folder.mkdir(parents=True, exist_ok=True)
                try:
                    export(module, example, folder / "model.onnx", exporter, opset)
                except Exception as error:
                    print(f"{folder.name}: PyTorch cannot export it: {str(error).splitlines()[0][:100]}", flush=True)
                    continue
                np.savez(folder / "feeds.npz", **{name: value.numpy() for name, value in feeds.items()})
                np.save(folder / "expected.npy", module(*feeds.values()).numpy())


if __name__ == "__main__":
    main()

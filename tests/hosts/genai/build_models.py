"""Makes small models with seeded weights, and converts each with onnxruntime-genai's own builder, to int4 for CPUs.

usage: build_models.py FOLDER [MODEL...]

Each goes to FOLDER/VARIANT/MODEL. The heads have the sizes of the published models.
Layers, widths and the vocabulary are cut down.
"""

import itertools
import os
import runpy
import sys
import tempfile
from pathlib import Path

os.environ |= {"ORT_DISABLE_TELEMETRY": "1", "HF_HUB_OFFLINE": "1"}

import tokenizers
import torch
import transformers as hf
from torch import nn

VOCABULARY = 8192
SIZES = {
    "vocab_size": VOCABULARY,
    "hidden_size": 512,
    "intermediate_size": 1536,
    "num_hidden_layers": 4,
    "num_attention_heads": 4,
    "num_key_value_heads": 2,
    "max_position_embeddings": 2048,
    "bos_token_id": 1,
    "eos_token_id": 2,
    "pad_token_id": 0,
}
VISION = {"depth": 1, "hidden_size": 32, "intermediate_size": 32, "num_heads": 2, "out_hidden_size": 512}


def multimodal_rope(sections, **more):
    return {"rope_type": "default", "rope_theta": 1e6, "mrope_section": sections, "mrope_interleaved": True, **more}


QWEN3_5 = SIZES | {
    "head_dim": 256,
    "linear_num_key_heads": 4,
    "linear_num_value_heads": 8,
    "rope_parameters": multimodal_rope([11, 11, 10], partial_rotary_factor=0.25),
}
EXPERTS = {
    "num_experts": 16,
    "num_experts_per_tok": 4,
    "moe_intermediate_size": 256,
    "shared_expert_intermediate_size": 256,
}
QWEN3_VL = SIZES | {"head_dim": 128, "rope_parameters": multimodal_rope([24, 20, 20])}
GEMMA3 = SIZES | {"head_dim": 256, "num_key_value_heads": 1, "num_hidden_layers": 6, "sliding_window": 32}
PHI3_SMALL = SIZES | {
    "original_max_position_embeddings": 2048,
    "hidden_act": "gegelu",
    "gegelu_limit": 20.0,
    "layer_norm_epsilon": 1e-5,
    "rope_embedding_base": 1e6,
    "mup_use_scaling": False,
    "mup_embedding_multiplier": 10.0,
    "mup_width_multiplier": 8.0,
    "dense_attention_every_n_layers": 2,
    "blocksparse_block_size": 16,
    "blocksparse_num_local_blocks": 2,
    "blocksparse_vert_stride": 4,
}
LONG_ROPE = {"type": "longrope", "short_factor": [1.0] * 48, "long_factor": [2.0] * 48, "rope_theta": 1e4}
PHI4 = SIZES | {"original_max_position_embeddings": 256, "partial_rotary_factor": 0.75, "rope_parameters": LONG_ROPE}


def gemma3():
    config = hf.Gemma3TextConfig(**GEMMA3)
    # The builder reads these where transformers 4 kept them.
    config.rope_parameters |= {"rope_type": "default", "rope_theta": 1e6, "rope_local_base_freq": 1e4}
    return hf.Gemma3ForCausalLM(config)


class Phi3SmallConfig(hf.PreTrainedConfig):
    model_type = "phi3small"


class Phi3SmallDecoderLayer(nn.Module):
    def __init__(self, config):
        super().__init__()
        width, inner = config.hidden_size, config.intermediate_size
        keys = width // config.num_attention_heads * config.num_key_value_heads
        self.input_layernorm, self.post_attention_layernorm = nn.LayerNorm(width), nn.LayerNorm(width)
        self.self_attn = nn.ModuleDict(
            {"query_key_value": nn.Linear(width, width + 2 * keys), "dense": nn.Linear(width, width)}
        )
        self.mlp = nn.ModuleDict({"up_proj": nn.Linear(width, 2 * inner), "down_proj": nn.Linear(inner, width)})


class Phi3SmallForCausalLM(hf.PreTrainedModel):
    """transformers lacks this family, and the builder reads no more of it than the weights."""

    config_class = Phi3SmallConfig

    def __init__(self, config):
        super().__init__(config)
        self.model = nn.Module()
        self.model.embed_tokens = nn.Embedding(config.vocab_size, config.hidden_size)
        self.model.layers = nn.ModuleList(Phi3SmallDecoderLayer(config) for _ in range(config.num_hidden_layers))
        self.model.final_layernorm = nn.LayerNorm(config.hidden_size)
        self.lm_head = nn.Linear(config.hidden_size, config.vocab_size, bias=False)
        self.post_init()


hf.AutoConfig.register("phi3small", Phi3SmallConfig)
hf.AutoModelForCausalLM.register(Phi3SmallConfig, Phi3SmallForCausalLM)

MODELS = {
    "qwen3.5": lambda: hf.Qwen3_5ForConditionalGeneration(hf.Qwen3_5Config(text_config=QWEN3_5, vision_config=VISION)),
    "qwen3.5-moe": lambda: hf.Qwen3_5MoeForConditionalGeneration(
        hf.Qwen3_5MoeConfig(text_config=QWEN3_5 | EXPERTS, vision_config=VISION)
    ),
    "qwen3-vl": lambda: hf.Qwen3VLForConditionalGeneration(
        hf.Qwen3VLConfig(text_config=QWEN3_VL, vision_config=VISION)
    ),
    "gemma3": gemma3,
    "phi2": lambda: hf.PhiForCausalLM(hf.PhiConfig(**SIZES | {"num_attention_heads": 8, "num_key_value_heads": 8})),
    "phi3-small": lambda: Phi3SmallForCausalLM(Phi3SmallConfig(**PHI3_SMALL)),
    "phi4-mini": lambda: hf.Phi3ForCausalLM(hf.Phi3Config(**PHI4)),
}
VARIANTS = {"default": [], "float-activations": ["accuracy_level=1"]}


def byte_tokenizer():
    """Has a token for each byte, after the special ones."""
    special = {"pad_token": "<pad>", "bos_token": "<s>", "eos_token": "</s>"}
    words = [*special.values(), *sorted(tokenizers.pre_tokenizers.ByteLevel.alphabet())]
    return hf.GPT2Tokenizer(vocab={word: k for k, word in enumerate(words)}, merges=[], unk_token="<pad>", **special)


def build(name, folder, options):
    torch.manual_seed(0)
    with tempfile.TemporaryDirectory() as checkpoint:
        model = MODELS[name]()
        for parameter in model.parameters():
            if parameter.ndim == 1:  # Norms and biases start as ones and zeros, which would hide a fault.
                parameter.data += 0.05 * torch.randn_like(parameter)
        model.save_pretrained(checkpoint)
        byte_tokenizer().save_pretrained(checkpoint)
        sys.argv[1:] = ["-i", checkpoint, "-c", checkpoint, "-o", str(folder), "-p", "int4", "-e", "cpu"]
        sys.argv += ["--extra_options", "exclude_embeds=false", "hf_token=false", *options]
        runpy.run_module("onnxruntime_genai.models.builder", run_name="__main__")
    # The builder names the family's own class of tokenizer, which onnxruntime-genai may not know.
    byte_tokenizer().save_pretrained(folder)


if __name__ == "__main__":
    root, *names = sys.argv[1:]
    for name, variant in itertools.product(names or MODELS, VARIANTS):
        folder = Path(root, variant, name)
        if not (folder / "genai_config.json").exists():
            build(name, folder, VARIANTS[variant])

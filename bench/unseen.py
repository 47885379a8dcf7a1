"""Builds models of families that the zoo lacks, laid out as the zoo is. They show whether its tuning carries over.

usage: unseen.py DIR [MODEL...]      (in the environment that setup.sh makes)

Where no trained weights are at hand, a published architecture has random ones.
"""

import itertools
import shutil
import tempfile

import numpy as np
import timm
import torch
import torchvision
import transformers
from huggingface_hub import hf_hub_download

import build
from build import export_optimum, export_torch, model, photo, speech, tokenize, words

build.MODELS.clear()
torch.manual_seed(0)
BATCH_NORMS = torch.nn.BatchNorm1d | torch.nn.BatchNorm2d | torch.nn.BatchNorm3d


def export_untrained(module, feed, folder, **options):
    """First sets the statistics of its batch norms, without which the activations would fade to nothing."""
    for layer in module.modules():
        if isinstance(layer, BATCH_NORMS):
            layer.momentum = 1
            torch.nn.init.uniform_(layer.weight, 0.5, 1)
    with torch.no_grad():
        if any(isinstance(layer, BATCH_NORMS) for layer in module.modules()):
            module.train()(*(torch.from_numpy(np.concatenate([x, x[..., ::-1] / 2])) for x in feed.values()))
    tensors = tuple(torch.from_numpy(value) for value in feed.values())
    torch.onnx.export(module.eval(), tensors, folder / "model.onnx", input_names=list(feed), **options)
    return {"call": [feed]}


def export_timm(name, folder, size=224, dynamo=True, **config):
    return export_untrained(timm.create_model(name, **config), {"x": photo(size, size)}, folder, dynamo=dynamo)


def token_ids(batch, length):
    return np.random.default_rng(0).integers(5, 5000, (batch, length))


@model
def mpnet(folder):
    repo = "sentence-transformers/all-mpnet-base-v2"
    export_optimum(repo, "feature-extraction", folder)
    return {"call": [tokenize(repo, [words(n, n) for n in (40, 22, 31, 12)], padding=True)]}


@model
def detr(folder):
    config = transformers.AutoConfig.from_pretrained("facebook/detr-resnet-50", use_pretrained_backbone=False)
    module = transformers.AutoModelForObjectDetection.from_pretrained("facebook/detr-resnet-50", config=config)
    feed = {"pixel_values": photo(480, 640)}
    tensors = (torch.from_numpy(feed["pixel_values"]),)
    torch.onnx.export(module.eval(), tensors, folder / "model.onnx", input_names=list(feed), dynamo=False)
    return {"call": [feed]}


@model
def wav2vec2(folder):
    export_optimum("facebook/wav2vec2-base-960h", "automatic-speech-recognition", folder)
    return {"call": [{"input_values": speech()[None, :64000]}]}


@model
def kokoro(folder):
    shutil.copy(hf_hub_download("onnx-community/Kokoro-82M-v1.0-ONNX", "onnx/model.onnx"), folder / "model.onnx")
    style = np.random.default_rng(0).normal(0, 0.1, (1, 256)).astype("f4")
    return {"call": [{"input_ids": token_ids(1, 24) % 100 + 43, "style": style, "speed": np.ones(1, "f4")}]}


@model
def efficientnet(folder):
    return export_timm("efficientnet_b0", folder)


@model
def whisper_decoder(folder):
    export_optimum(
        "openai/whisper-base", "automatic-speech-recognition-with-past", folder, "decoder_with_past_model.onnx"
    )
    random = np.random.default_rng(0)
    pasts = {
        f"past_key_values.{layer}.{side}.{part}": random.normal(0, 0.5, (1, 8, length, 64)).astype("f4")
        for layer in range(6)
        for side, length in (("decoder", 40), ("encoder", 1500))
        for part in ("key", "value")
    }
    return {"call": [{"input_ids": token_ids(1, 1), **pasts}]}


@model
def swin(folder):
    return export_timm("swin_tiny_patch4_window7_224", folder)


@model
def mobilenet(folder):
    return export_untrained(torchvision.models.mobilenet_v2(), {"x": photo(224, 224)}, folder, external_data=False)


@model
def mobilenet_int8(folder):
    build.build(folder.parent, "mobilenet")
    feeds = [{"x": photo(224, 224)}]
    build.quantize(folder.parent / "mobilenet/model.onnx", feeds, folder)
    return {"call": feeds}


@model
def deberta(folder):
    config = transformers.DebertaV2Config(
        hidden_size=384,
        num_hidden_layers=6,
        num_attention_heads=6,
        intermediate_size=1536,
        relative_attention=True,
        position_buckets=256,
        pos_att_type=["p2c", "c2p"],
        share_att_key=True,
        norm_rel_ebd="layer_norm",
    )
    feed = {"input_ids": token_ids(2, 128), "attention_mask": np.ones((2, 128), "i8")}
    return export_untrained(transformers.DebertaV2Model(config), feed, folder, dynamo=False)


@model
def deeplab(folder):
    module = torchvision.models.segmentation.deeplabv3_mobilenet_v3_large(weights_backbone=None)
    return export_untrained(module, {"x": photo(384, 384)}, folder)


@model
def lstm_tagger(folder):
    class Tagger(torch.nn.Module):
        def __init__(self):
            super().__init__()
            self.embed = torch.nn.Embedding(5000, 128)
            self.recur = torch.nn.LSTM(128, 256, 2, batch_first=True, bidirectional=True)
            self.score = torch.nn.Linear(512, 17)

        def forward(self, ids):
            return self.score(self.recur(self.embed(ids))[0]).log_softmax(-1)

    return export_untrained(Tagger(), {"ids": token_ids(1, 60)}, folder, dynamo=False)


@model
def flan_t5(folder):
    repo = "google/flan-t5-small"
    export_optimum(repo, "text2text-generation", folder, "encoder_model.onnx")
    return {"call": [tokenize(repo, [words(70)])]}


@model
def densenet(folder):
    return export_timm("densenet121", folder, dynamo=False)


@model
def segformer(folder):
    module = transformers.SegformerForSemanticSegmentation(transformers.SegformerConfig(num_labels=19))
    return export_untrained(module, {"pixel_values": photo(384, 384)}, folder, dynamo=False)


@model
def shufflenet(folder):
    return export_untrained(torchvision.models.shufflenet_v2_x1_0(), {"x": photo(224, 224)}, folder, dynamo=False)


@model
def dinov2(folder):
    feed = {"pixel_values": photo(224, 224)}
    export_torch(transformers.AutoModel.from_pretrained("facebook/dinov2-small"), feed, folder)
    return {"call": [feed]}


@model
def mobilevit(folder):
    return export_timm("mobilevit_xs", folder, 256)


@model
def raft(folder):
    class Flow(torch.nn.Module):
        def __init__(self):
            super().__init__()
            self.raft = torchvision.models.optical_flow.raft_small()

        def forward(self, first, second):
            return self.raft(first, second, num_flow_updates=4)[-1]

    image = photo(256, 328)
    feed = {"first": image[..., :320].copy(), "second": image[..., 8:].copy()}
    return export_untrained(Flow(), feed, folder, dynamo=False)


def conv_block(inputs, outputs, size=1, stride=1):
    convolution = torch.nn.Conv2d(inputs, outputs, size, stride, size // 2, bias=False)
    return torch.nn.Sequential(convolution, torch.nn.BatchNorm2d(outputs), torch.nn.SiLU())


class CrossStage(torch.nn.Module):
    """Half of the channels pass through residual blocks, and every step on the way is joined."""

    def __init__(self, inputs, outputs, depth):
        super().__init__()
        half = outputs // 2
        self.first, self.last = conv_block(inputs, outputs), conv_block((2 + depth) * half, outputs)
        pairs = [(conv_block(half, half, 3), conv_block(half, half, 3)) for _ in range(depth)]
        self.blocks = torch.nn.ModuleList(torch.nn.Sequential(*pair) for pair in pairs)

    def forward(self, x):
        parts = list(self.first(x).chunk(2, 1))
        for block in self.blocks:
            parts.append(parts[-1] + block(parts[-1]))
        return self.last(torch.cat(parts, 1))


@model
def detector(folder):
    """In the manner of YOLOv8's smallest."""

    class Detector(torch.nn.Module):
        def __init__(self):
            super().__init__()
            chain, modules = torch.nn.Sequential, torch.nn.ModuleList
            self.stem = conv_block(3, 16, 3, 2)
            self.stages = modules(
                chain(conv_block(n, 2 * n, 3, 2), CrossStage(2 * n, 2 * n, depth))
                for n, depth in ((16, 1), (32, 2), (64, 2), (128, 1))
            )
            self.before_pools, self.after_pools = conv_block(256, 128), conv_block(512, 256)
            self.up = modules(CrossStage(3 * n, n, 1) for n in (128, 64))
            self.shrink = modules(conv_block(n, n, 3, 2) for n in (64, 128))
            self.down = modules(CrossStage(3 * n, 2 * n, 1) for n in (64, 128))
            self.heads = modules(
                chain(conv_block(n, 80, 3), conv_block(80, 80, 3), torch.nn.Conv2d(80, 144, 1)) for n in (64, 128, 256)
            )

        def forward(self, x):
            levels = [self.stem(x)]
            for stage in self.stages:
                levels.append(stage(levels[-1]))
            pools = [self.before_pools(levels.pop())]
            for _ in range(3):
                pools.append(torch.nn.functional.max_pool2d(pools[-1], 5, 1, 2))
            rising = [self.after_pools(torch.cat(pools, 1))]
            for stage in self.up:
                rising.append(stage(torch.cat([torch.nn.functional.interpolate(rising[-1], None, 2), levels.pop()], 1)))
            falling = [rising.pop()]
            for shrink, stage in zip(self.shrink, self.down, strict=True):
                falling.append(stage(torch.cat([shrink(falling[-1]), rising.pop()], 1)))
            found = torch.cat([head(level).flatten(2) for head, level in zip(self.heads, falling, strict=True)], 2)
            edges = found[:, :64].unflatten(1, (4, 16)).softmax(2) * torch.arange(16.0)[:, None]
            return torch.cat([edges.sum(2), found[:, 64:].sigmoid()], 1)

    return export_untrained(Detector(), {"x": photo(640, 640)}, folder, dynamo=False)


@model
def regnet(folder):
    return export_timm("regnety_016", folder, dynamo=False)


@model
def video(folder):
    frames = np.stack([np.roll(photo(112, 112), 3 * step, -1) for step in range(8)], 2)
    return export_untrained(torchvision.models.video.r2plus1d_18(), {"x": frames}, folder, dynamo=False)


@model
def recommender(folder):
    """In the manner of DLRM: bags of embeddings, and the products of each pair of them."""

    def layers(*sizes):
        pairs = [(torch.nn.Linear(a, b), torch.nn.ReLU()) for a, b in itertools.pairwise(sizes)]
        return torch.nn.Sequential(*itertools.chain(*pairs))

    class Recommender(torch.nn.Module):
        def __init__(self):
            super().__init__()
            self.tables = torch.nn.ModuleList(torch.nn.Embedding(5000, 32) for _ in range(26))
            self.bottom, self.top = layers(13, 256, 32), layers(32 + 351, 256, 128)
            self.score = torch.nn.Linear(128, 1)

        def forward(self, numbers, ids):
            dense = self.bottom(numbers)
            features = torch.stack([dense, *(table(ids[:, k]).mean(1) for k, table in enumerate(self.tables))], 1)
            rows, columns = np.tril_indices(27, -1)
            pairs = (features @ features.transpose(1, 2)).flatten(1)[:, rows * 27 + columns]
            return self.score(self.top(torch.cat([dense, pairs], 1))).sigmoid()

    numbers = np.random.default_rng(0).random((256, 13), "f4")
    feed = {"numbers": numbers, "ids": token_ids(256, 260).reshape(256, 26, 10)}
    return export_untrained(Recommender(), feed, folder, dynamo=False)


# Quantized as ONNX Runtime's tools do it, in ways that the zoo lacks.


def float_twin(folder):
    """Its model, and its workload."""
    name = folder.name.rpartition("-")[0]
    build.build(folder.parent, name)
    return folder.parent / name / "model.onnx", {"call": [dict(np.load(folder.parent / name / "call/0.npz"))]}


@model
def flan_t5_int8(folder):
    from onnxruntime.quantization import quantize_dynamic

    source, workloads = float_twin(folder)
    quantize_dynamic(source, folder / "model.onnx", per_channel=True)
    return workloads


@model
def lstm_tagger_int8(folder):
    from onnxruntime.quantization import quantize_dynamic

    source, workloads = float_twin(folder)
    quantize_dynamic(source, folder / "model.onnx")
    return workloads


@model
def whisper_decoder_q4(folder):
    from onnxruntime.quantization.matmul_nbits_quantizer import MatMulNBitsQuantizer

    source, workloads = float_twin(folder)
    quantizer = MatMulNBitsQuantizer(str(source), block_size=32, is_symmetric=True)
    quantizer.process()
    quantizer.model.save_model_to_file(str(folder / "model.onnx"))
    return workloads


@model
def llama_q4(folder):
    """Four layers as wide as those of Llama 3.2 1B."""
    repo = "HuggingFaceTB/SmolLM2-135M-Instruct"
    sizes = {"hidden_size": 2048, "intermediate_size": 8192, "num_attention_heads": 32, "num_key_value_heads": 8}
    config = transformers.LlamaConfig(vocab_size=49152, num_hidden_layers=4, **sizes)
    with tempfile.TemporaryDirectory() as source:
        transformers.LlamaForCausalLM(config).save_pretrained(source)
        transformers.AutoTokenizer.from_pretrained(repo).save_pretrained(source)
        build.export_genai(source, folder)
    workloads = build.decoder_workloads(repo, folder, prompt_length=32, past_length=64)
    (token,) = workloads["token"]
    return workloads | {f"{rows}-rows": [{name: x.repeat(rows, 0) for name, x in token.items()}] for rows in (2, 4)}


if __name__ == "__main__":
    build.main()

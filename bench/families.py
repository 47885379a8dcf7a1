"""Builds models of further families from five exporters, laid out as the zoo is. first_try.py checks them.

usage: families.py DIR [MODEL...]      (in the environment that `WITH_TENSORFLOW=1 setup.sh` makes)

The exporters are PyTorch's two, Optimum, tf2onnx and skl2onnx. Most of the networks have random weights.
"""

import itertools
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
import skl2onnx
import torch
import torchvision
import transformers
from sklearn import datasets, feature_extraction, linear_model, neighbors, neural_network, pipeline, preprocessing, svm
from torch import nn

import build
from build import export_optimum, model, photo, speech, tokenize, words
from unseen import export_timm, export_untrained, token_ids

build.MODELS.clear()


def export_keras(folder, x):
    np.savez(folder / "x.npz", x=x)
    python = Path(sys.prefix).parent / "tensorflow/bin/python"
    script = Path(__file__).with_name("keras_models.py")
    subprocess.run([python, script, folder.name, folder / "x.npz", folder / "model.onnx"], check=True)
    (folder / "x.npz").unlink()
    return {"call": [{"x": x}]}


def export_sklearn(estimator, x, folder, **options):
    (folder / "model.onnx").write_bytes(skl2onnx.to_onnx(estimator, x[:1], **options).SerializeToString())
    return {"call": [{"X": x}]}


def channels_last(image):
    return image.transpose(0, 2, 3, 1).copy()


def noise(*shape):
    return np.random.default_rng(0).standard_normal(shape, "f4")


def digits():
    x, y = datasets.load_digits(return_X_y=True)
    return x.astype("f4"), y


@model
def gpt2(folder):
    repo = "distilbert/distilgpt2"
    export_optimum(repo, "text-generation", folder)
    feed = tokenize(repo, [words(40)])
    return {"call": [feed | {"position_ids": np.arange(feed["input_ids"].size)[None]}]}


@model
def convnext(folder):
    return export_timm("convnext_nano", folder, ls_init_value=0.3)


@model
def conformer(folder):
    sizes = {"hidden_size": 256, "intermediate_size": 1024, "num_attention_heads": 4, "num_hidden_layers": 6}
    config = transformers.Wav2Vec2ConformerConfig(conv_dim=[128] * 7, **sizes)
    feed = {"input_values": speech()[None, :48000]}
    return export_untrained(transformers.Wav2Vec2ConformerModel(config), feed, folder, dynamo=False)


@model
def diffusion(folder):
    """The denoiser of a diffusion model: residual blocks with group norms and a time step, and attention."""

    class Block(nn.Module):
        def __init__(self, inputs, outputs):
            super().__init__()
            self.first, self.second = (
                nn.Sequential(nn.GroupNorm(32, n), nn.SiLU(), nn.Conv2d(n, outputs, 3, padding=1))
                for n in (inputs, outputs)
            )
            self.time, self.skip = nn.Linear(128, outputs), nn.Conv2d(inputs, outputs, 1)

        def forward(self, x, time):
            return self.skip(x) + self.second(self.first(x) + self.time(time)[..., None, None])

    class Denoiser(nn.Module):
        def __init__(self):
            super().__init__()
            self.stem, self.head = nn.Conv2d(4, 64, 3, padding=1), nn.Conv2d(64, 4, 3, padding=1)
            self.shrink = nn.ModuleList(nn.Conv2d(n, n, 3, 2, 1) for n in (64, 128))
            self.down = nn.ModuleList([Block(64, 64), Block(64, 128)])
            self.up = nn.ModuleList([Block(256, 128), Block(192, 64)])
            self.norm, self.attend = nn.GroupNorm(32, 128), nn.MultiheadAttention(128, 4, batch_first=True)

        def forward(self, x, step):
            angles = step[:, None] * torch.logspace(0, -4, 64)
            time, x, skips = torch.cat([angles.sin(), angles.cos()], 1), self.stem(x), []
            for block, shrink in zip(self.down, self.shrink, strict=True):
                skips.append(block(x, time))
                x = shrink(skips[-1])
            pixels = self.norm(x).flatten(2).transpose(1, 2)
            x = x + self.attend(pixels, pixels, pixels, need_weights=False)[0].transpose(1, 2).reshape(x.shape)
            for block in self.up:
                x = block(torch.cat([nn.functional.interpolate(x, None, 2), skips.pop()], 1), time)
            return self.head(x)

    return export_untrained(Denoiser(), {"x": noise(2, 4, 64, 64), "step": np.full(2, 500, "f4")}, folder)


@model
def upscaler(folder):
    """In the manner of Real-ESRGAN's compact network."""
    body = [layer for n in (3, *[48] * 8) for layer in (nn.Conv2d(n, 48, 3, padding=1), nn.PReLU(48))]
    module = nn.Sequential(*body, nn.Conv2d(48, 48, 3, padding=1), nn.PixelShuffle(4))
    return export_untrained(module, {"x": photo(120, 160)}, folder, dynamo=False)


@model
def xception(folder):
    return export_keras(folder, channels_last(photo(299, 299)))


@model
def sentiment(folder):
    return export_keras(folder, token_ids(4, 200).astype("i4"))


@model
def support_vectors(folder):
    x, y = digits()
    classifier = pipeline.make_pipeline(preprocessing.StandardScaler(), svm.SVC())
    return export_sklearn(classifier.fit(x[:1500], y[:1500]), x[1500:], folder)


@model
def clip(folder):
    sizes = {"hidden_size": 256, "intermediate_size": 1024, "num_attention_heads": 4, "num_hidden_layers": 6}
    config = transformers.CLIPConfig(text_config=sizes | {"vocab_size": 5000, "eos_token_id": 2}, vision_config=sizes)
    feed = {"input_ids": token_ids(8, 16), "pixel_values": photo(224, 224)}
    return export_untrained(transformers.CLIPModel(config), feed, folder)


@model
def mamba(folder):
    config = transformers.MambaConfig(vocab_size=5000, hidden_size=256, num_hidden_layers=4, use_cache=False)
    return export_untrained(transformers.MambaModel(config), {"input_ids": token_ids(1, 32)}, folder, dynamo=False)


@model
def modernbert(folder):
    sizes = {"hidden_size": 384, "intermediate_size": 576, "num_attention_heads": 6, "num_hidden_layers": 6}
    config = transformers.ModernBertConfig(reference_compile=False, **sizes)
    feed = {"input_ids": token_ids(1, 400), "attention_mask": np.ones((1, 400), "i8")}
    return export_untrained(transformers.ModernBertModel(config), feed, folder)


@model
def pointnet(folder):
    def shared(*sizes):
        blocks = [(nn.Conv1d(a, b, 1), nn.BatchNorm1d(b), nn.ReLU()) for a, b in itertools.pairwise(sizes)]
        return nn.Sequential(*itertools.chain(*blocks))

    class Segmenter(nn.Module):
        def __init__(self):
            super().__init__()
            self.look, self.turn = shared(3, 64, 256), nn.Linear(256, 9)
            self.local, self.whole = shared(3, 64), shared(64, 128, 512)
            self.label = nn.Sequential(shared(576, 256, 128), nn.Conv1d(128, 13, 1))

        def forward(self, points):
            turn = self.turn(self.look(points).amax(2)).reshape(-1, 3, 3) + torch.eye(3)
            local = self.local(turn @ points)
            whole = self.whole(local).amax(2, keepdim=True).expand(-1, -1, points.shape[2])
            return self.label(torch.cat([local, whole], 1)).log_softmax(1)

    return export_untrained(Segmenter(), {"points": noise(1, 3, 2048)}, folder, dynamo=False)


@model
def graph_network(folder):
    """Graph attention, over a list of edges."""

    class Network(nn.Module):
        def __init__(self):
            super().__init__()
            self.mix = nn.ModuleList(nn.Linear(64, 64) for _ in range(3))
            self.score = nn.ModuleList(nn.Linear(64, 2) for _ in range(3))

        def forward(self, x, edges):
            source, target = edges
            for mix, score in zip(self.mix, self.score, strict=True):
                mixed = mix(x)
                scores = score(mixed)
                weights = nn.functional.leaky_relu(scores[source, :1] + scores[target, 1:], 0.2).exp()
                totals = torch.full_like(x[:, :1], 1e-9).scatter_add(0, target[:, None], weights)
                messages = mixed[source] * weights / totals[target]
                x = nn.functional.elu(torch.zeros_like(x).scatter_add(0, target[:, None].expand(-1, 64), messages))
            return x

    return export_untrained(Network(), {"x": noise(3000, 64), "edges": token_ids(2, 20000) % 3000}, folder)


@model
def inception(folder):
    return export_keras(folder, channels_last(photo(299, 299)))


@model
def unet(folder):
    return export_keras(folder, channels_last(photo(256, 256)))


@model
def text_classifier(folder):
    texts = np.array([words(30, start) for start in range(200)])
    steps = feature_extraction.text.TfidfVectorizer(ngram_range=(1, 2)), linear_model.LogisticRegression()
    classifier = pipeline.make_pipeline(*steps).fit(texts, np.arange(200) % 4)
    return export_sklearn(classifier, texts, folder, options={id(steps[0]): {"locale": "C"}})


@model
def maxvit(folder):
    return export_timm("maxvit_pico_rw_256", folder, 256, dynamo=False)


@model
def style_transfer(folder):
    def block(inputs, outputs, size, stride=1):
        convolution = nn.Conv2d(inputs, outputs, size, stride, size // 2, padding_mode="reflect")
        return nn.Sequential(convolution, nn.InstanceNorm2d(outputs, affine=True), nn.ReLU())

    class Residual(nn.Sequential):
        def forward(self, x):
            return x + super().forward(x)

    module = nn.Sequential(
        *(block(3, 32, 9), block(32, 64, 3, 2), block(64, 128, 3, 2)),
        *(Residual(block(128, 128, 3), block(128, 128, 3)[:2]) for _ in range(5)),
        *(nn.Upsample(None, 2), block(128, 64, 3), nn.Upsample(None, 2), block(64, 32, 3), block(32, 3, 9)[0]),
    )
    return export_untrained(module, {"x": photo(224, 224)}, folder, dynamo=False)


@model
def speaker(folder):
    """An x-vector network, with attentive pooling of statistics."""

    class Embedder(nn.Module):
        def __init__(self):
            super().__init__()
            sizes = (80, 384, 5, 1), (384, 384, 3, 2), (384, 384, 3, 3), (384, 768, 1, 1)
            self.frames = nn.Sequential(
                *(nn.Sequential(nn.Conv1d(a, b, k, dilation=d), nn.ReLU(), nn.BatchNorm1d(b)) for a, b, k, d in sizes)
            )
            self.attend = nn.Sequential(nn.Conv1d(768, 128, 1), nn.Tanh(), nn.Conv1d(128, 768, 1), nn.Softmax(2))
            self.embed = nn.Linear(1536, 192)

        def forward(self, x):
            x = self.frames(x - x.mean(2, keepdim=True))
            weights = self.attend(x)
            mean = (weights * x).sum(2)
            deviation = ((weights * x**2).sum(2) - mean**2).clamp(1e-5).sqrt()
            return nn.functional.normalize(self.embed(torch.cat([mean, deviation], 1)))

    return export_untrained(Embedder(), {"x": noise(1, 80, 300)}, folder)


@model
def longformer(folder):
    sizes = {"hidden_size": 256, "intermediate_size": 1024, "num_attention_heads": 4, "num_hidden_layers": 4}
    config = transformers.LongformerConfig(attention_window=128, max_position_embeddings=1100, **sizes)
    feed = {"input_ids": token_ids(1, 1024), "attention_mask": np.ones((1, 1024), "i8")}
    return export_untrained(transformers.LongformerModel(config), feed, folder, dynamo=False)


@model
def depth(folder):
    sizes = {"hidden_size": 192, "intermediate_size": 768, "num_attention_heads": 3, "num_hidden_layers": 4}
    neck = {"backbone_out_indices": [0, 1, 2, 3], "neck_hidden_sizes": [48, 96, 192, 192], "fusion_hidden_size": 64}
    module = transformers.DPTForDepthEstimation(transformers.DPTConfig(image_size=256, **sizes, **neck))
    return export_untrained(module, {"pixel_values": photo(256, 256)}, folder, dynamo=False)


@model
def nasnet(folder):
    return export_keras(folder, channels_last(photo(224, 224)))


@model
def forecaster(folder):
    return export_keras(folder, noise(16, 96, 7))


@model
def nearest_neighbours(folder):
    x, y = digits()
    return export_sklearn(neighbors.KNeighborsClassifier().fit(x[:1500], y[:1500]), x[1500:1550], folder)


@model
def mixer(folder):
    return export_timm("mixer_s16_224", folder, num_classes=0)


@model
def ghostnet(folder):
    return export_timm("ghostnet_100", folder, dynamo=False)


@model
def squeezenet(folder):
    return export_untrained(torchvision.models.squeezenet1_1(), {"x": photo(224, 224)}, folder)


@model
def mask_decoder(folder):
    """The part of Segment Anything that runs for each click."""

    class Decoder(nn.Module):
        def __init__(self):
            super().__init__()
            vision = {"hidden_size": 64, "num_hidden_layers": 1, "num_attention_heads": 1, "initializer_range": 0.02}
            self.sam = transformers.SamModel(transformers.SamConfig(vision))

        def forward(self, image, points):
            return self.sam(image_embeddings=image, input_points=points)[:2]

    feed = {"image": noise(1, 256, 64, 64), "points": np.full((1, 1, 2, 2), 400, "f4")}
    return export_untrained(Decoder(), feed, folder, dynamo=False)


@model
def bart(folder):
    sizes = {"d_model": 384, "encoder_layers": 3, "decoder_layers": 3, "encoder_ffn_dim": 1536, "decoder_ffn_dim": 1536}
    with tempfile.TemporaryDirectory() as source:
        transformers.BartForSequenceClassification(transformers.BartConfig(**sizes)).save_pretrained(source)
        export_optimum(source, "text-classification", folder)
    ids = np.append(token_ids(4, 63), np.full((4, 1), 2), 1)
    return {"call": [{"input_ids": ids, "attention_mask": np.ones_like(ids)}]}


@model
def vgg(folder):
    return export_keras(folder, channels_last(photo(224, 224)))


@model
def wavenet(folder):
    return export_keras(folder, speech()[None, :16000, None])


@model
def perceptron(folder):
    x, y = digits()
    classifier = neural_network.MLPClassifier((256, 128), random_state=0)
    return export_sklearn(pipeline.make_pipeline(preprocessing.MinMaxScaler(), classifier).fit(x, y), x[:500], folder)


if __name__ == "__main__":
    build.main()

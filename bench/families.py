"""Builds models of further families from five exporters, laid out as the zoo is. first_try.py checks them.

usage: families.py DIR [MODEL...]      (in the environment that setup.sh makes)

The exporters are PyTorch's two, Optimum, tf2onnx and skl2onnx. Most of the networks have random weights.
"""

import subprocess
import sys
from pathlib import Path

import numpy as np
import skl2onnx
import torch
import transformers
from sklearn import datasets, pipeline, preprocessing, svm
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


def export_sklearn(estimator, x, folder):
    (folder / "model.onnx").write_bytes(skl2onnx.to_onnx(estimator, x[:1]).SerializeToString())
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


if __name__ == "__main__":
    build.main()

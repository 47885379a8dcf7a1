"""Exports one Keras model with tf2onnx, for families.py. TensorFlow has an environment of its own.

usage: keras_models.py NAME FEED.npz MODEL.onnx
"""

import sys

import keras
import numpy as np
import tensorflow as tf
import tf2onnx
from keras import applications, layers


def sentiment():
    return keras.Sequential(
        [
            layers.Embedding(5000, 128),
            layers.Conv1D(128, 5, activation="relu"),
            layers.MaxPooling1D(2),
            layers.Bidirectional(layers.GRU(96)),
            layers.Dense(3, activation="softmax"),
        ]
    )


def unet():
    image = x = keras.Input((None, None, 3))
    skips = []

    def convolve_twice(x, width):
        for _ in range(2):
            x = layers.ReLU()(layers.BatchNormalization()(layers.Conv2D(width, 3, padding="same")(x)))
        return x

    for width in (16, 32, 64):
        skips.append(convolve_twice(x, width))
        x = layers.MaxPooling2D()(skips[-1])
    x = convolve_twice(x, 128)
    for width in (64, 32, 16):
        x = convolve_twice(layers.concatenate([layers.Conv2DTranspose(width, 2, 2)(x), skips.pop()]), width)
    return keras.Model(image, layers.Conv2D(5, 1, activation="softmax")(x))


def forecaster():
    series = keras.Input((96, 7))
    x = layers.Conv1D(64, 3, padding="causal")(series)
    for _ in range(3):
        x = layers.LayerNormalization()(x + layers.MultiHeadAttention(4, 16)(x, x))
        x = layers.LayerNormalization()(x + layers.Dense(64)(layers.Dense(256, activation="silu")(x)))
    return keras.Model(series, layers.Dense(24)(layers.GlobalAveragePooling1D()(x)))


def wavenet():
    audio = keras.Input((None, 1))
    x, skips = layers.Conv1D(32, 2, padding="causal")(audio), []
    for dilation in (1, 2, 4, 8, 16, 32, 64, 128):
        tanh, gate = (
            layers.Conv1D(32, 2, padding="causal", dilation_rate=dilation, activation=name)(x)
            for name in ("tanh", "sigmoid")
        )
        skips.append(layers.Conv1D(32, 1)(tanh * gate))
        x = x + skips[-1]
    return keras.Model(audio, layers.Conv1D(64, 1)(layers.ReLU()(layers.add(skips))))


MODELS = {
    "xception": lambda: applications.Xception(weights=None, classifier_activation=None),
    "inception": lambda: applications.InceptionV3(weights=None, classifier_activation=None),
    "nasnet": lambda: applications.NASNetMobile(weights=None, classifier_activation=None),
    "vgg": lambda: applications.VGG16(weights=None, include_top=False, pooling="avg"),
    "sentiment": sentiment,
    "unet": unet,
    "forecaster": forecaster,
    "wavenet": wavenet,
}


def main(name, feed, path):
    keras.utils.set_random_seed(0)
    model, x = MODELS[name](), np.load(feed)["x"]
    # Batch norms take their statistics from the input, without which the activations would fade to nothing.
    for layer in model.layers:
        if isinstance(layer, layers.BatchNormalization):
            layer.momentum = 0.0
    model(np.concatenate([x, x[:, ::-1]]), training=True)
    signature = [tf.TensorSpec((None, *x.shape[1:]), x.dtype, "x")]
    tf2onnx.convert.from_function(tf.function(lambda x: model(x, training=False)), signature, output_path=path)


if __name__ == "__main__":
    main(*sys.argv[1:])

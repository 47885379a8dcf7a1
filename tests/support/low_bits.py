"""Random weights in the form that MatMulNBits takes."""

import numpy as np


def pack_codes(codes, bits):
    """Packs the last axis into bytes, lowest bits first."""
    per_byte = 8 // bits
    padded = np.pad(codes, [(0, 0)] * (codes.ndim - 1) + [(0, -codes.shape[-1] % per_byte)])
    return (padded.reshape(*codes.shape[:-1], -1, per_byte) << bits * np.arange(per_byte)).sum(-1).astype("u1")


class BlockWeights:
    """`inputs` are the codes, the scales and the zero points, which are None, "packed" or "float"."""

    def __init__(self, depth, columns, bits=4, block=32, zero_points=None, seed=0, dtype="f4"):
        random, blocks = np.random.default_rng(seed), (columns, -(-depth // block))
        codes = random.integers(0, 2**bits, (*blocks, block))
        scales = (random.uniform(-1, 1, blocks) / 2**bits / np.sqrt(depth)).astype(dtype)
        if zero_points == "packed":
            zeros = random.integers(0, 2**bits, blocks)
            given = pack_codes(zeros, bits)
        elif zero_points == "float":
            zeros = given = random.uniform(0, 2**bits, blocks).astype(dtype)
        else:
            zeros, given = np.full(blocks, 2 ** (bits - 1)), None
        self.attributes = {"K": depth, "N": columns, "bits": bits, "block_size": block}
        self.inputs = (pack_codes(codes, bits), scales, given)
        self.dequantized = ((codes - zeros[..., None]) * scales[..., None]).reshape(columns, -1)[:, :depth].T

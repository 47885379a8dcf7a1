import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from onnx import TensorProto

import ortolan
from support.arrays import layouts, random_array, seeds, shapes, with_layout
from support.models import Op, assert_close

TOLERANCES = {"f8": 1e-11, "f4": 1e-6, "f2": 2e-3}
dtypes = st.sampled_from(list(TOLERANCES))


def to_complex(x):
    return x.astype("f8") @ np.array([1, 1j])[: x.shape[-1]]


def assert_spectrum(got, expected, dtype):
    parts = [expected.real, expected.imag] if np.iscomplexobj(expected) else [expected]
    assert_close(got, np.stack(parts, -1).astype(dtype), rtol=TOLERANCES[dtype], atol=TOLERANCES[dtype])


KINDS = [
    (1, 0, 0, np.fft.fft),
    (2, 0, 0, np.fft.fft),
    (1, 1, 0, np.fft.ifft),
    (2, 1, 0, np.fft.ifft),
    (2, 1, 1, np.fft.irfft),
    (1, 0, 1, lambda x, *rest: np.fft.rfft(x.real, *rest)),
]


@pytest.mark.parametrize(("parts", "inverse", "onesided", "transform"), KINDS)
@given(shapes(1, 3), st.sampled_from([None, 1, 2, 6, 13, 22, 35, 64]), st.integers(0, 2), dtypes, layouts, seeds)
def test_dft(parts, inverse, onesided, transform, shape, length, axis, dtype, layout, seed):
    axis %= len(shape)
    x = with_layout(random_array((*shape, parts), dtype, seed), layout)
    if shape[axis] < 2:
        length = length or 3
    attributes, inputs = {"inverse": inverse, "onesided": onesided}, (x, length and np.int32(length))
    if seed % 2:
        got = Op("DFT", opset=17, axis=axis, **attributes)(*inputs)
    else:
        got = Op("DFT", **attributes)(*inputs, np.int64(axis - x.ndim))
    # NumPy does not pad an empty axis with zeros.
    signal = to_complex(x) if shape[axis] else np.zeros((*shape[:axis], 1, *shape[axis + 1 :]), complex)
    assert_spectrum(got, transform(signal, length, axis), dtype)


@pytest.mark.parametrize("length", [400, 1009, 2 * 10007, 2**17])
@pytest.mark.parametrize("parts", [1, 2])
def test_long_dft_is_accurate_whatever_the_batch(length, parts):
    x = random_array((9 if length < 2000 else 2, length, parts), "f8")
    got = Op("DFT")(x)
    assert_spectrum(got, np.fft.fft(to_complex(x)), "f8")
    assert_close(Op("DFT")(x[:1]), got[:1], rtol=0, atol=0)


@given(
    st.integers(0, 3),
    st.sampled_from([1, 11, 16, 50]),
    st.sampled_from([1, 7, 2**62]),
    st.sampled_from([(1, 1), (1, 0), (2, 0)]),
    st.sampled_from(["window", "length", "both", "neither"]),
    dtypes,
)
def test_stft(batch, length, step, kind, given_inputs, dtype):
    parts, onesided = kind
    x = random_array((batch, 50, parts), dtype)
    window = random_array(length, dtype, 1) if given_inputs in ("window", "both") else None
    got = Op("STFT", onesided=onesided)(x, step, window, length if given_inputs in ("length", "both") else None)
    length = 50 if given_inputs == "neither" else length
    frames = np.lib.stride_tricks.sliding_window_view(to_complex(x), length, 1)[:, :: min(step, 50)]
    spectra = np.fft.fft(frames if window is None else frames * window)
    assert_spectrum(got, spectra[..., : length // 2 + 1] if onesided else spectra, dtype)


def test_stft_takes_a_real_signal_without_its_last_axis():
    x = random_array((2, 40))
    assert_close(Op("STFT")(x, 4, None, 8), Op("STFT")(x[..., None], 4, None, 8))


@pytest.mark.parametrize("size", [0, 1, 2, 9])
@pytest.mark.parametrize(("name", "window"), [("Hann", np.hanning), ("Hamming", np.hamming), ("Blackman", np.blackman)])
def test_windows(name, window, size):
    assert_close(Op(f"{name}Window")(np.int32(size)), window(size + 1)[:-1].astype("f4"))
    assert_close(Op(f"{name}Window", periodic=0, output_datatype=TensorProto.DOUBLE)(size), window(size).astype("f8"))


@pytest.mark.parametrize(
    "op",
    [
        Op("HammingWindow", opset=17),
        Op("HammingWindow", alpha=0.7, beta=0.3),
        Op("HannWindow", output_datatype=TensorProto.INT32),
    ],
)
def test_window_attributes(op):
    assert_close(op(10), op.reference(10))


@pytest.mark.parametrize("inputs", [(8, 16, 8192, 0.0, 4096.0), (80, 400, 16000, 20.0, 7600.0), (0, 4, 100, 0.0, 50.0)])
def test_mel_weight_matrix(inputs):
    assert_close(Op("MelWeightMatrix")(*inputs), Op("MelWeightMatrix").reference(*inputs))


REAL, COMPLEX = np.ones((1, 8, 1), "f4"), np.ones((1, 8, 2), "f4")


@pytest.mark.parametrize(
    ("op", "inputs", "message"),
    [
        (Op("DFT"), [np.ones((8, 3), "f4")], "needs a last axis of size 1"),
        (Op("DFT"), [REAL, 0], "length is 0"),
        (Op("DFT"), [REAL, None, -1], "holds the real and imaginary parts"),
        (Op("DFT", onesided=1), [COMPLEX], "Set onesided to 0"),
        (Op("STFT"), [COMPLEX, 1], "Set onesided to 0"),
        (Op("STFT"), [REAL, 0], "frame_step is 0"),
        (Op("STFT"), [REAL, 1, None, 9], "8 samples, fewer than one frame of 9"),
        (Op("STFT"), [REAL, 1, np.ones(3, "f4"), 4], "3 elements, but frame_length is 4"),
        (Op("HannWindow"), [-1], "size is -1"),
        (Op("HannWindow", output_datatype=TensorProto.STRING), [1], "'output_datatype' is string"),
        (Op("MelWeightMatrix"), [8, 16, 0, 0.0, 1.0], "sample_rate is 0"),
        (Op("MelWeightMatrix"), [8, 16, 100, 9.0, 1.0], "from 9 to 1 Hz"),
    ],
)
def test_errors(op, inputs, message):
    with pytest.raises(ortolan.Error, match=message):
        op(*inputs)

"""Fourier transforms, windows and mel filters."""

import numpy as np
import pytest
from graphs import Graph, assert_same, f32, floats, i64
from onnx import TensorProto
from test_reductions import run


def parts(numbers, dtype):
    return np.stack([numbers.real, numbers.imag], -1).astype(dtype)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize(("axis", "length"), [(0, None), (1, None), (1, 400), (2, 5), (2, 64)])
def test_transforms_match_numpy(dtype, axis, length):
    g, numbers = Graph(20), floats(3, 97, 10, 2).astype(np.float64) @ [1, 1j]
    real = g.open_input(numbers.real[..., None].astype(dtype))
    both, where = g.open_input(parts(numbers, dtype)), (i64(length) if length else "", i64(axis))
    cases = {
        g.DFT(both, *where): parts(np.fft.fft(numbers, length, axis), dtype),
        g.DFT(both, *where, inverse=1): parts(np.fft.ifft(numbers, length, axis), dtype),
        g.DFT(real, *where, onesided=1): parts(np.fft.rfft(numbers.real, length, axis), dtype),
        g.DFT(both, *where, onesided=1, inverse=1): (
            np.fft.irfft(numbers, length, axis)[..., None].astype(dtype)
        ),
    }
    for got, want in zip(run(g, *cases), cases.values(), strict=True):
        assert_same(got, want)


def test_the_default_axis_changed_in_opset_20():
    for opset in (17, 20):
        g = Graph(opset)
        g.check(g.DFT(g.open_input(floats(2, 4, 8, 1))))


@pytest.mark.parametrize("shape", [(2, 1700), (2, 1700, 1), (1, 400, 2)])
def test_short_time_transforms_match_numpy(shape):
    g, data, window = Graph(), floats(*shape), floats(400)
    is_real = shape[-1] != 2
    signals = data.reshape(shape[:2]).astype(np.float64) if is_real else data @ [1, 1j]
    frames = np.lib.stride_tricks.sliding_window_view(signals, 400, 1)[:, ::160]
    x, transform = g.open_input(data), np.fft.rfft if is_real else np.fft.fft
    forms = [(window,), ("", i64(400))]
    got = run(g, *(g.STFT(x, i64(160), *form, onesided=int(is_real)) for form in forms))
    assert_same(got[0], parts(transform(frames * window), np.float32))
    assert_same(got[1], parts(transform(frames), np.float32))


def test_windows_of_an_open_size_and_mel_filters():
    g = Graph()
    size = g.Gather(g.Shape(g.open_input(floats(400))), i64(0))
    windows = [g.HannWindow, g.HammingWindow, g.BlackmanWindow]
    g.check(
        *(window(size, periodic=periodic) for window in windows for periodic in (0, 1)),
        g.HannWindow(i64(9), output_datatype=TensorProto.DOUBLE),
        g.MelWeightMatrix(i64(80), size, i64(16000), f32(20), f32(7600)),
    )


@pytest.mark.parametrize(
    ("build", "message"),
    [
        (lambda g, x: g.DFT(x, i64(0)), "must be at least 1"),
        (lambda g, x: g.DFT(x, "", i64(-1)), "cannot be transformed"),
        (lambda g, x: g.DFT(x, onesided=1), "needs real input"),
        (lambda g, x: g.DFT(g.open_input(floats(1, 4, 3))), "must be 1 or 2"),
        (lambda g, x: g.STFT(x, i64(0), onesided=0), "must be at least 1"),
        (lambda g, x: g.STFT(x, i64(1), floats(9), onesided=0), "a frame of 9"),
        (lambda g, x: g.STFT(x, i64(1), floats(4), i64(5), onesided=0), "window must have"),
        (lambda g, x: g.MelWeightMatrix(i64(8), i64(400), i64(80), f32(0), f32(99)), "no range"),
    ],
)
def test_errors(build, message):
    g = Graph(20)
    with pytest.raises(Exception, match=message):
        run(g, build(g, g.open_input(floats(1, 8, 2))))

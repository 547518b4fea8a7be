"""Casts to and from narrow types against ml_dtypes, and strings against ONNX Runtime."""

import ml_dtypes
import numpy as np
import pytest
from graphs import RANDOM, Graph, f32, floats, i64
from onnx import TensorProto, helper

import despina

NARROW = ["FLOAT8E4M3FN", "FLOAT8E4M3FNUZ", "FLOAT8E5M2", "FLOAT8E5M2FNUZ", "FLOAT4E2M1"]


def round_trip(x, code, **attributes):
    g = Graph(25)
    output = g.Cast(g.Cast(g.input(x), to=code, **attributes), to=TensorProto.DOUBLE)
    return g.session(output).run(None, g.feeds)[0]


@pytest.mark.parametrize("name", [*NARROW, "FLOAT6E2M3", "FLOAT6E3M2", "BFLOAT16", "FLOAT16"])
@pytest.mark.parametrize("saturate", [0, 1])
def test_rounding_to_short_floats(name, saturate):
    code = getattr(TensorProto, name)
    dtype = helper.tensor_dtype_to_np_dtype(code)
    # Every tie of these types, and the neighbours of each.
    ties = np.arange(1 << 16, dtype=np.uint32) << 16
    x = np.concatenate([ties, ties + 1, ties - 1]).view(np.float32)
    # Kernels count subnormal float32 as zero.
    x = x[(x == 0) | (abs(x) >= np.finfo(np.float32).smallest_normal)]
    largest = float(ml_dtypes.finfo(dtype).max)
    limited = np.clip(x, -largest, largest) if saturate and dtype.itemsize == 1 else x
    with np.errstate(over="ignore"):
        want = limited.astype(dtype).astype(np.float64)
    np.testing.assert_array_equal(round_trip(x, code, saturate=saturate), want)


@pytest.mark.parametrize("name", ["INT4", "UINT4", "INT2", "UINT2"])
def test_narrow_integers_keep_their_low_bits(name):
    code, x = getattr(TensorProto, name), np.arange(-20, 20)
    want = x.astype(helper.tensor_dtype_to_np_dtype(code)).astype(np.float64)
    np.testing.assert_array_equal(round_trip(x, code), want)


def strings(*texts):
    return np.array(texts, object)


def test_numbers_to_and_from_strings():
    g = Graph()
    reals = np.concatenate([floats(40) * 10.0 ** RANDOM.integers(-9, 12, 40), [0, np.inf, np.nan]])
    g.check(
        g.Cast(g.open_input(f32(reals)), to=TensorProto.STRING),
        g.Cast(g.input(i64([0, -7, 2**62 + 1])), to=TensorProto.STRING),
        g.Cast(g.input(strings("1.5", "-2e3", "+INF", "-inf", "NaN")), to=TensorProto.FLOAT),
        g.Cast(g.input(strings("12", "-9007199254740993")), to=TensorProto.INT64),
    )


def test_a_string_that_is_no_number_is_an_error():
    g = Graph()
    session = g.session(g.Cast(g.input(strings("1", "one")), to=TensorProto.FLOAT))
    with pytest.raises(despina.InvalidArgument, match='"one" cannot be read as float32'):
        session.run(None, g.feeds)


def test_strings_are_compared_and_chosen():
    g = Graph(19)
    x = g.open_input(strings("a", "", "ß", "b").reshape(4, 1))
    same = g.Equal(x, strings("ß", "", "c"))
    g.check(same, g.Where(same, strings("yes"), x))

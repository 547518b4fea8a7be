import gc
import sys

import numpy as np
import pytest
from sample_models import DTYPES, counting, identity

import despina


def echo(value, dtype="f4", rank=2):
    return despina.InferenceSession(identity(dtype, [None] * rank)).run(None, {"x": value})[0]


def assert_same(found, wanted):
    assert (type(found), found.dtype, found.shape) == (np.ndarray, wanted.dtype, wanted.shape)
    assert found.tobytes() == wanted.tobytes()


@pytest.mark.parametrize("dtype", DTYPES, ids=str)
@pytest.mark.parametrize("shape", [(), (0, 3), (2, 3)])
def test_every_type_goes_in_and_comes_out(dtype, shape):
    array = counting(dtype, shape)
    assert_same(echo(array.T, dtype, len(shape)), array.T)


class HasArray:
    """As a PyTorch tensor or a pandas frame does."""

    def __array__(self, dtype=None, copy=None):
        return counting("f4")


GRID = counting("f4", (4, 6))
STORED_FORMS = {
    "fortran": np.asfortranarray(GRID),
    "strided": GRID[::2, 1::2],
    "reversed": GRID[::-1, ::-1],
    "broadcast": np.broadcast_to(GRID[0], (3, 6)),
    "big-endian": GRID.astype(">f4"),
    "big-endian strided": GRID.astype(">f4")[:, ::2],
    "read-only": np.frombuffer(GRID.tobytes(), "f4").reshape(4, 6),
    "unaligned": np.frombuffer(b"\0" + GRID.tobytes(), "f4", offset=1).reshape(4, 6),
    "field": np.rec.fromarrays([GRID.astype("u1"), GRID])["f1"],
    "subclass": GRID.view(np.recarray),
    "memoryview": memoryview(GRID),
    "__array__": HasArray(),
    "tuples": ((1, 2.5), (3, 4)),
}


@pytest.mark.parametrize("form", STORED_FORMS)
def test_every_stored_form_gives_the_same_values(form):
    value = STORED_FORMS[form]
    assert_same(echo(value), np.asarray(value).astype("f4"))


@pytest.mark.parametrize(
    ("value", "dtype"), [(np.float32(2), "f4"), (2.5, "f2"), (3, "i4"), (True, "?")]
)
def test_scalars(value, dtype):
    assert_same(echo(value, dtype, 0), np.array(value, dtype))


def test_both_c_types_of_64_bits_are_int64():
    assert_same(echo(counting(np.longlong), "i8"), counting("i8"))


@pytest.mark.parametrize(
    ("value", "dtype", "cause"),
    [
        ([[1, 1.5]], "i8", "cannot hold 1.5"),
        ([[float("nan")]], "i8", "cannot hold nan"),
        ([[256]], "u1", "cannot hold 256"),
        ([[-1]], "u8", "cannot hold -1"),
        ([[1], [2, 3]], "f4", "inhomogeneous"),
        ([["1.5"]], "f4", "<U3"),
        (None, "f4", "NoneType"),
        (np.zeros((1, 1), "c8"), "f4", "complex64"),
        (np.zeros((1, 1), "V2"), "bfloat16", "V2"),
        (np.zeros((1, 1), "float8_e5m2"), "u1", "float8_e5m2"),
        (np.zeros((1, 1), "f8"), "f4", "float64"),
    ],
)
def test_nothing_is_converted_with_a_silent_loss(value, dtype, cause):
    with pytest.raises(despina.InvalidArgument, match=f"[\"']x[\"'].*{cause}"):
        echo(value, dtype)


@pytest.mark.parametrize("shape", [(2, 3), (1024, 1024)])
def test_outputs_are_independent_and_outlive_the_session(shape):
    array = counting("f4", shape)
    session = despina.InferenceSession(identity())
    first, twin = session.run(["y", "y"], {"x": array})
    (second,) = session.run(None, {"x": array})
    row = second[1]
    del session, second
    gc.collect()
    first[...] = -1
    assert_same(array, counting("f4", shape))
    assert_same(twin, array)
    assert_same(row, array[1])


def test_runs_leak_no_references():
    array, session = counting("f4"), despina.InferenceSession(identity())
    before = sys.getrefcount(array), sys.getrefcount(array.dtype)
    for _ in range(100):
        (output,) = session.run(None, {"x": array})
    memory, unshared = output.base, object()
    del output
    assert sys.getrefcount(memory) == sys.getrefcount(unshared)
    assert (sys.getrefcount(array), sys.getrefcount(array.dtype)) == before


def test_a_bound_output_of_the_wrong_shape_is_named():
    session = despina.InferenceSession(identity())
    binding = session.io_binding()
    binding.bind_cpu_input("x", counting("f4", (1, 3)))
    with pytest.raises(despina.InvalidArgument, match="no output is bound"):
        session.run_with_iobinding(binding)
    binding.bind_ortvalue_output("y", despina.OrtValue.ortvalue_from_shape_and_type([2, 3], "f4"))
    with pytest.raises(despina.InvalidArgument, match=r"'y'.*\[1, 3\].*\[2, 3\]"):
        session.run_with_iobinding(binding)
    with pytest.raises(despina.Unsupported, match="cuda"):
        binding.bind_output("y", "cuda")

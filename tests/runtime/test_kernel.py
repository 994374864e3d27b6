import numpy as np
import pytest
from numpy.testing import assert_array_equal

import metalcore as mc

SETTINGS = np.dtype([("scale", "f4"), ("offset", "i2")])
GOOD = {"f": 2.5, "h": 0.1, "s": -(2**31), "u": 2**32 - 1, "big": 2**63 + 5, "flag": True}


def run_scalars(lib, **values):
    reals, integers = np.zeros(2, np.float32), np.zeros(4, np.int64)
    lib["scalars"](reals, integers, **(GOOD | values), grid=1)
    return reals, integers


def test_arguments_go_by_position_or_name(lib, floats):
    x, y = floats([1, 2, 3]), floats([1, 1, 1])
    lib["saxpy"](x, y, 2.0, grid=3)
    lib["saxpy"](x, a=np.float16(10), y=y, groups=[2], threadgroup=np.int64(1))
    lib["saxpy"](x, y, floats([100]), grid=(1, 1, 1))
    assert_array_equal(y.numpy(), [113, 25, 7])


def test_reflection_describes_each_parameter(lib):
    x, y, a = lib["saxpy"].parameters
    assert (x.name, x.index, x.scalar, x.writable, x.space) == ("x", 0, "float32", False, "device")
    assert (y.type, y.writable, y.reference) == ("device float*", True, False)
    assert (a.index, a.space, a.reference, a.size) == (2, "constant", True, 4)
    padded = lib["vectors"].parameters[0]
    assert (padded.lanes, padded.size, padded.alignment) == (3, 16, 16)


def test_numpy_arrays_are_copied_in_and_back(lib):
    x, y = np.arange(4, dtype=np.float32), np.ones(4, np.float32)
    x.flags.writeable = False
    lib["saxpy"](x, y, 2, grid=4)
    assert_array_equal(y, [1, 3, 5, 7])
    lib["saxpy"](y, y, 1, grid=4)
    assert_array_equal(y, [2, 6, 10, 14])


def test_numbers_are_converted_to_the_declared_type(lib):
    reals, integers = run_scalars(lib)
    assert_array_equal(reals, [2.5, np.float16(0.1)])
    assert_array_equal(integers, [-(2**31), 2**32 - 1, 5 - 2**63, 1])
    assert run_scalars(lib, f=10**30)[0][0] == np.float32(1e30)


def test_half_arguments_round_as_numpy_does(lib):
    rng = np.random.default_rng(0)
    edges = [
        0.0,
        -0.0,
        2**-25,
        2**-25 * 1.001,
        2**-24 * 1.5,
        2**-14,
        2049,
        2051,
        65519.9,
        np.inf,
        np.nan,
    ]
    for value in [*edges, *(rng.normal(size=40) * 2.0 ** rng.integers(-26, 14, 40))]:
        assert_array_equal(run_scalars(lib, h=float(value))[0][1], np.float16(value))


@pytest.mark.parametrize(
    ("name", "value", "error"),
    [
        ("u", -1, ValueError),
        ("s", 2**40, ValueError),
        ("s", 2.5, TypeError),
        ("big", 2**64, ValueError),
        ("big", np.int8(-1), ValueError),
        ("h", 65520, ValueError),
        ("f", 1e300, ValueError),
        ("flag", 2, ValueError),
        ("f", "1", TypeError),
        ("f", None, TypeError),
        ("f", (1, 2), TypeError),
        ("f", b"12", ValueError),
    ],
)
def test_a_number_that_does_not_fit_is_refused(lib, name, value, error):
    with pytest.raises(error, match=f"kernel 'scalars', argument '{name}' .*expected .*got"):
        run_scalars(lib, **{name: value})


def test_vectors_matrices_structs_and_tables_pass_by_value(lib):
    out, v, columns = np.zeros(3, np.float32), (1, 2.0, 3), np.arange(9.0).reshape(3, 3)
    expected = (columns.T @ v) * 2 - 7 + [10, 20, 30]
    settings = np.array((2, -7), SETTINGS)[()]
    lib["compound"](out, v, columns.tolist(), settings, (10, 20, 30), grid=3)
    assert_array_equal(out, expected)
    with pytest.raises(ValueError, match="expected at most 4096 bytes by value"):
        lib["compound"](out, v, columns.tolist(), settings, bytes(4100), grid=3)
    with pytest.raises(TypeError, match="expected a structured value"):
        lib["compound"](out, v, columns.tolist(), 1.0, (1, 2, 3), grid=3)


def test_threadgroup_memory_is_given_by_index(device, lib):
    out = np.zeros(4, np.int32)
    lib["two_tiles"](out, grid=4, threadgroup_memory=[16, 17])
    assert_array_equal(out, [33, 22, 11, 0])
    with pytest.raises(TypeError, match="bytes of 'second'"):
        lib["two_tiles"](out, grid=4, threadgroup_memory=16)
    limit = device.limits.max_threadgroup_memory
    with pytest.raises(ValueError, match=f"at most {limit} bytes of threadgroup memory"):
        lib["two_tiles"](out, grid=4, threadgroup_memory=[16, limit])


def test_empty_work_is_legal(device, lib, floats):
    y = floats([5])
    before = device.counters().commands
    lib["saxpy"](device.buffer(0), y, 1, grid=0)
    lib["saxpy"](np.zeros(0, np.float32), y, 1, groups=(3, 0), threadgroup=8)
    device.buffer(0).fill(1)
    assert device.counters().commands == before
    assert (y.numpy()[0], device.buffer(0).numpy().size) == (5, 0)


def test_vector_parameters_refuse_memory_that_they_would_misread(device, lib, floats):
    out = device.buffer(64)
    with pytest.raises(TypeError, match="rows of 3"):
        lib["vectors"](np.zeros((4, 3), np.float32), out, grid=3)
    with pytest.raises(ValueError, match="aligned to 16"):
        lib["vectors"](floats(np.zeros((2, 4))), out.slice(4, 32), grid=2)


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda k, x, y: k(x, y, grid=2), TypeError, r"3 arguments \('x', 'y', 'a'\), got 2"),
        (lambda k, x, y: k(x, y, 1, 2, grid=2), TypeError, "expected 3 arguments.*got 4"),
        (lambda k, x, y: k(x, y, b=1, grid=2), TypeError, "unknown name 'b'"),
        (lambda k, x, y: k(x, y, 1, y=y, grid=2), TypeError, "two values for 'y'"),
        (lambda k, x, y: k(x, a=1, grid=2), TypeError, "no value for 'y'"),
        (lambda k, x, y: k(np.ones(2), y, 1, grid=2), TypeError, "expected float32 .*got float64"),
        (lambda k, x, y: k(x.view(np.int32), y, 1, grid=2), TypeError, "got int32"),
        (lambda k, x, y: k(np.ones(4, "f")[::2], y, 1, grid=2), ValueError, "C-contiguous"),
        (lambda k, x, y: k(np.ones((2, 2), "f").T, y, 1, grid=2), ValueError, "C-contiguous"),
        (lambda k, x, y: k(np.ones(2, ">f4"), y, 1, grid=2), TypeError, "native byte order"),
        (lambda k, x, y: k(x, np.frombuffer(bytes(8), "f"), 1, grid=2), ValueError, "read-only"),
        (lambda k, x, y: k((a := np.ones(3, "f"))[1:], a[:2], 1, grid=2), ValueError, "overlaps"),
        (lambda k, x, y: k(x, 1.0, 1, grid=2), TypeError, "which the kernel may write"),
        (lambda k, x, y: k(x, y, x.slice(0, 2), grid=2), ValueError, "at least 4 bytes"),
        (
            lambda k, x, y: k(mc.device("null").buffer(8), y, 1, grid=2),
            ValueError,
            "got one of Null",
        ),
        (lambda k, x, y: k(x, y, 1), TypeError, "got neither"),
        (lambda k, x, y: k(x, y, 1, grid=2, groups=1), TypeError, "got both"),
        (lambda k, x, y: k(x, y, 1, groups=1), TypeError, "threadgroup size with groups"),
        (lambda k, x, y: k(x, y, 1, grid=-1), ValueError, "expected grid from 0"),
        (lambda k, x, y: k(x, y, 1, grid=2.0), TypeError, "an integer for grid"),
        (lambda k, x, y: k(x, y, 1, grid=(1, 1, 1, 1)), ValueError, "1 to 3 sizes"),
        (lambda k, x, y: k(x, y, 1, grid=2**32), ValueError, r"under 2\^32"),
        (lambda k, x, y: k(x, y, 1, groups=2**30, threadgroup=4), ValueError, r"under 2\^32"),
        (
            lambda k, x, y: k(x, y, 1, grid=2, threadgroup=(64, 32)),
            ValueError,
            "threadgroup of 1 to",
        ),
        (lambda k, x, y: k(x, y, 1, grid=2, threadgroup=0), ValueError, "threadgroup of 1 to"),
        (lambda k, x, y: k(x, y, 1, grid=2, threadgroup_memory=16), ValueError, "does not have"),
    ],
)
def test_a_bad_call_is_refused_and_the_device_goes_on(lib, floats, call, error, message):
    x, y = floats([1, 2]), floats([0, 0])
    with pytest.raises(error, match=f"kernel 'saxpy'.*{message}"):
        call(lib["saxpy"], x, y)
    lib["saxpy"](x, y, 3, grid=2)
    assert_array_equal(y.numpy(), [3, 6])

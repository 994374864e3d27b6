"""Creation, views and joining. A case is one expression, run on NumPy's arrays and on ours."""

import numpy as np
import pytest

import metalcore as mc
from harness.comparison import same
from harness.operands import DTYPES, random_shape, strided, values

VIEWS = [
    "x.reshape(4, -1)",
    "x.T",
    "x.mT",
    "x.transpose(1, 0, 2)",
    "x.ravel()",
    "np.moveaxis(x, (0, 1), (-1, 0))",
    "np.swapaxes(x, 0, 2)",
    "np.expand_dims(x, (0, -1))",
    "np.squeeze(x[:1, :, :1])",
    "np.flip(x, (0, 2))",
    "np.diagonal(x, -1, 2, 1)",
    "np.broadcast_to(x[:, :1], (5, 2, 3, 4))",
    "np.split(x, 2, axis=2)[1]",
    "np.array_split(x, [1, 2], 1)[2]",
    "np.unstack(x, axis=1)[2]",
    "x.view('u2')",
    "x.view('c8').imag",
    "np.atleast_2d(x[0, 0])",
]
COPIES = [
    "x.T.reshape(-1)",
    "x.reshape((4, 6), order='F')",
    "x.flatten()",
    "np.concatenate([x, x[:, :1], np.ones((2, 2, 4), 'f4')], axis=1)",
    "np.concatenate([x, x[0]], axis=None)",
    "np.stack([x, x[::-1]], -1)",
    "np.vstack([x[0], x[1, 0]])",
    "np.hstack([x, x])",
    "np.dstack([x[0], x[1]])",
    "np.roll(x, (1, -5), (0, 2))",
    "np.roll(x, 7)",
    "np.tile(x, (2, 1, 1, 3))",
    "np.repeat(x, 2, axis=1)",
    "x.repeat([2, 0, 1], axis=1)",
    "np.pad(x, [(0, 1), (2, 0), (1, 1)], constant_values=7)",
    "np.pad(x, 5, mode='reflect')",
    "np.diag(x[0, 0], -1)",
    "np.diff(x, 2, prepend=x[..., :1])",
    "np.gradient(x, 0.5, 2.0, axis=(0, 2))[1]",
    "np.array([x[0], x[1, ::-1]], like=x)",
    "np.column_stack([x[0, :, 0], x[1]])",
    "x[np.ix_(x[:, 0, 0] > 0, [2, 0])]",
    "np.stack(np.unravel_index(x.argmax(), x.shape))",
    "np.average(x.round(), 1, np.array([1, 2, 5], 'f4'))",
    "np.tril(x, 1)",
    "np.triu(x, -1)",
    "np.meshgrid(x[0, 0], x[0, :, 0], x[:, 0, 0])[0]",
    "np.zeros_like(x, dtype='i2')",
    "np.full_like(x, 2.5, shape=(2, 2))",
]


@pytest.mark.devices("cpu")
@pytest.mark.parametrize("case", VIEWS + COPIES)
def test_a_case_has_numpys_values_and_aliasing(device, case):
    host = values(np.random.default_rng(0), (2, 3, 4), "f4")
    array = mc.asarray(host, device=device)
    ours, expected = (eval(case, {"np": np, "x": x}) for x in (array, host))
    same(ours, expected)
    host[...] = array[...] = 1
    same(ours, expected)


def test_reshape_is_a_view_exactly_when_numpys_is(device):
    rng = np.random.default_rng(1)
    for _ in range(100):
        host = values(rng, random_shape(rng), "f4")
        array = strided(rng, host, device)
        first = int(rng.choice([n for n in range(1, 37) if host.size % n == 0]))
        result = array.reshape(first, 1, -1)
        same(result, host.reshape(first, 1, -1))
        model = np.lib.stride_tricks.as_strided(host, array.shape, array.strides)
        try:
            model.reshape(first, 1, -1, copy=False)
        except ValueError:
            assert not np.may_share_memory(result, array)
        else:
            assert np.may_share_memory(result, array)


@pytest.mark.parametrize("dtype", ["u1", "f4", "c16"])
def test_transposed_copies(device, dtype):
    rng = np.random.default_rng(2)
    for shape, order in [((64, 128), (1, 0)), ((70, 33), (1, 0)), ((17, 2, 65), (2, 1, 0))]:
        host = values(rng, shape, dtype)
        result = mc.asarray(host, device=device).transpose(order).copy()
        mc.eval(result)
        same(result, host.transpose(order))


def test_data_keeps_its_dtype(device):
    for dtype in DTYPES:
        host = values(np.random.default_rng(3), (3, 2), dtype, edges=True)
        same(mc.asarray(host, device=device), host)
        same(mc.asarray(list(host.T), device=device), host.T)
        same(mc.zeros(3, dtype, device=device), np.zeros(3, dtype))
    same(mc.asarray(np.arange(3, dtype=">i4"), device=device), np.arange(3, dtype="i4"))
    for data in [1, 2.5], 1, [True], 1j, []:
        same(mc.array(data, device=device), np.array(data))


@pytest.mark.devices("cpu", "metal")
def test_ranges_and_constants(device):
    for args in [(5,), (2, 11, 3), (5, -4, -2), (3, 3), (2**62, 2**62 + 3)]:
        same(mc.arange(*args, device=device), np.arange(*args))
    for dtype in None, "f4":
        same(mc.arange(0.1, 9, 0.3, dtype, device=device), np.arange(0.1, 9, 0.3, dtype))
    for args in [(0.1, 7, 33), (1, 0, 4, False), (2, 3, 1), (2, 3, 0)]:
        same(mc.linspace(*args, device=device), np.linspace(*args))
    same(mc.eye(3, 5, k=1, device=device), np.eye(3, 5, 1))
    for value, dtype in [(1.5, "f2"), (2 - 1j, "c16"), (-0.0, "f4"), (True, "?")]:
        made = mc.full((2, 3), value, dtype, device=device)
        assert made.tobytes() == np.full((2, 3), value, dtype).tobytes()


@pytest.mark.devices("cpu")
@pytest.mark.parametrize(
    ("error", "case"),
    [
        (ValueError, "x.reshape(5, -1)"),
        (ValueError, "x.reshape(-1, -1)"),
        (ValueError, "x.T.reshape(-1, copy=False)"),
        (ValueError, "x.transpose(0, 0)"),
        (np.exceptions.AxisError, "mc.expand_dims(x, 3)"),
        (ValueError, "x.squeeze(0)"),
        (ValueError, "mc.concat([x, x.T])"),
        (ValueError, "mc.stack([])"),
        (ValueError, "mc.broadcast_to(x, (3, 3))"),
        (ValueError, "x.T.view('u1')"),
        (ValueError, "x.repeat(-1)"),
        (ValueError, "mc.zeros(-1)"),
        (ValueError, "mc.zeros((1,) * 65)"),
        (ValueError, "mc.arange(0, 1, 0)"),
        (ValueError, "mc.asarray(x, 'i4', copy=False)"),
        (TypeError, "mc.zeros(2.5)"),
        (TypeError, "mc.diff(None)"),
        (TypeError, "mc.meshgrid(x, None)"),
        (TypeError, "mc.histogram(None)"),
        (TypeError, "mc.asarray(['a'])"),
        (TypeError, "mc.zeros(1, 'M8[s]')"),
    ],
)
def test_bad_input(device, error, case):
    with pytest.raises(error, match=r"expected|out of bounds"):
        eval(case, {"mc": mc, "x": mc.zeros((2, 3), device=device)})

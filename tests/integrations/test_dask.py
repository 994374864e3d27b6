"""dask.array with metalcore chunks, against the same expression with NumPy's."""

import numpy as np
import pytest

import metalcore as mc

da = pytest.importorskip("dask.array")
import dask  # noqa: E402

import metalcore.integrations.dask  # noqa: E402

pytestmark = pytest.mark.devices("cpu", "cuda")
HOST = np.random.default_rng(0).random((12, 10))
EXPRESSIONS = {
    "elementwise": lambda x: x.T * x.T + 1,
    "sum": lambda x: x.sum(axis=0),
    "max": lambda x: x.max(axis=1),
    "mean": lambda x: x.mean(),
    "slices": lambda x: da.concatenate([x[1:9:2], x[[7, 0, 3]]]).rechunk((3, 10)),
    "overlap": lambda x: x.map_overlap(lambda u: u[::-1], depth=1, boundary="reflect"),
    "cumsum": lambda x: x.cumsum(axis=0),
}
SLOWER = {
    "std": lambda x: x.std(axis=0),
    "argmax": lambda x: x.argmax(axis=0),
    "nanmean": lambda x: da.nanmean(x, axis=1),
    "mask": lambda x: x[x > 0.5],
    "where": lambda x: da.where(x > 0.5, da.sin(x), 0),
    "matmul": lambda x: x @ x.T,
    "tensordot": lambda x: da.tensordot(x, x, axes=(0, 0)),
    "stack": lambda x: da.stack([x, x]).reshape(2, -1).astype(np.float32),
    "constant border": lambda x: x.map_overlap(lambda u: u[::-1], depth=1, boundary=0.5),
    "fft": lambda x: da.fft.fft(x.rechunk((5, -1))),
    "roll": lambda x: da.diff(da.roll(x, 3, axis=0)),
}


@pytest.mark.parametrize(
    "name", [*EXPRESSIONS, *(pytest.param(name, marks=pytest.mark.exhaustive) for name in SLOWER)]
)
def test_an_expression_stays_on_the_device(device, assert_close, name):
    expression = (EXPRESSIONS | SLOWER)[name]
    got = expression(da.from_array(mc.asarray(HOST, device=device), chunks=(5, 4))).compute()
    assert isinstance(got, mc.Array) and got.device is device
    assert_close(got, expression(da.from_array(HOST, chunks=(5, 4))).compute())


def test_the_backend_creates_and_converts(default):
    with dask.config.set({"array.backend": "metalcore"}):
        made = [da.ones(5, chunks=2), da.zeros(5), da.full(5, 7), da.arange(5, chunks=2)]
    expected = [np.ones(5), np.zeros(5), np.full(5, 7), np.arange(5)]
    for lazy, values in zip(made, expected, strict=True):
        assert isinstance(lazy.compute(), mc.Array)
        np.testing.assert_array_equal(lazy.compute().read(), values, strict=True)
    moved = da.from_array(HOST, chunks=6).to_backend("metalcore")
    back = (mc.asarray(HOST) + moved).to_backend("numpy").compute()
    assert type(back) is np.ndarray and (back == 2 * HOST).all()
    assert dask.sizeof.sizeof(moved.compute()) == HOST.nbytes

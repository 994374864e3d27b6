"""metalcore.fft against NumPy's, computed in double precision."""

import ml_dtypes
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import metalcore as mc
from metalcore.array.fft import passes, plans

ONE_AXIS = ["fft", "ifft", "rfft", "irfft", "hfft", "ihfft"]
MANY_AXES = ["fftn", "ifftn", "rfftn", "irfftn", "fft2", "ifft2", "rfft2", "irfft2"]
NORMS = st.sampled_from([None, "backward", "ortho", "forward"])


def noise(shape, dtype):
    rng = np.random.default_rng(0)
    x = rng.standard_normal((*shape, 2), np.finfo(dtype).dtype)
    return x.view(dtype)[..., 0] if np.dtype(dtype).kind == "c" else x[..., 0].copy()


def input_dtype(name, precision):
    real = name.startswith("rfft") or name == "ihfft"
    return precision if real else np.result_type(precision, np.complex64)


def compare(device, name, x, *arguments, view=lambda a: a, **named):
    got = getattr(mc.fft, name)(view(mc.asarray(x, device=device)), *arguments, **named).read()
    wide = view(x.astype(np.result_type(x, np.float64)))
    expected = getattr(np.fft, name)(wide, *arguments, **named)
    info = np.finfo(x.dtype)
    assert got.shape == expected.shape
    assert got.dtype == (
        np.result_type(x, np.complex64) if np.iscomplexobj(expected) else info.dtype
    )
    scale = max(np.linalg.norm(expected), 0.1 * np.abs(expected).size ** 0.5 * (got.size < 9))
    assert np.linalg.norm(got - expected) <= 6 * info.eps * scale


@pytest.fixture(params=[np.float32, np.float64], ids=["single", "double"])
def precision(request):
    return request.param


@pytest.fixture
def engine(monkeypatch):
    """Lets a test say what runs its passes."""
    plans._kept_plan.cache_clear()
    yield lambda choose: monkeypatch.setattr(passes, "engine_for", choose)
    plans._kept_plan.cache_clear()


@pytest.mark.parametrize("name", ONE_AXIS)
def test_every_short_length_matches_numpy(device, precision, name):
    lengths = [2, 9, 14, 67] if "sanitizer" in device.features else [*range(2, 72), 127, 128, 3599]
    for n in lengths:
        compare(device, name, noise((2, n), input_dtype(name, precision)))


@given(data=st.data(), name=st.sampled_from(ONE_AXIS), norm=NORMS)
def test_an_axis_is_cut_padded_and_scaled_as_in_numpy(device, precision, data, name, norm):
    shape = data.draw(st.lists(st.integers(1, 9), min_size=1, max_size=4))
    axis = data.draw(st.integers(-len(shape), len(shape) - 1))
    n = data.draw(st.integers(1, 12) | st.sampled_from([67, 70]))
    compare(device, name, noise(shape, input_dtype(name, precision)), n, axis, norm)


@given(data=st.data(), name=st.sampled_from(MANY_AXES), norm=NORMS)
def test_several_axes_match_numpy(device, precision, data, name, norm):
    shape = data.draw(st.lists(st.integers(2, 8), min_size=2, max_size=4))
    axes = data.draw(st.permutations(range(-len(shape), 0)))[: data.draw(st.integers(1, 3))]
    sizes = st.lists(st.integers(1, 10) | st.just(-1), min_size=len(axes), max_size=len(axes))
    x = noise(shape, input_dtype(name, precision))
    compare(device, name, x, data.draw(st.none() | sizes), axes, norm)
    compare(device, name, x)


VIEWS = {
    "transposed": lambda a: a.T,
    "reversed": lambda a: a[::-1, ::-1, ::-1],
    "sliced": lambda a: a[1:, :, 1::2],
    "offset": lambda a: a[2:],
    "broadcast": lambda a: np.broadcast_to(a[0], (3, *a.shape[1:])),
}


@pytest.mark.parametrize("view", VIEWS)
def test_a_view_is_transformed_by_its_values(device, view):
    for axis in range(3):
        compare(device, "fft", noise((4, 6, 10), np.complex64), axis=axis, view=VIEWS[view])
    compare(device, "rfftn", noise((4, 6, 10), np.complex64), view=lambda a: VIEWS[view](a).imag)


def test_the_input_is_left_as_it_was(device):
    host = noise((6, 200), np.complex64)
    x = mc.asarray(host, device=device)
    for name in "fft", "ifftn", "irfft2":
        getattr(mc.fft, name)(x)
    assert np.array_equal(x.read(), host)


@pytest.mark.parametrize("n", [1000, 4099])
def test_unfriendly_lengths_match_numpy(device, precision, n):
    compare(device, "fft", noise((n,), input_dtype("fft", precision)))
    compare(device, "rfft", noise((n,), precision))


@pytest.mark.devices("cpu", "cuda")
def test_a_long_prime_length_matches_numpy(device):
    compare(device, "fft", noise((131_101,), np.complex128))


@pytest.mark.devices("cpu")
def test_a_length_that_cannot_fit_is_refused_at_once(device):
    x, limit = mc.asarray(noise((4,), np.complex64), device=device), device.memory().limit
    device.set_memory_limit(2**30)
    try:
        with pytest.raises(mc.OutOfMemoryError):
            mc.eval(mc.fft.fft(x, 2**30 - 35))
    finally:
        device.set_memory_limit(limit)


@pytest.mark.not_on("sanitizer")
@pytest.mark.parametrize("n", [2**21, 2**23])
def test_long_transforms_match_numpy(device, n, exhaustive):
    if (
        "gpu" in device.features
        and "float64" not in device.features
        and n > 2**21
        and not exhaustive
    ):
        pytest.skip("slow on a simulated GPU; use --exhaustive")
    compare(device, "fft", noise((n,), np.complex64))


# Between them: one stage and several, odd radices, lines along and across, every feature, and a
# threadgroup that is not full.
THREADGROUP_CASES = [
    ("fft", (3, 1024), np.complex64, {}),
    ("ifft", (360, 5), np.complex64, {"axis": 0}),
    ("rfft", (3, 7, 2), np.float32, {"axis": 1, "n": 13}),
    ("irfft", (3, 19), np.complex64, {"n": 37}),
    ("fft", (2, 48), np.complex128, {}),
]


@pytest.mark.not_on("cpu")
@pytest.mark.parametrize(("name", "shape", "dtype", "named"), THREADGROUP_CASES)
def test_the_kernels_of_large_transforms_on_a_gpu_match_numpy(
    device, engine, name, shape, dtype, named
):
    engine(lambda device, double, *_: passes.Threadgroups(device, double, 8 if double else 32))
    compare(device, name, noise(shape, dtype), **named)


@pytest.mark.exhaustive
@pytest.mark.devices("cpu", "cuda")
@pytest.mark.parametrize("name", ["fft", "irfft", "rfft"])
@pytest.mark.parametrize(
    "n", [2, 8, 31, 32, 96, 243, 1000, 2048, 4099, 8192, 15015, 2**14, 10**6, 2**20 + 7]
)
def test_large_batches_match_numpy(device, precision, name, n):
    x = noise((max(3, 2**17 // n + 1), n), input_dtype(name, precision))
    compare(device, name, x, n)
    compare(device, name, x.T.copy(), n, 0)


def test_small_transforms_share_one_kernel(device):
    compare(device, "fft", noise((8,), np.complex64))
    before = device.counters().pipelines
    for n in 12, 67, 100, 1000:
        compare(device, "ifft", noise((n,), np.complex64))
        compare(device, "rfft", noise((n,), np.float32))
    assert device.counters().pipelines == before


def test_a_plan_made_while_recording_is_not_used_before_it_has_run(device):
    x = mc.asarray(noise((83,), np.complex64), device=device)
    with device.record() as graph:
        recorded = mc.fft.fft(x)
    compare(device, "fft", x.read())
    graph.replay()
    np.testing.assert_allclose(recorded.read(), np.fft.fft(x.read()), atol=1e-4)


@pytest.mark.devices("cpu", "cuda")
@pytest.mark.parametrize(
    ("given_", "result"),
    [(np.int16, np.complex128), (ml_dtypes.bfloat16, np.complex64), (np.float32, np.complex64)],
)
def test_real_input_of_any_dtype_is_promoted(device, given_, result):
    got = np.fft.fft(mc.asarray(np.array([1, 2, 3, 4], given_), device=device))
    assert isinstance(got, mc.Array) and got.dtype == result
    assert got.read().tolist() == [10, -2 + 2j, -2, -2 - 2j]


@pytest.mark.devices("cpu", "cuda")
def test_empty_arrays_have_numpys_shapes(device):
    assert mc.fft.rfft(mc.zeros((0, 8), device=device)).shape == (0, 5)
    assert mc.fft.fft(mc.zeros((2, 0), device=device), n=3).read().tolist() == [[0] * 3] * 2


@pytest.mark.devices("cpu", "cuda")
def test_frequencies_and_shifts_match_numpy(device):
    for n in 1, 8, 9:
        for name in "fftfreq", "rfftfreq":
            got = getattr(mc.fft, name)(n, d=0.1, dtype=mc.float64, device=device)
            assert np.array_equal(got.read(), getattr(np.fft, name)(n, 0.1))
    assert mc.fft.fftfreq(4, dtype="f4", device=device).dtype == mc.float32
    x = noise((3, 4, 5), np.float32)
    for name in "fftshift", "ifftshift":
        for axes in None, -1, (0, 1):
            got = getattr(mc.fft, name)(mc.asarray(x, device=device), axes=axes)
            assert np.array_equal(got.read(), getattr(np.fft, name)(x, axes))


@pytest.mark.devices("cpu")
@pytest.mark.parametrize(
    ("call", "error", "text"),
    [
        (lambda x: mc.fft.fft(x, 0), ValueError, "fft: expected from 1 to 2.30 points"),
        (lambda x: mc.fft.fft(x, 2**40), ValueError, "fft: expected from 1 to 2.30 points"),
        (lambda x: mc.fft.irfft(x[:, :1]), ValueError, "along axis 1, got 0"),
        (lambda x: mc.fft.fft(x, 2.5), TypeError, "expected an integer"),
        (lambda x: mc.fft.fft(x, axis=2), np.exceptions.AxisError, "axis 2"),
        (lambda x: mc.fft.fft2(x[0]), np.exceptions.AxisError, "axis -2"),
        (lambda x: mc.fft.ifft(x, norm="unit"), ValueError, "ifft: expected norm"),
        (lambda x: mc.fft.rfft(x), TypeError, "rfft: expected real numbers, got complex64"),
        (lambda x: mc.fft.fftn(x, (2, 2), (0,)), ValueError, "as many lengths as axes"),
        (lambda x: mc.fft.fftn(x, 4), TypeError, "a sequence of integers"),
        (lambda x: mc.fft.fftfreq(0), ValueError, "a positive integer"),
    ],
)
def test_bad_input_is_refused(device, call, error, text):
    with pytest.raises(error, match=text):
        call(mc.asarray(noise((2, 4), np.complex64), device=device))

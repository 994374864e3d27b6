"""Softmax and the normalisations against PyTorch's in float64."""

import ml_dtypes
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import metalcore as mc
from harness.comparison import assert_within, eps
from harness.devices import posing
from metalcore import nn

torch = pytest.importorskip("torch")
F = torch.nn.functional

# Teams of one lane, several, a SIMD group, several groups, and rows too long for registers.
WIDTHS = [1, 3, 20, 37, 512, 1001, 1200, 33001, 40000, 70000]


@pytest.fixture
def dtypes(device, exhaustive):
    """Each is a compile, so in a quick run a device takes only some."""
    if exhaustive or device.driver == "cuda":
        return [np.float32, np.float16, ml_dtypes.bfloat16]
    if "sanitizer" in device.features:
        return [np.float32]
    return (
        [np.float32, np.float16] if "gpu" in device.features else [np.float32, ml_dtypes.bfloat16]
    )


def noise(shape, dtype=np.float32, seed=0):
    return (np.random.default_rng(seed).standard_normal(shape) * 3 + 1).astype(dtype)


def tensor(x):
    return torch.from_numpy(x.astype(np.float64)) if isinstance(x, np.ndarray) else x


def assert_normalized(got, expected, dtype):
    rtol, atol = 2e-5 if dtype == np.float32 else eps(dtype), 6e-8 * (dtype == np.float16)
    assert_within(got, expected, 1e-6, rtol=rtol, atol=atol, dtype=dtype)


def compare(device, name, x, *arguments, view=lambda a: a):
    got = getattr(nn, name)(view(mc.asarray(x, device=device)), *arguments)
    assert_normalized(got, getattr(F, name)(tensor(view(x)), *map(tensor, arguments)), x.dtype)


def compare_rows(device, dtype, widths):
    for width in widths:
        x = noise((2 if width > 2000 else 7, width), dtype)
        weight, bias = noise((2, width), dtype, seed=1)
        compare(device, "softmax", x, -1)
        compare(device, "log_softmax", x, -1)
        compare(device, "layer_norm", x, (width,), weight, bias)
        compare(device, "rms_norm", x, (width,), weight, 1e-6)


def test_rows_of_every_width_match_pytorch(device, dtypes):
    for dtype in dtypes:
        quick = [1200] if dtype == np.float32 else [37]
        compare_rows(device, dtype, WIDTHS if len(dtypes) == 3 else quick)


@pytest.mark.exhaustive
@given(data=st.data(), shape=st.lists(st.integers(1, 9), min_size=1, max_size=3).map(tuple))
def test_any_axes_of_a_view_match_pytorch(device, data, shape):
    x, view = (
        noise(shape),
        data.draw(st.sampled_from([np.transpose, lambda a: a[..., ::2], lambda a: a])),
    )
    compare(device, "softmax", x, data.draw(st.integers(-len(shape), len(shape) - 1)), view=view)
    last = view(x).shape[data.draw(st.integers(0, len(shape) - 1)) :]
    weight, bias = (data.draw(st.sampled_from([None, noise(last, seed=seed)])) for seed in (1, 2))
    compare(device, "layer_norm", x, last, weight, bias, 1e-3, view=view)
    compare(device, "rms_norm", x, last, weight, 1e-3, view=view)


@pytest.mark.devices("cpu", "cuda")
def test_other_axes_of_a_view_match_pytorch(device):
    x = noise((6, 5, 7))
    compare(device, "softmax", x, 1, view=np.transpose)
    compare(device, "layer_norm", x, (5, 6), noise((5, 6), seed=1), view=np.transpose)


@pytest.mark.devices("cpu")
def test_each_is_one_kernel(device):
    x, w = (mc.asarray(noise(shape, np.float16), device=device) for shape in [(64, 512), 512])
    for call in (
        lambda: nn.softmax(x),
        lambda: nn.log_softmax(x),
        lambda: nn.layer_norm(x, 512, w, w),
        lambda: nn.rms_norm(x, 512, w),
    ):
        assert len(mc.explain(call).kernels) == 1


@pytest.mark.devices("cpu", "cuda")
def test_softmax_of_very_long_rows_that_are_partly_or_wholly_masked(device):
    x = np.random.default_rng(0).normal(0, 30, (3, 70_001)).astype(np.float32)
    x[1, :9000] = x[2] = -np.inf
    compare(device, "softmax", x, -1)


def test_softmax_survives_huge_and_masked_values(device):
    inf = np.inf
    x = np.array(
        [[1e30, -1e30, 1e30], [-inf, 0, 1], [-inf] * 3, [np.nan, 0, 0], [-200, 0, 0]], np.float32
    )
    compare(device, "softmax", x, -1)
    compare(device, "log_softmax", x[1:], -1)
    assert nn.softmax(mc.asarray(np.float32(3), device=device)).read() == 1
    assert nn.softmax(mc.zeros((2, 0), mc.float32, device=device)).shape == (2, 0)


@pytest.mark.devices("cpu", "cuda")
@pytest.mark.parametrize(("offset", "size"), [(0, 9.9e-4), (10_000, 1)])
def test_variance_does_not_cancel(device, offset, size):
    signs = np.array([-1, -1, 1, 1], np.float32)
    x = mc.asarray(offset + signs * np.float32(size), device=device)
    np.testing.assert_allclose(nn.layer_norm(x, 4, eps=1e-12).read(), signs, 1e-5)
    for shape in (2, 1, 32), (64, 1):
        batch = mc.asarray(np.resize(x.read(), shape), device=device)
        got = nn.batch_norm(batch, None, None, training=True, eps=1e-12)
        np.testing.assert_allclose(got.read(), np.resize(signs, shape), 1e-5)


def test_a_constant_row_normalises_to_zero(device):
    x = mc.asarray(np.full((2, 1001), 0.1, np.float32), device=device)
    assert not nn.layer_norm(x, 1001, eps=1e-20).read().any()


@pytest.mark.devices("cpu", "cuda")
def test_long_rows_do_not_drift(device):
    x = np.resize(np.array([0.1, -0.3, 0.2], np.float32), 2**23)
    compare(device, "softmax", x, -1)
    compare(device, "layer_norm", x, x.shape)


@pytest.mark.devices("cpu", "cuda")
def test_rms_norm_has_pytorchs_default_eps_and_takes_float32_weights(device):
    x, weight = (noise((3, 8)) * 1e-3).astype(np.float16), noise(8)
    expected = F.rms_norm(torch.from_numpy(x), (8,)).double() * tensor(weight)
    got = nn.rms_norm(mc.asarray(x, device=device), 8, weight)
    np.testing.assert_allclose(got.read(), expected.numpy(), 2e-3)


def compare_batch_norm(device, x, training, affine=True, view=lambda a: a):
    channels = view(x).shape[1]
    mean, variance, weight, bias = np.abs(noise((4, channels), x.dtype, seed=1))
    rest = (weight, bias) if affine else (None, None)
    ours = [mc.asarray(r, device=device) for r in (mean, variance)]
    theirs = [tensor(r) for r in (mean, variance)]
    got = nn.batch_norm(view(mc.asarray(x, device=device)), *ours, *rest, training, 0.3)
    assert_normalized(
        got, F.batch_norm(tensor(view(x)), *theirs, *map(tensor, rest), training, 0.3), x.dtype
    )
    for statistic, expected in zip(ours, theirs, strict=True):
        assert_normalized(statistic, expected, x.dtype)


@pytest.mark.parametrize("training", [False, True])
def test_batch_norm_matches_pytorch(device, dtypes, training):
    cases = [((3, 5, 7, 3), True), ((2, 2, 160, 160), False), ((35, 2, 16), True)]
    simulated = "gpu" in device.features and len(dtypes) == 2
    for shape, affine in cases[simulated : len(dtypes)]:
        compare_batch_norm(device, noise(shape), training, affine)
    for dtype in dtypes[1:]:
        compare_batch_norm(device, noise((3, 5, 8, 9), dtype), training)


@pytest.mark.devices("cpu", "cuda")
@pytest.mark.parametrize("training", [False, True])
def test_batch_norm_of_features_and_of_channels_last_matches_pytorch(device, training):
    compare_batch_norm(device, noise((9, 5)), training)
    compare_batch_norm(
        device, noise((2, 5, 6, 3)), training, view=lambda a: a.transpose(0, 3, 1, 2)
    )


@pytest.mark.devices("sanitizer")
def test_the_kernels_of_a_gpu_are_clean_under_the_sanitizer(device, exhaustive):
    device = posing(device, ["gpu"])
    compare_rows(device, np.float32, [37, 1001] if exhaustive else [1001])
    compare_batch_norm(device, noise((3, 5, 7, 3)), training=True)


@pytest.mark.devices("cpu")
@pytest.mark.parametrize(
    ("call", "error", "text"),
    [
        (lambda x, c: nn.softmax(x, 3), np.exceptions.AxisError, "axis 3"),
        (lambda x, c: nn.softmax(x.astype(mc.int32)), TypeError, "softmax: .*int32"),
        (lambda x, c: nn.layer_norm(x, 3), ValueError, r"ends in \(3,\), got \(2, 3, 4\)"),
        (lambda x, c: nn.rms_norm(x, 4, c), ValueError, r"weight of shape \(4,\).*got \(3,\)"),
        (lambda x, c: nn.layer_norm(x, 4, eps=-1), ValueError, "eps of zero or more"),
        (lambda x, c: nn.batch_norm(c, c, c), ValueError, r"\[N, C, ...\], got \(3,\)"),
        (lambda x, c: nn.batch_norm(x, c, c[:2]), ValueError, r"running_var of shape \(3,\)"),
        (lambda x, c: nn.batch_norm(x, None, None), ValueError, "expected running_mean"),
        (
            lambda x, c: nn.batch_norm(x, c, np.ones(3), training=True),
            TypeError,
            "training updates",
        ),
        (lambda x, c: nn.batch_norm(x[:1, :, 0], c, c, training=True), ValueError, "more than one"),
    ],
)
def test_bad_input_is_refused(device, call, error, text):
    with pytest.raises(error, match=text):
        call(*(mc.asarray(noise(shape), device=device) for shape in [(2, 3, 4), 3]))

import numpy as np
import pytest
import torch
import torch.nn.functional as F

import metalcore as mc
from harness.comparison import assert_close
from harness.devices import posing
from harness.operands import LAYOUTS, upload
from metalcore import nn
from metalcore.nn.convolution import ALGORITHMS, Convolution, fft
from metalcore.nn.window import sliding

FLOATS = [mc.float32, mc.float16, mc.bfloat16]
TRANSFORMS = {"winograd": 256, "fft": 256}
"""Their errors, in units of float32's eps times the largest result."""


def check(draw, algorithm, dtype, images, filters, layouts=("plain", "plain"), on=None, **how):
    where = {} if on is None else {"on": on}
    x, tx = draw(images, dtype, layouts[0], **where)
    w, tw = draw(filters, dtype, layouts[1], **where)
    b, tb = draw(filters[:1], dtype, **where)
    got = nn.conv2d(x, w, b, algorithm=algorithm, **how)
    slack = TRANSFORMS.get(algorithm, 32) * 2**-23 / mc.finfo(dtype).eps
    assert_close(got, F.conv2d(tx, tw, tb, **how), dtype, slack)
    return got


def random_case(rng, algorithm, widest=9):
    groups = int(rng.choice([1, 1, 2, 3]))
    channels, filters = rng.integers(1, widest, 2).tolist()
    size, stride, dilation = (tuple(rng.integers(1, top, 2).tolist()) for top in (5, 4, 3))
    if algorithm == "winograd":
        size, stride, dilation = (3, 3), 1, 1
    images = int(rng.integers(1, 3)), groups * channels, *rng.integers(7, 14, 2).tolist()
    padding = tuple(rng.integers(0, 4, 2).tolist())
    how = {"stride": stride, "padding": padding, "dilation": dilation, "groups": groups}
    return images, (groups * filters, channels, *size), how


def shared_out(device, exhaustive, cases):
    """In a quick run, the two slow devices take half each."""
    slow = not exhaustive and (device.driver == "metal" or "sanitizer" in device.features)
    return cases[device.driver == "metal" :: 2] if slow else cases


@pytest.mark.parametrize("algorithm", ALGORITHMS)
def test_random_shapes_and_layouts(device, draw, rng, algorithm, exhaustive):
    for layouts in shared_out(device, exhaustive, list(zip(LAYOUTS, LAYOUTS[::-1], strict=True))):
        images, filters, how = random_case(rng, algorithm)
        check(draw, algorithm, mc.float32, images, filters, layouts, **how)


@pytest.mark.parametrize(
    ("algorithm", "dtype"), [("im2col", mc.float16), ("direct", mc.bfloat16)], ids=str
)
def test_channels_last_is_kept(draw, algorithm, dtype):
    layouts = "channels_last", "plain"
    got = check(draw, algorithm, dtype, (2, 16, 9, 7), (24, 8, 2, 3), layouts, padding=1, groups=2)
    assert got.strides[1] == 2


@pytest.mark.devices("cpu", "cuda")
def test_fft_takes_its_filters_in_portions(draw, monkeypatch):
    monkeypatch.setattr(fft, "_PORTION_BYTES", 60_000)
    check(draw, "fft", mc.float16, (2, 6, 20, 17), (22, 3, 9, 7), padding=(2, 0), groups=2)


_DEPTHWISE = [
    (mc.float32, (2, 32, 9, 7), (32, 1, 3, 2), {"stride": (2, 1), "padding": 2}),
    (mc.float16, (2, 12, 9, 19), (12, 1, 3, 2), {"stride": 3, "padding": 2, "dilation": 2}),
    (mc.bfloat16, (1, 16, 14, 21), (16, 1, 7, 7), {"padding": 3}),
    (mc.float32, (2, 3, 11, 19), (6, 1, 3, 3), {"stride": (1, 2), "padding": 1}),
    (mc.float32, (2, 8, 1, 40), (8, 1, 1, 5), {"padding": (0, 2)}),
    (mc.float32, (2, 8, 3, 40), (8, 1, 3, 11), {"padding": (0, 5)}),
    (mc.float32, (3, 4, 3, 3), (4, 1, 3, 3), {}),
]


@pytest.mark.parametrize("layout", ["channels_last", "plain"])
def test_depthwise(device, draw, exhaustive, layout):
    for dtype, images, filters, how in _DEPTHWISE[: None if exhaustive else 1]:
        with device.profile() as profile:
            check(
                draw, "direct", dtype, images, filters, (layout, "plain"), groups=images[1], **how
            )
        assert "conv2d_depthwise" in [record.name for record in profile.records]


@pytest.mark.devices("cpu", "cuda")
def test_filters_with_their_channels_last_are_not_copied(device, draw):
    layouts = "channels_last", "channels_last"
    with device.profile() as profile:
        check(draw, "im2col", mc.float32, (2, 32, 5, 6), (10, 16, 3, 2), layouts, groups=2)
    assert "repack" not in [record.name for record in profile.records]


@pytest.mark.parametrize(
    "layout", ["plain", pytest.param("channels_last", marks=pytest.mark.exhaustive)]
)
def test_filters_of_one_tap_are_a_plain_product(device, draw, exhaustive, layout):
    cases = [(mc.float32, 20, (4, 6)), (mc.float16, 3, (1, 8)), (mc.bfloat16, 24, (8, 1))]
    for dtype, filters, plane in cases[: None if exhaustive else 1]:
        with device.profile() as profile:
            shapes = (2, 16, *plane), (filters, 16, 1, 1)
            check(draw, "im2col", dtype, *shapes, (layout, "plain"))
        assert "matmul" in [record.name for record in profile.records]


@pytest.mark.exhaustive
@pytest.mark.parametrize(("groups", "size"), [(1, 1), (1, 3), (32, 3)])
def test_the_forms_that_are_timed_give_the_same_bits(device, groups, size):
    gpu = device if "gpu" in device.features else mc.device(device, pose="apple")
    x = mc.random.normal(size=(2, 14, 9, 32), dtype=mc.float16, device=gpu).transpose(0, 3, 1, 2)
    w = mc.random.normal(size=(32, 32 // groups, size, size), dtype=mc.float16, device=gpu)
    window = sliding("conv2d", x.shape, w.shape[2:], (1, 1), None, (1, 1))
    want = nn.conv2d(x, w, padding="same", groups=groups).transpose(0, 2, 3, 1)
    for rival in 1, 2, 3:
        op = Convolution(window, groups, True, x.dtype, rival=rival)
        assert mc.Array._node(gpu, op, want.shape, x.dtype, x, w).tobytes() == want.tobytes()


@pytest.mark.devices("sanitizer")
def test_gpu_engine_has_no_races(device, draw):
    on = posing(device, ["gpu", "tensor_cores"])
    check(draw, "im2col", mc.float16, (1, 3, 9, 11), (9, 3, 3, 3), on=on, padding=2, stride=2)


@pytest.mark.devices("cpu", "cuda")
@pytest.mark.filterwarnings("ignore:Using padding='same'")
@pytest.mark.parametrize("algorithm", ["auto", "direct", "im2col", "fft"])
def test_named_padding_and_unusual_batches(draw, algorithm):
    check(draw, algorithm, mc.float32, (3, 8, 9), (5, 3, 2, 4), padding="same", dilation=(3, 1))
    check(draw, algorithm, mc.float32, (0, 3, 8, 9), (5, 3, 3, 3), padding="valid")
    check(draw, algorithm, mc.float32, (2, 3, 2, 2), (5, 3, 2, 2))


@pytest.mark.parametrize("algorithm", ALGORITHMS)
def test_bias_residual_and_activation_are_fused(device, draw, algorithm, exhaustive):
    (x, tx), (w, tw), (b, tb) = draw((2, 6, 7, 5)), draw((10, 3, 3, 3)), draw((10,))
    skipped, tskipped = draw((2, 10, 7, 5))
    want = F.relu6(F.conv2d(tx, tw, tb, padding=1, groups=2) + tskipped)
    how = {"algorithm": algorithm, "activation": nn.relu6, "residual": skipped}
    for last in shared_out(device, exhaustive, [False, True]):
        got = nn.conv2d(x, w, b, padding=1, groups=2, channels_last=last, **how)
        assert_close(got, want, mc.float32, slack=512)


@pytest.mark.devices("cpu")
@pytest.mark.parametrize("channels_last", [False, True])
def test_a_bias_a_residual_and_an_activation_take_no_kernel(draw, channels_last):
    x, w, b, skip = (draw(s)[0] for s in [(2, 4, 6, 6), (8, 4, 1, 1), (8,), (2, 6, 6, 8)])
    skip = skip.transpose(0, 3, 1, 2) if channels_last else skip.reshape(2, 8, 6, 6)
    how = {"residual": skip, "activation": "relu", "channels_last": channels_last}
    assert [kernel.name for kernel in mc.explain(nn.conv2d, x, w, b, **how).kernels] == ["conv2d"]


@pytest.mark.devices("metal", "cuda")
def test_a_split_sum_runs_the_epilogue_once(device, draw):
    (x, tx), (w, tw), (b, tb) = draw((1, 128, 3, 3)), draw((16, 64, 3, 3)), draw((16,))
    with device.profile() as profile:
        got = nn.conv2d(x, w, b, padding=1, groups=2, algorithm="im2col", activation="relu")
    assert profile.records[-1].name == "add_splits"
    assert_close(got, F.relu(F.conv2d(tx, tw, tb, padding=1, groups=2)), mc.float32)


@pytest.mark.devices("cpu")
@pytest.mark.parametrize(
    ("images", "filters", "how", "message"),
    [
        ((1, 3, 8, 8), (4, 2, 3, 3), {}, r"2 channels for weight \(4, 2, 3, 3\).*\(1, 3, 8, 8\)"),
        ((1, 4, 8, 8), (3, 2, 3, 3), {"groups": 2}, r"2 groups.*\(3, 2, 3, 3\).*\(1, 4, 8, 8\)"),
        ((8, 8), (4, 2, 3, 3), {}, r"\(N, C, H, W\).*\(8, 8\)"),
        ((1, 2, 8, 8), (4, 2, 3), {}, r"\(1, 2, 8, 8\), got \(4, 2, 3\)"),
        ((1, 2, 2, 8), (4, 2, 3, 3), {}, r"\(3, 3\).*\(1, 2, 2, 8\)"),
        ((1, 2, 8, 8), (4, 2, 3, 3), {"bias": np.ones(3, "f4")}, r"\(4,\).*\(3,\)"),
        ((1, 2, 8, 8), (4, 2, 3, 3), {"residual": np.ones(3, "f4")}, r"\(1, 4, 6, 6\).*\(3,\)"),
        ((1, 2, 8, 8), (4, 2, 3, 3), {"stride": 0}, "at least 1 for stride"),
        ((1, 2, 8, 8), (4, 2, 3, 3), {"padding": -1}, "at least 0 for padding"),
        ((1, 2, 8, 8), (4, 2, 3, 3), {"padding": 2**31}, "at most"),
        ((1, 2, 8, 8), (4, 2, 3, 3), {"padding": "same", "stride": 2}, "stride 1"),
        ((1, 2, 8, 8), (4, 2, 5, 5), {"algorithm": "winograd"}, r"3 x 3.*\(5, 5\)"),
        ((1, 2, 8, 8), (4, 2, 3, 3), {"algorithm": "best"}, "among auto, direct"),
        ((1, 2, 8, 8), (4, 2, 3, 3), {"activation": abs}, "among relu"),
    ],
)
def test_bad_input_is_named(device, images, filters, how, message):
    with pytest.raises(ValueError, match=f"conv2d: .*{message}"):
        nn.conv2d(
            mc.empty(images, mc.float32, device=device),
            mc.empty(filters, mc.float32, device=device),
            **how,
        )


@pytest.mark.devices("cpu")
def test_dtypes_are_never_converted_silently(device):
    x = mc.empty((1, 1, 3, 3), mc.float32, device=device)
    with pytest.raises(TypeError, match="expected float32 for weight, as for input, got float16"):
        nn.conv2d(x, np.ones((1, 1, 3, 3), np.float16))
    with pytest.raises(TypeError, match="bfloat16 for input, got float64"):
        nn.conv2d(np.ones((1, 1, 3, 3)), x)


@pytest.mark.exhaustive
@pytest.mark.parametrize("dtype", FLOATS, ids=str)
@pytest.mark.parametrize("algorithm", ALGORITHMS)
def test_every_algorithm_and_dtype(device, draw, rng, algorithm, dtype):
    for _ in range(12):
        images, filters, how = random_case(rng, algorithm, 70 if device.driver == "cuda" else 20)
        layouts = rng.choice([*LAYOUTS, "channels_last", "channels_last"], 2)
        check(draw, algorithm, dtype, images, filters, layouts, **how)


@pytest.mark.not_on("sanitizer")
@pytest.mark.parametrize("spoiled", ["images", "filters"])
@pytest.mark.parametrize("algorithm", ["depthwise", *ALGORITHMS])
def test_nan_and_infinity_reach_only_the_sums_that_hold_them(device, rng, algorithm, spoiled):
    groups, layout = (32, "channels_last") if algorithm == "depthwise" else (2, "plain")
    x = rng.standard_normal((2, 32, 9, 10), np.float32)
    w = rng.standard_normal((32, 32 // groups, 3, 3), np.float32)
    if spoiled == "images":
        x[0, 1, 4, 4], x[1, 20, 0, 9], x[1, 3, 8, 2] = np.nan, np.inf, -np.inf
    else:
        w[2, 0, 0, 0], w[17, 0, 2, 1] = np.inf, np.nan
    padded = F.pad(torch.from_numpy(x).double(), (1, 1, 1, 1))
    windows = F.unfold(padded, 3).reshape(2, groups, 1, -1, 90)
    want = (windows * torch.from_numpy(w).reshape(groups, 32 // groups, -1, 1)).sum(3)
    how = {"padding": 1, "groups": groups, "algorithm": algorithm.replace("depthwise", "direct")}
    got = nn.conv2d(upload(x, device, layout), upload(w, device, "plain"), **how)
    np.testing.assert_allclose(got.read(), want.reshape(got.shape), atol=1e-3)

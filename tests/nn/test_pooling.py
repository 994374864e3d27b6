import numpy as np
import pytest
import torch
import torch.nn.functional as F

import metalcore as mc
from harness.comparison import assert_close
from harness.operands import LAYOUTS
from metalcore import nn

CASES = [(mc.float32, LAYOUTS), (mc.float16, ["channels_last"] * 4)]
CASES += [
    pytest.param(dtype, [*LAYOUTS, "channels_last"] * 4, marks=pytest.mark.exhaustive)
    for dtype in (mc.float32, mc.float16, mc.bfloat16)
]
cases = pytest.mark.parametrize(("dtype", "layouts"), CASES, ids=lambda x: getattr(x, "name", ""))


def windows(draw, rng, dtype, layouts):
    for layout in layouts:
        size, stride = (tuple(rng.integers(1, 5, 2).tolist()) for _ in range(2))
        padding = tuple(int(rng.integers(n // 2 + 1)) for n in size)
        shape = (2, 8, *rng.integers(7, 14, 2).tolist())
        yield *draw(shape, dtype, layout), (size, stride, padding), bool(rng.integers(2))


@cases
def test_max(draw, rng, dtype, layouts):
    for x, tx, window, ceil in windows(draw, rng, dtype, layouts):
        how = {"dilation": int(rng.integers(1, 3)), "ceil_mode": ceil}
        assert_close(nn.max_pool2d(x, *window, **how), F.max_pool2d(tx, *window, **how), dtype)


@cases
def test_average(draw, rng, dtype, layouts):
    for x, tx, window, ceil in windows(draw, rng, dtype, layouts):
        for rest in [(ceil, True), (ceil, False), (ceil, True, 3)]:
            assert_close(nn.avg_pool2d(x, *window, *rest), F.avg_pool2d(tx, *window, *rest), dtype)
        for size in [1, (3, 5), (None, 2), 17]:
            assert_close(nn.adaptive_avg_pool2d(x, size), F.adaptive_avg_pool2d(tx, size), dtype)


@pytest.mark.devices("cpu", "cuda")
def test_indices_nan_and_infinity(device):
    host = np.random.default_rng(0).standard_normal((3, 7, 6), np.float32)
    host[0, 2, 2], host[1] = np.nan, -np.inf
    got = nn.max_pool2d(mc.asarray(host, device=device), 3, np.int64(3), 1, return_indices=True)
    want = F.max_pool2d(torch.from_numpy(host), 3, padding=1, return_indices=True)
    for ours, theirs in zip(got, want, strict=True):
        assert_close(ours, theirs)


@pytest.mark.devices("cpu", "cuda")
def test_the_mean_of_a_large_plane_and_an_empty_batch(draw):
    for shape in [(2, 3, 40, 41), (0, 3, 4, 4)]:
        x, tx = draw(shape)
        assert_close(nn.adaptive_avg_pool2d(x, 1), F.adaptive_avg_pool2d(tx, 1), mc.float32)


@pytest.mark.devices("cpu")
def test_bad_input_is_named(device):
    x = mc.empty((1, 2, 4, 4), mc.float32, device=device)
    for call, message in [
        (lambda: nn.max_pool2d(x, 5), r"max_pool2d: .*\(5, 5\).*\(1, 2, 4, 4\)"),
        (lambda: nn.max_pool2d(x, 2, padding=2), "half of kernel_size"),
        (lambda: nn.avg_pool2d(x[0, 0], 2), r"avg_pool2d: .*\(4, 4\)"),
        (lambda: nn.avg_pool2d(x, 2, divisor_override=0), "other than zero"),
        (lambda: nn.adaptive_avg_pool2d(x, (1, 2, 3)), "one or two integers"),
    ]:
        with pytest.raises(ValueError, match=message):
            call()

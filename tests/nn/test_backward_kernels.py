"""The kernels of attention's and convolution's gradients, against PyTorch's in float64."""

import numpy as np
import pytest

import metalcore as mc
from harness.derivatives import torch
from harness.operands import drawn
from metalcore import nn

F = torch.nn.functional
TOLERANCES = {"float32": 2e-5, "float16": 3e-3, "bfloat16": 2e-2}


@pytest.fixture(autouse=True)
def _with_gradients(_no_gradients):
    with torch.enable_grad():
        yield


@pytest.fixture
def gpu(device):
    return device if "gpu" in device.features else mc.device(device, pose="apple")


def compare(kernel, ours, theirs, shapes, dtype, device):
    rng = np.random.default_rng(0)
    arrays = [mc.asarray(drawn(rng, shape), dtype, device=device) for shape in shapes]
    tensors = [torch.tensor(x.read().astype("f8"), requires_grad=True) for x in arrays]
    result, pullback = mc.vjp(ours, *arrays)
    g = mc.asarray(drawn(rng, result.shape), dtype, device=device)
    found = []
    assert kernel in str(mc.explain(lambda: found.extend(pullback(g))))
    expected = torch.autograd.grad(theirs(*tensors), tensors, torch.tensor(g.read().astype("f8")))
    for got, want in zip(found, expected, strict=True):
        scale = TOLERANCES[dtype] * max(want.abs().max().item(), 1)
        np.testing.assert_allclose(got.read().astype("f8"), want.numpy(), 0, scale)


def attention(device, dtype, queries, keys, depth, wide, heads=(2, 2), mask=None, **options):
    """The heads of the query come after its length, as a projection leaves them."""

    def attend(f, q, k, v, mask):
        return f.scaled_dot_product_attention(
            q.swapaxes(1, 2), k, v, mask, enable_gqa=True, **options
        )

    shapes = (2, queries, heads[0], depth), (2, heads[1], keys, depth), (2, heads[1], keys, wide)
    given = (
        None if mask is None else torch.tensor(mask if mask.dtype == bool else mask.astype("f8"))
    )
    ours, theirs = lambda *xs: attend(nn, *xs, mask), lambda *xs: attend(F, *xs, given)
    compare("attention_backward", ours, theirs, shapes, dtype, device)


@pytest.mark.devices("cpu")
def test_attention_has_a_backward_kernel(gpu):
    attention(gpu, "float16", 70, 70, 16, 16, (2, 1), is_causal=True)


@pytest.mark.exhaustive
@pytest.mark.parametrize("causal", [False, True])
@pytest.mark.parametrize(
    ("dtype", "sizes"),
    [
        ("float32", (1, 1, 4, 4)),
        ("float32", (37, 150, 20, 64)),
        ("bfloat16", (200, 131, 64, 64)),
        ("float16", (129, 33, 128, 72)),
    ],
)
def test_attention_of_ragged_sizes(gpu, dtype, sizes, causal):
    attention(gpu, dtype, *sizes, (4, 2), is_causal=causal)


@pytest.mark.exhaustive
@pytest.mark.parametrize("kind", ["boolean", "rising", "infinite"])
def test_attention_with_a_mask(gpu, kind):
    seen = np.random.default_rng(0).random((2, 1, 40, 70)) < 0.5
    seen[..., 3, :], seen[..., 5, :50] = False, False
    masks = {
        "boolean": seen,
        "rising": np.arange(70, dtype="f4") * 3,
        "infinite": np.where(seen, 0.5, -np.inf).astype("f4"),
    }
    attention(gpu, "float32", 40, 70, 8, 8, mask=np.broadcast_to(masks[kind], seen.shape).copy())


@pytest.mark.exhaustive
def test_attention_drops_the_weights_that_its_forward_pass_dropped(gpu):
    def dropping(q, k, v):
        mc.random.seed(0)
        return nn.scaled_dot_product_attention(q, k, v, dropout_p=0.4)

    zeros = mc.zeros((2, 3, 24, 24), mc.float32, device=gpu)
    kept = torch.tensor(dropping(zeros, zeros, zeros + np.eye(24, dtype="f4")).read() != 0)

    def theirs(q, k, v):
        return ((q @ k.mT / 24**0.5).softmax(-1) * kept / 0.6) @ v

    compare("attention_backward", dropping, theirs, [zeros.shape] * 3, "float32", gpu)


@pytest.mark.exhaustive
@pytest.mark.parametrize("posed", [False, True])
@pytest.mark.parametrize(
    ("dtype", "images", "filters", "options"),
    [
        ("float16", (3, 3, 30, 21), (16, 3, 7, 7), {"stride": 2, "padding": 3}),
        ("bfloat16", (2, 24, 9, 14), (72, 24, 3, 3), {"stride": 2, "padding": 1}),
        ("float16", (5, 16, 12, 12), (32, 16, 1, 1), {"stride": 2}),
        ("float32", (2, 5, 17, 11), (3, 5, 2, 3), {"stride": (3, 1), "dilation": (2, 3)}),
        ("float32", (2, 4, 13, 12), (4, 4, 4, 2), {"stride": (2, 4), "padding": 4, "dilation": 2}),
    ],
)
def test_convolution(device, gpu, posed, dtype, images, filters, options):
    ours, theirs = (lambda x, w, f=f: f.conv2d(x, w, **options) for f in (nn, F))
    compare("filter_gradient", ours, theirs, [images, filters], dtype, gpu if posed else device)

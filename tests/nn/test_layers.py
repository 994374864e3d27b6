"""Activations, the linear layer, embedding and dropout."""

from functools import partial

import numpy as np
import pytest
import torch
import torch.nn.functional as F

import metalcore as mc
from harness.comparison import assert_close, assert_within, eps
from harness.devices import posing
from harness.operands import LAYOUTS
from metalcore import nn

ACTIVATIONS = {
    **{
        name: (getattr(nn, name), getattr(F, name))
        for name in ["relu", "relu6", "sigmoid", "tanh", "silu", "gelu"]
    },
    "gelu_tanh": (nn.GELU("tanh"), partial(F.gelu, approximate="tanh")),
    "leaky_relu": (nn.LeakyReLU(0.2), partial(F.leaky_relu, negative_slope=0.2)),
    "elu": (nn.ELU(0.5), partial(F.elu, alpha=0.5)),
}
EXTREMES = [0, 1e-6, -1e-6, 6.5, 20, -20, 50, -50, 100, -100, 1e4, -1e4, np.nan]
FLOATS = [mc.float32, mc.float16, mc.bfloat16]


def sampled(device, exhaustive, name):
    """The CPU tries each activation, and the slower devices share them out."""
    share = {"metal": 0, "cpu": 1}.get(device.driver)
    slow = device.driver == "metal" or "sanitizer" in device.features
    return exhaustive or not slow or list(ACTIVATIONS).index(name) % 4 == share


def line(dtype):
    host = np.r_[EXTREMES, np.linspace(-8, 8, 67)].astype(dtype)
    return host, torch.from_numpy(host.astype(np.float64))


def assert_each_close(got, want, dtype):
    assert_within(got, want, rtol=max(eps(dtype), 1e-6), atol=5e-7, dtype=dtype)


def test_activations(device, exhaustive):
    for turn, (name, (ours, theirs)) in enumerate(ACTIVATIONS.items()):
        for dtype in FLOATS if exhaustive else [FLOATS[turn % 3]] * sampled(device, False, name):
            host, tensor = line(dtype)
            assert_each_close(ours(mc.asarray(host, device=device)), theirs(tensor), dtype)


def test_fused_activations_in_one_pass(device, exhaustive):
    for name, (ours, theirs) in ACTIVATIONS.items():
        for dtype in FLOATS if exhaustive else FLOATS[:1] * sampled(device, False, name):
            host, tensor = line(dtype)
            x, one = (mc.asarray(v, device=device) for v in (host[:, None], np.ones((1, 1), dtype)))
            with device.profile() as profile:
                got = nn.linear(x, one, activation=ours)
            assert len(profile.records) == 1
            assert_each_close(got, theirs(tensor)[:, None], dtype)


@pytest.mark.devices("cpu")
def test_in_place_and_other_names(device):
    x = mc.asarray([-1.0, 2.0], mc.float32, device=device)
    assert nn.relu(x, inplace=True) is x and x.tolist() == [0, 2]
    assert nn.swish is nn.silu
    with pytest.raises(ValueError, match="'none' or 'tanh'"):
        nn.gelu(x, "fast")


def check_linear(draw, dtype, rows, size, features, layouts=("plain", "plain"), **where):
    x, tx = draw((*rows, size), dtype, layouts[0], **where)
    w, tw = draw((features, size), dtype, layouts[1], **where)
    b, tb = draw((features,), dtype, **where)
    assert_close(nn.linear(x, w, b, activation="relu"), F.linear(tx, tw, tb).relu(), dtype)


def test_linear(draw):
    for rows, size, features in [((3, 23), 40, 36), ((70,), 24, 132)]:
        check_linear(draw, mc.bfloat16, rows, size, features)


@pytest.mark.devices("cpu", "cuda")
def test_linear_at_the_edges(draw):
    check_linear(draw, mc.float32, (), 5, 3)
    check_linear(draw, mc.float32, (2, 0), 5, 3)
    check_linear(draw, mc.float32, (2,), 0, 3)
    check_linear(draw, mc.float32, (37,), 19, 21, ("gaps", "transposed"))
    (x, tx), (w, tw) = draw((2, 3)), draw((3,))
    assert_close(nn.linear(x, w), F.linear(tx, tw), mc.float32)
    with pytest.raises(ValueError, match=r"linear: .*got \(2, 3\) and \(3, 2\)"):
        nn.linear(x, x.T)
    with pytest.raises(ValueError, match=r"bias of shape \(2,\) for weight \(2, 3\), got \(3,\)"):
        nn.linear(x, x, w)


@pytest.mark.devices("cuda")
@pytest.mark.parametrize("without", [[], ["vendor_gemm"]], ids=["default", "ours"])
def test_a_large_linear_layer(device, draw, without):
    check_linear(draw, mc.float16, (2048,), 1024, 1028, on=posing(device, remove=without))


@pytest.mark.exhaustive
@pytest.mark.parametrize("dtype", FLOATS, ids=str)
def test_linear_in_random_shapes_and_layouts(draw, rng, dtype):
    for _ in range(10):
        rows, size, features = rng.choice([1, 3, 8, 33, 72, 304], 3).tolist()
        check_linear(draw, dtype, (rows,), size, features, rng.choice(LAYOUTS, 2))


def test_embedding(device, draw, rng):
    table, tensor = draw((11, 5), layout="transposed")
    indices = rng.integers(11, size=(3, 4))
    for given in (indices, mc.asarray(indices, device=device)):
        want = F.embedding(torch.from_numpy(indices), tensor)
        assert_close(nn.embedding(given, table), want, mc.float32)
    for bad in (-1, 11):
        with pytest.raises(IndexError, match=r"from 0 to 10 for weight \(11, 5\)"):
            nn.embedding([0, bad], table)
        with pytest.raises(IndexError, match="out of bounds"):
            nn.embedding(mc.asarray([0, bad], device=device), table).read()


@pytest.mark.devices("cpu")
def test_embedding_with_a_largest_norm(draw):
    table, tensor = draw((6, 5))
    want = F.embedding(torch.tensor([1, 4, 1]), tensor, max_norm=1.5)
    assert_close(nn.embedding([1, 4, 1], table, max_norm=1.5), want, mc.float32)
    assert_close(table, tensor, mc.float32)


def test_dropout(draw):
    x, tensor = draw((100, 100))
    mc.random.seed(0)
    first, second = (nn.dropout(x, 0.3).read() for _ in range(2))
    np.testing.assert_allclose(first, (first != 0) * tensor.numpy() / 0.7, rtol=1e-6)
    assert abs((first == 0).mean() - 0.3) < 0.02
    assert abs(((first == 0) & (second == 0)).mean() - 0.09) < 0.02
    assert nn.dropout(x, 0.3, training=False) is x
    assert not nn.dropout(x, 1).read().any()
    with pytest.raises(ValueError, match="from 0 to 1"):
        nn.dropout(x, -0.1)

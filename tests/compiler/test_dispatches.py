"""What fuses. Each result is checked too."""

import numpy as np
import pytest

import metalcore as mc
from harness.devices import dispatches


def laplacian(xp, x):
    return sum(xp.roll(x, shift, axis) for axis in range(3) for shift in (1, -1)) - 6 * x


def padded_stencil(xp, x):
    p = xp.pad(x, 1)
    return p[2:, 1:-1] + p[:-2, 1:-1] + p[1:-1, 2:] + p[1:-1, :-2] - 4 * x


def softmax(xp, x):
    e = xp.exp(x - x.max(-1, keepdims=True))
    return e / e.sum(-1, keepdims=True)


def layer_norm(xp, x):
    centred = x - x.mean(-1, keepdims=True)
    return centred / xp.sqrt((centred * centred).mean(-1, keepdims=True) + 1e-5)


def logistic(xp, x):
    for _ in range(24):
        x = 2.5 * x * (1 - x)
    return x


def nearest(xp, points, centres):
    return ((points[:, None] - centres[None]) ** 2).sum(2).argmin(1)


def uniform(*shape):
    return np.random.default_rng(len(shape)).random(shape, "f4")


ONE_KERNEL = {
    "Laplacian by roll": (laplacian, uniform(8, 9, 10)),
    "pad, then a stencil": (padded_stencil, uniform(20, 30)),
    "sparse product": (
        lambda xp, vals, x, cols: (vals * x[cols]).sum(1),
        uniform(50, 16),
        uniform(50),
        np.random.default_rng(0).integers(-50, 50, (50, 16)),
    ),
    "softmax": (softmax, uniform(20, 300)),
    "layer norm": (layer_norm, uniform(20, 300)),
    "24 logistic rounds": (logistic, uniform(100)),
    "repeat, reshape and a strided slice": (
        lambda xp, x: xp.concatenate([xp.repeat(x * 2, 2, 1).reshape(10, -1)[:, ::3], x[:10]], 1),
        uniform(20, 30),
    ),
    "nearest centre": (nearest, uniform(200, 8), uniform(40, 8)),
    "small products": (lambda xp, a: a @ a * 0.5, uniform(30, 4, 4)),
}


@pytest.mark.devices("cpu", "metal", "cuda")
@pytest.mark.parametrize("name", ONE_KERNEL)
def test_one_kernel(device, name):
    function, *hosts = ONE_KERNEL[name]
    arrays = [mc.asarray(host, device=device) for host in hosts]
    for called in (function, mc.jit(function), mc.jit(function, pure=True)):
        assert dispatches(device, lambda: called(mc, *arrays)) == 1  # noqa: B023
        ours = called(mc, *arrays).read()
        np.testing.assert_allclose(ours, function(np, *hosts), rtol=1e-5, atol=1e-5)


@pytest.mark.devices("cpu")
def test_a_large_broadcast_is_not_stored_to_be_reduced(device):
    host = uniform(1500, 3)
    points = mc.asarray(host, device=device)
    gaps = points[None] - points[:, None]
    squares = (gaps * gaps).sum(2)
    before = device.memory().active
    far, total = squares.max(1).read(), squares.sum(1).read()
    assert device.memory().active - before < 2**20
    expected = ((host[None] - host[:, None]) ** 2).sum(2)
    np.testing.assert_allclose([far, total], [expected.max(1), expected.sum(1)], rtol=1e-5)


@pytest.mark.devices("cpu", "metal")
def test_a_loop_over_rows_shares_its_plans(device, monkeypatch):
    def sweep(m, read):
        for i in range(1, 40):
            m[i] -= m[i - 1]
            m[i * 7 % 40, 1:] = m[i * 3 % 40, :-1]
            read.append(int(m[i, 2]))

    plans, planned = [], mc.compiler.planned
    monkeypatch.setattr(mc.compiler, "planned", lambda *a: plans.append(0) or planned(*a))
    host, expected, read = np.arange(200).reshape(40, 5), [], []
    array = mc.asarray(host, device=device)
    sweep(host, expected), sweep(array, read)
    assert (array.tolist(), read) == (host.tolist(), expected)
    assert len(plans) < 12


@pytest.mark.devices("cpu")
def test_a_hot_program_is_improved_and_gives_the_same(device):
    def edges(x):
        x[0] = x[1] + 1
        x[-1] = x[-2] - 1
        x[:, 0] += 2

    host = np.zeros((6, 7), "i4")
    array, step = mc.asarray(host, device=device), mc.jit(edges)
    cold = dispatches(device, lambda: step(array))
    for _ in range(60):
        step(array)
    mc.compiler.background.wait()
    assert dispatches(device, lambda: step(array)) == 1 < cold
    for _ in range(62):
        edges(host)
    assert array.tolist() == host.tolist()


@pytest.mark.devices("cpu")
def test_pending_work_is_bounded(device):
    x = mc.zeros(4, "i8", device=device)
    context, most = mc.array.nodes.contexts[device], 0
    for _ in range(10_000):
        x = x + 1
        most = max(most, context.pending_nodes)
    assert x.tolist() == [10_000] * 4
    assert most < 2000


@pytest.mark.devices("cpu")
def test_explain(device):
    x = mc.asarray(uniform(64, 2000), device=device)
    plan = mc.explain(lambda x: softmax(mc, mc.roll(x, 1, 0)).sum(0), x)
    first, second = plan.kernels
    assert first.fused["exp"] == first.fused["roll"] == 1
    assert second.fused["sum"] == 1
    assert first.bytes >= x.nbytes
    assert first.source in str(plan) and first.source not in plan.summary()
    assert "a later kernel reads it" in first.stores[0] and "asked for" in second.stores[0]
    with pytest.raises(TypeError, match="explain: expected a function, got Array"):
        mc.explain(x)

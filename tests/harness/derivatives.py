"""Checks a function's vjp, jvp and vmap against PyTorch's, and its jvp against differences."""

import numpy as np
import pytest

import metalcore as mc
from harness.comparison import assert_within, host
from harness.operands import drawn
from metalcore.transforms.trees import flatten

torch = pytest.importorskip("torch")


def close(got, expected, tolerance, what=""):
    """A derivative may vanish, so the error is relative to at least 1."""
    assert_within(flatten(got)[0], flatten(expected)[0], tolerance, floor=1, context=what)


def check(ours, theirs, inputs, device, modes="vjp jvp differences vmap", tolerance=1e-11):
    """Both functions take arrays like `inputs`, and give an array or a list of them."""
    assert torch.is_grad_enabled()
    rng = np.random.default_rng(0)

    def up(hosts):
        return [mc.asarray(x, device=device) for x in hosts]

    def f(*xs):
        return flatten(ours(*xs))[0]

    def reference(*xs):
        return flatten(theirs(*(x.clone() for x in xs)))[0]

    def pulled(ys, xs, gs, **options):
        pairs = [(y, g) for y, g in zip(ys, gs, strict=True) if y is not None and y.requires_grad]
        if not pairs:
            return [torch.zeros_like(x) for x in xs]
        ys, gs = zip(*pairs, strict=True)
        return torch.autograd.grad(ys, xs, gs, materialize_grads=True, **options)

    tensors = [torch.tensor(x, requires_grad=True) for x in inputs]
    results = reference(*tensors)
    gs = [drawn(rng, y.shape, host(y).dtype) for y in results]
    ts = [drawn(rng, x.shape, x.dtype) for x in inputs]
    seeds = [torch.tensor(g, requires_grad=True) for g in gs]
    cotangents = pulled(results, tensors, seeds, create_graph="jvp" in modes)
    if "vjp" in modes:
        ys, pullback = mc.vjp(f, *up(inputs))
        close([ys, pullback(up(gs))], [results, cotangents], tolerance, "vjp")
    if "jvp" in modes:
        tangents = mc.jvp(f, up(inputs), up(ts))[1]
        close(tangents, pulled(cotangents, seeds, list(map(torch.tensor, ts))), tolerance, "jvp")
    if "differences" in modes:
        ends = []
        for h in (1e-6, -1e-6):
            ys = f(*up(x + h * t for x, t in zip(inputs, ts, strict=True)))
            mc.eval(*ys)
            ends.append([y.read() for y in ys])
        close(tangents, [(a - b) / 2e-6 for a, b in zip(*ends, strict=True)], 1e-6, "differences")
    if "vmap" in modes:
        others = [np.asarray(x * 0.97, x.dtype) for x in inputs]
        for axes in {(0,) * len(inputs), (None,) * (len(inputs) - 1) + (0,)}:
            second = [x if a is None else y for x, y, a in zip(inputs, others, axes, strict=True)]
            batch = [x if x is y else np.stack([x, y]) for x, y in zip(inputs, second, strict=True)]
            pairs = zip(results, reference(*map(torch.tensor, second)), strict=True)
            expected = [torch.stack(pair) for pair in pairs]
            close(mc.vmap(f, axes)(*up(batch)), expected, tolerance, f"vmap {axes}")

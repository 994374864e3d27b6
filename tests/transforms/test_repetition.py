"""What is traced once and repeated by the core, and what a derivative keeps."""

import numpy as np
import pytest

import metalcore as mc
from harness.derivatives import close, torch
from harness.operands import drawn
from metalcore import nn, optim
from metalcore.transforms import stretches

pytestmark = pytest.mark.devices("cpu")
X = np.array([0.5, -1.0, 2.0])


def counted(calls, function):
    return lambda *args: calls.append(1) or function(*args)


def test_the_rules_run_once_for_the_steps_of_a_scan(device, monkeypatch):
    walks = []
    monkeypatch.setattr(stretches.StretchForm, "walk", counted(walks, stretches.StretchForm.walk))
    slope = mc.grad(lambda x: mc.scan(lambda c, _: (c * x, None), x, length=40)[0].sum())
    close(slope(mc.asarray(X, device=device)), 41 * X**40, 1e-14)
    assert len(walks) < 8
    walks.clear()
    close(slope(mc.asarray(-X, device=device)), 41 * X**40, 1e-14)
    assert not walks


@pytest.mark.parametrize("steps", [9, pytest.param(9000, marks=pytest.mark.exhaustive)])
def test_a_pure_function_holds_scans_checkpoints_and_custom_rules(device, steps):
    calls, twice = [], mc.custom_vjp(lambda x: x)
    twice.defvjp(lambda x: (x, None), lambda _, g: (2 * g,))

    def loss(x):
        return mc.scan(mc.checkpoint(lambda c, _: (c + x * x, None)), twice(x), length=steps)[
            0
        ].sum()

    slope, pure = mc.jit(counted(calls, mc.grad(loss)), pure=True), mc.jit(loss, pure=True)
    for x in (X, -X, 2 * X):
        given = mc.asarray(x, device=device)
        expected = 2 + 2 * steps * x
        close([slope(given), pure(given)], [expected, (x + steps * x * x).sum()], 1e-12)
        close(mc.grad(pure)(given), expected, 1e-12)
    assert len(calls) == 1 or steps > 9


def test_a_pure_scan_keeps_few_steps(device):
    u = mc.asarray(np.ones(1 << 16, "f4"), device=device)
    slope = mc.grad(lambda u: mc.scan(lambda c, _: (c * c, None), u, length=100)[0].sum())
    device.synchronize()
    device.trim()
    memory = device.memory()
    device.set_memory_limit(memory.active + 30 * u.nbytes)
    try:
        np.testing.assert_array_equal(mc.jit(slope, pure=True)(u).read(), np.float32(2.0**100))
    finally:
        device.set_memory_limit(memory.limit)


def test_a_pure_step_counts_and_follows_its_schedule(device):
    calls, ours, theirs = [], mc.asarray(X, device=device), torch.tensor(X)
    optimizer, reference = optim.AdamW(ours, lambda n: 0.1 / (n + 1)), torch.optim.AdamW([theirs])
    inner = mc.jit(counted(calls, lambda g: optimizer.step(g * ours)), pure=True)
    twice = mc.jit(lambda g: [inner(g), inner(g)], pure=True)
    for number in range(8):
        optimizer.lr = optimizer.lr if number < 4 else 0.3
        reference.param_groups[0]["lr"] = 0.1 / (number + 1) if number < 4 else 0.3
        theirs.grad = torch.tensor(X * (number // 2 + 1)) * theirs
        reference.step()
        if number % 2 == 0:
            twice(mc.asarray(X * (number // 2 + 1), device=device))
    close(ours, theirs, 1e-14)
    assert optimizer.steps == 8
    assert len(calls) <= 3


def test_a_pure_step_follows_an_option_that_was_zero(device):
    x = mc.asarray(X, device=device)
    optimizer = optim.SGD(x, 0.5)
    step = mc.jit(optimizer.step, pure=True)
    for optimizer.weight_decay in (0, 1):
        step(mc.zeros_like(x))
    close(x, X / 2, 0)


@pytest.mark.parametrize("nested", [False, True])
def test_a_pure_function_follows_the_changes_of_its_modules(device, nested):
    class Scale(nn.Module):
        def forward(self, x):
            calls.append(1)
            return x * self.weight * (1 if self.training else -1)

    calls, x, model = [], mc.asarray(X, device=device), nn.Sequential(Scale())
    model[0].weight = x + 1
    run = mc.jit(model, pure=True)
    run(x)
    run = mc.jit(run, pure=True) if nested else run
    for mode in (True, False) * 3:
        model.train(mode)
        nn.Identity().eval()
        close(run(x), X * (X + 1) * (1 if mode else -1), 0)
    assert len(calls) <= 4
    model[0].weight = x
    close(run(x), -X * X, 0)
    model[0] = nn.Identity()
    close(run(x), X, 0)


def test_sixteen_bit_activations_are_kept_in_sixteen_bits(device):
    x, w = (drawn(np.random.default_rng(n), (128, 128), "f2", -0.3, 0.3) for n in range(2))
    given, found = [mc.asarray(each, device=device) for each in (x, w)], []

    def loss(f, x, w):
        return (f.gelu(x @ w) @ w)[0, 0]

    plan = mc.explain(lambda: found.append(mc.grad(lambda x: loss(nn, x, given[1]))(given[0])))
    assert "float32[128, 128]" not in plan.summary()
    x, w = (torch.tensor(each.astype("f4"), requires_grad=True) for each in (x, w))
    expected = torch.autograd.grad(loss(torch.nn.functional, x, w), x)[0]
    close(found[0], expected.half(), 2e-3)


@pytest.mark.exhaustive
def test_channels_stay_last_through_a_residual_block(device):
    x = drawn(np.random.default_rng(0), (4, 9, 9, 32), "f4") + 100
    g = drawn(np.random.default_rng(1), (4, 32, 9, 9), "f4")

    def block(f, x):
        return f.relu(f.batch_norm(x, None, None, training=True) + (x - 100))

    given = mc.asarray(x, device=device)
    result, pullback = mc.vjp(lambda x: block(nn, x.transpose(0, 3, 1, 2)), given)
    assert result.transpose(0, 2, 3, 1).contiguous
    expected = torch.autograd.functional.vjp(
        lambda x: block(torch.nn.functional, x.permute(0, 3, 1, 2)),
        *(torch.tensor(each.astype("f8")) for each in (x, g)),
    )
    close([result, pullback(g)], [each.float() for each in expected], 1e-5)

"""Random programs with in-place writes, against PyTorch and NumPy's finite differences. They are
piecewise linear, and their values have few bits, so the differences are exact."""

import numpy as np
import pytest

import metalcore as mc
from harness import torch_arrays
from harness.derivatives import close, torch
from harness.programs import Program
from metalcore.transforms import saving, stretches

STEP = 2.0**-32


def check(seed, device, length):
    program, rng = Program(seed, dtypes=("f8",)), np.random.default_rng(seed)
    starts = [x + rng.integers(1, 1 << 20, x.shape) / (1 << 20) for x in program.starts]
    program.hosts = [x.copy() for x in starts]
    statements = program.block(length)

    def run(xp, *arrays):
        variables = [x.copy() for x in arrays]
        for statement in statements:
            statement(xp, variables)
        return [x.astype("f8") for x in variables]

    def slopes(changes):
        moved = run(np, *(x + STEP * t for x, t in zip(starts, changes, strict=True)))
        return [(after - before) / STEP for after, before in zip(moved, results, strict=True)]

    def up(hosts):
        return [mc.asarray(x, device=device) for x in hosts]

    def f(*arrays):
        return run(mc, *arrays)

    def theirs(*tensors):
        return tuple(x.tensor for x in run(torch_arrays, *map(torch_arrays.array, tensors)))

    def by_pytorch(derivative, vectors):
        return derivative(theirs, *(tuple(map(torch.tensor, each)) for each in (starts, vectors)))

    results = run(np, *starts)
    ts, gs = ([rng.integers(-3, 4, x.shape) * 1.0 for x in each] for each in (starts, results))
    pushed = mc.jvp(f, up(starts), up(ts))
    close(pushed, [results, slopes(ts)], 1e-12, f"jvp {seed}")
    close(pushed, by_pytorch(torch.autograd.functional.jvp, ts), 1e-12, f"PyTorch's jvp {seed}")
    expected = np.zeros((3, *starts[0].shape))
    for place in np.ndindex(expected.shape):
        unit = np.zeros_like(expected)
        unit[place] = 1
        expected[place] = sum((g * s).sum() for g, s in zip(gs, slopes(unit), strict=True))
    pullback = mc.vjp(mc.checkpoint(f) if seed % 2 else f, *up(starts))[1]
    pulled = pullback(up(gs))
    close(pulled, list(expected), 1e-12, f"vjp {seed}")
    close(pulled, by_pytorch(torch.autograd.functional.vjp, gs)[1], 1e-12, f"PyTorch's vjp {seed}")
    others = [x[::-1] + 1 for x in starts]
    batch = mc.vmap(f)(*up(map(np.stack, zip(starts, others, strict=True))))
    close(
        batch, list(map(np.stack, zip(results, run(np, *others), strict=True))), 0, f"vmap {seed}"
    )


@pytest.mark.devices("cpu")
def test_a_random_program(device):
    check(1, device, 3)


@pytest.mark.exhaustive
@pytest.mark.parametrize("seed", range(2, 42))
def test_random_programs(device, seed, monkeypatch):
    """Some are walked as large arrays are, some as long loops are, and some are run with no plan."""
    monkeypatch.setattr(mc.compiler.settings, "stepwise", seed % 4 == 0)
    monkeypatch.setattr(saving, "SMALLEST", saving.SMALLEST if seed % 3 else 0)
    monkeypatch.setattr(stretches, "LONGEST", stretches.LONGEST if seed % 5 else 0)
    check(seed, device, 6)

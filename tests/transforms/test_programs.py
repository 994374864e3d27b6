"""Random programs with in-place writes. They are piecewise linear, and their values have few bits,
so NumPy's finite differences are exact."""

import numpy as np
import pytest

import metalcore as mc
from derivative_oracle import close
from random_programs import Program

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

    results = run(np, *starts)
    ts, gs = ([rng.integers(-3, 4, x.shape) * 1.0 for x in each] for each in (starts, results))
    close(mc.jvp(f, up(starts), up(ts)), [results, slopes(ts)], 1e-12, f"jvp {seed}")
    expected = np.zeros((3, *starts[0].shape))
    for place in np.ndindex(expected.shape):
        unit = np.zeros_like(expected)
        unit[place] = 1
        expected[place] = sum((g * s).sum() for g, s in zip(gs, slopes(unit), strict=True))
    pullback = mc.vjp(mc.checkpoint(f) if seed % 2 else f, *up(starts))[1]
    close(pullback(up(gs)), list(expected), 1e-12, f"vjp {seed}")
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
def test_random_programs(device, seed):
    check(seed, device, 6)

import types

import numpy as np
import pytest

import metalcore as mc
from array_oracle import same


def both(device, count):
    hosts = [np.arange(8, dtype="f4") * (n + 1) for n in range(count)]
    return hosts, [mc.asarray(host, device=device) for host in hosts]


def test_a_step_is_replayed_without_its_python(device):
    calls = []

    def step(u, v, c):
        calls.append(type(u))
        u[1:] -= v[:-1]
        return {"next": u - v, "v": v[::2], "c": c}

    jitted = mc.jit(step)
    (a, b), (x, y) = both(device, 2)
    results = []
    for _ in range(6):
        results.append((jitted(x, y, 2), step(a, b, 2)))
        a, b, x, y = b, a, y, x
    assert calls.count(mc.Array) == 2
    for ours, expected in results:
        same(ours["next"], expected["next"])
        same(ours["v"], expected["v"])
        assert ours["c"] == 2


def test_results_are_fed_back_and_closures_are_updated(device):
    (a, state), (x, held) = both(device, 2)

    def step(u, state):
        scratch = np.ones(8, "f4") - u
        scratch[1:] -= u[:-1]
        state -= scratch
        return u - state

    jitted = mc.jit(lambda u: step(u, held))
    for _ in range(5):
        a, x = step(a, state), jitted(x)
    same(x, a)
    same(jitted(held), step(state, state))
    same(held, state)
    fresh = mc.jit(lambda u: step(u, held))
    for _ in range(4):
        same(fresh(held), step(state, state))


@pytest.mark.devices("cpu")
def test_other_shapes_values_and_aliases_are_recorded_again(device):
    def step(u, v, c):
        u[1:] -= v[:-1]
        return u - c

    jitted = mc.jit(step)
    (a, b), (x, y) = both(device, 2)
    for c, size, alias in [(1.0, 8, False), (2.0, 8, False), (2.0, 5, False), (2.0, 8, True)]:
        for _ in range(3):
            expected = step(a[:size], (a if alias else b)[:size], c)
            same(jitted(x[:size], (x if alias else y)[:size], c), expected)
    with pytest.raises(TypeError, match="ndarray"):
        jitted(a, b, 1.0)


@pytest.mark.devices("cpu")
def test_what_cannot_be_replayed_runs_as_usual(device):
    box = types.SimpleNamespace(x=mc.zeros(8, device=device))

    def keeps():
        box.x = box.x - 1

    def reads():
        box.x -= float(box.x[0]) / 2

    def counts():
        box.t += 1
        box.x -= box.t

    def swaps():
        box.y[:] = box.x - 1
        box.x, box.y = box.y, box.x

    box.t, box.y = 0, mc.zeros(8, device=device)
    for function, expected in [(keeps, -4), (reads, -0.25), (counts, -10.25), (swaps, -14.25)]:
        jitted = mc.jit(function)
        with pytest.warns(UserWarning, match=function.__name__):
            for _ in range(4):
                jitted()
        assert box.x.tolist() == [expected] * 8


def test_a_replay_checks_its_indices(device):
    pick = mc.jit(lambda x, places: x[places])
    x = both(device, 1)[1][0]
    for place in (1, 2, 3):
        assert pick(x, mc.asarray([place], device=device)).tolist() == [place]
    with pytest.raises(IndexError):
        pick(x, mc.asarray([8], device=device))


@pytest.mark.devices("cpu", "cuda")
def test_a_replay_draws_new_random_numbers(device):
    def draw():
        return mc.random.uniform(size=4, device=device)

    draws = []
    for function in (draw, mc.jit(draw)):
        mc.random.seed(5)
        draws.append([function().tolist() for _ in range(5)])
    assert draws[0] == draws[1]

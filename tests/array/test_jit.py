import functools
import signal
import types
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import metalcore as mc
from harness.comparison import same
from harness.devices import dispatches
from metalcore.graph.memo import memoized

either = pytest.mark.parametrize("pure", [False, True])


def both(device, count):
    hosts = [np.arange(8, dtype="f4") * (n + 1) for n in range(count)]
    return hosts, [mc.asarray(host, device=device) for host in hosts]


def test_a_pure_step_runs_without_its_python(device):
    calls = []

    def step(u, v, c):
        calls.append(type(u))
        u[1:] -= v[:-1]
        return {"next": u - v, "v": v[::2], "c": c}

    jitted = mc.jit(step, pure=True)
    (a, b), (x, y) = both(device, 2)
    results = []
    for _ in range(6):
        results.append((jitted(x, y, 2), step(a, b, 2)))
        a, b, x, y = b, a, y, x
    assert calls.count(mc.Array) == 1
    for ours, expected in results:
        same(ours["next"], expected["next"])
        same(ours["v"], expected["v"])
        assert ours["c"] == 2


@either
def test_results_are_fed_back_and_closures_are_updated(device, pure):
    (a, state), (x, held) = both(device, 2)

    def step(u, state):
        scratch = np.ones(8, "f4") - u
        scratch[1:] -= u[:-1]
        state -= scratch
        return u - state

    jitted = mc.jit(lambda u: step(u, held), pure=pure)
    for _ in range(5):
        a, x = step(a, state), jitted(x)
    same(x, a)
    same(jitted(held), step(state, state))
    same(held, state)
    fresh = mc.jit(lambda u: step(u, held), pure=pure)
    for _ in range(4):
        same(fresh(held), step(state, state))


@pytest.mark.devices("cpu")
@either
def test_other_shapes_values_and_aliases(device, pure):
    def step(u, v, c):
        u[1:] -= v[:-1]
        return u - c

    jitted = mc.jit(step, pure=pure)
    (a, b), (x, y) = both(device, 2)
    for c, size, alias in [(1.0, 8, False), (2.0, 8, False), (2.0, 5, False), (2.0, 8, True)]:
        for _ in range(3):
            expected = step(a[:size], (a if alias else b)[:size], c)
            same(jitted(x[:size], (x if alias else y)[:size], c), expected)
    np.testing.assert_array_equal(jitted(a.copy(), b, 1.0), step(a, b, 1.0))


@pytest.mark.devices("cpu")
def test_state_on_an_object_is_followed(device):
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
        for _ in range(4):
            jitted()
        assert box.x.tolist() == [expected] * 8


@either
def test_indices_are_checked(device, pure):
    pick = mc.jit(lambda x, places: x[places], pure=pure)
    x = both(device, 1)[1][0]
    for place in (1, 2, 3):
        assert pick(x, mc.asarray([place], device=device)).tolist() == [place]
    with pytest.raises(IndexError):
        pick(x, mc.asarray([8], device=device)).read()


@pytest.mark.devices("cpu", "cuda")
def test_each_call_draws_new_random_numbers(device):
    def draw():
        return mc.random.uniform(size=4, device=device)

    draws = []
    for function in (draw, mc.jit(draw), mc.jit(draw, pure=True)):
        mc.random.seed(5)
        draws.append([function().tolist() for _ in range(5)])
    assert draws[0] == draws[1] == draws[2]


@pytest.mark.devices("cpu")
def test_python_runs_on_every_call(device):
    state, scale = {"x": mc.ones(4, device=device), "calls": 0}, 1

    @mc.jit
    def step(fields):
        fields["x"] = fields["x"] * scale
        fields["calls"] += 1
        return fields

    for scale in (2, 3, 4, 5):  # noqa: B007
        assert step(state) is state
    assert (state["x"].tolist(), state["calls"]) == ([120] * 4, 4)


@pytest.mark.devices("cpu")
def test_an_exception_keeps_what_was_done_before_it(device):
    @mc.jit
    def step(x, fails):
        x += 1
        if fails:
            raise KeyError
        x += 10

    x = mc.zeros(4, device=device)
    for _ in range(3):
        step(x, False)
        with pytest.raises(KeyError):
            step(x, True)
    assert x.tolist() == [36] * 4


@pytest.mark.devices("cpu")
def test_a_function_may_wait_for_other_threads(device):
    with ThreadPoolExecutor(2) as pool:
        step = mc.jit(lambda x: sum(pool.map(lambda n: x * float((x + n).sum()), range(2))))
        for _ in range(4):
            assert step(mc.ones(2, device=device)).tolist() == [6, 6]


@pytest.mark.devices("cpu")
def test_no_temporary_outlives_a_call(device):
    @mc.jit
    def step(x):
        for _ in range(20):
            x = x - x.sum(0)
        return x

    x = mc.asarray(np.zeros((200, 1000), "f4"), device=device)
    device.synchronize()
    before = device.memory().active
    for _ in range(4):
        x = step(x)
    device.synchronize()
    assert device.memory().active <= before


@pytest.mark.devices("cpu")
def test_a_pure_function_that_needs_values_is_called(device):
    step = mc.jit(lambda x: x * 2 if x.sum() > 0 else x - 1, pure=True)
    for value, expected in [(1, 2), (-1, -2), (3, 6)]:
        assert step(mc.full(2, value, device=device)).tolist() == [expected] * 2


@pytest.mark.devices("cpu")
def test_a_call_queues_its_work(device):
    x = both(device, 1)[1][0]
    step = mc.jit(lambda x: (x + 1, x * 2))
    before = device.counters().commands
    results = step(x)
    assert device.counters().commands == before + 1
    assert dispatches(device, lambda: results) == 0
    with pytest.raises(TypeError, match="jit: expected a function, got int"):
        mc.jit(3)


@pytest.mark.devices("cpu")
@pytest.mark.timeout(method="thread")
def test_an_interrupt_leaves_values_that_eager_order_gives(device):
    def steps(x, y, kept):
        for _ in range(3):
            kept.append(x + y)
            x[1:] = kept[-1][:-1]
            y[::2] += x.max()

    start = np.arange(8, dtype="i4")
    a, b, states = start.copy(), start.copy(), []
    for _ in range(3):
        states.append((a.tolist(), b.tolist()))
        a[1:] = (a + b)[:-1]
        states.append((a.tolist(), b.tolist()))
        b[::2] += a.max()
    states.append((a.tolist(), b.tolist()))
    sums = [np.add(*state).tolist() for state in states[::2]]

    previous = signal.signal(signal.SIGALRM, signal.default_int_handler)
    try:
        for delay in [0, *np.random.default_rng(0).uniform(1e-6, 2e-4, 300)]:
            x, y, kept = mc.asarray(start, device=device), mc.asarray(start, device=device), []
            try:
                signal.setitimer(signal.ITIMER_REAL, delay)
                mc.jit(steps)(x, y, kept)
                signal.setitimer(signal.ITIMER_REAL, 0)
            except KeyboardInterrupt:
                pass
            assert (x.tolist(), y.tolist()) in states
            assert [each.tolist() for each in kept] == sums[: len(kept)]
    finally:
        signal.signal(signal.SIGALRM, previous)


@pytest.mark.devices("cpu")
def test_a_scalar_counts_by_its_value_as_a_bound_or_a_key(device):
    (a,), (x,) = both(device, 1)
    lookup = mc.jit(lambda table: table[1], pure=True)
    for n, bound in enumerate(mc.asarray(np.arange(4), device=device)):
        same(x[bound:], a[n:])
        same(x[None, :bound], a[None, :n])
        x[bound:], a[n:] = n, n
        same(x, a)
        same(lookup({1: x, bound: x[::-1]}), a[::-1] if n == 1 else a)


@pytest.mark.devices("cpu")
def test_one_trace_of_an_elementwise_function_serves_every_shape(device):
    calls = []

    @functools.partial(memoized, elementwise=True)
    def add_twice(target, x):
        calls.append(x.shape)
        target += 2 * x

    host = np.arange(36.0).reshape(6, 6)
    x = mc.asarray(host, device=device)
    for n in range(1, 6):
        add_twice(x[1 : n + 1, n::-1], x[0, : n + 1])
        host[1 : n + 1, n::-1] += 2 * host[0, : n + 1]
    assert len(calls) == 1
    with pytest.raises(ValueError, match="broadcast"):
        add_twice(x[0], x)
    with pytest.raises(ValueError, match="read-only"):
        add_twice(mc.broadcast_to(x[0], (2, 6)), x[0])
    assert x.tolist() == host.tolist()

"""Deferred results are those of eager order, and come from few kernels."""

import gc
import operator
import threading

import numpy as np
import pytest

import metalcore as mc
from harness.comparison import same
from harness.devices import dispatches
from harness.operands import values


def pair(device, shape=(6, 7), seed=0):
    host = values(np.random.default_rng(seed), shape, "f4")
    return host, mc.asarray(host, device=device)


def random_view(rng, x, shape):
    """A function that takes a view of this shape from an array like `x`, or `None`."""
    flip = bool(rng.integers(2))
    sizes = x.shape[::-1] if flip else x.shape
    if len(sizes) != len(shape) or any(n < m for n, m in zip(sizes, shape, strict=True)):
        return None
    starts = [int(rng.integers(n - m + 1)) for n, m in zip(sizes, shape, strict=True)]
    key = tuple(slice(start, start + m) for start, m in zip(starts, shape, strict=True))
    step = int(rng.choice([1, 1, -1]))
    return lambda array: (array.T if flip else array)[key][::step]


def run_program(device, seed, steps, operations):
    """Runs random statements on NumPy's arrays and on ours, and compares every live variable."""
    rng = np.random.default_rng(seed)
    variables = [list(pair(device, (5, 5), seed + n)) for n in range(3)]
    lent = []

    def pick(shape):
        while True:
            host, array = variables[rng.integers(len(variables))]
            if view := random_view(rng, host, shape):
                return view(host), view(array)

    for _ in range(steps):
        shape = (int(rng.integers(4, 6)), 5) if rng.random() < 0.7 else (2, 3)
        (a, x), (b, y) = pick(shape), pick(shape)
        name, choice = rng.choice(operations), rng.integers(10)
        plain, in_place = getattr(operator, name), getattr(operator, f"i{name}")
        if choice < 3:
            variables.append([np.ascontiguousarray(plain(a, b)), plain(x, y)])
        elif choice == 3:
            variables.append([a, x] if rng.random() < 0.5 else [a.copy(), x.copy()])
        elif choice == 4:
            in_place(a, b), in_place(x, y)
        elif choice == 5:
            a[...], x[...] = b.copy(), y
        elif choice == 6:
            variables.append([np.ascontiguousarray(plain(a, b)), plain(x, y)])
            a[...], x[...] = variables[-1]
        elif choice == 7:
            host, array = variables[-1]
            in_place(host, 0.5), in_place(array, 0.5)
        elif choice == 8 and "unified_memory" in device.features and rng.random() < 0.5:
            lent[:] = [(a, x.numpy())] if rng.random() < 0.6 else []
        elif choice == 9:
            same(x.max(0), a.max(0), context=seed)
        for host, view in lent:
            host[0, 1] = view[0, 1] = rng.integers(9)
        if len(variables) > 7:
            host, array = variables.pop(rng.integers(3, len(variables)))
            same(array, host, context=seed)
    for host, array in variables:
        same(array, host, context=seed)


@pytest.mark.parametrize("seed", range(2))
def test_a_random_program(device, seed):
    run_program(device, 3 * len(device.features) + seed, 40, ["sub"])


@pytest.mark.exhaustive
@pytest.mark.filterwarnings("ignore::RuntimeWarning")
@pytest.mark.parametrize("seed", range(100, 130))
def test_many_random_programs(device, seed):
    run_program(device, seed, 50, ["sub", "mul"])


def test_a_stencil_update_is_one_kernel_for_any_size_and_value(device):
    def update(u, v, c):
        u[1:-1, 1:] += c * (v[2:, 1:] - v[:-2, :-1])

    compiled = None
    for size, c in [(9, 0.5), (31, 0.1), (600, 3.0)]:
        (a, x), (b, y) = pair(device, (7, size)), pair(device, (7, size), 1)
        update(a, b, c)
        assert dispatches(device, lambda: update(x, y, c)) == 1  # noqa: B023
        same(x, a)
        compiled = compiled or device.counters().pipelines
    assert device.counters().pipelines == compiled


@pytest.mark.devices("metal", "cuda")
def test_large_stores_that_share_inputs_share_a_kernel(device):
    def curl(u, v, w, a, b):
        u[:, 1:] -= 0.5 * (a[:, 1:] - b[:, :-1])
        v[1:] -= 0.5 * (b[1:] - a[:-1])
        w[..., :-1] = a[..., 1:] - b[..., :-1]

    hosts, arrays = zip(*(pair(device, (20, 21, 70), seed) for seed in range(5)), strict=True)
    assert dispatches(device, lambda: curl(*arrays)) == 1
    curl(*hosts)
    saxpy = device.builtin("probe/memory.metal", "saxpy")
    jitted = mc.jit(curl)
    for step in (curl, jitted, jitted, jitted):
        for function, (u, v, w, a, b) in [(curl, hosts), (step, arrays)]:
            function(u, v, w, a, b)
            function(a, b, w, u, v)
            u[0, 0, 0] = b.max()
            function(u, v, w, a, b)
            a[[0]] = w[[1]]
    curl(*hosts), curl(*arrays)
    saxpy(arrays[0], arrays[3], 1.0, grid=hosts[0].size)
    hosts[3][...] += hosts[0]
    for host, array in zip(hosts, arrays, strict=True):
        same(array, host)


@pytest.mark.devices("metal", "cuda")
def test_updates_of_the_size_that_is_bundled(device):
    hosts, arrays = zip(*(pair(device, (150, 130, 120), seed) for seed in range(4)), strict=True)
    for fields in (hosts, arrays):
        for u, v, a, b in (fields, fields[::-1], fields):
            u[:, 1:] -= 0.5 * (a[:, 1:] - b[:, :-1])
            v[1:] -= 0.5 * (b[1:] - a[:-1])
        fields[2][0, 0] += fields[0][1, 1]
    for host, array in zip(hosts, arrays, strict=True):
        same(array, host)


def test_overlapping_updates(device):
    x = mc.asarray(np.arange(6, dtype="f4"), device=device)
    x[1:] += x[:-1]
    assert x.tolist() == [0, 1, 3, 5, 7, 9]
    host, array = pair(device, (40, 40))
    for y in (host, array):
        y += y.T
        y[::-1] = y
        y += y[3]
    same(array, host)


def test_a_deferred_result_does_not_see_a_later_write(device):
    scale = device.builtin("probe/memory.metal", "saxpy")
    with device.record() as graph:
        recorded = mc.zeros(4, device=device)
        recorded[:] = 9
    writes = [
        lambda x: x.fill(0),
        lambda x: x.__setitem__([0, 1], 0),
        lambda x: scale(x, x, 2.0, grid=4),
        lambda x: x.view("u1").fill(0),
    ]
    if "unified_memory" in device.features:
        writes += [lambda x: x.numpy().fill(0), lambda x: np.from_dlpack(x).fill(0)]
    for write in writes:
        x = mc.asarray([1.0, 2, 3, 4], mc.float32, device=device)
        y = x + 1
        write(x)
        assert y.tolist() == [2, 3, 4, 5]
    recorded[:] = 1
    y = recorded + 1
    graph.replay()
    assert (y.tolist(), recorded.tolist()) == ([2] * 4, [9] * 4)


@pytest.mark.not_on("cuda")
def test_an_earlier_numpy_view_stays_in_step(device):
    x = mc.zeros(1000, device=device)
    view = x.numpy()[::2]
    y = x + 1
    view[:] = 5
    x += 1
    assert (y.read() == 1).all() and (view == 6).all()
    del view, y
    assert dispatches(device, lambda: (x + 1) + 1) == 1


@pytest.mark.devices("cpu")
def test_a_value_that_reads_its_target(device):
    host, x = pair(device)

    def assigned():
        x[...] = x * x

    def added(x=x):
        x += x * x

    assert dispatches(device, assigned) == 1
    assert dispatches(device, added) <= 2
    host = host * host
    host += host * host
    kept = x * x
    x += kept
    same(kept, host * host)
    moved = x * x
    x[...] = moved
    x.fill(0)
    same(moved, (host + host * host) ** 2)


@pytest.mark.devices("cpu", "metal")
def test_expressions_too_large_for_one_kernel(device):
    hosts, arrays = zip(*(pair(device, seed=seed) for seed in range(52)), strict=True)
    same(sum(arrays[1:], arrays[0]), sum(hosts[1:], hosts[0]))
    a, x = hosts[0], arrays[0]
    for _ in range(40):
        a, x = a + a, x + x
    same(x, a)


@pytest.mark.devices("cpu")
def test_a_repeated_stencil_does_not_grow(device):
    a, x = pair(device, (300,))
    before = device.counters().pipelines
    for _ in range(100):
        a, x = a[1:] - a[:-1], x[1:] - x[:-1]
    same(x, a)
    assert device.counters().pipelines - before <= 2


@pytest.mark.devices("cpu")
def test_results_that_are_never_used_let_go_of_their_inputs(device):
    gc.collect()
    device.synchronize()
    before, most, kept = device.memory().active, 0, []
    for _ in range(100):
        kept.append(mc.empty(2**23, device=device)[:4] + 1)
        most = max(most, device.memory().active - before)
    assert most < 2**25 * 30


@pytest.mark.devices("cpu")
def test_a_result_that_cannot_fit_fails_only_its_own_readers(device):
    x = mc.asarray(np.zeros(2**22), device=device)
    huge, small = x[:, None] - x, x[:2] + 1
    device.synchronize()
    with pytest.raises(mc.OutOfMemoryError):
        mc.eval(huge)
    x.fill(1)
    assert (float(x[0]), small.tolist(), huge[5, :2].copy().tolist()) == (1, [1, 1], [0, 0])
    device.synchronize()


def test_threads_share_an_array(device):
    total = mc.zeros(8, device=device)

    def work():
        for _ in range(200):
            operator.iadd(total, 1)

    threads = [threading.Thread(target=work) for _ in range(4)]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    assert total.tolist() == [800] * 8


@pytest.mark.devices("cpu")
def test_bad_operands_change_nothing(device):
    host, x = pair(device)
    counts = mc.zeros(3, "i4", device=device)
    elsewhere = mc.zeros(7, device=mc.device("cpu", sanitize=True))
    for error, text, work in [
        (ValueError, r"add.*\(6, 7\) and \(6,\)", lambda: x + x[:, 0]),
        (ValueError, "add in place", lambda: operator.iadd(x[0], x)),
        (TypeError, "add in place", lambda: operator.iadd(counts, 0.5)),
        (TypeError, "bitwise_and", lambda: x & x),
        (TypeError, "str", lambda: x + "1"),
        (ValueError, "one device", lambda: x + elsewhere),
        (ValueError, "one device", lambda: x.__setitem__(0, elsewhere)),
        (ValueError, "ambiguous", lambda: bool(x)),
        (MemoryError, "buffer", lambda: mc.empty(2**50, device=device)),
    ]:
        with pytest.raises(error, match=text):
            work()
    same(x, host)

import numpy as np
import pytest

import metalcore as mc
from harness.comparison import same
from harness.operands import random_shape, strided, values


def random_key(rng, shape, advanced):
    key, axis, length = [], 0, int(rng.integers(4))
    while axis < len(shape) and rng.random() < 0.9:
        n, choice = shape[axis], rng.integers(9 if advanced else 5)
        if choice == 0:
            key.append(None)
            continue
        if choice == 1:
            key.append(int(rng.integers(-n, n)))
        elif choice == 2 and not any(item is ... for item in key) and axis == len(shape) - 1:
            key.append(...)
            continue
        elif choice < 5:
            ends = [None if rng.random() < 0.4 else int(rng.integers(-n - 1, n + 2)) for _ in "ab"]
            key.append(slice(*ends, int(rng.choice([1, 1, 2, -1, -2]))))
        elif choice < 8:
            key.append(rng.integers(-n, n, [(length,), (2, 1), ()][choice - 5]))
        else:
            key.append(rng.random(shape[axis : axis + rng.integers(3)]) < 0.6)
            axis += key[-1].ndim - 1
        axis += 1
    return tuple(key)


@pytest.mark.parametrize("kind", ["basic", "host arrays", "device arrays"])
def test_reads_and_writes_through_random_keys(device, kind, exhaustive):
    rng = np.random.default_rng(0)
    for _ in range((15 if kind == "device arrays" else 50) * (3 if exhaustive else 1)):
        host = values(rng, random_shape(rng), "f4")
        array, key = strided(rng, host, device), random_key(rng, host.shape, kind != "basic")
        ours = list(key)
        arrays = [n for n, item in enumerate(key) if isinstance(item, np.ndarray)]
        if kind == "device arrays" and arrays:
            ours[arrays[0]] = mc.asarray(key[arrays[0]], device=device)
        try:
            expected = host[key]
        except IndexError:
            with pytest.raises(IndexError):
                array[tuple(ours)]
            continue
        same(array[tuple(ours)], expected, context=key)
        new = values(rng, expected.shape[rng.integers(2) :], "f4")
        host[key] = new
        array[tuple(ours)] = mc.asarray(new, device=device)
        same(array, host, context=key)


@pytest.mark.parametrize("dtype", ["u1", "c16"])
def test_the_last_write_to_a_repeated_place_stays(device, dtype):
    rng = np.random.default_rng(1)
    places, new = rng.integers(-7, 7, 500), values(rng, 500, dtype)
    host = np.zeros(7, dtype)
    host[places] = new
    for key in (places, mc.asarray(places, device=device)):
        array = mc.zeros(7, dtype, device=device)
        array[key] = new
        same(array[key], host[places])


def test_an_index_out_of_range_raises_and_writes_nothing(device):
    array = mc.zeros((3, 4), device=device)
    on_device = [mc.asarray(places, device=device) for places in ([0, 3], [-4, 1], [2**62, 0])]
    for key in [3, -4, (0, 4), [0, 3], np.array([-(2**63)]), (0, 0, 0), (..., ...), *on_device]:
        with pytest.raises(IndexError):
            array[key].read()
        with pytest.raises(IndexError):
            array[key] = 1
            array.read()
    assert not array.read().any()


def test_an_index_on_the_device_is_checked_with_no_wait(device):
    x, places = mc.asarray([1.0, 2, 3], device=device), mc.asarray([0, 3], device=device)
    device.synchronize()
    total, other = x[places].sum(), x + 1
    mc.eval(total)
    assert other.tolist() == [2, 3, 4]
    for _ in range(2):
        with pytest.raises(IndexError, match="index 3 is out of bounds for axis 0 with size 3"):
            float(total * 2)


def test_a_replay_checks_its_indices(device):
    x, places = mc.asarray([1.0, 2, 3], device=device), mc.asarray([0, 1], device=device)
    with device.record() as graph:
        picked = x[places]
    for last, fails in [(2, False), (3, True), (-3, False)]:
        places[1] = last
        graph.replay()
        if fails:
            with pytest.raises(IndexError):
                picked.read()
        else:
            assert picked.tolist() == [1, [1, 2, 3][last]]


@pytest.mark.devices("cpu")
def test_a_scatter_needs_memory_for_its_indices_alone(device):
    x, places = mc.zeros(2**26, "u1", device=device), mc.asarray([5, 0, 5], device=device)
    device.synchronize()
    device.trim()
    before = device.memory().active
    x[places] = mc.asarray([1, 2, 3], "u1", device=device)
    assert x[:7].tolist() == [2, 0, 0, 0, 0, 3, 0]
    assert device.memory().active + device.memory().cached - before < 2**23


@pytest.mark.devices("cpu")
def test_bad_keys_and_values(device):
    array = mc.zeros((3, 4), device=device)
    for key in [1.0, "a", [0.5], np.ones(4, bool), ([0, 1], [0, 1, 2]), array, 10**30]:
        with pytest.raises(IndexError):
            array[key]
    with pytest.raises(TypeError):
        array[1.0:]
    with pytest.raises(ValueError, match="step"):
        array[::0]
    for key in (0, [0, 1]):
        with pytest.raises(ValueError, match="broadcasts"):
            array[key] = np.ones(3)
    for key in (..., [0, 1]):
        with pytest.raises(ValueError, match="read-only view"):
            mc.broadcast_to(array[0], (2, 4))[key] = 1
    with pytest.raises(TypeError, match="NoneType"):
        array[0] = None


def test_masks(device):
    host = values(np.random.default_rng(2), (5, 6), "f4")
    array = mc.asarray(host, device=device)
    same(array[array > 0], host[host > 0])
    for x in (host, array):
        x[x > 0] = 7
        x[x < 0] *= 2
    same(array, host)


@pytest.mark.devices("cpu")
def test_one_element_is_a_value(device):
    x = mc.asarray([1.0, 2, 3], device=device)
    x[0], x[2] = x[2], x[0]
    first, view = x[0], x[0, ...]
    x[0] += 10
    assert (x.tolist(), float(first), float(view)) == ([13, 2, 1], 3, 13)


@pytest.mark.devices("cpu")
def test_gathers_and_scatters_that_solvers_use(device):
    host = values(np.random.default_rng(3), (4, 5, 6), "f4")
    array, box = mc.asarray(host, device=device), np.ix_([0, 2], [1], [5, 0, 3])
    order = host.argsort(1)
    same(mc.take_along_axis(array, order, axis=1), np.take_along_axis(host, order, 1))
    same(array.take([3, -1], axis=2), host.take([3, -1], axis=2))
    for x in (host, array):
        x[box] += 2.0
        x[[0, 1]] = x[1::-1]
        x.T.flat[::7] = 0
    same(array, host)


@pytest.mark.devices("cpu")
def test_a_mask_is_counted_once_until_it_changes(device):
    host = np.arange(24.0).reshape(2, 4, 3)[::-1]
    x = mc.asarray(host[::-1], device=device)[::-1]
    for xp, a in (np, host), (mc, x):
        mask = xp.asarray([False, True], device=a.device)
        with device.profile() as profile:
            a[mask] = a[mask] * 2 + a[mask]
        mask[0] = True
        a[mask] += 1
        np.asarray(mask)[1] = False
        a[mask] = a[1]
    assert [record.name for record in profile.records].count("count_true") == 1
    np.testing.assert_array_equal(x.read(), host)

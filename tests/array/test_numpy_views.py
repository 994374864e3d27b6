"""Work on an array while NumPy views a part of it."""

import numpy as np
import pytest

import metalcore as mc

pytestmark = pytest.mark.devices("cpu")
PARTS = [np.s_[0], np.s_[100], np.s_[:, 7], np.s_[3:9:2, ::-5], np.s_[:]]


def pair(device):
    host = np.random.default_rng(0).integers(9, size=(200, 200)).astype("f4")
    return host, mc.asarray(host, device=device)


def relax(u):
    u[1:-1] = (u[2:] + u[:-2] + 2 * u[1:-1]) / 4


def test_only_a_write_to_the_viewed_bytes_runs_at_once(device):
    host, u = pair(device)
    first = u[0].numpy()
    relax(u)
    assert u._cell.pending
    middle = u[100].numpy()
    with device.profile() as profile:
        relax(u)
        assert not u._cell.pending
    relax(host), relax(host)
    assert (first == host[0]).all() and (middle == host[100]).all()
    assert len(profile.records) <= 2


def test_a_gradient_sees_what_the_host_wrote(device):
    _, u = pair(device)
    row, doubled = u[0].numpy(), u * 2
    before = row.copy()

    def loss(x):
        row[:] = 3
        return (x * u[0]).sum() + (x * doubled[0]).sum()

    assert (mc.grad(loss)(mc.ones(200, mc.float32, device=device)).read() == 3 + 2 * before).all()


def follow_numpy(device, seed, steps):
    rng = np.random.default_rng(seed)
    host, u = pair(device)
    views, held = [], []
    for step in range(steps):
        action, part = rng.integers(9), PARTS[rng.integers(len(PARTS) - seed % 2)]
        if action == 0:
            views.append((host[part], u[part].numpy()))
        elif action in (1, 2) and views:
            for view in views[rng.integers(len(views))]:
                view[...] = step
        elif action == 3:
            held.append((host[part].copy(), u[part].copy()))
        elif action == 4:
            held.append((host + 1, u + 1))
        elif action == 5:
            host[120:] += host[:80]
            u[120:] += u[:80]
        elif action == 6:
            host[part] += 1
            u[part] += 1
        elif action == 7 and views:
            views.pop(0)
        elif held:
            expected, got = held.pop()
            np.testing.assert_array_equal(got.read(), expected)
        assert all(np.array_equal(*both) for both in views)
    if seed % 3:
        np.testing.assert_array_equal(u.read(), host)
    del u
    for _, view in views:
        view[...] = -1
    for expected, got in held:
        np.testing.assert_array_equal(got.read(), expected)


def test_both_sides_see_each_others_writes(device):
    host, u = pair(device)
    row = u[0].numpy()
    old, first = u + 1, u[0, 0]
    u[120:] += u[:80]
    row[:] = 5
    new = u + 1
    row[:] = 6
    del row
    assert first == host[0, 0] and (old.read() == host + 1).all()
    host[120:] += host[:80]
    host[0] = 5
    assert (new.read() == host + 1).all() and (u[0].read() == 6).all()


@pytest.mark.exhaustive
@pytest.mark.parametrize("seed", range(12))
def test_random_programs_with_views_follow_numpy(device, seed):
    follow_numpy(device, seed, 60)

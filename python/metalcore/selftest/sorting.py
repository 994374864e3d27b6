"""Scans, sorts and searches."""

import numpy as np

import metalcore as mc

_VALUES = np.random.default_rng(0).integers(-1000, 1000, 6000).astype(np.float32)


def check_scan(device: mc.Device) -> None:
    x = mc.asarray(_VALUES, device=device)
    np.testing.assert_array_equal(mc.cumsum(x).read(), _VALUES.cumsum())
    got = mc.cumsum(x.reshape(-1, 3), axis=0)
    np.testing.assert_array_equal(got.read(), _VALUES.reshape(-1, 3).cumsum(axis=0))


def check_nonzero(device: mc.Device) -> None:
    got = mc.flatnonzero(mc.asarray(_VALUES > 0, device=device))
    np.testing.assert_array_equal(got.read(), np.flatnonzero(_VALUES > 0))


def check_sort(device: mc.Device) -> None:
    for rows in (_VALUES, _VALUES.reshape(-1, 100)):
        got = mc.argsort(mc.asarray(rows, device=device))
        np.testing.assert_array_equal(got.read(), rows.argsort(stable=True))


def check_search(device: mc.Device) -> None:
    ordered = np.sort(_VALUES)
    got = mc.searchsorted(mc.asarray(ordered, device=device), _VALUES)
    np.testing.assert_array_equal(got.read(), ordered.searchsorted(_VALUES))

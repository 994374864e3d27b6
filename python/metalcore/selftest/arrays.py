"""Fused expressions, reductions, transposes and indexing."""

from typing import Any

import numpy as np
from numpy.testing import assert_array_equal

from metalcore.array.creation import asarray
from metalcore.array.kernels import eval
from metalcore.runtime import Device

_HOST = np.random.default_rng(0).integers(-99, 99, (70, 3000)).astype(np.float32)


def check_a_fused_stencil(device: Device) -> None:
    expected = _HOST.copy()
    array = asarray(expected, device=device)
    pairs: list[Any] = [(expected, _HOST), (array, asarray(_HOST, device=device))]
    for u, v in pairs:
        u[1:-1, 1:] += 0.5 * (v[2:, 1:] - v[:-2, :-1])
    assert_array_equal(array.read(), expected)


def check_reductions(device: Device) -> None:
    array = asarray(_HOST, device=device)
    for axis in (None, 0, 1):
        assert_array_equal(array.sum(axis).read(), _HOST.sum(axis))
        assert_array_equal(array.argmax(axis).read(), _HOST.argmax(axis))


def check_transposes_and_indexing(device: Device) -> None:
    array = asarray(_HOST, device=device).T.copy()
    eval(array)
    expected, rows = _HOST.T.copy(), [5, -1, 5, 0]
    expected[rows] = expected[[1, 2, 3, 4]]
    array[asarray(rows, device=device)] = array[[1, 2, 3, 4]]
    assert_array_equal(array.read(), expected)

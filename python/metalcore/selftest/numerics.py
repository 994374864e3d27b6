"""Software doubles, Fourier transforms and random numbers."""

import numpy as np
from numpy.testing import assert_array_equal

from metalcore.array import fft, random
from metalcore.array.creation import asarray
from metalcore.runtime import Device

_DOUBLES = """
#include <metalcore/math/primitives.h>
kernel void arithmetic(device metalcore::f64* x, uint i [[thread_position_in_grid]]) {
  const metalcore::f64 a = x[2 * i], b = x[2 * i + 1];
  x[2 * i] = a * b + a;
  x[2 * i + 1] = metalcore::math::sqrt(a) / b;
}"""


def check_software_doubles(device: Device) -> None:
    a, b = np.random.default_rng(0).integers(1, 2047 << 52, (2, 2**14)).view(np.float64)
    pairs = device.buffer(np.stack([a, b], axis=1))
    kernel = device.compile(_DOUBLES, defines={"METALCORE_EMULATE_FLOAT64": 1})["arithmetic"]
    kernel(pairs.view(None), grid=a.size)
    with np.errstate(all="ignore"):
        assert_array_equal(pairs.numpy().T, [a * b + a, np.sqrt(a) / b])


def check_fourier_transforms(device: Device) -> str:
    errors = []
    for shape in (3, 67), (32, 1024):
        x = np.random.default_rng(0).standard_normal(shape)
        expected = np.fft.rfft(x)
        got = fft.rfft(asarray(x.astype(np.float32), device=device)).read()
        errors.append(np.linalg.norm(got - expected) / np.linalg.norm(expected))
    if not np.max(errors) < 1e-6:
        raise AssertionError(f"relative errors of {errors}")
    return f"error {max(errors):.1e}"


def check_random_numbers(device: Device) -> None:
    published = np.array([0x6627E8D5, 0xE169C58D, 0xBC57AC4C, 0x9B00DBD8])
    got = random.default_rng(0).uniform(size=4, dtype=np.float32, device=device)
    assert_array_equal(got.read(), (published >> 8) / 2**24)

"""Multi-scalar multiplication, transforms and pairings, against arkworks where it has the curve."""

import functools
import os
import random
from collections.abc import Iterator
from typing import Any
from unittest import mock

import numpy as np

import metalcore as mc
from bench import Result, optional, seconds
from metalcore import zk

_BASE = 0x9E3779B97F4A7C15F39CC0605CEDC835
_RATIO = 0xC2B2AE3D27D4EB4F165667B19E3779F9_27D4EB2F165667C585EBCA77C2B2AE


def distinct_points(curve: zk.Curve, count: int, device: mc.Device) -> zk.PointArray:
    """Distinct points, the i-th being `_BASE ** (i % side) + _BASE ** (side + i // side)` times G."""
    side = 2 ** (count.bit_length() // 2)
    generators = curve.g1([curve.g1.generator], device).tile(2 * side)
    table, rows = generators * curve.Fr.powers(_BASE, 2 * side, device), count // side
    down = np.arange(side, side + rows, dtype=np.uint16).repeat(side)
    return table[:side].tile(rows) + table.take(down)


def _series(ratio: int, terms: int, r: int) -> int:
    return terms if ratio % r == 1 else (pow(ratio, terms, r) - 1) * pow(ratio - 1, -1, r)


def _check_msm(curve: zk.Curve, ratio: int, total: zk.PointArray, count: int) -> None:
    """For scalars in geometric progression, the sum's logarithm has a closed form."""
    r, side = curve.Fr.modulus, 2 ** (count.bit_length() // 2)
    rows, step = count // side, pow(ratio, side, r)
    logarithm = _series(ratio * _BASE, side, r) * _series(step, rows, r)
    logarithm += pow(_BASE, side, r) * _series(ratio, side, r) * _series(step * _BASE, rows, r)
    assert total == curve.g1([curve.g1.generator], total.device) * (logarithm * _RATIO % r)


def _msm_seconds(curve: zk.Curve, points: zk.PointArray, ratio: int = _RATIO) -> float:
    device = points.device
    scalars = curve.Fr.powers(ratio, len(points), device) * _RATIO
    _check_msm(curve, ratio, curve.msm(scalars, points), len(points))
    return seconds(lambda: curve.msm(scalars, points), device.synchronize, repeats=3)


def _bls_msm(device: mc.Device, arkworks: Any) -> Iterator[Result]:
    curve, count, name = zk.bls12_381, 2**16, "BLS12-381 G1 MSM of 2^16"
    points = distinct_points(curve, count, device)
    ours = count / _msm_seconds(curve, points) / 1e3
    if arkworks is None:
        yield Result(name, ours, "kpoints/s")
        return
    scalars = curve.Fr.powers(_RATIO, count, device)
    read = arkworks.G1Point.from_xy_bytes_unchecked_le
    theirs = functools.partial(
        arkworks.G1Point.multiexp_unchecked,
        [read(row.tobytes()) for row in points.to_limbs()],
        [arkworks.Scalar.from_le_bytes(row.tobytes()) for row in scalars.to_limbs()],
    )
    assert curve.msm(scalars, points).to_bytes("zcash") == theirs().to_compressed_bytes()
    peer = count / seconds(theirs, repeats=3) / 1e3
    yield Result(name, ours, "kpoints/s", "arkworks", peer, at_least=1.0)


def _msm_by_size(device: mc.Device) -> Iterator[Result]:
    curve, gpu = zk.bn254, "gpu" in device.features
    powers = (16, 18, 20, 22, 24) if gpu else (14, 16)
    previous = None
    for power in powers:
        count, name = 2**power, f"BN254 G1 MSM of 2^{power}"
        points = distinct_points(curve, count, device)
        elapsed = _msm_seconds(curve, points)
        yield Result(name, elapsed * 1e3, "ms", at_most=15 if power == 20 else None)
        each = elapsed / count * 1e9
        if previous is not None:
            yield Result(f"{name}, a point", each, "ns", "a quarter the size", previous, at_most=1)
        previous = each
        if power == (20 if gpu else 16):
            with mock.patch.dict(os.environ, METALCORE_PORTABLE_LIMBS="1"):
                portable = _msm_seconds(curve, points)
            yield Result(f"{name}, Metal's limbs", portable * 1e3, "ms", "its own", elapsed * 1e3)
            equal = _msm_seconds(curve, points, ratio=1)
            yield Result(f"{name}, equal scalars", equal * 1e3, "ms", "random", elapsed * 1e3)
            bits = np.zeros((count, 4), np.uint64)
            bits[:, 0] = np.random.default_rng(0).integers(2, size=count)
            work = functools.partial(curve.msm, curve.Fr.from_limbs(bits, device), points)
            assert work() == points.take(np.flatnonzero(bits[:, 0])).sum()
            sparse = seconds(work, device.synchronize, repeats=3)
            yield Result(f"{name}, scalars 0 and 1", sparse * 1e3, "ms", "random", elapsed * 1e3)


def _transforms(device: mc.Device) -> Iterator[Result]:
    power = 22 if "gpu" in device.features else 18
    for name, field in (("BN254", zk.bn254.Fr), ("Goldilocks", zk.goldilocks)):
        p, size = field.modulus, 2**power
        a = field.powers(_BASE % p, size, device)
        values = field.ntt(a)
        for i in (0, 12345, size - 1):
            assert values[i] == _series(_BASE * pow(field.root_of_unity(size), i, p), size, p) % p
        elapsed = seconds(functools.partial(field.ntt, a), device.synchronize)
        goal = 2 if power == 22 and name == "BN254" else None
        yield Result(f"{name} NTT of 2^{power}", elapsed * 1e3, "ms", at_most=goal)
        field.release_tables()


def _pairings(device: mc.Device, arkworks: Any) -> Iterator[Result]:
    gpu = "gpu" in device.features
    count, pick = 4096 if gpu else 256, random.Random(0)
    for name, curve in (("BLS12-381", zk.bls12_381), ("BN254", zk.bn254)):
        r = curve.Fr.modulus
        a, b = (curve.Fr.powers(pick.randrange(r), count, device) for _ in range(2))
        g1, g2 = (group([group.generator], device) for group in (curve.g1, curve.g2))
        g1s, g2s = g1.tile(count) * a, g2.tile(count) * b
        work = functools.partial(curve.pairing, g1s, g2s)
        values = work()
        assert values == curve.pairing(g1, g2).tile(count) ** (a * b) and not any(values.is_one())
        rate = count / seconds(work, device.synchronize, repeats=3)
        label = f"{name} pairings, {count} at once"
        if arkworks is None or curve is zk.bn254:
            yield Result(label, rate, "1/s")
            continue
        theirs = functools.partial(
            arkworks.GT.pairing,
            arkworks.G1Point.from_compressed_bytes(g1s[-1:].to_bytes("zcash")),
            arkworks.G2Point.from_compressed_bytes(g2s[-1:].to_bytes("zcash")),
        )
        # arkworks's final exponent is three times the reduced pairing's.
        assert str(theirs()) == (values[-1:] ** 3).to_limbs().tobytes().hex()
        peer = 1 / seconds(theirs, calls=20, repeats=5)
        yield Result(label, rate, "1/s", "an arkworks core", peer, at_least=50 if gpu else None)


def _groth16(device: mc.Device) -> Iterator[Result]:
    """With every secret of the setup 1, a proof is any A, B and C with a b = 2 + input + c."""
    curve, count = zk.bn254, 4096 if "gpu" in device.features else 128
    g1, g2 = curve.g1.generator, curve.g2.generator
    key = {"curve": "bn128", "vk_alpha_1": g1, "IC": [g1, g1]}
    key |= {"vk_beta_2": g2, "vk_gamma_2": g2, "vk_delta_2": g2}
    a, b, inputs = (curve.Fr.powers(_BASE + i, count, device) for i in range(3))
    g1s, g2s = (group([group.generator], device).tile(count) for group in (curve.g1, curve.g2))
    points = zip(g1s * a, g2s * b, g1s * (a * b - inputs - 2), strict=True)
    proofs = [dict(zip(("pi_a", "pi_b", "pi_c"), proof, strict=True)) for proof in points]
    publics, checked = [[value] for value in inputs], zk.groth16.VerifyingKey(key, device)
    one = functools.partial(zk.groth16.verify, checked, proofs[1])
    many = functools.partial(zk.groth16.verify_batch, checked, proofs, publics)
    assert one(publics[1]) and not one(publics[2]) and many()
    elapsed, goal = seconds(lambda: one(publics[1])), 5 if "gpu" in device.features else None
    yield Result("BN254 Groth16, verifying one proof", elapsed * 1e3, "ms", at_most=goal)
    yield Result(
        f"BN254 Groth16, verifying {count} at once", count / seconds(many, repeats=3), "proofs/s"
    )


def measure(device: mc.Device) -> Iterator[Result]:
    arkworks = optional("py_arkworks_bls12381")
    yield from _msm_by_size(device)
    yield from _transforms(device)
    yield from _pairings(device, arkworks)
    yield from _groth16(device)
    yield from _bls_msm(device, None if "gpu" in device.features else arkworks)

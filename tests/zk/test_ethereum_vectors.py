"""go-ethereum's vectors for the precompiles of EIP-196, EIP-197 and EIP-2537."""

import json

import pytest

from metalcore import zk
from zk.oracle import vector_file

bn, bls = zk.bn254, zk.bls12_381
SIZES = {bn.g1: 64, bn.g2: 128, bls.g1: 128, bls.g2: 256}
REASONS = {
    "invalid input length": "bytes for each point|equal lengths|precompile: length",
    "invalid fp.Element encoding": "below the modulus",
    "invalid field element top bytes": "16 zero bytes",
    "invalid point: not on curve": "on the curve",
    "g1 point is not on correct subgroup": "g1.* in the subgroup",
    "g2 point is not on correct subgroup": "g2.* in the subgroup",
}


def cases(name):
    found = json.loads(vector_file(f"ethereum/{name}.json").read_text())
    assert found
    return [case | {"Input": bytes.fromhex(case["Input"])} for case in found]


def sized(curve, data, size):
    if curve is bn:
        return data.ljust(size, b"\0")[:size]
    if len(data) != size:
        raise ValueError("precompile: length")
    return data


def add(curve, group, data):
    points = group.from_bytes(sized(curve, data, 2 * SIZES[group]), check_subgroup=False)
    return (points[:1] + points[1:]).to_bytes()


def multiply(curve, group, data):
    data = sized(curve, data, SIZES[group] + 32)
    scalar = int.from_bytes(data[-32:]) % curve.Fr.modulus
    return (group.from_bytes(data[:-32]) * scalar).to_bytes()


def pair(curve, group, data):
    if curve is bls and (not data or len(data) % 384):
        raise ValueError("precompile: length")
    split, size = SIZES[curve.g1], SIZES[curve.g1] + SIZES[curve.g2]
    pairs = [data[i : i + size] for i in range(0, len(data), size)]
    g1s = curve.g1.from_bytes(b"".join(pair[:split] for pair in pairs))
    g2s = curve.g2.from_bytes(b"".join(pair[split:] for pair in pairs))
    return int(curve.pairing_check(g1s, g2s)).to_bytes(32)


PRECOMPILES = {
    "bn256Add": (add, bn, bn.g1),
    "bn256ScalarMul": (multiply, bn, bn.g1),
    "bn256Pairing": (pair, bn, None),
    "blsG1Add": (add, bls, bls.g1),
    "blsG1Mul": (multiply, bls, bls.g1),
    "blsG2Mul": (multiply, bls, bls.g2),
    "blsPairing": (pair, bls, None),
}


@pytest.mark.parametrize("name", PRECOMPILES)
def test_valid_input_gives_the_expected_bytes(device, name, exhaustive):
    function, curve, group = PRECOMPILES[name]
    sampled = function is pair and "sanitizer" in device.features and not exhaustive
    for case in cases(name)[:: 20 if sampled else 1]:
        assert function(curve, group, case["Input"]).hex() == case["Expected"], case["Name"]


@pytest.mark.parametrize("name", ["blsG1Mul", "blsG2Mul", "blsPairing"])
def test_invalid_input_is_refused_for_the_right_reason(device, name):
    function, curve, group = PRECOMPILES[name]
    for case in cases(f"fail-{name}"):
        with pytest.raises(ValueError, match=REASONS[case["ExpectedError"]]):
            function(curve, group, case["Input"])

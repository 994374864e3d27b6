"""Verifies Groth16 proofs in snarkjs's JSON.

A proof (A, B, C) holds when e(A, B) = e(alpha, beta) e(L, gamma) e(C, delta), where L is the key's
points IC weighed by 1 and the public inputs.
"""

from __future__ import annotations

import secrets
from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from metalcore.runtime import Device
from metalcore.zk import integers
from metalcore.zk.curve import Curve, curve_named
from metalcore.zk.elements import resolve
from metalcore.zk.groth16.snarkjs import Json, load, read_points
from metalcore.zk.group import PointArray

__all__ = ["Verdicts", "VerifyingKey", "verify", "verify_batch"]

_WEIGHT_BITS = 128


class VerifyingKey:
    """A key that has been read and checked, for use with many proofs."""

    def __init__(self, key: Json, device: Device | str | None = None) -> None:
        root = load("key", key)
        name = root.member("curve")
        self.curve: Curve = curve_named(name.value, name.place)
        self.device: Device = resolve(device)
        root.check_header(self.curve)
        inputs = root.member("IC")
        self.public_count: int = len(inputs.items()) - 1
        """How many public inputs a proof has."""
        if self.public_count < 0:
            raise inputs.refuse("at least one point")
        declared = root.optional("nPublic")
        if declared and declared.value not in (self.public_count, str(self.public_count)):
            raise declared.refuse(f"{self.public_count}, one less than the points of IC")
        g1s = read_points([root.member("vk_alpha_1"), *inputs.items()], self.curve.g1, self.device)
        self._alpha, self._inputs = g1s[:1], g1s[1:]
        names = ("vk_beta_2", "vk_gamma_2", "vk_delta_2")
        self._g2s = read_points([root.member(name) for name in names], self.curve.g2, self.device)

    def __repr__(self) -> str:
        return f"<VerifyingKey on {self.curve.name} for {self.public_count} public inputs>"


class Verdicts(list[bool]):
    """A bool for each proof. Unlike another list, it is true only if all of them are."""

    def __bool__(self) -> bool:
        return all(self)


class _Claims(NamedTuple):
    a: PointArray
    b: PointArray
    c: PointArray
    inputs: list[list[int]]
    """For each proof, 1 and its public inputs."""


def _key(key: VerifyingKey | Json, device: Device | str | None) -> VerifyingKey:
    if not isinstance(key, VerifyingKey):
        return VerifyingKey(key, device)
    if device is not None and resolve(device) is not key.device:
        raise ValueError(f"groth16: expected the key's device, {key.device!r}, got {device!r}")
    return key


def _read(key: VerifyingKey, pairs: list[tuple[str, Json, Json]]) -> _Claims:
    curve, proofs, inputs = key.curve, [], []
    for label, proof, public in pairs:
        proofs.append(load(f"proof{label}", proof))
        proofs[-1].check_header(curve)
        values = load(f"public inputs{label}", public).items(key.public_count)
        inputs.append([1, *(value.element(curve.Fr) for value in values)])
    g1s = [proof.member(name) for name in ("pi_a", "pi_c") for proof in proofs]
    a_and_c = read_points(g1s, curve.g1, key.device)
    b = read_points([proof.member("pi_b") for proof in proofs], curve.g2, key.device)
    return _Claims(a_and_c[: len(pairs)], b, a_and_c[len(pairs) :], inputs)


def _hold_together(key: VerifyingKey, claims: _Claims) -> bool:
    """Checks the product of the equations, each to a secret random power."""
    curve, order = key.curve, key.curve.Fr.modulus
    weights = [1 + secrets.randbits(_WEIGHT_BITS) for _ in claims.inputs]
    totals = [
        sum(weight * value for weight, value in zip(weights, column, strict=True)) % order
        for column in zip(*claims.inputs, strict=True)
    ]
    right = (key._alpha * totals[0]).concatenate(
        curve.msm(totals, key._inputs), curve.msm(weights, claims.c)
    )
    return curve.pairing_check(
        (claims.a * weights).concatenate(-right), claims.b.concatenate(key._g2s)
    )


def _hold_apart(key: VerifyingKey, claims: _Claims) -> list[bool]:
    """Checks each equation exactly."""
    curve, count = key.curve, len(claims.inputs)
    if count > key.public_count:
        sums = key._inputs[:1].tile(count)
        for i in range(1, key.public_count + 1):
            sums += key._inputs[i : i + 1].tile(count) * [row[i] for row in claims.inputs]
    else:
        first, *rest = (curve.msm(row, key._inputs) for row in claims.inputs)
        sums = first.concatenate(*rest)
    g1s = key._alpha.concatenate(sums, claims.c, -claims.a)
    g2s = key._g2s.take(np.repeat([0, 1, 2], [1, count, count])).concatenate(claims.b)
    millers = curve.gt._miller(g1s, g2s)
    if count == 1:
        return curve.gt._finish(millers.prod()).is_one()
    product = millers[:1].tile(count)
    for start in range(1, len(millers), count):
        product *= millers[start : start + count]
    return curve.gt._finish(product).is_one()


def verify(
    key: VerifyingKey | Json, proof: Json, public: Json, device: Device | str | None = None
) -> bool:
    """Whether a proof holds. Each argument is a path or parsed JSON.

    Input that is no key or proof at all raises `ValueError`: a point off the curve or outside the
    subgroup, say, or a value that is not below its modulus.
    """
    checked = _key(key, device)
    return _hold_apart(checked, _read(checked, [("", proof, public)]))[0]


def verify_batch(
    key: VerifyingKey | Json,
    proofs: Iterable[Json],
    publics: Iterable[Json],
    device: Device | str | None = None,
) -> Verdicts:
    """`verify` for many proofs of one key, at about a Miller loop each if all hold.

    A false proof passes with a probability of at most 2^-128.
    """
    checked, operation = _key(key, device), "groth16.verify_batch"
    proofs = integers.items(operation, proofs, "proofs")
    publics = integers.items(operation, publics, "public inputs")
    if len(proofs) != len(publics):
        raise ValueError(
            f"{operation}: expected public inputs for each of {len(proofs)} proofs, got {len(publics)}"
        )
    if not proofs:
        return Verdicts()
    claims = _read(checked, [(f" {i}", proof, publics[i]) for i, proof in enumerate(proofs)])
    if len(proofs) > 1 and _hold_together(checked, claims):
        return Verdicts([True] * len(proofs))
    return Verdicts(_hold_apart(checked, claims))

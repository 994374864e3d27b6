"""Expected values from Python's integers and py_ecc, and the public vectors."""

import functools
import importlib
import random
import sys
from pathlib import Path

import pytest

from metalcore import zk

VECTORS = Path(__file__).parents[3] / "shared" / "data" / "zk"


def vector_file(name):
    if not (VECTORS / name).exists():
        pytest.skip(f"there is no {VECTORS / name}")
    return VECTORS / name


def py_ecc(curve):
    limit = sys.getrecursionlimit()
    pytest.importorskip("py_ecc")
    sys.setrecursionlimit(limit)  # Its import raises the limit past what the stack holds.
    name = "bn128" if curve is zk.bn254 else "bls12_381"
    return importlib.import_module(f"py_ecc.optimized_{name}")


def edge_values(modulus):
    """Values whose limbs, plain or in Montgomery form, are at the boundaries."""
    bits = 64 * -(-modulus.bit_length() // 64)
    plain = {0, 1, 2, modulus - 1, modulus - 2, modulus // 2, modulus // 2 + 1}
    for edge in (2**k for k in range(32, bits + 1, 32)):
        plain |= {edge - 1, edge, edge // 2, -edge, modulus - modulus % edge - 1}
    plain = {value % modulus for value in plain}
    return sorted(plain | {value * pow(2, -bits, modulus) % modulus for value in plain})


def random_values(modulus, count, seed=0):
    generator = random.Random(seed)
    return [generator.randrange(modulus) for _ in range(count)]


class Reference:
    """One of py_ecc's groups, on the values that `tolist` gives."""

    def __init__(self, curve, degree):
        self.ecc, self.degree = py_ecc(curve), degree
        self.order, self.modulus = self.ecc.curve_order, self.ecc.field_modulus
        self.number = self.ecc.FQ if degree == 1 else self.ecc.FQ2
        self.b = self.ecc.b if degree == 1 else self.ecc.b2
        self.generator = self.lower(self.ecc.G1 if degree == 1 else self.ecc.G2)

    def lift(self, point):
        one = self.number.one()
        if point is None:
            return one, one, self.number.zero()
        return self.number(point[0]), self.number(point[1]), one

    def plain(self, number):
        return int(number) if self.degree == 1 else tuple(map(int, number.coeffs))

    def lower(self, point):
        return None if self.ecc.is_inf(point) else tuple(map(self.plain, self.ecc.normalize(point)))

    def add(self, a, b):
        return self.lower(self.ecc.add(self.lift(a), self.lift(b)))

    def negate(self, point):
        return self.lower(self.ecc.neg(self.lift(point)))

    @functools.cache  # noqa: B019
    def multiply(self, point, scalar):
        return self.lower(self.ecc.multiply(self.lift(point), scalar))

    def at(self, logarithm):
        return self.multiply(self.generator, logarithm % self.order)

    @functools.cached_property
    def multiples(self):
        """k times the generator, by k, from -40 to 40."""
        points = {0: None}
        for k in range(1, 41):
            points[k] = self.add(points[k - 1], self.generator)
            points[-k] = self.negate(points[k])
        return points

    def root(self, value):
        """A square root, or None. Algorithm 9 of Adj and Rodríguez-Henríquez for Fq2."""
        p = self.modulus
        guess = value ** ((p + 1) // 4)
        if self.degree == 2:
            alpha = value ** ((p - 1) // 2)
            one = self.number.one()
            guess *= self.number((0, 1)) if alpha == -one else (alpha + one) ** ((p - 1) // 2)
        return guess if guess * guess == value else None

    @functools.cached_property
    def stray(self):
        """A point of the curve that was not chosen to be in the subgroup."""
        for k in range(1, 50):
            x = self.number(k if self.degree == 1 else (k, 1))
            if (y := self.root(x**3 + self.b)) is not None:
                return self.plain(x), self.plain(y)
        raise AssertionError


reference_for = functools.cache(Reference)


def in_py_ecc(curve, value):
    """py_ecc's Fq12 is Fq[w], in which v = w^2 and u = w^6 less the real part of xi."""
    coefficients, real = [0] * 12, 9 if curve is zk.bn254 else 1
    for i in range(2):
        for j in range(3):
            c0, c1 = value[6 * i + 2 * j :][:2]
            coefficients[2 * j + i], coefficients[2 * j + i + 6] = c0 - real * c1, c1
    return py_ecc(curve).FQ12(coefficients)


@functools.cache
def generators_paired(curve):
    ecc = py_ecc(curve)
    value = ecc.pairing(ecc.G2, ecc.G1)
    # py_ecc ignores that the seed of BLS12-381 is negative, and so has the inverse.
    return value if curve is zk.bn254 else value.inv()

import itertools

import numpy as np
import pytest

from metalcore import zk
from zk.oracle import edge_values, random_values, reference_for


def test_the_generator_is_the_standard_one(group, reference):
    assert group.generator == reference.generator


def test_addition_is_complete(device, group, reference):
    at = reference.multiples
    pairs = list(itertools.product((0, 1, -1, 2, 19), repeat=2))
    a, b = (group([at[k] for k in column]) for column in zip(*pairs, strict=True))
    assert (a + b).tolist() == [at[i + j] for i, j in pairs]
    assert (a - b).tolist() == [at[i - j] for i, j in pairs]
    assert (-a).tolist() == [at[-i] for i, _ in pairs]


def test_multiplication_matches_py_ecc(device, owner, group, reference, exhaustive):
    r = reference.order
    scalars = [0, 1, 2, 3, 4, 5, r - 1, r - 2, 2**128 - 1, 2**253, *random_values(r, 2)]
    scalars += edge_values(r) if exhaustive else []
    points = group([reference.at(7)]).tile(len(scalars))
    expected = [reference.at(7 * k) for k in scalars]
    assert (points * scalars).tolist() == expected
    assert (owner.Fr.array(scalars) * points).tolist() == expected
    assert (3 * group([None, reference.at(2)])).tolist() == [None, reference.at(6)]


@pytest.mark.parametrize("count", [0, 1, 2, 33, 1100])
def test_sums(device, group, reference, count):
    logarithms = np.random.default_rng(count).integers(-3, 4, count)
    points = group([reference.multiples[k] for k in range(-3, 4)]).take(logarithms + 3)
    assert points.sum().tolist() == [reference.at(int(logarithms.sum()))]


def test_limbs_hold_x_then_y_with_zeros_for_infinity(device, owner, group, reference):
    points = [reference.at(5), None]
    limbs = group(points).to_limbs()
    assert limbs.shape == (2, *[2] * group.degree, owner.Fq.limbs)
    parts = np.array(points[0], object).ravel()
    size = owner.Fq.itemsize
    assert limbs[0].tobytes() == b"".join(part.to_bytes(size, "little") for part in parts)
    assert not limbs[1].any()
    for form in (limbs, limbs.reshape(2, -1), limbs.reshape(-1)):
        assert group.from_limbs(form).tolist() == points


def test_no_points(device, group):
    empty = group([])
    assert (empty + empty * 2).tolist() == []
    assert group.from_limbs(empty.to_limbs()) == group.from_bytes(empty.to_bytes()) == empty


def test_a_point_off_the_curve_is_refused(device, group, reference):
    good, zero = reference.generator, reference.plain(reference.number.zero())
    for bad in ((good[0], good[0]), (zero, zero), (good[0], zero)):
        with pytest.raises(ValueError, match="index 2: expected a point on the curve"):
            group([good, None, bad, bad], check_subgroup=False)


def cofactor_of(group, reference):
    """From the curves' families, and some small primes that divide it."""
    x = -0xD201000000010000
    if group is zk.bls12_381.g1:
        return (x - 1) ** 2 // 3, (3, 11, 10177)
    if group is zk.bls12_381.g2:
        terms = (13, -4, -4, 6, -4, 0, 5, -4, 1)
        return sum(c * x**i for i, c in enumerate(terms)) // 9, (13, 2713)
    return 2 * reference.modulus - reference.order, (10069,)


@pytest.mark.parametrize(
    "partial", [zk.bn254.g2, zk.bls12_381.g1, zk.bls12_381.g2], ids=lambda group: group.name
)
def test_a_point_outside_the_subgroup_is_refused(device, partial):
    reference = reference_for(zk.bn254 if partial is zk.bn254.g2 else zk.bls12_381, partial.degree)
    cofactor, primes = cofactor_of(partial, reference)
    torsion = reference.multiply(reference.stray, reference.order)
    outside = [reference.stray, torsion]
    for prime in primes:
        assert cofactor % prime == 0
        rest = cofactor // prime ** (2 if cofactor % prime**2 == 0 else 1)
        if small := reference.multiply(torsion, rest):
            outside += [small, reference.add(small, reference.generator)]
    assert len(outside) > 2
    for point in outside:
        with pytest.raises(ValueError, match="index 1: expected a point in the subgroup"):
            partial([reference.generator, point])
    unchecked = partial(outside, check_subgroup=False)
    assert (unchecked * 39).tolist() == [reference.multiply(point, 39) for point in outside]
    cleared = reference.multiply(reference.stray, cofactor)
    assert partial([cleared]).tolist() == [cleared]


g1, g2 = zk.bn254.g1, zk.bn254.g2
P = zk.bn254.Fq.modulus
BAD = [
    (lambda: g1([(1, 2), (1 + P, 2)]), ValueError, r"bn254.g1: index 1: .*below the modulus"),
    (lambda: g1([(1, -2)]), ValueError, "index 0: .* got -2"),
    (lambda: g1((1, 2)), TypeError, r"index 0: expected \(x, y\) or None, got 1"),
    (lambda: g1([(1, 2, 1)]), TypeError, r"index 0: expected \(x, y\)"),
    (lambda: g2([None, (1, 2)]), TypeError, r"index 1: expected \(\(x0, x1\), \(y0, y1\)\)"),
    (lambda: g1([None, ("1", "2")]), TypeError, "index 1: expected an integer, got str"),
    (lambda: g1.from_limbs(~np.zeros((3, 2, 4), np.uint64)), ValueError, "index 0: .*modulus"),
    (lambda: g1.from_limbs(np.zeros((3, 4), np.uint64)), ValueError, r"\(count, 2, 4\)"),
    (lambda: g1([None]) + g1([]), ValueError, "equal lengths, got 1 and 0"),
    (lambda: g1([None]) + g2([None]), TypeError, "bn254.g1, got one of bn254.g2"),
    (lambda: g1([None]) * [1, 2], ValueError, "equal lengths, got 1 and 2"),
    (lambda: g1([None]) * zk.bn254.Fr.modulus, ValueError, "below the modulus"),
    (lambda: g1([None]) * zk.bn254.Fq.zeros(1), TypeError, "bn254.Fr, got one of bn254.Fq"),
]


@pytest.mark.devices("cpu")
@pytest.mark.parametrize(("call", "error", "message"), BAD)
def test_bad_input(device, call, error, message):
    with pytest.raises(error, match=message):
        call()


def test_montgomery_import(device, owner, group, reference):
    points, p, size = [reference.multiples[3], None], owner.Fq.modulus, owner.Fq.itemsize
    flat = np.array(points[0], object).ravel().tolist() + [0] * 2 * group.degree
    data = b"".join((value * 256**size % p).to_bytes(size, "little") for value in flat)
    assert group.from_montgomery(np.frombuffer(data, np.uint64)).tolist() == points
    with pytest.raises(ValueError, match=r"from_montgomery: index 1: .*on the curve"):
        group.from_montgomery(np.frombuffer(data[:-8] + b"\1" + bytes(7), np.uint64))

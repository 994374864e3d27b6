import itertools
import pickle

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import metalcore as mc
from metalcore import zk
from zk.oracle import edge_values, py_ecc, random_values

Fr = zk.bn254.Fr


def test_the_moduli_are_those_of_py_ecc(curve):
    assert curve.Fr.modulus == py_ecc(curve).curve_order
    assert curve.Fq.modulus == py_ecc(curve).field_modulus


def test_every_pair_of_values_at_the_limb_boundaries(device, field):
    p = field.modulus
    pairs = list(itertools.product(edge_values(p), repeat=2))
    a, b = (field.array(column) for column in zip(*pairs, strict=True))
    assert (a + b).tolist() == [(x + y) % p for x, y in pairs]
    assert (a - b).tolist() == [(x - y) % p for x, y in pairs]
    assert (a * b).tolist() == [x * y % p for x, y in pairs]


@given(data=st.data())
def test_arithmetic_matches_python(device, field, data):
    p = field.modulus
    element = st.sampled_from(edge_values(p)) | st.integers(0, p - 1)
    values, k = data.draw(st.lists(element, max_size=9)), data.draw(element)
    a = field.array(values)
    assert (a * a + a).tolist() == [(x * x + x) % p for x in values]
    assert (k - a * k).tolist() == [(k - x * k) % p for x in values]
    assert (k + k * -a - k).tolist() == [-x * k % p for x in values]
    assert (a**k).tolist() == [pow(x, k, p) for x in values]


def test_powers_of_any_size_and_sign(device, field):
    p = field.modulus
    values = [0, 1, 2, p - 1, *random_values(p, 2)]
    a = field.array(values)
    for exponent in (0, 1, 2, p - 2, p - 1, p, 3 * (p - 1), 7**300, -1, -5, 1 - p):
        expected = [pow(x, exponent, p) if x or exponent >= 0 else 0 for x in values]
        assert (a**exponent).tolist() == expected, exponent


@pytest.mark.parametrize("count", [0, 1, 2, 1001])
def test_inversion_passes_over_zeros(device, field, count):
    p = field.modulus
    values = (edge_values(p) + [0] * 300 + random_values(p, count))[:count]
    assert field.array(values).inverse().tolist() == [x and pow(x, -1, p) for x in values]


@pytest.mark.devices("cpu", "cuda")
def test_long_runs_of_powers_and_inverses(device, field):
    p, count = field.modulus, 100_003
    powers = field.powers(3, count)
    assert powers[::9973].tolist() == [pow(3, i, p) for i in range(0, count, 9973)]
    assert powers.inverse() == field.powers(pow(3, -1, p), count)


def test_limbs_are_plain_and_little_endian(device, field):
    values = edge_values(field.modulus)
    limbs = np.array([[v >> 64 * i & 2**64 - 1 for i in range(field.limbs)] for v in values], "u8")
    np.testing.assert_array_equal(field.array(values).to_limbs(), limbs, strict=True)
    for form in (limbs, limbs.reshape(-1), np.asfortranarray(limbs), limbs.astype(">u8")):
        assert field.from_limbs(form).tolist() == values


def test_limbs_that_are_not_below_the_modulus_name_the_first_index(device, field):
    for bad in (field.modulus, field.modulus + 1, 2 ** (64 * field.limbs) - 1):
        data = b"".join(v.to_bytes(field.itemsize, "little") for v in (1, 2, bad, 3, bad))
        with pytest.raises(ValueError, match=f"from_limbs: index 2: .* modulus, got {bad}"):
            field.from_limbs(np.frombuffer(data, np.uint64))


def test_indexing_follows_lists(device):
    values = random_values(zk.goldilocks.modulus, 7)
    a = zk.goldilocks.array(values)
    for index in (slice(2, 5), slice(5, 2), slice(None, None, -2), slice(-3, 99), slice(9, 9, 2)):
        assert a[index].tolist() == values[index]
    assert [a[0], a[-1], a[np.int64(3)]] == [values[0], values[-1], values[3]]
    assert list(a.take([6, -7, 6])) == [values[6], values[0], values[6]]
    assert [a.tile(times).tolist() for times in (0, 1, 5)] == [[], values, values * 5]
    assert a.concatenate(a[:0], a[:2]).tolist() == values + values[:2]
    assert (a[1:] * a[:-1])[0] == values[1] * values[0] % zk.goldilocks.modulus
    assert a == a[:] and a != a[1:] and a != -a
    assert zk.goldilocks.zeros(3).tolist() == [0, 0, 0]


BAD = [
    (lambda: Fr.array([1, Fr.modulus]), ValueError, r"bn254.Fr.array: index 1: .*modulus"),
    (lambda: Fr.array([1, 2, -1]), ValueError, "index 2: .* got -1"),
    (lambda: Fr.array([10**5000]), ValueError, "index 0: .* got one of 16610 bits"),
    (lambda: Fr.array([1, 2.0]), TypeError, "index 1: expected an integer, got float"),
    (lambda: Fr.array([[1], [2]]), TypeError, "index 0: expected an integer, got list"),
    (lambda: Fr.array("12"), TypeError, "sequence of integers, got str"),
    (lambda: Fr.array(12), TypeError, "sequence of integers, got int"),
    (lambda: Fr.from_limbs(np.zeros((2, 4), np.int64)), TypeError, "uint64, got int64"),
    (lambda: Fr.from_limbs(np.zeros((4, 3), np.uint64)), ValueError, r"\(count, 4\), got \(4, 3\)"),
    (lambda: Fr.from_limbs(np.zeros(6, np.uint64)), ValueError, r"got \(6,\)"),
    (lambda: Fr.zeros(2) + Fr.zeros(1), ValueError, "equal lengths, got 2 and 1"),
    (lambda: Fr.zeros(2) * zk.bn254.Fq.zeros(2), TypeError, "bn254.Fr, got one of bn254.Fq"),
    (lambda: Fr.zeros(2) * Fr.modulus, ValueError, "below the modulus"),
    (lambda: Fr.zeros(2) * 0.5, TypeError, "integer, got float"),
    (lambda: Fr.zeros(2) ** 0.5, TypeError, "integer, got float"),
    (lambda: Fr.zeros(2)[2], IndexError, "index 2 is outside 2"),
    (lambda: Fr.zeros(2).take([0, -3]), IndexError, "index -3 is outside 2"),
    (lambda: Fr.zeros(2).take([0.0]), TypeError, "integers, got float64"),
    (lambda: Fr.zeros(2**31), ValueError, r"at most 2\*\*31 - 1"),
    (
        lambda: Fr.zeros(1) + Fr.zeros(1, mc.device("cpu", sanitize=True)),
        ValueError,
        "on one device",
    ),
]


@pytest.mark.devices("cpu")
@pytest.mark.parametrize(("call", "error", "message"), BAD)
def test_bad_input(device, call, error, message):
    with pytest.raises(error, match=message):
        call()


def test_fields_groups_and_curves_are_pickled_by_name():
    for named in (zk.goldilocks, Fr, zk.bls12_381, zk.bls12_381.g2, zk.bn254.gt):
        assert pickle.loads(pickle.dumps(named)) is named


def test_an_error_crosses_processes():
    error = pickle.loads(pickle.dumps(zk.InvalidElement("array", 3, "too large")))
    assert (str(error), error.index) == ("array: index 3: too large", 3)


@pytest.mark.parametrize(("rows", "width"), [(1, 0), (1, 1), (1, 1000), (3, 17), (40, 2)])
def test_sums(device, field, rows, width):
    values = random_values(field.modulus, rows * width)
    expected = [sum(values[i * width : (i + 1) * width]) % field.modulus for i in range(rows)]
    assert field.array(values).sum(rows=rows).tolist() == expected


def test_montgomery_import(device, field):
    def limbs(values):
        return np.frombuffer(b"".join(v.to_bytes(field.itemsize, "little") for v in values), "u8")

    values, p = edge_values(field.modulus), field.modulus
    stored = [(value << 64 * field.limbs) % p for value in values]
    assert field.from_montgomery(limbs(stored)).tolist() == values
    with pytest.raises(ValueError, match=r"from_montgomery: index 1: .*modulus"):
        field.from_montgomery(limbs([0, p]))


def test_bit_reversal_and_repetition(device):
    a = zk.bn254.Fr.array(range(8))
    assert a.bit_reversed().tolist() == [0, 4, 2, 6, 1, 5, 3, 7]
    assert a.bit_reversed(rows=2).tolist() == [0, 2, 1, 3, 4, 6, 5, 7]
    assert a.bit_reversed(rows=8) == a
    assert a[1:3].repeat(3).tolist() == [1, 1, 1, 2, 2, 2] and not len(a.repeat(0))
    with pytest.raises(ValueError, match=r"bit_reversed: .*a power of two, got 6"):
        a[:6].bit_reversed()
    with pytest.raises(ValueError, match=r"sum: .*rows that divides 8, got 3"):
        a.sum(rows=3)

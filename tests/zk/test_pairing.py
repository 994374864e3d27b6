import pytest

from metalcore import zk
from zk.oracle import generators_paired, in_py_ecc, random_values, reference_for

ONE = (1, *[0] * 11)


def multiples(curve, degree, logarithms):
    group = curve.g1 if degree == 1 else curve.g2
    return group([reference_for(curve, degree).at(k) for k in logarithms])


def test_pairings_match_py_ecc(device, curve):
    a, b = random_values(curve.Fr.modulus, 2)
    left, right = [1, a, 0, 5, 0], [1, b, 5, 0, 0]
    values = curve.pairing(multiples(curve, 1, left), multiples(curve, 2, right)).tolist()
    base = generators_paired(curve)
    assert in_py_ecc(curve, values[0]) == base
    assert in_py_ecc(curve, values[1]) == base ** (a * b % curve.Fr.modulus)
    assert values[2:] == [ONE] * 3


def test_arithmetic_on_values(device, curve):
    base, r = generators_paired(curve), curve.Fr.modulus
    values = curve.pairing(multiples(curve, 1, [1, 2]), multiples(curve, 2, [1, 3]))
    for result, exponents in [
        (values * values[::-1], [7, 7]),
        (values**3, [3, 18]),
        (values ** [0, 2**70], [0, 6 * 2**70]),
        (values.tile(5).prod(), [35]),
        (values[:0].prod(), [0]),
    ]:
        assert [in_py_ecc(curve, value) for value in result] == [base**k for k in exponents]
    assert values ** curve.Fr.array([r - 1] * 2) == values.inverse() != values
    assert (values * values.inverse()).concatenate(values[:1]).is_one() == [True, True, False]


def test_a_check_multiplies_the_pairings(device, curve):
    g2s = multiples(curve, 2, [5, 1, 9, 0])
    assert curve.pairing_check(multiples(curve, 1, [7, -35, 0, 3]), g2s) is True
    assert curve.pairing_check(multiples(curve, 1, [7, 35, 0, 3]), g2s) is False
    assert curve.pairing_check(curve.g1([]), curve.g2([])) is True
    assert curve.pairing(curve.g1([]), curve.g2([])).tolist() == []


def test_pairs_that_share_a_thread(device, curve, monkeypatch):
    monkeypatch.setattr(zk.pairing, "run_length", lambda device, count, longest: longest)
    monkeypatch.setattr(zk.pairing, "suits_teams", lambda device, count: False)
    g2s = multiples(curve, 2, [5, 1, 9, 2, 3, 1])
    assert curve.pairing_check(multiples(curve, 1, [7, 4, 0, 3, 1, -48]), g2s)
    assert not curve.pairing_check(multiples(curve, 1, [7, 4, 0, 3, 1, -47]), g2s)


@pytest.mark.devices("cpu")
def test_bad_input(device):
    curve = zk.bn254
    with pytest.raises(ValueError, match="pairing: expected equal lengths, got 1 and 2"):
        curve.pairing(curve.g1([None]), curve.g2([None, None]))
    with pytest.raises(TypeError, match=r"array of bn254\.g1, got one of bn254\.g2"):
        curve.pairing_check(curve.g2([None]), curve.g1([None]))


@pytest.mark.devices("cpu", "cuda")
def test_a_first_pairing_may_be_recorded(device, curve):
    g1s, g2s = multiples(curve, 1, range(10)), multiples(curve, 2, [1])
    weights = curve.Fr.array([1] * 10)
    curve.gt._constants.clear()
    with device.record() as graph:
        recorded = curve.pairing(curve.msm(weights, g1s), g2s)
    direct = curve.pairing(g1s[1:2], g2s)
    assert in_py_ecc(curve, direct[0]) == generators_paired(curve)
    graph.replay()
    assert in_py_ecc(curve, recorded[0]) == generators_paired(curve) ** 45


@pytest.mark.devices("sanitizer")
def test_a_gpus_teams_are_clean(device, monkeypatch):
    monkeypatch.setattr(device, "features", device.features | {"gpu"})
    curve = zk.bn254
    value = curve.pairing(multiples(curve, 1, [1]) * 5, multiples(curve, 2, [1]))
    assert in_py_ecc(curve, value[0]) == generators_paired(curve) ** 5


@pytest.mark.devices("metal", "cuda")
def test_a_gpu_pairs_many_without_teams(device, curve, monkeypatch):
    monkeypatch.setattr(zk.launch, "full_width", lambda device: 1)
    value = curve.pairing(multiples(curve, 1, [1]) * 5, multiples(curve, 2, [1]))
    assert in_py_ecc(curve, value[0]) == generators_paired(curve) ** 5

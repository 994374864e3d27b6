import random

import pytest

from metalcore import zk
from metalcore.zk import launch, msm
from zk.oracle import edge_values, random_values, reference_for

SPREADS = {
    "random": lambda pick, r: pick.randrange(r),
    "zeros": lambda pick, r: 0,
    "equal": lambda pick, r: r // 3,
    "witness": lambda pick, r: pick.choice((0, 0, 1, 1, 1, 1, r - 1, pick.randrange(r))),
}


def check(curve, group, scalars):
    """The points repeat, and include opposites and infinity. Their logarithms are known."""
    reference = reference_for(curve, group.degree)
    logarithms = random.Random(1).choices(range(-6, 7), k=len(scalars))
    distinct = group([reference.multiples[k] for k in range(-6, 7)])
    total = curve.msm(curve.Fr.array(scalars), distinct.take([k + 6 for k in logarithms]))
    expected = sum(k * scalar for k, scalar in zip(logarithms, scalars, strict=True))
    assert total.tolist() == [reference.at(expected)]


@pytest.mark.parametrize("spread", SPREADS)
def test_any_spread_of_scalars(device, owner, group, spread):
    pick = random.Random(0)
    check(owner, group, [SPREADS[spread](pick, owner.Fr.modulus) for _ in range(150)])


@pytest.mark.devices("cpu", "sanitizer")
@pytest.mark.parametrize("spread", SPREADS)
@pytest.mark.parametrize("least", [1, 2**30], ids=["affine", "projective"])
def test_either_way_to_fill_buckets(device, owner, group, spread, least, monkeypatch):
    monkeypatch.setattr(msm, "_LEAST_LANES", least)
    pick = random.Random(0)
    check(owner, group, [SPREADS[spread](pick, owner.Fr.modulus) for _ in range(40)])


@pytest.mark.devices("sanitizer")
def test_a_gpus_kernels_and_shares_are_clean(device, monkeypatch):
    monkeypatch.setattr(device, "features", device.features | {"gpu"})
    pick, curve = random.Random(0), zk.bn254
    check(curve, curve.g1, [SPREADS["witness"](pick, curve.Fr.modulus) for _ in range(150)])


def test_scalars_at_the_limb_boundaries(device, owner, group):
    check(owner, group, edge_values(owner.Fr.modulus))


@pytest.mark.parametrize("count", [0, 1, 8, 9])
def test_few_points(device, curve, count):
    check(curve, curve.g1, random_values(curve.Fr.modulus, count))


@pytest.mark.devices("cpu", "cuda")
@pytest.mark.parametrize("spread", ["random", "equal", "witness"])
def test_many_points(device, curve, spread):
    pick, count = random.Random(0), 100_003 if "gpu" in device.features else 3001
    check(curve, curve.g1, [SPREADS[spread](pick, curve.Fr.modulus) for _ in range(count)])


@pytest.mark.devices("cpu", "cuda")
@pytest.mark.parametrize("bits", [2, 3, 5, 8, 15, 16, 17])
def test_any_window(device, curve, bits, monkeypatch):
    total = -(-(curve.Fr.modulus.bit_length() + 1) // bits)
    monkeypatch.setattr(msm, "choose_windows", lambda *_: msm.Windows(bits, total, total))
    check(curve, curve.g1, edge_values(curve.Fr.modulus))


def test_sums_that_meet_their_own_negative_or_double(device, curve):
    reference, r = reference_for(curve, 1), curve.Fr.modulus
    p, minus_p = reference.multiples[3], reference.multiples[-3]
    assert curve.msm([5] * 64, curve.g1([p, minus_p] * 32)).tolist() == [None]
    assert curve.msm([1, r - 1] * 32, curve.g1([p] * 64)).tolist() == [None]
    assert curve.msm([1] * 64, curve.g1([p] * 64)).tolist() == [reference.at(192)]


@pytest.mark.devices("cpu", "cuda")
def test_long_work_is_split(device, monkeypatch):
    monkeypatch.setattr(msm, "_MOST_ENTRIES", 2000)
    monkeypatch.setattr(launch, "_PRODUCTS_PER_DISPATCH", 1)
    monkeypatch.setattr(launch, "full_width", lambda device: 1)
    check(zk.bn254, zk.bn254.g1, random_values(zk.bn254.Fr.modulus, 100))


@pytest.mark.devices("cpu")
def test_bad_input(device):
    curve = zk.bn254
    points = curve.g1([None, None])
    with pytest.raises(ValueError, match="msm: expected equal lengths, got 2 and 3"):
        curve.msm(curve.Fr.zeros(3), points)
    with pytest.raises(ValueError, match=r"msm: index 1: .*modulus"):
        curve.msm([0, curve.Fr.modulus], points)
    with pytest.raises(TypeError, match="a scalar for each point"):
        curve.msm(2, points)
    with pytest.raises(TypeError, match=r"array of bn254\.g1, got one of bn254\.Fr"):
        curve.msm(points, curve.Fr.zeros(2))
    with pytest.raises(TypeError, match=r"bls12_381\.g1, got one of bn254\.g1"):
        zk.bls12_381.msm([1, 1], points)


def check_fixed(curve, group, table_bytes, width, rows):
    reference, logarithms = reference_for(curve, group.degree), range(-6, 6)
    points = group([reference.multiples[k] for k in logarithms])
    bases = zk.FixedBases(points, table_bytes, width)
    assert bases.points == points
    scalars = (edge_values(curve.Fr.modulus)[::-1] * 2)[: rows * bases.width]
    terms = [scalar * logarithms[i % 12] for i, scalar in enumerate(scalars)]
    sums = [sum(terms[i : i + bases.width]) for i in range(0, len(terms), bases.width)]
    assert bases.msm(scalars).tolist() == [*map(reference.at, sums)]
    return bases


@pytest.mark.parametrize(("copies", "width"), [(0, None), (2, 4), (1000, 6)])
def test_fixed_bases_within_any_budget(device, owner, group, copies, width):
    budget = copies * 12 * group.itemsize
    assert min(budget, 1) <= check_fixed(owner, group, budget, width, 4).table_bytes <= budget


@pytest.mark.devices("cpu", "cuda")
@pytest.mark.parametrize("most", [200, 800])
def test_many_sums_are_split(device, most, monkeypatch):
    monkeypatch.setattr(msm, "_MOST_ENTRIES", most)
    check_fixed(zk.bn254, zk.bn254.g1, 5000, 4, 5)
    check_fixed(zk.bn254, zk.bn254.g1, 5000, 4, 0)


@pytest.mark.devices("cpu")
def test_bad_input_to_fixed_bases(device):
    points = zk.bn254.g1([None] * 4)
    with pytest.raises(ValueError, match="a width that divides their count, got 4 and 3"):
        zk.FixedBases(points, 0, 3)
    with pytest.raises(ValueError, match="a multiple of 4 scalars, got 2"):
        zk.FixedBases(points, 0).msm([1, 2])
    with pytest.raises(TypeError, match=r"array of bn254\.Fr, got one of bn254\.Fq"):
        zk.FixedBases(points, 0).msm(zk.bn254.Fq.zeros(4))

import pytest

from metalcore import zk
from zk.oracle import edge_values, random_values

# The least generators, as arkworks and Plonky2 have them.
GENERATORS = {zk.bn254.Fr: 5, zk.bls12_381.Fr: 7, zk.goldilocks: 7}
transformable = pytest.mark.parametrize("scalars", GENERATORS, ids=lambda field: field.name)


def evaluate(coefficients, x, p):
    total = 0
    for coefficient in reversed(coefficients):
        total = (total * x + coefficient) % p
    return total


@transformable
@pytest.mark.parametrize("coset", [None, 11])
def test_a_transform_evaluates_the_polynomial(device, scalars, coset):
    p = scalars.modulus
    for size in (128, 1, 2, 4, 8, 16, 32, 64):
        coefficients = (edge_values(p)[::-1] + random_values(p, size))[:size]
        root = pow(GENERATORS[scalars], (p - 1) // size, p)
        values = [evaluate(coefficients, (coset or 1) * pow(root, i, p), p) for i in range(size)]
        assert scalars.ntt(scalars.array(coefficients), coset).tolist() == values
        assert scalars.intt(scalars.array(values), coset).tolist() == coefficients


@pytest.mark.devices("cpu", "cuda")
@transformable
def test_a_long_transform(device, scalars):
    p, size = scalars.modulus, 2**20 if "gpu" in device.features else 2**14
    a = scalars.powers(3, size)
    values = scalars.ntt(a, coset=2)
    for i in (0, 1, 4097, size // 2, size - 1):
        ratio = 6 * pow(GENERATORS[scalars], (p - 1) // size * i, p)
        assert values[i] == (pow(ratio, size, p) - 1) * pow(ratio - 1, -1, p) % p
    assert scalars.intt(values, coset=2) == a


@pytest.mark.devices("cpu", "cuda")
def test_a_recorded_transform_leaves_no_unfilled_table(device):
    field = zk.goldilocks
    a = field.array([0, 1, 0, 0])
    field.release_tables()
    with device.record() as graph:
        recorded = field.ntt(a)
    expected = [pow(7, (field.modulus - 1) // 4 * i, field.modulus) for i in range(4)]
    assert field.ntt(a).tolist() == expected
    graph.replay()
    assert recorded.tolist() == expected


@pytest.mark.devices("cpu")
def test_bad_input(device):
    Fr, Fq = zk.bn254.Fr, zk.bn254.Fq
    for size in (0, 3, 12):
        with pytest.raises(ValueError, match=rf"ntt: .*power of two, at most 2\*\*28, got {size}"):
            Fr.ntt(Fr.zeros(size))
    with pytest.raises(ValueError, match=r"at most 2\*\*1, got 4"):
        Fq.intt(Fq.zeros(4))
    with pytest.raises(ValueError, match="coset other than 0"):
        Fr.ntt(Fr.zeros(4), coset=0)
    with pytest.raises(TypeError, match="the coset's offset"):
        Fr.ntt(Fr.zeros(4), coset=True)
    with pytest.raises(TypeError, match=r"array of bn254\.Fr, got list"):
        Fr.ntt([1, 2])


@pytest.mark.parametrize("coset", [None, 3])
def test_rows_are_transformed_apart(device, coset):
    field, p = zk.bn254.Fr, zk.bn254.Fr.modulus
    values, root = random_values(p, 3 * 16), pow(5, (p - 1) // 16, p)
    expected = [
        sum(c * pow((coset or 1) * root**i, k, p) for k, c in enumerate(values[row : row + 16])) % p
        for row in (0, 16, 32)
        for i in range(16)
    ]
    assert field.ntt(field.array(values), coset, rows=3).tolist() == expected
    assert field.intt(field.array(expected), coset, rows=3).tolist() == values

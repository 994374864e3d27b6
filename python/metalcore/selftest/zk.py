"""Fields, transforms, curves and pairings, against Python's integers and the groups' laws."""

from metalcore import zk
from metalcore.runtime import Device

_CURVES = (zk.bn254, zk.bls12_381)


def _require(holds: bool, what: str) -> None:
    if not holds:
        raise AssertionError(f"{what} gave a wrong result")


def check_fields_and_transforms(device: Device) -> None:
    for field in (zk.bn254.Fr, zk.bls12_381.Fr, zk.goldilocks):
        p = field.modulus
        values = [0, 1, p - 1, 2**32 - 1, *(pow(3, 99 * i, p) for i in range(12))]
        a, root = field.array(values, device), field.root_of_unity(len(values))
        expected = [(x * x + (x and pow(x, -1, p)) - x) % p for x in values]
        _require((a * a + a.inverse() - a).tolist() == expected, f"{field.name} arithmetic")
        sums = [sum(x * pow(root, i * j, p) for j, x in enumerate(values)) % p for i in range(16)]
        _require(field.ntt(a).tolist() == sums, f"{field.name}.ntt")


def check_multi_scalar_products(device: Device) -> None:
    for curve in _CURVES:
        r = curve.Fr.modulus
        scalars = [0, r - 1, *[1] * 50, *(pow(5, 99 * i, r) for i in range(48))]
        generator = curve.g1([curve.g1.generator], device)
        total = curve.msm(scalars, generator.tile(100) * range(100))
        expected = sum(i * scalar for i, scalar in enumerate(scalars)) % r
        _require(total == generator * expected, f"{curve.name}.msm")


def check_pairings(device: Device) -> None:
    for curve in _CURVES:
        g1, g2 = (group([group.generator] * 2, device) for group in (curve.g1, curve.g2))
        holds = [
            curve.pairing_check(g1 * [6, k], -g2 * [7, curve.Fr.modulus - 1]) for k in (42, 43)
        ]
        _require(holds == [True, False], f"{curve.name}.pairing_check")

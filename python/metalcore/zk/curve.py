"""BN254 and BLS12-381."""

from numbers import Integral

from metalcore.zk.elements import Named, expect
from metalcore.zk.field import Field, Scalars, plain_scalars
from metalcore.zk.group import Group, PointArray
from metalcore.zk.msm import multi_scalar_product
from metalcore.zk.pairing import TargetArray, TargetGroup
from metalcore.zk.parameters import BLS12_381, BN254, Parameters

__all__ = ["Curve", "bls12_381", "bn254", "curve_named"]


class Curve(Named):
    """A pairing-friendly curve: its two fields, its three groups, and what joins them."""

    def __init__(self, parameters: Parameters) -> None:
        name, shader = parameters.name, parameters.shader_type
        self.name = name
        self.Fr = Field(f"{name}.Fr", f"{shader}::Fr", parameters.r, parameters.r_generator)
        """The field of scalars."""
        self.Fq = Field(f"{name}.Fq", f"{shader}::Fq", parameters.p, parameters.p_generator)
        """The field of coordinates."""
        self.g1 = Group(name, shader, parameters.g1, self.Fq, self.Fr)
        self.g2 = Group(name, shader, parameters.g2, self.Fq, self.Fr)
        self.gt = TargetGroup(parameters, self.Fq, self.Fr)

    def msm(self, scalars: Scalars, points: PointArray) -> PointArray:
        """The sum of each point of G1 or G2 times its scalar, as an array of one point."""
        operation = f"{self.name}.msm"
        expect(operation, points, self.g2 if getattr(points, "kind", None) is self.g2 else self.g1)
        if isinstance(scalars, Integral):
            raise TypeError(f"{operation}: expected a scalar for each point, got one integer")
        plain, _ = plain_scalars(operation, self.Fr, scalars, points.device, len(points))
        return multi_scalar_product(plain, points)

    def pairing(self, g1s: PointArray, g2s: PointArray) -> TargetArray:
        """The optimal ate pairing of each pair of points."""
        self._check_pairs("pairing", g1s, g2s)
        return self.gt._finish(self.gt._miller(g1s, g2s))

    def pairing_check(self, g1s: PointArray, g2s: PointArray) -> bool:
        """Whether the product of all the pairings is 1, as it is when there are none."""
        self._check_pairs("pairing_check", g1s, g2s)
        return self.gt._pairing_product(g1s, g2s).is_one()[0]

    def _check_pairs(self, name: str, g1s: PointArray, g2s: PointArray) -> None:
        expect(f"{self.name}.{name}", g1s, self.g1)
        expect(f"{self.name}.{name}", g2s, self.g2, g1s.device, len(g1s))


bn254 = Curve(BN254)
"""The curve of Ethereum's first precompiles, also called alt_bn128."""
bls12_381 = Curve(BLS12_381)
"""The curve of Zcash and of Ethereum's consensus."""

_NAMES = {"bn254": bn254, "bn128": bn254, "altbn128": bn254, "bls12381": bls12_381}


def curve_named(name: object, context: str = "curve_named") -> Curve:
    """A curve by any of its usual names, whatever the case and punctuation. `context` opens an error."""
    key = "".join(filter(str.isalnum, name)).lower() if isinstance(name, str) else ""
    if key not in _NAMES:
        raise ValueError(f"{context}: expected 'bn128', 'bn254' or 'bls12381', got {name!r:.80}")
    return _NAMES[key]

"""The constants of the two curves, derived from their seeds."""

from dataclasses import dataclass

__all__ = ["BLS12_381", "BN254", "GroupParameters", "Parameters"]

Pair = tuple[int, int]


def _product(a: Pair, b: Pair, p: int) -> Pair:
    return (a[0] * b[0] - a[1] * b[1]) % p, (a[0] * b[1] + a[1] * b[0]) % p


def _power(a: Pair, exponent: int, p: int) -> Pair:
    """In Fq2. The exponent may be negative."""
    result = (1, 0)
    for bit in f"{exponent % (p * p - 1):b}":
        result = _product(result, result, p)
        if bit == "1":
            result = _product(result, a, p)
    return result


@dataclass(frozen=True)
class GroupParameters:
    """y^2 = x^3 + b, over Fq or Fq2 as a coordinate has one or two parts.

    A point is in the subgroup when (conj(x) cx, conj(y) cy) is `eigenvalue` times it: Scott's
    tests. An eigenvalue of 0 means that the subgroup is the whole curve.
    """

    generator: tuple[int, ...]
    b: tuple[int, ...]
    cx: tuple[int, ...]
    cy: tuple[int, ...]
    eigenvalue: int


@dataclass(frozen=True)
class Parameters:
    """A pairing-friendly curve of embedding degree 12."""

    name: str
    shader_type: str
    seed: int
    p: int
    r: int
    p_generator: int
    r_generator: int
    xi: Pair
    loop_count: int
    g1: GroupParameters
    g2: GroupParameters

    def frobenius(self) -> list[Pair]:
        """xi ^ (k (p - 1) / 6) for k below 6."""
        first, powers = _power(self.xi, (self.p - 1) // 6, self.p), [(1, 0)]
        for _ in range(5):
            powers.append(_product(powers[-1], first, self.p))
        return powers


def _bn254() -> Parameters:
    x, xi = 4965661367192848881, (9, 1)
    p = 36 * x**4 + 36 * x**3 + 24 * x**2 + 6 * x + 1
    g1 = GroupParameters((1, 2), (3,), (0,), (0,), 0)
    g2 = GroupParameters(
        generator=(
            10857046999023057135944570762232829481370756359578518086990519993285655852781,
            11559732032986387107991004021392285783925812861821192530917403151452391805634,
            8495653923123431417604973247489272438418190587263600148770280649306958101930,
            4082367875863433681332203403145435568316851327593401208105741076214120093531,
        ),
        b=_product((3, 0), _power(xi, -1, p), p),
        cx=_power(xi, (p - 1) // 3, p),
        cy=_power(xi, (p - 1) // 2, p),
        eigenvalue=6 * x**2,
    )
    return Parameters("bn254", "Bn254", x, p, p - 6 * x**2, 3, 5, xi, 6 * x + 2, g1, g2)


def _bls12_381() -> Parameters:
    x, xi = -0xD201000000010000, (1, 1)
    r = x**4 - x**2 + 1
    p = (x - 1) ** 2 * r // 3 + x
    g1 = GroupParameters(
        generator=(
            0x17F1D3A73197D7942695638C4FA9AC0FC3688C4F9774B905A14E3A3F171BAC586C55E83FF97A1AEFFB3AF00ADB22C6BB,
            0x08B3F481E3AAA0F1A09E30ED741D8AE4FCF5E095D5D00AF600DB18CB2C04B3EDD03CC744A2888AE40CAA232946C5E7E1,
        ),
        b=(4,),
        cx=(pow(2, (p - 1) // 3, p),),
        cy=(-1,),
        eigenvalue=x**2,
    )
    g2 = GroupParameters(
        generator=(
            0x024AA2B2F08F0A91260805272DC51051C6E47AD4FA403B02B4510B647AE3D1770BAC0326A805BBEFD48056C8C121BDB8,
            0x13E02B6052719F607DACD3A088274F65596BD0D09920B61AB5DA61BBDC7F5049334CF11213945D57E5AC7D055D042B7E,
            0x0CE5D527727D6E118CC9CDC6DA2E351AADFD9BAA8CBDD3A76D429A695160D12C923AC9CC3BACA289E193548608B82801,
            0x0606C4A02EA734CC32ACD2B02BC28B99CB3E287E85A763AF267492AB572E99AB3F370D275CEC1DA1AAA9075FF05F79BE,
        ),
        b=(4, 4),
        cx=_power(xi, (1 - p) // 3, p),
        cy=_product((-1, 0), _power(xi, (1 - p) // 2, p), p),
        eigenvalue=-x,
    )
    return Parameters("bls12_381", "Bls12381", x, p, r, 2, 7, xi, -x, g1, g2)


BN254 = _bn254()
BLS12_381 = _bls12_381()

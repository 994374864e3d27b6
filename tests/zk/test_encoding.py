import itertools

import pytest

from metalcore import zk
from zk.oracle import reference_for

bls = zk.bls12_381
P = bls.Fq.modulus
zcash_groups = pytest.mark.parametrize("flagged", [bls.g1, bls.g2], ids=lambda group: group.name)


def parts_of(point, degree, order=1):
    if point is None:
        return [0] * 2 * degree
    return list(point) if degree == 1 else [*point[0][::order], *point[1][::order]]


def compressed_by_py_ecc(reference, point):
    pytest.importorskip("py_ecc.bls")
    from py_ecc.bls.point_compression import compress_G1, compress_G2

    lifted = reference.lift(point)
    words = [compress_G1(lifted)] if reference.degree == 1 else compress_G2(lifted)
    return b"".join(word.to_bytes(48) for word in words)


def test_ethereum(device, owner, group, reference):
    points = [reference.multiples[k] for k in (1, 0, -7)]
    size, order = (32, -1) if owner is zk.bn254 else (64, 1)
    data = b"".join(v.to_bytes(size) for p in points for v in parts_of(p, group.degree, order))
    assert group(points).to_bytes() == data
    assert group.from_bytes(data).tolist() == points
    assert group.from_bytes(memoryview(data), "ethereum").tolist() == points


@zcash_groups
def test_zcash_compressed(device, flagged):
    reference = reference_for(bls, flagged.degree)
    points = [reference.multiples[k] for k in range(-5, 6)]
    data = b"".join(compressed_by_py_ecc(reference, point) for point in points)
    assert flagged(points).to_bytes("zcash") == data
    assert flagged.from_bytes(data, "zcash").tolist() == points
    assert flagged.from_bytes(flagged([]).to_bytes("zcash"), "zcash").tolist() == []


def test_a_y_with_a_zero_part_decompresses(device):
    reference, found = reference_for(bls, 2), {}
    # x = a + b u has a real x^3 + 4 + 4 u when 3 a^2 b - b^3 = -4.
    for b in itertools.count(1):
        a = pow(square := (b**3 - 4) * pow(3 * b, -1, P) % P, (P + 1) // 4, P)
        if a * a % P == square:
            y = reference.plain(reference.root(reference.number((a, b)) ** 3 + reference.b))
            found[y.index(0)] = ((a, b), y)
        if len(found) == 2:
            break
    points = [*found.values(), *map(reference.negate, found.values())]
    data = b"".join(compressed_by_py_ecc(reference, point) for point in points)
    decoded = bls.g2.from_bytes(data, "zcash", check_subgroup=False)
    assert decoded.tolist() == points
    assert decoded.to_bytes("zcash") == data


@zcash_groups
def test_zcash_uncompressed(device, flagged):
    point = reference_for(bls, flagged.degree).multiples[3]
    data = b"".join(part.to_bytes(48) for part in parts_of(point, flagged.degree, -1))
    data += b"\x40".ljust(len(data), b"\0")
    assert flagged([point, None]).to_bytes("zcash-uncompressed") == data
    assert flagged.from_bytes(data, "zcash-uncompressed").tolist() == [point, None]


@pytest.mark.devices("cpu", "cuda")
@zcash_groups
def test_malformed_zcash_names_the_index(device, flagged):
    reference, size = reference_for(bls, flagged.degree), 48 * flagged.degree
    rootless = next(
        k
        for k in itertools.count(1)
        if reference.root((reference.number.one() * k) ** 3 + reference.b) is None
    )
    stray = int.from_bytes(compressed_by_py_ecc(reference, reference.stray))
    for encoding, flags, number, message in [
        ("zcash", 0x00, 1, "compression flag set"),
        ("zcash", 0x40, 0, "compression flag set"),
        ("zcash", 0xC0, 1, "only zeros after the infinity flag"),
        ("zcash", 0xE0, 0, "only zeros after the infinity flag"),
        ("zcash", 0x80, P, "below the modulus"),
        ("zcash", 0x80, rootless, "on the curve"),
        ("zcash", 0x80, 0, "in the subgroup" if flagged is bls.g1 else "on the curve"),
        ("zcash", 0x00, stray, "in the subgroup"),
        ("zcash-uncompressed", 0x80, 1, "compression flag clear"),
        ("zcash-uncompressed", 0x20, 1, "no sign flag"),
        ("zcash-uncompressed", 0x00, 0, "infinity flag on a point of zeros"),
        ("zcash-uncompressed", 0x00, 1, "on the curve"),
    ]:
        bad = bytearray(number.to_bytes(size if encoding == "zcash" else 2 * size))
        bad[0] |= flags
        good = flagged([flagged.generator]).to_bytes(encoding)
        with pytest.raises(ValueError, match=f"from_bytes: index 1: .*{message}"):
            flagged.from_bytes(good + bad, encoding)


@pytest.mark.devices("cpu")
def test_bad_input(device):
    with pytest.raises(ValueError, match="48 bytes for each point, got 49"):
        bls.g1.from_bytes(bytes(49), "zcash")
    with pytest.raises(ValueError, match=r"an encoding among .* got 'der'"):
        bls.g1.from_bytes(b"", "der")
    with pytest.raises(ValueError, match="three flag bits do not fit"):
        zk.bn254.g1([None]).to_bytes("zcash")
    with pytest.raises(TypeError, match="expected bytes, got str"):
        bls.g1.from_bytes("00" * 128)

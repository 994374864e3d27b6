import functools

import pytest

from metalcore import zk
from metalcore.zk import kzg
from metalcore.zk.kzg import wire
from zk.oracle import random_values, reference_for, vector_file

ckzg = pytest.importorskip("ckzg")

R = zk.bls12_381.Fr.modulus
ROOT = pow(7, (R - 1) // 4096, R)
INFINITY = b"\xc0" + bytes(47)
real_sizes = pytest.mark.devices("cpu", "cuda")


def scalars(*values):
    return b"".join(value.to_bytes(32, "big") for value in values)


BLOBS = [
    scalars(*random_values(R, 4096)),
    scalars(0) * 4096,
    scalars(R - 1) * 4096,
    scalars(0) * 4095 + scalars(1),
    scalars(*random_values(2**248, 4096, seed=1)),
]


@functools.cache
def their_setup():
    return ckzg.load_trusted_setup(str(vector_file("kzg/trusted_setup.txt")), 0)


@functools.cache
def theirs(name, *arguments):
    return getattr(ckzg, name)(*arguments, their_setup())


@pytest.fixture(scope="session")
def setup(device):
    return kzg.load_trusted_setup(vector_file("kzg/trusted_setup.txt"), 0, device)


@pytest.fixture
def same(setup):
    """Calls both libraries, and gives the result on which they agree."""

    def call(name, *arguments):
        result = getattr(kzg, name)(*arguments, setup)
        assert result == getattr(ckzg, name)(*arguments, their_setup())
        return result

    return call


@pytest.mark.not_on("sanitizer")
def test_a_blob_from_its_commitment_to_its_verdict(device, same):
    commitment = same("blob_to_kzg_commitment", BLOBS[0])
    proof = same("compute_blob_kzg_proof", BLOBS[0], commitment)
    assert same("verify_blob_kzg_proof", BLOBS[0], commitment, proof) is True
    assert same("verify_blob_kzg_proof", BLOBS[4], commitment, proof) is False


@real_sizes
def test_batches_of_random_and_edge_blobs(device, setup, same, monkeypatch):
    monkeypatch.setattr(wire, "_AT_ONCE", 3)
    commitments = kzg.blob_to_kzg_commitment_batch(BLOBS, setup)
    assert commitments == [theirs("blob_to_kzg_commitment", blob) for blob in BLOBS]
    proofs = kzg.compute_blob_kzg_proof_batch(b"".join(BLOBS), commitments, setup)
    pairs = zip(BLOBS, commitments, strict=True)
    assert proofs == [theirs("compute_blob_kzg_proof", *pair) for pair in pairs]
    assert commitments[1] == proofs[1] == proofs[2] == INFINITY
    given = b"".join(BLOBS), b"".join(commitments)
    assert same("verify_blob_kzg_proof_batch", *given, b"".join(proofs)) is True
    assert same("verify_blob_kzg_proof_batch", *given, b"".join([*proofs[:4], proofs[0]])) is False
    assert same("verify_blob_kzg_proof_batch", b"", b"", b"") is True
    assert kzg.blob_to_kzg_commitment_batch([], setup) == []
    with pytest.raises(kzg.InvalidInput, match=r"blob 4, element 4095: .*modulus"):
        kzg.blob_to_kzg_commitment_batch([*BLOBS[:4], BLOBS[0][:-32] + scalars(R)], setup)


@real_sizes
def test_openings_off_and_on_the_roots(device, setup, same):
    blobs = [BLOBS[i] for i in (0, 0, 0, 0, 3, 2, 1)]
    zs = [*map(scalars, (0, 1, R - 1, R // 3, pow(ROOT, 4095, R), ROOT, 5))]
    opened = kzg.compute_kzg_proof_batch(blobs, zs, setup)
    assert opened == [theirs("compute_kzg_proof", *pair) for pair in zip(blobs, zs, strict=True)]
    assert kzg.compute_kzg_proof(blobs[1], zs[1], setup) == opened[1]
    commitments = [theirs("blob_to_kzg_commitment", blob) for blob in blobs]
    for commitment, z, (proof, y) in zip(commitments, zs, opened, strict=True):
        assert same("verify_kzg_proof", commitment, z, y, proof) is True
        assert same("verify_kzg_proof", commitment, z, scalars(7), proof) is False
    proofs, ys = zip(*opened, strict=True)
    assert kzg.verify_kzg_proof_batch(commitments, zs, ys, proofs, setup) is True


@real_sizes
def test_errors_that_cancel_do_not_pass_a_batch(device, setup):
    commitment, z = theirs("blob_to_kzg_commitment", BLOBS[0]), scalars(0)
    proof, y = theirs("compute_kzg_proof", BLOBS[0], z)
    ys = [scalars(int.from_bytes(y) + error) for error in (1, -1)]
    assert kzg.verify_kzg_proof_batch([commitment] * 2, [z] * 2, ys, [proof] * 2, setup) is False


@real_sizes
def test_cells_and_their_proofs(device, setup, same):
    results = kzg.compute_cells_and_kzg_proofs_batch(BLOBS[:4], setup)
    assert results == [theirs("compute_cells_and_kzg_proofs", blob) for blob in BLOBS[:4]]
    assert kzg.compute_cells_and_kzg_proofs(BLOBS[0], setup) == results[0]
    assert same("compute_cells", BLOBS[0]) == results[0][0]
    chosen = [(0, 0), (0, 127), (3, 64), (0, 127), (1, 5), (3, 1)]
    commitments = [theirs("blob_to_kzg_commitment", BLOBS[blob]) for blob, _ in chosen]
    cells, proofs = ([results[blob][part][i] for blob, i in chosen] for part in (0, 1))
    indices, name = [i for _, i in chosen], "verify_cell_kzg_proof_batch"
    assert same(name, commitments, indices, cells, proofs) is True
    assert same(name, commitments, [*indices[:-1], 2], cells, proofs) is False
    assert same(name, [], [], [], []) is True


def bad_values(kind):
    if kind == "point":
        stray = zk.bls12_381.g1([reference_for(zk.bls12_381, 1).stray], check_subgroup=False)
        unreduced = (zk.bls12_381.Fq.modulus + 2**383).to_bytes(48, "big")
        flags = [bytes([first]) + bytes(47) for first in (0, 0x40, 0x80, 0xE0)]
        off_curve, dirty = b"\x80" + bytes(46) + b"\1", INFINITY[:-1] + b"\1"
        return [stray.to_bytes("zcash"), unreduced, off_curve, dirty, *flags, INFINITY * 2, b"\xc0"]
    if kind == "indices":
        return [[128], [0, 0]]
    count = {"scalar": 1, "cell": 64, "blob": 4096}[kind]
    rest = bytes(32 * (count - 1))
    return [rest + scalars(R), b"\xff" * 32 + rest, rest + bytes(31), rest + bytes(33), "text"]


GOOD = {
    "blob": BLOBS[1],
    "scalar": bytes(32),
    "point": INFINITY,
    "cell": bytes(2048),
    "indices": [0],
}
SIGNATURES = {
    "blob_to_kzg_commitment": "blob",
    "compute_kzg_proof": "blob scalar",
    "compute_blob_kzg_proof": "blob point",
    "compute_cells": "blob",
    "compute_cells_and_kzg_proofs": "blob",
    "verify_kzg_proof": "point scalar scalar point",
    "verify_blob_kzg_proof": "blob point point",
    "verify_blob_kzg_proof_batch": "blob point point",
    "verify_cell_kzg_proof_batch": "point indices cell point",
}


@pytest.mark.devices("cpu")
@pytest.mark.parametrize("name", SIGNATURES)
def test_what_ckzg_refuses_is_refused_with_its_error(device, setup, name):
    kinds = SIGNATURES[name].split()
    for place, kind in enumerate(kinds):
        for bad in bad_values(kind):
            arguments = [bad if i == place else GOOD[other] for i, other in enumerate(kinds)]
            if "indices" in kinds:
                arguments = [a if isinstance(a, list) else [a] for a in arguments]
            with pytest.raises((ValueError, RuntimeError)) as refusal:
                getattr(ckzg, name)(*arguments, their_setup())
            with pytest.raises(refusal.type, match=f"kzg.{name}: .*expected"):
                getattr(kzg, name)(*arguments, setup)


@pytest.fixture
def lines():
    return vector_file("kzg/trusted_setup.txt").read_text().split()


@pytest.mark.devices("cpu")
def test_a_setup_as_windows_saves_it_and_without_tables(device, lines, tmp_path):
    path = tmp_path / "trusted sétup.txt"
    path.write_bytes("\r\n".join([*lines, "", ""]).upper().encode("utf-8-sig"))
    setup = kzg.load_trusted_setup(path, 8, table_bytes=0)
    assert kzg.blob_to_kzg_commitment(BLOBS[0], setup) == theirs("blob_to_kzg_commitment", BLOBS[0])


BAD_SETUPS = {
    "the counts 4096 and 65": lambda lines: ["4", *lines[1:]],
    "8257 points .*got 4161": lambda lines: lines[:-4096],
    "Lagrange point 1: expected 96 hex": lambda lines: [*lines[:3], "8g" * 48, *lines[4:]],
    "Lagrange point 0: .*on the curve": lambda lines: [*lines[:2], f"8{1:095}", *lines[3:]],
    "got monomial ones": lambda ls: [*ls[:2], *ls[-4096:], *ls[4098:-4096], *ls[2:4098]],
}


@pytest.mark.devices("cpu")
@pytest.mark.parametrize("message", BAD_SETUPS)
def test_a_bad_setup_is_refused(device, lines, tmp_path, message):
    (path := tmp_path / "setup.txt").write_text("\n".join(BAD_SETUPS[message](lines)))
    with pytest.raises(RuntimeError):
        ckzg.load_trusted_setup(str(path), 0)
    with pytest.raises(kzg.InvalidInput, match=f"setup.txt'.*{message}"):
        kzg.load_trusted_setup(path, 0)

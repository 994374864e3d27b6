"""Groth16 keys and witnesses of any size, in snarkjs's formats, from a setup whose secrets are known.

Constraint i is (A w)[i] (B w)[i] = c[i] w[i], with two terms in each row of A and of B, and the c
that makes it hold. Every variable is in both matrices, and every value is as long as the field's.
"""

import random
import struct

import numpy as np

from metalcore import zk

COEFFICIENT = np.dtype([("matrix", "<u4"), ("row", "<u4"), ("column", "<u4"), ("value", "<u8", 4)])


def container(magic, version, sections):
    """The pieces of a file. A section is a number and its bytes, or an array."""
    pieces = [struct.pack("<4sII", magic, version, len(sections))]
    for number, data in sections:
        pieces += [struct.pack("<IQ", number, memoryview(data).nbytes), data]
    return pieces


def sections_of(data):
    """The bytes of a file's sections, by number."""
    sections, offset = {}, 12
    while offset < len(data):
        number, size = struct.unpack_from("<IQ", data, offset)
        sections[number] = data[offset + 12 : offset + 12 + size]
        offset += 12 + size
    return sections


def _modulus(field):
    return struct.pack("<I", field.itemsize) + field.modulus.to_bytes(field.itemsize, "little")


def _lagrange(field, tau, order, device):
    """Each Lagrange polynomial at tau. On both curves, snarkjs takes its roots from 5."""
    r = field.modulus
    roots = field.powers(pow(5, (r - 1) // order, r), order, device)
    return roots * (tau - roots).inverse() * ((pow(tau, order, r) - 1) * pow(order, -1, r) % r)


def make(curve, domain, public=1, device=None):
    """The pieces of a .zkey and of a .wtns, for a circuit that fills the domain."""
    field, r, pick = curve.Fr, curve.Fr.modulus, random.Random(domain)
    count = max(domain - public - 1, public + 1)
    tau, alpha, beta, gamma, delta = (pick.randrange(1, r) for _ in range(5))

    def values(size):
        return field.powers(pick.randrange(2, r), size, device)

    witness, order = values(count), np.random.default_rng(domain)
    rows = np.arange(count).repeat(2)
    columns = [np.stack([order.permutation(count) for _ in range(2)], 1).ravel() for _ in "AB"]
    weights = [values(2 * count) for _ in "AB"]
    a, b = ((w * witness.take(c)).sum(rows=count) for w, c in zip(weights, columns, strict=True))
    basis = _lagrange(field, tau, domain, device)
    at_a, at_b = (
        zk.SparseMatrix(w, c, rows, (count, count)) @ basis[:count]
        for w, c in zip(weights, columns, strict=True)
    )
    # snarkjs adds a row to A for the constant and for each public input.
    at_a += basis[count : count + public + 1].concatenate(field.zeros(count - public - 1, device))
    combined = at_a * beta + at_b * alpha + a * b * witness.inverse() * basis[:count]

    terms = np.zeros(4 * count + public + 1, COEFFICIENT)
    own, added, twice = terms[: 4 * count].reshape(count, 2, 2), terms[4 * count :], 2**512 % r
    for matrix in range(2):
        own["matrix"][:, matrix] = matrix
        own["row"][:, matrix] = rows.reshape(count, 2)
        own["column"][:, matrix] = columns[matrix].reshape(count, 2)
        own["value"][:, matrix] = (weights[matrix] * twice).to_limbs().reshape(count, 2, 4)
    added["column"], added["value"] = range(public + 1), field.array([twice], device).to_limbs()
    added["row"] = count + added["column"]

    def points(group, logarithms):
        return (group([group.generator], device).tile(len(logarithms)) * logarithms).buffer.read()

    g1, g2, over_delta = curve.g1, curve.g2, pow(delta, -1, r)
    header = _modulus(curve.Fq) + _modulus(field) + struct.pack("<3I", count, public, domain)
    for group, logarithms in (g1, [alpha, beta]), (g2, [beta, gamma]), (g1, [delta]), (g2, [delta]):
        header += points(group, logarithms).tobytes()
    key = [
        struct.pack("<I", 1),
        header,
        points(g1, combined[: public + 1] * pow(gamma, -1, r)),
        struct.pack("<I", len(terms)) + terms.tobytes(),
        points(g1, at_a),
        points(g1, at_b),
        points(g2, at_b),
        points(g1, combined[public + 1 :] * over_delta),
        points(g1, _lagrange(field, tau, 2 * domain, device)[1::2] * over_delta),
    ]
    values_file = [(1, _modulus(field) + struct.pack("<I", count)), (2, witness.to_limbs())]
    return container(b"zkey", 1, [*enumerate(key, 1)]), container(b"wtns", 2, values_file)

import functools
import gc
import json
import os
import random
import struct
import tracemalloc

import numpy as np
import pytest

import metalcore as mc
from metalcore import cli, zk
from metalcore.zk import groth16
from metalcore.zk.groth16 import prover, sections, zkey
from zk import trapdoor
from zk.oracle import py_ecc, reference_for, vector_file


def real_files():
    names = ("circuit_final.zkey", "witness.wtns", "verification_key.json")
    return [vector_file(f"rapidsnark/{name}") for name in names]


@functools.cache
def made(curve=zk.bn254, domain=16, public=2):
    return [b"".join(pieces) for pieces in trapdoor.make(curve, domain, public, "cpu")]


def changed(data, number, change):
    """The file with one section changed, or without it if the change gives None."""
    parts = trapdoor.sections_of(data)
    parts[number] = change(parts[number])
    kept = [(n, part) for n, part in parts.items() if part is not None]
    return b"".join(trapdoor.container(data[:4], data[4], kept))


def patched(data, number, offset, new):
    return changed(data, number, lambda old: old[:offset] + new + old[offset + len(new) :])


def stored_points(curve, data, degree=1):
    """Points as a .zkey stores them, read with Python's integers."""
    size, p = curve.Fq.itemsize, curve.Fq.modulus
    words = (int.from_bytes(data[i : i + size], "little") for i in range(0, len(data), size))
    flat = [word * pow(256, -size, p) % p for word in words]
    for _ in range(degree):
        flat = list(zip(flat[::2], flat[1::2], strict=True))
    return flat


def verifying_key_in(curve, key):
    parts, size = trapdoor.sections_of(key), curve.g1.itemsize
    header = parts[2][-9 * size :]
    beta, gamma = stored_points(curve, header[2 * size : 6 * size], 2)
    return {
        "vk_alpha_1": stored_points(curve, header[:size])[0],
        "vk_beta_2": beta,
        "vk_gamma_2": gamma,
        "vk_delta_2": stored_points(curve, header[-2 * size :], 2)[0],
        "IC": stored_points(curve, parts[3]),
    }


def py_ecc_verdicts(curve, key, proof, *publics):
    ecc = py_ecc(curve)

    def point(value):
        if isinstance(value[0], list | tuple):
            return reference_for(curve, 2).lift([[*map(int, part)] for part in value[:2]])
        return reference_for(curve, 1).lift([*map(int, value[:2])])

    def miller(g2, g1):
        return ecc.pairing(point(g2), g1, final_exponentiate=False)

    fixed = miller(proof["pi_b"], ecc.neg(point(proof["pi_a"])))
    fixed *= miller(key["vk_beta_2"], point(key["vk_alpha_1"]))
    fixed *= miller(key["vk_delta_2"], point(proof["pi_c"]))
    verdicts = []
    for public in publics:
        terms = zip(key["IC"], [1, *public], strict=True)
        weighed = functools.reduce(ecc.add, (ecc.multiply(point(p), int(x)) for p, x in terms))
        product = fixed * miller(key["vk_gamma_2"], weighed)
        verdicts.append(ecc.final_exponentiate(product) == ecc.FQ12.one())
    return verdicts


def test_py_ecc_accepts_a_proof_from_a_real_key_and_only_for_its_input(device):
    key, witness, verifying_key = real_files()
    proof, public = groth16.prove(key, witness)
    assert public == [str(int.from_bytes(witness.read_bytes()[108:140], "little"))]
    assert list(proof) == ["pi_a", "pi_b", "pi_c", "protocol", "curve"]
    assert (proof["curve"], proof["pi_a"][2], proof["pi_b"][2]) == ("bn128", "1", ["1", "0"])
    verifying_key, other = json.loads(verifying_key.read_text()), [int(public[0]) + 1]
    assert py_ecc_verdicts(zk.bn254, verifying_key, proof, public, other) == [True, False]


@pytest.mark.not_on("sanitizer")
def test_py_ecc_accepts_a_proof_on_bls12_381(device):
    curve = zk.bls12_381
    key, witness = made(curve)
    proof, public = groth16.prove(key, witness)
    assert proof["curve"] == "bls12381"
    assert py_ecc_verdicts(curve, verifying_key_in(curve, key), proof, public) == [True]


@pytest.mark.devices("cpu", "cuda")
@pytest.mark.parametrize(("domain", "public"), [(2, 0), (8, 3), (64, 0), (64, 20)])
def test_any_shape_of_circuit(device, curve, domain, public):
    key, witness = made(curve, domain, public)
    proof, inputs = groth16.prove(key, witness)
    verifying_key = verifying_key_in(curve, key) | {"curve": curve.name}
    assert len(inputs) == public and groth16.verify(verifying_key, proof, inputs)


@pytest.mark.devices("cpu", "cuda")
def test_a_loaded_key_makes_different_proofs_within_its_budget(device, tmp_path):
    (path := tmp_path / "clé 1.zkey").write_bytes(made(domain=64)[0])
    key, witness = groth16.ProvingKey(path, table_bytes=100_000), made(domain=64)[1]
    path.unlink()
    assert (key.variable_count, key.public_count, key.domain_size) == (61, 2, 64)
    assert 50_000 < key.table_bytes <= 100_000
    (first, public), (second, _) = (groth16.prove(key, witness) for _ in range(2))
    assert all(first[name] != second[name] for name in ("pi_a", "pi_b", "pi_c"))
    assert groth16.verify_batch(key.verifying_key, [first, second], [public] * 2) == [True] * 2


@pytest.mark.devices("cpu", "cuda")
def test_sections_and_coefficients_in_any_order_and_read_in_pieces(device, tmp_path, monkeypatch):
    monkeypatch.setattr(zkey, "_CHUNK", 500)
    monkeypatch.setattr(sections, "_PIECE", 70)
    key, witness = made()
    backwards = np.frombuffer(trapdoor.sections_of(key)[4][4:], trapdoor.COEFFICIENT)[::-1]
    parts = trapdoor.sections_of(patched(key, 4, 4, backwards.tobytes())) | {10: b"history"}
    path = tmp_path / "key"
    path.write_bytes(b"".join(trapdoor.container(b"zkey", 1, [*parts.items()][::-1])))
    steps = []
    public = groth16.prove(path, witness, progress=lambda *step: steps.append(step))[1]
    assert public == groth16.prove(key, witness)[1]
    for stage in ("reading the key", "proving"):
        fractions = [fraction for name, fraction in steps if name == stage]
        assert len(fractions) > 4 and fractions == sorted(fractions) and fractions[-1] == 1


@pytest.mark.devices("cpu")
def test_blinding_comes_from_the_operating_system_alone(device, monkeypatch):
    proofs = []
    for seed in (1, 1, 2):
        monkeypatch.setattr(os, "urandom", random.Random(seed).randbytes)
        proofs.append(groth16.prove(*made())[0])
    assert proofs[0] == proofs[1] != proofs[2]


@pytest.mark.devices("cpu", "cuda")
@pytest.mark.parametrize("index", [0, 1, 12])
def test_a_witness_that_does_not_satisfy_the_circuit_is_an_error(device, curve, index):
    key, witness = made(curve)
    with pytest.raises(ValueError, match="witness: expected a witness that satisfies"):
        groth16.prove(key, patched(witness, 2, 32 * index, b"\x07\x07"))


def pool_contents(device):
    """Every cached block of shared or private storage."""
    device.synchronize()
    taken = []
    for power in range(8, 21):
        for storage in ("shared", "private"):
            while True:
                hits, buffer = device.memory().hits, device.empty(2**power, storage=storage)
                if device.memory().hits == hits:
                    break
                taken.append(buffer)
    assert device.memory().cached <= 2 * 2**21
    return [buffer.read() for buffer in taken]


@pytest.mark.not_on("sanitizer")
@pytest.mark.parametrize("ending", ["proof", "unsatisfied", "unreduced", "interrupted"])
def test_nothing_of_a_witness_returns_to_the_pool(device, ending, monkeypatch):
    key, witness = made(domain=64)
    key = groth16.ProvingKey(key)
    groth16.prove(key, witness)
    if ending in ("unsatisfied", "unreduced"):
        witness = patched(witness, 2, 32 * 60, b"\xff" * (32 if ending == "unreduced" else 1))

    def progress(stage, fraction):
        if ending == "interrupted" and fraction > 0.5:
            raise KeyboardInterrupt

    class Public(Exception):
        pass

    def stop(*arguments):
        raise Public

    # The check of the proof leaves public values in the pool, so that all else must be zeros.
    monkeypatch.setattr(prover, "verify", stop)
    gc.collect()  # Earlier keys must not join the pool later.
    device.synchronize()
    device.trim()
    # New memory need not be zero, so the pool is stocked with some that is.
    stock = [
        device.empty(2**power, storage=storage)
        for power in range(8, 21)
        for storage in ["shared"] * 2 + ["auto"] * (300 if power <= 12 else 30)
    ]
    while stock:
        stock.pop().fill(0)
    device.synchronize()
    misses = device.memory().misses
    with pytest.raises((Public, ValueError, KeyboardInterrupt)) as caught:
        groth16.prove(key, witness, progress=progress)
    del caught
    assert device.memory().misses == misses
    blocks = pool_contents(device)
    assert len(blocks) > 100
    # The slots for faults remain, or their end if a shorter buffer had the block afterwards.
    faults = bytes([60, 0, 0, 0]) + b"\xff" * 12, *(b"\xff" * count for count in (0, 4, 8, 12, 16))
    assert {block.tobytes().strip(b"\0") for block in blocks} <= {*faults}
    assert not any(block[16:].any() for block in blocks)


def word(value):
    return struct.pack("<I", value)


BAD_KEYS = {
    "header: expected a .zkey file.*got a .wtns file": lambda key: made()[1],
    "header: expected a .zkey file.*got an empty file": lambda key: b"",
    "header: expected version 1 or 2, got 3": lambda key: key[:4] + word(3) + key[8:],
    "header: expected at most 256 sections": lambda key: key[:8] + word(2**32 - 1) + key[12:],
    "header: expected 10 sections, got a file that is cut": lambda key: (
        key[:8] + word(10) + key[12:]
    ),
    r"section 9 \(H\): expected the 1024 bytes that it claims": lambda key: key[:-1],
    r"section 1 \(protocol\): expected the \d{19} bytes": lambda key: key[:23] + b"\x7f" + key[24:],
    r"section 1 \(protocol\): .*got one for PLONK": lambda key: patched(key, 1, 0, word(2)),
    r"section 2 \(header\): expected the moduli": lambda key: patched(key, 2, 0, word(2**31)),
    r"section 2 .*fewer than 13 public inputs": lambda key: patched(key, 2, 76, word(13)),
    r"section 2 .*a power of two.*got 17": lambda key: patched(key, 2, 80, word(17)),
    r"section 2 .*at most 2\*\*27": lambda key: patched(key, 2, 80, word(2**28)),
    r"section 2 .*alpha1: .*on the curve": lambda key: patched(key, 2, 84, word(1)),
    r"section 2 .*delta1: .*got infinity": lambda key: patched(key, 2, 468, bytes(64)),
    r"section 5 \(A\): .* for 2147483648 points": lambda key: patched(key, 2, 72, word(2**31)),
    r"section 9 \(H\): .* for 134217728 points": lambda key: patched(key, 2, 80, word(2**27)),
    r"section 4 .* for 4294967295 coefficients": lambda key: patched(key, 4, 0, word(2**32 - 1)),
    r"section 4 .*coefficient 1: .*matrix below 2": lambda key: patched(key, 4, 48, word(2)),
    r"section 4 .*coefficient 0: .*row below 16": lambda key: patched(key, 4, 8, word(16)),
    r"section 4 .*coefficient 0: .*column below 13": lambda key: patched(key, 4, 12, word(13)),
    r"section 4 .*coefficient 0: .*modulus": lambda key: patched(key, 4, 16, b"\xff" * 32),
    r"section 6 \(B1\): .*missing": lambda key: changed(key, 6, lambda old: None),
    r"section 7 \(B2\), point 1: .*on the curve": lambda key: patched(key, 7, 128, word(1)),
    r"section 8 \(C\), point 1: .*modulus": lambda key: patched(key, 8, 96, b"\xff" * 32),
}
BAD_WITNESSES = {
    "header: expected a .wtns file.*got another beginning$": lambda data: b'["1", "123456"]',
    r"section 1 \(header\): .*bn254.Fr, got bls12_381.Fr": lambda data: made(zk.bls12_381)[1],
    r"section 1 \(header\): .*got a field of 8 bytes": lambda data: patched(data, 1, 0, word(8)),
    r"section 1 \(header\): expected 13 values.*got 61": lambda data: made(domain=64)[1],
    r"section 2 \(values\): expected the 416 bytes": lambda data: data[:-5],
    r"section 2 \(values\): expected 416 bytes": lambda data: changed(data, 2, lambda b: b[32:]),
    r"section 2 \(values\), value 3: \D*0\D*$": lambda data: patched(data, 2, 96, b"\xff" * 32),
}


@pytest.mark.devices("cpu")
@pytest.mark.parametrize(
    ("which", "message"),
    [*((0, message) for message in BAD_KEYS), *((1, message) for message in BAD_WITNESSES)],
)
def test_a_bad_file_is_named_with_its_section(device, tmp_path, which, message):
    files, path = list(made()), tmp_path / "bad file"
    path.write_bytes((BAD_KEYS, BAD_WITNESSES)[which][message](files[which]))
    files[which] = path
    peak = device.memory().peak
    tracemalloc.start()
    try:
        with pytest.raises(
            ValueError, match=f"{('key', 'witness')[which]} '.*bad file', {message}"
        ):
            groth16.prove(*files)
        assert tracemalloc.get_traced_memory()[1] < 2**22
    finally:
        tracemalloc.stop()
    assert device.memory().peak < peak + 2**22


@pytest.mark.devices("cpu")
def test_other_bad_input(device, tmp_path):
    key, witness = made()
    with pytest.raises(TypeError, match=r"witness: expected the path or the bytes.*got list$"):
        groth16.prove(key, [1, 2, 3])
    with pytest.raises(ValueError, match="expected a regular file"):
        groth16.ProvingKey(tmp_path)
    with pytest.raises(ValueError, match="expected the key's device"):
        groth16.prove(groth16.ProvingKey(key), witness, mc.device("cpu", sanitize=True))
    stray = zk.bn254.g2([reference_for(zk.bn254, 2).stray], check_subgroup=False)
    with pytest.raises(ValueError, match="key: expected points in the subgroup"):
        groth16.prove(patched(key, 7, 0, stray.buffer.read().tobytes()), witness)


@pytest.mark.devices("cpu")
@pytest.mark.parametrize("which", [0, 1], ids=["key", "witness"])
def test_a_damaged_file_gives_an_error_or_a_proof_that_holds(device, which, exhaustive):
    files, pick = made(), random.Random(which)
    key = groth16.ProvingKey(files[0])
    starts, offset = [0, 4, 8], 12
    for part in trapdoor.sections_of(files[which]).values():
        starts += [offset + i for i in (0, 4, 8, 12, 16, 20, 48, 84, 88, 92)]
        offset += 12 + len(part)
    refused = 0
    for _ in range(rounds := 5000 if exhaustive else 100):
        data = bytearray(files[which])
        at = min(pick.choice([pick.choice(starts), pick.randrange(len(data))]), len(data) - 1)
        extreme = word(pick.choice([0, 1, 2, 2**16, 2**31 - 1, 2**31, 2**32 - 1]))
        size, new = pick.choice(
            [(len(data), b""), (4, b""), (0, extreme), (4, extreme), (1, pick.randbytes(1))]
        )
        data[at : at + size] = new
        try:
            used = groth16.ProvingKey(data) if which == 0 else key
            result = groth16.prove(used, data if which == 1 else files[1])
        except ValueError as error:
            assert str(error).startswith(("groth16: key", "groth16: witness"))
            refused += 1
        else:
            assert groth16.verify(key.verifying_key, *result)
    assert refused > 0.8 * rounds


@pytest.mark.devices("cpu")
def test_the_command(device, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    key, witness = tmp_path / "circuit_final.zkey", tmp_path / "witness.wtns"
    key.write_bytes(made()[0])
    witness.write_bytes(made()[1])
    verifying_key = verifying_key_in(zk.bn254, made()[0]) | {"curve": "bn128"}
    assert cli.main(["prove"]) == 0
    assert capsys.readouterr() == ("", "")
    assert groth16.verify(verifying_key, "proof.json", "public.json")

    monkeypatch.setattr("metalcore.cli.prove._LARGE_KEY", 1000)
    assert cli.main(["prove", str(key), str(witness), "a.json", "b.json", "--device", "cpu"]) == 0
    assert {"reading the key: 100%", "proving: 100%"} <= {*capsys.readouterr().err.splitlines()}
    assert groth16.verify(verifying_key, "a.json", "b.json")

    before = {path: path.read_bytes() for path in tmp_path.iterdir()}
    for outputs, message in [
        ([str(witness)], "different files for witness and proof"),
        (["c.json", "./c.json"], "different files for proof and public"),
        (["a.json", "absent/b.json"], "absent/b.json"),
    ]:
        assert cli.main(["prove", str(key), str(witness), *outputs]) == 1
        assert message in capsys.readouterr().err
    assert before == {path: path.read_bytes() for path in tmp_path.iterdir()}
    witness.write_bytes(patched(made()[1], 2, 64, b"\0\0"))
    assert cli.main(["prove"]) == 1
    assert "satisfies" in capsys.readouterr().err
    assert (tmp_path / "proof.json").read_bytes() == before[tmp_path / "proof.json"]

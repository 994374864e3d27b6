import copy
import functools
import json
import random

import pytest

from metalcore import cli, zk
from metalcore.zk import groth16
from zk.oracle import reference_for, vector_file


def real_files(curve):
    stem = curve.name.replace("_", "")
    return [vector_file(f"snarkjs/{stem}_{part}.json") for part in ("vk", "proof", "public")]


def as_json(point):
    if isinstance(point[0], int):
        return [*map(str, point), "1"]
    return [*([*map(str, coordinate)] for coordinate in point), ["1", "0"]]


@functools.cache
def simulated(curve, inputs=2, count=4):
    """A key, proofs and public inputs, made with py_ecc from the setup's secrets."""
    r, pick = curve.Fr.modulus, random.Random(inputs)
    g1, g2 = (lambda k, d=d: as_json(reference_for(curve, d).at(k)) for d in (1, 2))
    alpha, beta, gamma, delta, *weights = (pick.randrange(1, 2**20) for _ in range(5 + inputs))
    header = {"protocol": "groth16", "curve": "bn128" if curve is zk.bn254 else "bls12381"}
    key = header | {"nPublic": inputs, "vk_alpha_1": g1(alpha), "IC": [*map(g1, weights)]}
    key |= {"vk_beta_2": g2(beta), "vk_gamma_2": g2(gamma), "vk_delta_2": g2(delta)}
    proofs, publics = [], []
    for _ in range(count):
        a, b, public = (
            pick.randrange(r),
            pick.randrange(2**20),
            [pick.randrange(r) for _ in weights[1:]],
        )
        weighed = sum(w * x for w, x in zip(weights, [1, *public], strict=True))
        c = (a * b - alpha * beta - weighed * gamma) * pow(delta, -1, r)
        proofs.append(header | {"pi_a": g1(a), "pi_b": g2(b), "pi_c": g1(c)})
        publics.append([*map(str, public)])
    return key, proofs, publics


def test_the_real_proofs_verify(device, curve):
    assert groth16.verify(*real_files(curve)) is True


@pytest.mark.devices("cpu", "cuda")
def test_a_tampered_real_proof_is_false(device, curve):
    key, proof, public = (json.loads(path.read_text()) for path in real_files(curve))
    key = groth16.VerifyingKey(key)
    assert groth16.verify(key, proof, public) is True
    assert groth16.verify(key, proof, [int(public[0]) + 1, *public[1:]]) is False
    x, y, z = proof["pi_a"]
    for change in [
        {"pi_a": proof["pi_c"], "pi_c": proof["pi_a"]},
        {"pi_a": [x, curve.Fq.modulus - int(y), z]},
        {"pi_b": as_json(curve.g2.generator)},
        {"pi_c": ["0", "1", "0"]},
        {"pi_a": ["0", "1", "0"], "pi_b": [["0", "0"], ["1", "0"], ["0", "0"]]},
    ]:
        assert groth16.verify(key, proof | change, public) is False
    with pytest.raises(ValueError, match=r"public inputs, \[0\]: .*below the modulus"):
        groth16.verify(key, proof, [int(public[0]) + curve.Fr.modulus, *public[1:]])


@pytest.mark.not_on("sanitizer")
def test_a_batch_says_which_proofs_hold(device, curve):
    key, proofs, publics = simulated(curve)
    verdicts = groth16.verify_batch(key, proofs, publics)
    assert verdicts == [True] * 4 and verdicts
    verdicts = groth16.verify_batch(key, proofs, [*publics[:2], publics[0], publics[3]])
    assert verdicts == [True, True, False, True] and not verdicts


@pytest.mark.devices("cpu", "cuda")
def test_a_good_batch_takes_one_check(device, curve, monkeypatch):
    monkeypatch.delattr(groth16.verifier, "_hold_apart")
    key, proofs, publics = simulated(curve)
    assert groth16.verify_batch(key, proofs * 5, publics * 5) == [True] * 20


@pytest.mark.devices("cpu", "cuda")
def test_errors_that_cancel_in_a_plain_sum_are_caught(device, curve):
    key, (first, second, *_), publics = simulated(curve)
    swapped = [first | {"pi_c": second["pi_c"]}, second | {"pi_c": first["pi_c"]}]
    assert groth16.verify_batch(key, swapped, publics[:2]) == [False, False]


@pytest.mark.devices("cpu", "cuda")
@pytest.mark.parametrize("inputs", [0, 12])
def test_no_inputs_and_many(device, inputs):
    key, proofs, publics = simulated(zk.bn254, inputs, 2)
    assert groth16.verify(key, proofs[0], publics[0])
    assert groth16.verify_batch(key, proofs, publics) == [True, True]
    forged = proofs[1] | {"pi_c": proofs[0]["pi_c"]}
    assert groth16.verify_batch(key, [proofs[0], forged], publics) == [True, False]
    assert groth16.verify_batch(key, [], []) == []


@pytest.fixture
def files(tmp_path):
    key, proofs, publics = simulated(zk.bn254)
    paths = [tmp_path / name for name in ("clé de vérification.json", "proof.json", "public.json")]
    for path, value in zip(paths, (key, proofs[0], publics[0]), strict=True):
        path.write_text(json.dumps(value, indent=1))
    return paths


@pytest.mark.devices("cpu")
@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_files_as_windows_saves_them(device, files, encoding):
    for path in files:
        path.write_text(path.read_text(), encoding, newline="\r\n")
    assert groth16.verify(*map(str, files))


@pytest.mark.devices("cpu")
def test_numbers_may_be_integers_or_hexadecimal(device):
    key, proofs, publics = simulated(zk.bn254)
    assert groth16.verify(
        key | {"nPublic": 2.0}, proofs[0], [int(publics[0][0]), hex(int(publics[0][1]))]
    )


P = zk.bn254.Fq.modulus
MISSING = object()
MALFORMED = [
    ((0, "curve"), "secp256k1", "key, curve: expected 'bn128'"),
    ((0, "protocol"), "plonk", "key, protocol: expected 'groth16', got 'plonk'"),
    ((0, "nPublic"), 3, "key, nPublic: expected 2"),
    ((0, "IC"), [], "key, IC: expected at least one point"),
    ((0, "IC", 2, 1), "5", r"key, IC\[2\]: expected a point on the curve"),
    ((0, "vk_delta_2"), MISSING, "key: expected the field 'vk_delta_2'"),
    ((0, "vk_gamma_2", 1), "1", r"vk_gamma_2\[1\]: expected a list of 2, got '1'"),
    ((0,), [], "key: expected an object .* got a list of 0"),
    ((1, "curve"), "bls12381", "proof, curve: expected the key's curve, bn254"),
    ((1, "pi_a"), ["0", "0", "1"], "proof, pi_a: expected a point on the curve"),
    ((1, "pi_a"), ["1", "2", "0"], r"pi_a\[2\]: expected 1"),
    ((1, "pi_a"), [1 + P, 2, 1], r"pi_a\[0\]: .*below the modulus"),
    ((1, "pi_a"), None, "pi_a: expected a list of 3, got None"),
    ((1, "pi_b", 0, 1), "1", "proof, pi_b: expected a point on the curve"),
    ((1, "pi_c", 0), 1e70, r"pi_c\[0\]: expected an integer"),
    ((2,), ["1"], "public inputs: expected a list of 2, got a list of 1"),
    ((2,), {"0": 1, "1": 2}, "public inputs: expected a list of 2, got an object"),
    *(
        ((2, 1), bad, r"\[1\]: expected an integer")
        for bad in ("-1", "1_0", "", "٣", True, "9" * 5000)
    ),
    ((2, 1), -1, r"\[1\]: .*below the modulus"),
]


@pytest.mark.devices("cpu")
@pytest.mark.parametrize(("path", "value", "message"), MALFORMED, ids=range(len(MALFORMED)))
def test_malformed_input_names_its_field(device, path, value, message):
    key, proofs, publics = simulated(zk.bn254)
    parent = arguments = copy.deepcopy([key, proofs[0], publics[0]])
    for step in path[:-1]:
        parent = parent[step]
    parent[path[-1]] = value
    if value is MISSING:
        del parent[path[-1]]
    with pytest.raises(ValueError, match=message):
        groth16.verify(*arguments)


@pytest.mark.devices("cpu")
def test_a_malformed_batch_names_the_proof(device):
    key, proofs, publics = simulated(zk.bn254)
    outside = proofs[2] | {"pi_b": as_json(reference_for(zk.bn254, 2).stray)}
    with pytest.raises(ValueError, match="proof 2, pi_b: expected a point in the subgroup"):
        groth16.verify_batch(key, [*proofs[:2], outside], publics[:3])
    with pytest.raises(ValueError, match="each of 4 proofs, got 3"):
        groth16.verify_batch(key, proofs, publics[:3])
    with pytest.raises(TypeError, match="sequence of proofs, got dict"):
        groth16.verify_batch(key, proofs[0], publics[0])


@pytest.mark.devices("cpu")
@pytest.mark.parametrize(
    "data", [b"", b'{"pi_a": [', b"\xff\x00\x01", b"[" * 10**5, b'{"a": 1, "a": 2}'], ids=range(5)
)
def test_a_file_that_is_no_json_is_named(device, files, data):
    files[1].write_bytes(data)
    with pytest.raises(ValueError, match=r"proof '.*proof\.json': not valid JSON"):
        groth16.verify(*files)


@pytest.mark.devices("cpu")
def test_the_command(device, files, capsys):
    key, proof, public = map(str, files)
    assert cli.main(["verify", key, proof, public, "--device", "cpu"]) == 0
    assert capsys.readouterr().out == "valid\n"
    assert cli.main(["verify", key, public, proof]) == 1
    assert "public.json': expected an object" in capsys.readouterr().err
    assert cli.main(["verify", key, proof, public + ".absent"]) == 1
    assert "public.json.absent" in capsys.readouterr().err
    files[2].write_text('["1", "2"]')
    assert cli.main(["verify", key, proof, public]) == 1
    assert capsys.readouterr().out.startswith("INVALID")

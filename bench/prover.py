"""Groth16 proofs from keys with a known trapdoor, against arkworks, and KZG against ckzg.

Both peers use one core. On the CPU each is credited with that core's rate on every core.
`$KZG_TRUSTED_SETUP` is the path of Ethereum's `trusted_setup.txt`.
"""

import functools
import os
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any
from unittest import mock

import numpy as np

import metalcore as mc
from bench import Result, from_tests, optional, seconds
from metalcore import zk
from metalcore.zk import groth16, kzg

_BLOBS = 64


def _files(folder: Path, power: int, device: mc.Device) -> tuple[Path, Path]:
    paths = folder / "circuit.zkey", folder / "witness.wtns"
    made = from_tests("zk.trapdoor").make(zk.bn254, 2**power, device=device)
    for path, pieces in zip(paths, made, strict=True):
        with path.open("wb") as file:
            file.writelines(pieces)
    return paths


def _proof_ms(key: groth16.ProvingKey, witness: Path) -> float:
    """From the witness's file to a proof, which `prove` has verified."""
    return 1e3 * seconds(functools.partial(groth16.prove, key, witness), repeats=5)


def _on_a_gpu(folder: Path, device: mc.Device) -> Iterator[Result]:
    path, witness = _files(folder, 20, device)
    name, key = "BN254 Groth16 proof, 2^20 constraints", groth16.ProvingKey(path, device)
    own = _proof_ms(key, witness)
    yield Result(name, own, "ms", at_most=80)
    with mock.patch.dict(os.environ, METALCORE_PORTABLE_LIMBS="1"):
        yield Result(f"{name}, Metal's limbs", _proof_ms(key, witness), "ms", at_most=130)
    load = functools.partial(groth16.ProvingKey, path, device)
    rate = path.stat().st_size / seconds(load, device.synchronize, repeats=3) / 1e9
    yield Result("Loading its key, from the page cache", rate, "GB/s", at_least=1)
    load = functools.partial(load, table_bytes=2**33)
    elapsed = seconds(load, device.synchronize, repeats=1)
    yield Result("Loading its key, with 8 GiB for tables", 1e3 * elapsed, "ms")
    yield Result(f"{name}, with tables", _proof_ms(load(), witness), "ms", "none", own)
    path, witness = _files(folder, 22, device)
    larger = _proof_ms(groth16.ProvingKey(path, device), witness)
    yield Result("BN254 Groth16 proof, 2^22 constraints", larger, "ms", "2^20", own, at_most=4)


def _on_the_cpu(folder: Path, device: mc.Device, arkworks: Any) -> Iterator[Result]:
    path, witness = _files(folder, 16, device)
    name, key = "BN254 Groth16 proofs, 2^16 constraints", groth16.ProvingKey(path, device)
    ours = 1e3 / _proof_ms(key, witness)
    if arkworks is None:
        yield Result(name, ours, "1/s")
        return
    their_key, verifying_key = arkworks.import_zkey(str(path))
    theirs = functools.partial(arkworks.prove_wtns, their_key, str(witness))
    public = [*map(int, groth16.prove(key, witness)[1])]
    assert arkworks.Verifier(verifying_key).verify(theirs(), public)
    peer = device.limits.compute_units / seconds(theirs, repeats=3)
    yield Result(name, ours, "1/s", "arkworks on each core", peer, at_least=1.2)


def _blobs(device: mc.Device, path: str, ckzg: Any) -> Iterator[Result]:
    gpu, setup = "gpu" in device.features, kzg.load_trusted_setup(path, 0, device)
    scalars = np.random.default_rng(0).integers(256, size=(_BLOBS, 4096, 32), dtype=np.uint8)
    scalars[..., 0] %= 0x73  # The modulus begins with that byte.
    blobs = [blob.tobytes() for blob in scalars]
    commitments = kzg.blob_to_kzg_commitment_batch(blobs, setup)
    their_setup = ckzg and ckzg.load_trusted_setup(path, 8)
    cases = {
        "commitments": ("blob_to_kzg_commitment", [blobs]),
        "proofs": ("compute_blob_kzg_proof", [blobs, commitments]),
        "cells and their proofs": ("compute_cells_and_kzg_proofs", [blobs if gpu else blobs[:8]]),
    }
    for label, (function, lists) in cases.items():
        work = functools.partial(getattr(kzg, f"{function}_batch"), *lists, setup)
        name, count = f"KZG {label}, {len(lists[0])} blobs at once", len(lists[0])
        if ckzg is None:
            yield Result(name, count / seconds(work, repeats=3), "blobs/s")
            continue
        last = (items[-1] for items in lists)
        theirs = functools.partial(getattr(ckzg, function), *last, their_setup)
        assert work()[-1] == theirs()
        ours = count / seconds(work, repeats=3)
        peer = (1 if gpu else device.limits.compute_units) / seconds(theirs, repeats=5)
        goal = (100 if gpu else 1) if label == "commitments" else None
        peer_name = "a ckzg core" if gpu else "ckzg on each core"
        yield Result(name, ours, "blobs/s", peer_name, peer, at_least=goal)
    claim = blobs[0], commitments[0], kzg.compute_blob_kzg_proof(blobs[0], commitments[0], setup)
    check = functools.partial(kzg.verify_blob_kzg_proof, *claim, setup)
    name, elapsed = "KZG, verifying one blob", 1e3 * seconds(check)
    assert check()
    if ckzg is None:
        yield Result(name, elapsed, "ms")
    else:
        theirs = functools.partial(ckzg.verify_blob_kzg_proof, *claim, their_setup)
        yield Result(name, elapsed, "ms", "a ckzg core", 1e3 * seconds(theirs))


def measure(device: mc.Device) -> Iterator[Result]:
    with tempfile.TemporaryDirectory() as folder:
        if "gpu" in device.features:
            yield from _on_a_gpu(Path(folder), device)
        else:
            yield from _on_the_cpu(Path(folder), device, optional("groth16py"))
    default = Path(__file__).parents[2] / "shared/data/zk/kzg/trusted_setup.txt"
    if os.path.exists(path := os.environ.get("KZG_TRUSTED_SETUP", str(default))):
        yield from _blobs(device, path, optional("ckzg"))
    else:
        print(f"Skipping KZG: there is no {path}. Set KZG_TRUSTED_SETUP.")

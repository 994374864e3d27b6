"""Groth16 proofs: made from circom's and snarkjs's files, and verified in snarkjs's JSON."""

from metalcore.zk.groth16.prover import ProvingKey, prove
from metalcore.zk.groth16.verifier import Verdicts, VerifyingKey, verify, verify_batch

__all__ = ["ProvingKey", "Verdicts", "VerifyingKey", "prove", "verify", "verify_batch"]

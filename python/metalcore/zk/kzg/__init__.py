"""KZG commitments to Ethereum's blobs (EIP-4844) and their cells (EIP-7594), as `ckzg` has them."""

from metalcore.zk.kzg.blobs import (
    blob_to_kzg_commitment,
    blob_to_kzg_commitment_batch,
    compute_blob_kzg_proof,
    compute_blob_kzg_proof_batch,
    compute_kzg_proof,
    compute_kzg_proof_batch,
    verify_blob_kzg_proof,
    verify_blob_kzg_proof_batch,
    verify_kzg_proof,
    verify_kzg_proof_batch,
)
from metalcore.zk.kzg.cells import (
    compute_cells,
    compute_cells_and_kzg_proofs,
    compute_cells_and_kzg_proofs_batch,
    verify_cell_kzg_proof_batch,
)
from metalcore.zk.kzg.setup import TrustedSetup, load_trusted_setup
from metalcore.zk.kzg.wire import BYTES_PER_BLOB, BYTES_PER_CELL, InvalidInput

__all__ = [
    "BYTES_PER_BLOB",
    "BYTES_PER_CELL",
    "InvalidInput",
    "TrustedSetup",
    "blob_to_kzg_commitment",
    "blob_to_kzg_commitment_batch",
    "compute_blob_kzg_proof",
    "compute_blob_kzg_proof_batch",
    "compute_cells",
    "compute_cells_and_kzg_proofs",
    "compute_cells_and_kzg_proofs_batch",
    "compute_kzg_proof",
    "compute_kzg_proof_batch",
    "load_trusted_setup",
    "verify_blob_kzg_proof",
    "verify_blob_kzg_proof_batch",
    "verify_cell_kzg_proof_batch",
    "verify_kzg_proof",
    "verify_kzg_proof_batch",
]

"""Exact field, curve and pairing arithmetic on a device. It is not constant-time, nor audited."""

from metalcore.zk import groth16, kzg
from metalcore.zk.bases import FixedBases
from metalcore.zk.curve import Curve, bls12_381, bn254, curve_named
from metalcore.zk.elements import Elements
from metalcore.zk.field import Field, FieldArray, goldilocks
from metalcore.zk.group import Group, PointArray
from metalcore.zk.integers import InvalidElement
from metalcore.zk.pairing import TargetArray, TargetGroup
from metalcore.zk.sparse import SparseMatrix

__all__ = [
    "Curve",
    "Elements",
    "Field",
    "FieldArray",
    "FixedBases",
    "Group",
    "InvalidElement",
    "PointArray",
    "SparseMatrix",
    "TargetArray",
    "TargetGroup",
    "bls12_381",
    "bn254",
    "curve_named",
    "goldilocks",
    "groth16",
    "kzg",
]

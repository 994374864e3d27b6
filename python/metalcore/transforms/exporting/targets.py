"""The devices that a program is planned for. None of them need be present."""

from __future__ import annotations

from typing import NamedTuple

from metalcore.runtime import Device, registry
from metalcore.runtime.device import Limits

NAMES = ("apple", "cuda", "cpu")

_H100_UNITS = 132
_CUDA_ONLY = {"gpu", "graphs", "narrow_matrices", "tensor_cores", "vendor_gemm"}
_NEEDED = {"atomic_float", "bfloat", "float64", "simdgroup", "simdgroup_matrix", "wide_vectors"}
"""Features without which a kernel would not build or be right. Others only make it faster."""


class ExportTarget(NamedTuple):
    name: str
    features: frozenset[str]
    limits: Limits

    @property
    def needs(self) -> list[str]:
        return sorted(self.features & _NEEDED)

    @property
    def preamble(self) -> str:
        """Makes a source take the paths that it was planned for, on the CPU driver too."""
        lines = [] if "wide_vectors" in self.features else ["#undef METALCORE_WIDE_VECTORS\n"]
        lines += [] if "float64" in self.features else ["#define METALCORE_EMULATE_FLOAT64 1\n"]
        return "".join(lines)


def host() -> Device:
    return registry.device("cpu", sanitize=False, pose="none")


def kind_of(device: Device) -> str:
    if "gpu" not in device.features:
        return "cpu"
    return "cuda" if "narrow_matrices" in device.features else "apple"


def profile(target: str | None, device: Device) -> ExportTarget:
    """That of `device` if it is of the kind. Else a Mac's, an H100's or this processor's."""
    target = kind_of(device) if target is None else target
    if not isinstance(target, str) or target not in NAMES:
        raise ValueError(f"export: expected a target from {NAMES}, got {target!r}")
    cpu = host()
    features, units = cpu.features, cpu.limits.compute_units
    if target == "apple" and (kind_of(device) != target or "apple_pose" in device.features):
        features, units = registry.device(cpu, pose="apple").features - {"apple_pose"}, 0
    elif target != "cpu" and kind_of(device) == target:
        features, units = device.features, device.limits.compute_units
    elif target == "cuda":
        features, units = features - {"unified_memory", "wide_vectors"} | _CUDA_ONLY, _H100_UNITS
    # The other limits are the CPU driver's, so that it can run what any target's file holds.
    return ExportTarget(target, features, cpu.limits._replace(compute_units=units))

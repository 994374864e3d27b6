"""Which kernel variants suit a device."""

from typing import NamedTuple

from metalcore.runtime import Device


class KernelTarget(NamedTuple):
    gpu: bool
    cooperative: bool
    """Whether threads should share work through SIMD groups and barriers."""
    integer_dots: bool
    units: int

    @classmethod
    def of(cls, device: Device) -> "KernelTarget":
        features = device.features
        gpu = "gpu" in features
        return cls(
            gpu,
            gpu and {"simdgroup", "simdgroup_matrix"} <= features,
            not gpu and "wide_vectors" in features,
            device.limits.compute_units or 16,
        )

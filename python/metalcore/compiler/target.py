"""What the compiler knows of a device, and how hard it tries."""

from __future__ import annotations

from dataclasses import dataclass

from metalcore.runtime import Device

MAX_BUFFERS = 29
"""With a kernel's numbers and its status word, these make Metal's 31 bindings."""
MAX_ARGUMENT_BYTES = 4096
SIMD_WIDTH = 32


@dataclass
class Switches:
    """For tests, which call `compiler.forget` after a change."""

    fuse: bool = True
    """Without it, every operation is a kernel."""
    stepwise: bool = False
    """With it, a small graph is run without a plan wherever it can be."""
    small: int = 1 << 13
    """A kernel with fewer points than this has a plain form that serves many shapes."""


settings = Switches()


@dataclass(frozen=True)
class Target:
    """Costs are in the time that it takes to move a byte to or from the device's memory."""

    device: Device
    gpu: bool
    launch: float
    operation: float
    wide: float
    """How many operations one on float64 is worth."""
    hot: bool
    """Whether the program has run often enough to be worth kernels of its own."""
    generic: bool = False
    """Whether even large kernels take their sizes as arguments, so that many shapes share them."""

    @classmethod
    def of(cls, device: Device, hot: bool = False) -> Target:
        gpu = "gpu" in device.features
        wide = 2 if "float64" in device.features else 24
        return cls(device, gpu, 6e6 if gpu else 4e4, 1 / 8 if gpu else 1 / 4, wide, hot)

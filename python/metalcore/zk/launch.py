"""How work is cut into threads and dispatches."""

import os
import struct
from collections.abc import Sequence

from metalcore.runtime import Buffer, Device, Kernel

__all__ = [
    "arithmetic_kernel",
    "first_faults",
    "full_width",
    "launch",
    "new_faults",
    "per_device",
    "run_length",
    "suits_teams",
]

# A fraction of a second on a laptop's GPU, whose watchdog ends longer dispatches.
_PRODUCTS_PER_DISPATCH = 2**28
_OPERATIONS_PER_PRODUCT = 512
_ASSUMED_GPU_CORES = 32
_NO_FAULT = 2**32 - 1


def arithmetic_kernel(device: Device, shader: str, name: str, **defines: object) -> Kernel:
    """A built-in kernel, on the device's own carry chains unless the environment declines them."""
    if os.environ.get("METALCORE_PORTABLE_LIMBS") == "1":
        defines["METALCORE_PORTABLE_LIMBS"] = 1
    return device.builtin(shader, name, **defines)


def full_width(device: Device) -> int:
    """About the fewest threads of arithmetic that leave no part of the device idle."""
    if "gpu" in device.features:
        return 128 * (device.limits.compute_units or _ASSUMED_GPU_CORES)
    return 4 * max(device.limits.compute_units, 1)


def run_length(device: Device, count: int, longest: int) -> int:
    """How many items a thread should take, where longer runs save work."""
    return max(1, min(count // full_width(device), longest))


def suits_teams(device: Device, count: int) -> bool:
    """Whether long calculations are so few that each is best shared by a threadgroup."""
    return "gpu" in device.features and 0 < count <= full_width(device) // 32


def launch(
    kernel: Kernel, threads: int, cost: int, job: Sequence[int], *arguments: Buffer | bytes
) -> None:
    """Runs a kernel whose first argument is its first thread's number, followed by `job`.

    `cost` is roughly a thread's work, in products of 256-bit numbers.
    """
    device = kernel.device
    width = full_width(device)
    step = max(_PRODUCTS_PER_DISPATCH // cost, 16 * width)
    # Small threadgroups spread a few long threads over all of a GPU's cores.
    group = min(32 if threads < 4 * width else 128, kernel.max_threads_per_threadgroup)
    for first in range(0, threads, step):
        header = struct.pack(f"{1 + len(job)}I", first, *job)
        count = min(step, threads - first)
        work = count * cost * _OPERATIONS_PER_PRODUCT
        kernel(header, *arguments, grid=count, threadgroup=group, estimated_work=work)


class _Tables(list[dict[Device, Buffer]]):
    def cache_clear(self) -> None:
        """At exit, so that devices close."""
        for tables in self:
            tables.clear()


_tables = _Tables()


def per_device() -> dict[Device, Buffer]:
    """A place for a table on each device."""
    tables: dict[Device, Buffer] = {}
    _tables.append(tables)
    return tables


def new_faults(device: Device) -> Buffer:
    """Slots that a kernel lowers to the index of the first bad item of each kind."""
    faults = device.empty(16)
    faults.fill(0xFF)
    return faults


def first_faults(faults: Buffer) -> list[int | None]:
    """Waits for the slots of `new_faults`."""
    return [None if i == _NO_FAULT else i for i in faults.numpy("uint32").tolist()]

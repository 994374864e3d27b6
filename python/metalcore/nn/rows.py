"""Launching the kernels that give each row a team of threads (see normalization/row.h)."""

import struct
from functools import lru_cache
from typing import Any, NamedTuple

from metalcore.array import kernels
from metalcore.array.core import Array
from metalcore.graph import dtypes
from metalcore.runtime import Buffer, Device, Kernel

__all__ = ["Rows", "aligned", "has_teams", "rows_of"]

_MOST = 2**31 - 1
_THREADGROUP = 128
_GRID_WIDTH = 2**30
# Enough loads in flight to hide memory's latency, with few threads to combine.
_BYTES_A_THREAD = 64


class Rows(NamedTuple):
    """How one device goes over [count, width] elements of one dtype."""

    device: Device
    defines: dict[str, object]
    argument: bytes
    sizes: dict[str, Any]

    def kernel(self, shader: str, name: str, **defines: object) -> Kernel:
        return self.device.builtin(f"normalization/{shader}.metal", name, **self.defines, **defines)

    def run(self, kernel: Kernel, *arguments: object) -> None:
        kernel(*arguments, self.argument, **self.sizes)


def aligned(x: Array) -> Buffer:
    """The elements in order, where a kernel can read four at once."""
    return kernels.reading(x, align=4 * x.dtype.itemsize)


def has_teams(device: Device) -> bool:
    return {"gpu", "simdgroup"} <= device.features


@lru_cache(maxsize=256)
def rows_of(name: str, device: Device, dtype: Any, count: int, width: int, share: int = 0) -> Rows:
    """`share` is how many elements a thread of a team takes, if not the usual number."""
    if max(count, width) > _MOST:
        raise ValueError(f"{name}: expected under 2^31 rows and columns, got {count} and {width}")
    teams = has_teams(device)
    lanes = 16 if "wide_vectors" in device.features and not teams else 4
    team = 1
    if teams:
        team = -(-width // (share or _BYTES_A_THREAD // dtype.itemsize))
        team = 1 << (team - 1).bit_length() if team <= 32 else min(1024, -(-team // 32) * 32)
    group = team if team > 32 else _THREADGROUP
    across = min(-(-count * team // group), _GRID_WIDTH // group) * group if teams else count
    return Rows(
        device,
        {
            "T": dtypes.MSL_TYPES[dtype],
            "LANES": lanes,
            "TEAMS": teams,
            "WHOLE": teams and width % lanes == 0,
        },
        struct.pack("3I", count, width, team),
        {"grid": (across, -(-count * team // across))} | ({"threadgroup": group} if teams else {}),
    )

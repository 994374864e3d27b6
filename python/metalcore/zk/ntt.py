"""The passes of a number-theoretic transform, and their table of roots."""

from __future__ import annotations

from typing import TYPE_CHECKING

from metalcore.runtime import Buffer, Device
from metalcore.zk.launch import arithmetic_kernel, launch

if TYPE_CHECKING:
    from metalcore.zk.field import Field

__all__ = ["check_length", "transform"]

_LEVELS_PER_PASS = 3


def check_length(operation: str, field: Field, length: int) -> None:
    """Refuses a length that has no transform."""
    if length.bit_count() != 1 or length > 2**field.two_adicity:
        raise ValueError(
            f"{operation}: expected a length that is a power of two, at most "
            f"2**{field.two_adicity}, got {length}"
        )


def _twiddles(field: Field, device: Device, length: int) -> Buffer:
    """The table of ntt.metal. That of a longer transform begins with a shorter one's."""
    size = field.itemsize
    table = field._twiddles.get(device)
    if table is None or table.nbytes < length * size:
        table = device.empty(length * size)
        for half in (1 << level for level in range(length.bit_length() - 1)):
            field._write_powers(
                field.root_of_unity(2 * half), table.slice(half * size, half * size)
            )
        # Recorded work has not run, and may never.
        if not device._handle.recording():
            field._twiddles[device] = table
    return table


def transform(field: Field, source: Buffer, *, reverse: bool) -> Buffer:
    """The transform of `source`; with `reverse`, its inverse times its length."""
    device, length = source.device, source.nbytes // field.itemsize
    kernel = arithmetic_kernel(device, "zk/ntt.metal", "ntt_pass", ZK_FIELD=field.shader_type)
    twiddles = _twiddles(field, device, length)
    total = length.bit_length() - 1
    starts = range(0, total, _LEVELS_PER_PASS)
    targets = [device.empty(source.nbytes) for _ in starts[:2]]
    for number, done in enumerate(starts):
        levels, target = min(_LEVELS_PER_PASS, total - done), targets[number % 2]
        job = (length, levels, 1 << done, reverse and done == 0)
        launch(kernel, length >> levels, 12, job, source, twiddles, target)
        source = target
    return source

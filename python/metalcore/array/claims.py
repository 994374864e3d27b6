"""Decides which of a scatter's offsets are written."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import ClassVar

from metalcore.array.kernels import raw
from metalcore.graph.layout import Layout
from metalcore.graph.primitives import Launcher, LibraryPrimitive
from metalcore.runtime import Buffer, Device
from metalcore.runtime.structs import ShaderStruct

MOST_OFFSETS = 1 << 30
_TABLE = ShaderStruct("array/claims.metal", "Table")


@dataclass(frozen=True, slots=True)
class LastOfEach(LibraryPrimitive):
    """Its input, with -1 for each offset that a later one repeats; all -1 if any is negative."""

    places: int
    """Every offset is less than this."""
    name: ClassVar[str] = "last_of_each"
    _verdict: ClassVar[str] = "withdraw"

    def launcher(self, device: Device, inputs: Sequence[Layout]) -> Launcher:
        count = inputs[0].size
        slots = 1 << (2 * count - 1).bit_length()
        direct = 0 < self.places <= min(2 * slots, MOST_OFFSETS)
        slots = self.places if direct else slots
        table = _TABLE(count=count, mask=slots - 1, direct=direct)
        in_turn = direct and "gpu" not in device.features
        names = "claim_in_turn" if in_turn else "claim", self._verdict
        claim, decide = (device.builtin("array/claims.metal", name) for name in names)

        def launch(buffers: Sequence[Buffer], _: bytearray) -> None:
            offsets, kept = buffers
            claims = raw(device, 4 * (slots + 1))
            claims._fill(0)
            claim(offsets, claims, table, grid=1 if in_turn else count)
            decide(offsets, claims, kept, table, grid=count)

        return launch


@dataclass(frozen=True, slots=True)
class LastEqual(LastOfEach):
    """For each offset, the number of the last that equals it; all -1 if any is negative."""

    name: ClassVar[str] = "last_equal"
    _verdict: ClassVar[str] = "name_winners"

"""Lays temporary values out in one block, where those that never live together share bytes."""

from __future__ import annotations

import bisect
from collections import defaultdict
from collections.abc import Sequence

from metalcore.transforms.exporting.rehearsal import Memory

_ALIGNMENT = 256


def laid_out(uses: Sequence[Sequence[Memory]]) -> tuple[dict[Memory, int], int]:
    """The offset of each, and the size of the block, given those that each launch uses."""
    last = {memory: number for number, used in enumerate(uses) for memory in used}
    ending = defaultdict(list)
    for memory, number in last.items():
        ending[number].append(memory)
    offsets: dict[Memory, int] = {}
    live: list[tuple[int, int]] = []
    size = 0
    for number, used in enumerate(uses):
        for memory in used:
            if memory not in offsets:
                offsets[memory] = start = _tightest(live, memory.nbytes)
                bisect.insort(live, (start, start + memory.nbytes))
                size = max(size, start + memory.nbytes)
        for memory in ending[number]:
            live.remove((offsets[memory], offsets[memory] + memory.nbytes))
    return offsets, size


def _tightest(live: Sequence[tuple[int, int]], nbytes: int) -> int:
    """The start of the smallest gap that has room, or else of what lies above them all."""
    gaps, free = [], 0
    for start, end in live:
        if start - free >= nbytes:
            gaps.append((start - free, free))
        free = max(free, -(-end // _ALIGNMENT) * _ALIGNMENT)
    return min(gaps)[1] if gaps else free

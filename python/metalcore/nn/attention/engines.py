"""Chooses the kernel of shaders/attention, and its sizes, for one problem on one device."""

from __future__ import annotations

from typing import NamedTuple

from metalcore.runtime import Device
from metalcore.runtime.grids import divide_up, round_up

LARGEST_HEAD_IN_TILES, _LARGEST_HEAD_IN_PANELS = 256, 4096
_UNSPLIT = 512
"""Up to this many keys, a second dispatch costs more than splitting them saves."""
_UNKNOWN_UNITS = 16


class Work(NamedTuple):
    """Everything that the choice depends on, besides the device."""

    queries: int
    """Of one batch."""
    sequences: int | None
    """How many share those queries, if the keys are paged."""
    group: int
    """Heads that share keys and values."""
    groups: int
    """Over all the batches."""
    keys: int
    """The most that a query sees."""
    depth: int
    value_depth: int
    operand_bytes: int
    extras: bool

    def blocks(self, rows: int) -> int:
        """Of that many rows, for one group. See `Block::take`."""
        if self.sequences is None:
            return divide_up(self.queries * self.group, rows)
        return self.queries * self.group // rows + self.sequences + 1


class AttentionEngine(NamedTuple):
    shader: str
    defines: dict[str, int]
    blocks: int
    """For one group of heads and one split of the keys."""
    threads: int
    """For each block. With one, threads are independent and may be grouped in any way."""
    splits: int


class Tiles(NamedTuple):
    """The macros of shaders/attention/tiles.metal."""

    TILE_ROWS: int
    PARTS: int
    KEYS: int
    STAGED: bool
    PIECES: int = 2
    SIMDGROUPS: int = 4

    @property
    def rows(self) -> int:
        return self.TILE_ROWS * self.PARTS * self.SIMDGROUPS

    def memory(self, row_bytes: int) -> int:
        return (self.PIECES * self.KEYS + self.STAGED * self.rows) * (row_bytes + 16)


_STREAMING = Tiles(16, 1, 64, False, 4)


def _streams_in_tiles(device: Device, work: Work) -> bool:
    """With four heads to a key, arithmetic in lanes takes longer than reading the keys does."""
    return (
        "tensor_cores" in device.features
        and work.operand_bytes == 2
        and work.sequences is None
        and work.group >= 4
        and work.keys >= 4096
        and work.depth <= 128
        and _STREAMING.memory(2 * _padded_head(work)) <= device.limits.max_threadgroup_memory
    )


def choose(device: Device, work: Work) -> AttentionEngine:
    gpu = "gpu" in device.features
    head = max(work.depth, work.value_depth)
    whole = work.depth == work.value_depth and head % 8 == 0 and head <= LARGEST_HEAD_IN_TILES
    few = work.queries <= max(4, 2 * (work.sequences or 0))
    if few and whole and _streams_in_tiles(device, work):
        return in_tiles(device, work, _STREAMING)
    if few and whole and (not gpu or "simdgroup" in device.features):
        return _by_query(device, work)
    if not gpu and head <= _LARGEST_HEAD_IN_PANELS:
        rows = 64 if head <= LARGEST_HEAD_IN_TILES else 32
        defines = {"HEAD": max(1 << (head - 1).bit_length(), 128), "ROWS": rows}
        return AttentionEngine(
            "panels", defines, work.blocks(rows), 1, _splits(device, work, rows, 2)
        )
    if "simdgroup_matrix" in device.features and head <= LARGEST_HEAD_IN_TILES:
        return in_tiles(device, work, _tiles(device, work))
    blocks = work.queries * work.group * divide_up(work.value_depth, 32)
    return AttentionEngine("rows", {}, blocks, 1, 1)


def _units(device: Device) -> int:
    return device.limits.compute_units or _UNKNOWN_UNITS


def _splits(device: Device, work: Work, rows: int, resident: int) -> int:
    """Enough to give each compute unit `resident` blocks of `rows`."""
    if work.keys <= _UNSPLIT:
        return 1
    busy = divide_up(work.queries * work.group, rows) * work.groups
    return max(min(resident * _units(device) // busy, work.keys // 256), 1)


def _by_query(device: Device, work: Work) -> AttentionEngine:
    """A block takes as many heads as still leave every compute unit some work."""
    gpu = "gpu" in device.features
    pieces = work.keys // 256 if work.keys > _UNSPLIT else 1
    rows = work.queries * work.group
    shares = [n for n in range(1, 5) if work.group % n == 0]
    share = max(
        (n for n in shares if rows // n * work.groups * pieces >= _units(device)), default=1
    )
    defines = {"HEAD": work.depth, "SHARE": share}
    if not gpu:
        return AttentionEngine("serial", defines, rows // share, 1, _splits(device, work, share, 4))
    # Each head takes registers, and so leaves room for fewer threads.
    threads, resident = (512, 1) if pieces == share == 1 else (256, 2) if share <= 2 else (128, 4)
    if rows // share * work.groups >= 4 * _units(device):
        threads = 128  # Several blocks on a unit hide each other's waits.
    defines |= {"THREADS": threads, "AT_ONCE": 4}
    splits = _splits(device, work, share, resident)
    return AttentionEngine("teams", defines, rows // share, threads, splits)


def _padded_head(work: Work) -> int:
    return max(round_up(max(work.depth, work.value_depth), 16), 32)


def _tiles(device: Device, work: Work) -> Tiles:
    """The first whose sums fit in registers, and whose operands fit in threadgroup memory."""
    head = _padded_head(work)
    if "tensor_cores" in device.features and work.operand_bytes == 2:
        fills = work.blocks(128) * work.groups >= 2 * _units(device)
        choices = [Tiles(16, 1, 64 if head <= 128 else 32, head > 128)]
        if head <= 128 and fills and not work.extras:
            choices.insert(
                0, Tiles(16, 2, 32, True, 4) if head > 64 else Tiles(16, 2, 64, False, 4)
            )
    else:
        # Eight rows to a SIMD group, and no queries in registers: an Apple GPU has few of those.
        choices = [Tiles(8, 1, 32, True)] if head < 128 else []
    choices += [Tiles(8, 1, 16, True), Tiles(8, 1, 16, True, 1), Tiles(8, 1, 16, False, 1)]
    limit = device.limits.max_threadgroup_memory
    return next(each for each in choices if each.memory(head * work.operand_bytes) <= limit)


def in_tiles(device: Device, work: Work, tiles: Tiles) -> AttentionEngine:
    defines = {"HEAD": _padded_head(work), **tiles._asdict()}
    splits = _splits(device, work, tiles.rows, 2)
    return AttentionEngine("tiles", defines, work.blocks(tiles.rows), 32 * tiles.SIMDGROUPS, splits)

"""The tokens of one step, from any number of sequences."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Generic, NamedTuple, TypeVar

import numpy as np
from numpy.typing import NDArray

_A = TypeVar("_A")

PAGE = 32
"""The tokens in a page of the cache."""


class Run(NamedTuple):
    """New tokens of one sequence."""

    ids: Sequence[int]
    start: int
    """The position of the first."""
    pages: Sequence[int]
    """Those of the whole sequence, with these tokens."""
    logits: int = 1
    """How many of its last tokens want logits."""


class BatchSizes(NamedTuple):
    """Of a batch, with its padding."""

    tokens: int
    sequences: int
    pages: int
    rows: int


class TokenBatch(NamedTuple, Generic[_A]):
    """Arrays of int32."""

    ids: _A
    positions: _A
    """Of each token in its sequence; -1 for padding."""
    sequences: _A
    """Of each token."""
    starts: _A
    """The first token of each sequence, and then that of the padding."""
    tables: _A
    """The pages of each sequence."""
    rows: _A
    """The tokens that want logits."""


def shapes(sizes: BatchSizes) -> TokenBatch[tuple[int, ...]]:
    tokens, sequences, pages, rows = sizes
    return TokenBatch(
        (tokens,), (tokens,), (tokens,), (sequences + 1,), (sequences, pages), (rows,)
    )


def pack(runs: Sequence[Run], sizes: BatchSizes) -> TokenBatch[NDArray[np.int32]]:
    ids: list[int] = []
    positions: list[int] = []
    sequences: list[int] = []
    rows: list[int] = []
    batch = TokenBatch(*(np.zeros(shape, np.int32) for shape in shapes(sizes)))
    for number, run in enumerate(runs):
        batch.starts[number] = len(ids)
        ids += run.ids
        positions += range(run.start, run.start + len(run.ids))
        sequences += [number] * len(run.ids)
        rows += range(len(ids) - run.logits, len(ids))
        pages = run.pages[: sizes.pages]
        batch.tables[number, : len(pages)] = pages
    batch.starts[len(runs) :] = count = len(ids)
    batch.ids[:count], batch.sequences[:count], batch.rows[: len(rows)] = ids, sequences, rows
    batch.positions[:count], batch.positions[count:] = positions, -1
    return batch

"""Device memory that is wiped before it goes back to the pool.

All of the arithmetic takes its memory from `empty` and `zeroed`, except tables that outlive a call.
"""

from __future__ import annotations

import weakref
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from contextvars import ContextVar
from typing import Literal

from metalcore.runtime import Buffer, Device

__all__ = ["empty", "wiping", "zeroed"]


class _Loan(Buffer):
    """Memory that is wiped once this object is gone. Its slices keep it alive."""

    __slots__ = ("_whole",)

    _whole: Buffer

    def __init__(self, whole: Buffer, offset: int, nbytes: int) -> None:
        super().__init__(whole, offset, nbytes)
        self._typed(whole.device, None, ())
        self._whole = whole

    def slice(self, offset: int, nbytes: int) -> Buffer:
        return _Loan(self, offset, nbytes)


_loans: ContextVar[dict[weakref.ref[Buffer], Buffer] | None] = ContextVar("loans", default=None)


@contextmanager
def wiping(device: Device) -> Iterator[None]:
    """Zeroes all the memory that this thread's arithmetic takes meanwhile, however it ends."""
    loans: dict[weakref.ref[Buffer], Buffer] = {}
    token = _loans.set(loans)
    try:
        yield
    finally:
        with ExitStack() as steps:
            steps.callback(device.flush)
            for memory in loans.values():
                steps.callback(memory.fill, 0)
            steps.callback(_loans.reset, token)
        loans.clear()


def empty(device: Device, nbytes: int, storage: Literal["auto", "shared"] = "auto") -> Buffer:
    """Uninitialised memory."""
    loans = _loans.get()
    if loans is None:
        return device.empty(nbytes, storage=storage)
    for ended in [loan for loan in loans if loan() is None]:
        loans[ended].fill(0)
        del loans[ended]
    memory = device.empty(nbytes, storage=storage)
    loan = _Loan(memory, 0, nbytes)
    loans[weakref.ref(loan)] = memory
    return loan


def zeroed(device: Device, nbytes: int) -> Buffer:
    """Memory full of zeros."""
    memory = empty(device, nbytes)
    memory.fill(0)
    return memory

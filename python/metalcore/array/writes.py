"""Assignment and in-place operators."""

from __future__ import annotations

import dis
import sys
from typing import Any

import numpy as np

from metalcore.array import fusion
from metalcore.array.conversion import device_of
from metalcore.array.forms import LOADS, Operation
from metalcore.array.fusion import combine, converted, term_of
from metalcore.array.storage import LOCK, Storage, Term, compute, detach, store
from metalcore.array.view import View

_BINARY_OP = dis.opmap["BINARY_OP"]
# From 3.14 the interpreter borrows references, so counts do not tell a variable from a temporary.
_COUNTS_TELL = sys.implementation.name == "cpython" and sys.version_info < (3, 14)


def _whole_and_deferred(target: View) -> bool:
    term = target._storage.expression
    whole = target._layout is target._storage.layout
    return term is not None and whole and term[0].dtype is target.dtype


def _put(target: View, term: Term) -> None:
    """Nothing deferred may still read `target`."""
    storage = target._storage
    if storage.expression is not None:
        if _whole_and_deferred(target) and not term[0].urgent and term[0].fits():
            storage.expression, storage.used_at = term, 0
            return
        compute(storage)
    store(storage, target._layout, term)


def assign(target: View, value: Any) -> None:
    """`target[...] = value`, for an array or one of the `NUMBERS`."""
    storage, layout, dtype = target._storage, target._layout, target.dtype
    if not isinstance(value, View):
        term = fusion.constant(value, dtype)
        with LOCK:
            if not _whole_and_deferred(target):
                detach(storage)
            return _put(target, term)
    if value._storage is storage and value._layout is layout and value.dtype is dtype:
        return None
    if value._storage.device is not storage.device:
        device_of("assignment", (target, value))
    if value._layout.shape != layout.shape:
        value = fusion.fitted("assignment", value, layout)

    source = value._storage
    with LOCK:
        # A value that reads the target goes straight into it, and from then on is a copy of it.
        moves = value.dtype is dtype and value.shape == layout.shape and _whole_and_deferred(value)
        if not _whole_and_deferred(target):
            detach(storage, source if moves else None)
        moves = source.expression is not None and storage in source.expression[1]
        _put(target, converted(term_of(value), dtype))
        if moves and source.expression is not None:
            source.expression = LOADS[dtype], (storage,), (layout,)
    return None


def is_temporary(value: View) -> bool:
    """Whether `value`, an argument of the calling operator, is gone when that returns."""
    if not _COUNTS_TELL:
        return False
    caller = sys._getframe(1).f_back
    return (
        caller is not None
        and caller.f_code.co_code[caller.f_lasti] == _BINARY_OP
        # The interpreter's stack, the operator, this function and the count itself.
        and sys.getrefcount(value) == 4
        and sys.getrefcount(value._storage) == 2
    )


def update(operation: Operation, target: View, value: Any, spent: Storage | None = None) -> None:
    """`target = operation(target, value)`, in place. Nothing will read `spent` again."""
    storage = target._storage
    with LOCK:
        if storage.expression is None or not _whole_and_deferred(target):
            detach(storage, spent)
        _, layout, term = combine(operation, (target, value))
        if layout.shape != target._layout.shape:
            raise ValueError(
                f"{operation.name} in place: expected a shape that broadcasts to {target.shape}, "
                f"got {np.shape(value)}"
            )
        if term[0].dtype is not target.dtype:
            if not fusion.same_kind(term[0].dtype, target.dtype):
                raise TypeError(
                    f"{operation.name} in place: expected a result of the kind of {target.dtype}, "
                    f"got {term[0].dtype}"
                )
            term = converted(term, target.dtype)
        _put(target, term)

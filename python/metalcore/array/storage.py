"""The memory behind arrays, and when their deferred values are computed.

An elementwise operation gives a `Storage` that holds an expression and no memory. Expressions read
only storages that have memory, so they do not depend on each other. Three rules make their results
those of eager order:

- before a storage is written or lent, the expressions that read it are computed;
- an expression that reads lent memory is computed at once, and waited for;
- a kernel whose output overlaps an input out of step goes through a temporary.
"""

from __future__ import annotations

import os
import threading
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, suppress
from typing import Any
from weakref import ref

from metalcore import _core
from metalcore.array import bundles
from metalcore.array.activity import Recording, note, recording, recordings, state
from metalcore.array.forms import LOADS, Form
from metalcore.array.layout import Layout, dense
from metalcore.array.plans import Plan, plan_map
from metalcore.runtime import Buffer, Device, deferral

LOCK = threading.RLock()
"""Held from reading an expression until its successor is registered or launched."""
MAX_PENDING = 128
SWEEP_BYTES = 128 << 20


class Constant:
    """A leaf that is no storage: the bytes of a number."""

    __slots__ = ("data",)

    def __init__(self, data: bytes) -> None:
        self.data = data


Term = tuple[Form, tuple[Any, ...], tuple[Layout, ...]]
"""An expression: its form, and for each leaf a `Storage` or `Constant` and a layout."""


class Storage:
    """An untyped buffer, or an expression whose value will fill one in C order."""

    __slots__ = ("__weakref__", "data", "device", "expression", "layout", "loans", "used_at")

    data: Buffer

    def __init__(self, device: Device, layout: Layout, expression: Term | None) -> None:
        self.device = device
        self.layout = layout
        self.expression = expression
        self.loans: tuple[Callable[[], object], ...] = ()
        """Weak references to whatever else reaches the memory."""
        self.used_at = 0
        """The value of `state.launches` when the expression first became part of another."""

    def lent(self) -> bool:
        self.loans = tuple(loan for loan in self.loans if loan() is not None)
        return bool(self.loans)

    def lend(self, borrower: object) -> None:
        """Notes that the memory, once released, may change without notice while `borrower` lives."""
        self.lent()
        self.loans += (ref(borrower),)
        if not isinstance(borrower, Storage):
            self.data._lend(borrower)


def _pending() -> list[ref[Storage]]:
    active = recording()
    return state.pending if active is None else active.pending


@_core.shortcut
def raw(device: Device, nbytes: int) -> Buffer:
    state.allocated += nbytes
    return device._allocate(nbytes, "auto", True, None, False)


def holding(buffer: Buffer, layout: Layout) -> Storage:
    """A storage for an untyped buffer that nothing else will write."""
    storage = Storage(buffer.device, layout, None)
    storage.data = buffer
    if recordings and (active := recording()):
        active.made.append(ref(storage))
    return storage


def defer(device: Device, layout: Layout, expression: Term) -> Storage:
    storage = Storage(device, layout, expression)
    if expression[0].urgent:
        compute(storage)
        catch_up(storage)
        return storage
    pending = _pending() if recordings else state.pending
    if pending and pending[-1]() is None:
        pending.pop()
    if len(pending) > 2 * MAX_PENDING or state.allocated > SWEEP_BYTES:
        _sweep(pending)
    pending.append(ref(storage))
    return storage


def _sweep(pending: list[ref[Storage]]) -> None:
    """Computes what has waited long. That keeps writes quick, and lets go of large inputs."""
    overdue = _deferred(pending)[:-MAX_PENDING]
    if state.allocated > SWEEP_BYTES:
        if pending is state.pending:
            overdue += _deferred(state.aged)
            state.aged = pending.copy()
        state.allocated = 0
    for storage in overdue:
        with suppress(_core.OutOfMemoryError):
            compute(storage)
    _deferred(pending)


def _deferred(pending: list[ref[Storage]]) -> list[Storage]:
    """The storages that still wait, oldest first. Forgets the others."""
    alive = [s for entry in pending if (s := entry()) is not None and s.expression is not None]
    pending[:] = map(ref, alive)
    return alive


def _plan(target: Storage, layout: Layout, expression: Term) -> Plan | None:
    form, sources, layouts = expression
    numbers = tuple(map((target, *sources).index, sources))
    return plan_map(target.device, form, layout, layouts, numbers)


def flush() -> None:
    """Queues the stores that wait to share a kernel. It comes before any other use of memory."""
    if bundle := (recording() or state).bundle:
        bundles.run(bundle)


def _bundled(target: Storage, layout: Layout, expression: Term) -> bool:
    plan = _plan(target, layout, expression)
    new = plan and bundles.Store(plan, target, expression[1], layout.size)
    if not new or not new.can_wait():
        return False
    bundle = (recording() or state).bundle
    if bundle and not bundles.admits(bundle, new):
        bundles.run(bundle)
    bundle.append(new)
    state.launches += 1
    note(target, layout, expression[0], *expression[1], *expression[2])
    return True


@_core.shortcut
def launch(target: Storage, data: Buffer, layout: Layout, expression: Term) -> bool:
    """Queues storing `expression` in `data`, the memory of `target`. False if they overlap."""
    if not layout.size:
        return True
    plan, sources = _plan(target, layout, expression), expression[1]
    if plan is None:
        return False
    flush()
    plan.run(data, sources)
    state.launches += 1
    if recordings:
        note(target, layout, expression[0], *sources, *expression[2])
    return True


@_core.shortcut
def compute(storage: Storage) -> None:
    """Gives a deferred storage its memory, and queues any store to it."""
    flush()
    expression = storage.expression
    if expression is not None:
        data = raw(storage.device, storage.layout.size * expression[0].dtype.itemsize)
        launch(storage, data, storage.layout, expression)
        storage.data = data
        storage.expression = None
        if recordings and (active := recording()):
            active.made.append(ref(storage))


def catch_up(storage: Storage) -> None:
    """Waits for the work queued on a storage, since the holder of lent memory would not."""
    if not storage.device._handle.recording():
        storage.data._wait(True)


def release(storage: Storage) -> None:
    """Readies a storage to be written by anything."""
    flush()
    detach(storage)


def detach(storage: Storage, spared: Storage | None = None) -> None:
    """Readies a storage for `store`, by computing what reads it, except `spared`."""
    if storage.expression is not None:
        compute(storage)
    pending = _pending() if recordings else state.pending
    if pending:
        for reader in _deferred(pending):
            if reader is not spared and reader.expression and storage in reader.expression[1]:
                _compute_unasked(reader)


def store(target: Storage, layout: Layout, expression: Term) -> None:
    """Writes an expression to part of a storage that has been detached."""
    form = expression[0]
    lent = target.loans and target.lent()
    large = layout.size * form.width >= bundles.BUNDLED_FROM
    if large and not lent and not form.urgent and _bundled(target, layout, expression):
        return
    # Two lent storages may be the same memory under different names.
    if (lent and form.urgent and _others_lent(target, expression)) or not launch(
        target, target.data, layout, expression
    ):
        between = Storage(target.device, dense(layout.shape), expression)
        compute(between)
        launch(target, target.data, layout, (LOADS[form.dtype], (between,), (between.layout,)))
    if lent or form.urgent:
        catch_up(target)


def _others_lent(target: Storage, expression: Term) -> bool:
    return any(s is not target and isinstance(s, Storage) and s.lent() for s in expression[1])


def _compute_unasked(storage: Storage) -> None:
    try:
        compute(storage)
    except _core.OutOfMemoryError as error:
        state.too_large.add(storage)
        error.add_note(f"This is for a deferred result of shape {storage.layout.shape}.")
        raise


def settle(device: _core.Device | None, required: bool = True) -> None:
    """Computes all that is deferred on a device, or on every one."""
    context = recording() or state
    if (pending := context.pending) or context.bundle:
        with LOCK:
            flush()
            for storage in _deferred(pending):
                wanted = required or storage not in state.too_large
                if wanted and (device is None or storage.device._handle is device):
                    _compute_unasked(storage)


@contextmanager
def watched() -> Iterator[Recording]:
    """Keeps this thread's work apart from what was deferred before, and logs it."""
    settle(None)
    outermost = recording() is None
    try:
        yield recordings.setdefault(threading.get_ident(), Recording())
    finally:
        try:
            settle(None)
        finally:
            if outermost:
                recordings.pop(threading.get_ident(), None)


class _Arrays:
    """Keeps deferred work on the right side of waits, profiles, recordings and replays."""

    def settle(self, device: _core.Device, required: bool) -> None:
        settle(device, required)

    def recording(self) -> AbstractContextManager[Recording]:
        return watched()


def _forget() -> None:
    LOCK._at_fork_reinit()  # type: ignore[attr-defined]
    state.pending.clear()
    state.bundle.clear()
    state.aged.clear()
    recordings.clear()


deferral.layers.append(_Arrays())
os.register_at_fork(after_in_child=_forget)

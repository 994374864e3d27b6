"""`jit`: records the device work of a function as a graph, and replays that."""

from __future__ import annotations

import functools
import warnings
from collections import OrderedDict
from collections.abc import Callable
from contextlib import ExitStack
from typing import Any, NamedTuple, ParamSpec, TypeVar
from weakref import ref

import numpy as np

from metalcore.array.activity import Recording, recording, state
from metalcore.array.core import Array
from metalcore.array.dtypes import DType, get_default_float
from metalcore.array.layout import Layout
from metalcore.array.storage import (
    LOCK,
    Constant,
    Storage,
    catch_up,
    compute,
    holding,
    raw,
    settle,
    watched,
)
from metalcore.runtime import Buffer, Device, registry

P = ParamSpec("P")
R = TypeVar("R")
_MAX_SIGNATURES = 16


class _Place(NamedTuple):
    """Stands for an array, by the number of its storage."""

    number: int
    layout: Layout
    dtype: DType
    read_only: bool
    scalar: bool


def _mapped(tree: Any, leaf: Callable[[Any], Any]) -> Any:
    kind = type(tree)
    if kind is tuple or kind is list:
        return kind([_mapped(item, leaf) for item in tree])
    if kind is dict:
        return {key: _mapped(item, leaf) for key, item in tree.items()}
    if isinstance(tree, tuple) and hasattr(kind, "_make") and kind is not _Place:
        return kind._make([_mapped(item, leaf) for item in tree])
    return leaf(tree)


def _placed(tree: Any, storages: dict[Storage, int]) -> Any:
    """`tree` with places for its arrays, whose storages are added to `storages`."""

    def leaf(x: Any) -> Any:
        if not isinstance(x, Array):
            return x
        return _Place(
            storages.setdefault(x._storage, len(storages)),
            x._layout,
            x.dtype,
            x._read_only,
            x._scalar,
        )

    return _mapped(tree, leaf)


def _filled(tree: Any, storages: list[Storage]) -> Any:
    return _mapped(tree, lambda x: Array(storages[x.number], *x[1:]) if type(x) is _Place else x)


def _signature(tree: Any) -> Any:
    if type(tree) is _Place:
        return tree
    if type(tree) is dict:
        return dict, *((key, _signature(item)) for key, item in tree.items())
    if isinstance(tree, tuple | list):
        return type(tree), *map(_signature, tree)
    if isinstance(tree, float | complex | np.generic):
        return repr(tree)
    if isinstance(tree, np.ndarray):
        raise TypeError(
            "jit: expected metalcore arrays, got a NumPy ndarray. Convert it with asarray."
        )
    return type(tree), _Identity(tree) if type(tree).__hash__ is None else tree


class _Identity:
    def __init__(self, held: object) -> None:
        self.held = held

    def __eq__(self, other: object) -> bool:
        return isinstance(other, _Identity) and other.held is self.held

    def __hash__(self) -> int:
        return id(self.held)


def _account(active: Recording, inputs: list[Storage]) -> list[Any]:
    """What a call did, in terms that are equal for two calls that do the same."""
    made = {entry() for entry in active.made}
    numbers = {storage: number for number, storage in enumerate(inputs)}

    def term(used: Any) -> Any:
        if isinstance(used, Storage) and (used in numbers or used in made):
            return numbers.setdefault(used, len(numbers))
        return used.data if isinstance(used, Constant) else used

    return [*map(term, active.log)]


class _Trace:
    """The graphs of one signature. Their buffers for arguments and new results change each call."""

    def __init__(self, devices: list[Device], account: list[Any]) -> None:
        self.devices = devices
        self.account = account
        self.recordings = 0
        self.repeats = False
        """Whether the last two calls did the same."""
        self.refused = False

    def record(self, function: Callable[..., Any], call: Any, inputs: list[Storage]) -> bool:
        """False if the function keeps an array that it made, as a replay would not."""
        # With stand-ins, an argument is told apart from the same array in the function's closure.
        stand_ins = [holding(raw(s.device, s.data.nbytes), s.layout) for s in inputs]
        with ExitStack() as stack:
            self.graphs = {device: stack.enter_context(device.record()) for device in self.devices}
            active = recording()
            assert active is not None
            active.strict = True
            args, kwargs = _filled(call, stand_ins)
            numbered = {storage: number for number, storage in enumerate(stand_ins)}
            self.result = _placed(function(*args, **kwargs), numbered)
            del args, kwargs
        made = {entry() for entry in active.made}
        self.checks = active.checks
        before, self.account = self.account, _account(active, stand_ins)
        self.repeats = before == self.account
        self.captured = {used for used in self.account if isinstance(used, Storage)}
        self.fixed = [None if s in made or s in stand_ins else s for s in numbered]
        self.layouts = [storage.layout for storage in numbered]
        self.bound = [storage.data for storage in numbered]
        self.recordings += 1

        self.locals = [*map(ref, numbered)]
        own = [*map(ref, stand_ins), *active.made]
        active.log.clear()
        del made, numbered, stand_ins
        return not any(entry() for entry in own)

    def _bind(self, number: int, buffer: Buffer) -> None:
        old, self.bound[number] = self.bound[number], buffer
        graph = self.graphs.get(buffer.device)
        if graph is not None and buffer.nbytes:
            try:
                graph.rebind(old, buffer)
            except ValueError as error:
                if "that the graph uses" not in str(error):
                    raise

    def _renew(self, number: int) -> Buffer:
        self._bind(number, raw(self.bound[number].device, self.bound[number].nbytes))
        return self.bound[number]

    def replay(self, inputs: list[Storage]) -> Any:
        storages = list(inputs)
        for number in range(len(inputs), len(self.bound)):
            kept = self.fixed[number] or self.locals[number]()
            storages.append(kept or holding(self._renew(number), self.layouts[number]))
        for number, storage in enumerate(inputs):
            if self.bound[number] is not storage.data:
                for other, buffer in enumerate(self.bound):
                    if buffer is storage.data:
                        self._renew(other)
                self._bind(number, storage.data)
            if stand_in := self.locals[number]():
                stand_in.data = storage.data
                stand_in.lend(storage.data)
                storage.lend(stand_in)
        for graph in self.graphs.values():
            graph.replay()
        state.launches += 1
        for storage in self.captured:
            if storage.loans and storage.lent():
                catch_up(storage)
        for check in self.checks:
            check()
        return _filled(self.result, storages)


def jit(function: Callable[P, R]) -> Callable[P, R]:
    """Makes repeated calls of a step function skip its Python.

    The first call with given shapes, dtypes and other argument values runs as usual. The second
    records the device's work, and that and later ones replay it. So the function must do the same
    each time: what it takes from a closure or an object stays as it was when it was recorded,
    though it may read and write the contents of such arrays. One that reads a value on the host,
    keeps an array that it made, or is seen to differ in its first calls runs as usual, with a
    warning.
    """
    traces: OrderedDict[Any, _Trace] = OrderedDict()

    def refuse(trace: _Trace, reason: str) -> None:
        trace.refused = True
        name = getattr(function, "__name__", repr(function))
        warnings.warn(f"jit: {name} is not replayed, because it {reason}", stacklevel=3)

    @functools.wraps(function)
    def jitted(*args: P.args, **kwargs: P.kwargs) -> Any:
        if recording():
            return function(*args, **kwargs)
        numbered: dict[Storage, int] = {}
        call = _placed((args, kwargs), numbered)
        inputs = list(numbered)
        with LOCK:
            for storage in inputs:
                compute(storage)
            key = (
                _signature(call),
                get_default_float(),
                *((s.device, s.data.nbytes) for s in inputs),
            )
            trace = traces.get(key)
            if trace and not trace.refused and not any(s.loans and s.lent() for s in inputs):
                traces.move_to_end(key)
                kept = not trace.repeats and not trace.record(function, call, inputs)
                if kept:
                    refuse(trace, "keeps an array that it made. Update arrays in place.")
                # The first call alone may differ, by making tables that it keeps.
                elif not trace.repeats and trace.recordings > 1:
                    refuse(trace, "uses other numbers or arrays in each call. Pass them as arrays.")
                # The graph takes its arguments to be apart from the arrays of the closure.
                if kept or trace.captured.isdisjoint(inputs):
                    return trace.replay(inputs)
        if trace:
            return function(*args, **kwargs)

        settle(None)
        before = {device: device.counters().commands for device in registry.opened()}
        steps = state.host_steps
        with watched() as active:
            result = function(*args, **kwargs)
        used = [d for d in registry.opened() if d.counters().commands != before.get(d, 0)]
        with LOCK:
            traces[key] = trace = _Trace(used or [registry.device()], _account(active, inputs))
            if len(traces) > _MAX_SIGNATURES:
                traces.popitem(last=False)
        if state.host_steps != steps:
            refuse(trace, "reads an array on the host")
        return result

    return jitted

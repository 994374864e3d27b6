"""What every optimiser has: parameters, a learning rate, and state that can be saved."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Iterator, Mapping
from functools import partial
from typing import Any

import numpy as np

from metalcore import _core
from metalcore.array import kernels
from metalcore.array.core import Array
from metalcore.array.creation import asarray, zeros_like
from metalcore.array.elementwise import where
from metalcore.array.writes import require_writable
from metalcore.graph import dtypes
from metalcore.nn.modules.base import Module, ModuleParameters
from metalcore.optim.schedules import Schedule
from metalcore.runtime.graph import before_each_replay
from metalcore.transforms import arguments, recipes
from metalcore.transforms.values import is_inexact

_VERSION = 1


def _named(nested: Any, prefix: str = "") -> Iterator[tuple[str, Any]]:
    nested = nested.parameters() if isinstance(nested, Module) else nested
    if isinstance(nested, Mapping | list | tuple):
        for key, item in nested.items() if isinstance(nested, Mapping) else enumerate(nested):
            yield from _named(item, f"{prefix}{key}.")
    elif nested is not None:
        yield prefix, nested


def _as_reals(x: Array) -> Array:
    return x[..., None].view(dtypes.real_part(x.dtype)) if x.dtype.kind == "c" else x


def _state_dtype(x: Array) -> dtypes.DType:
    return dtypes.result_type(dtypes.real_part(x.dtype), dtypes.float32)


def _replayed(
    advance: Callable[[], list[float]], count: int, params: Mapping[str, Array]
) -> list[Array]:
    """The numbers of a recorded step, in memory that is written before each replay."""
    dtype = dtypes.result_type(*map(_state_dtype, params.values()))
    memory = next(iter(params.values())).device.empty(count * dtype.itemsize)
    before_each_replay(lambda: memory.write(np.array(advance(), dtype).view(np.uint8)))
    table = kernels.adopt(memory, dtype, (count,))
    return [table[place, ...] for place in range(count)]


class Optimizer:
    """`params` is a module, its `parameters()`, an array, or tuples, lists and dicts of those.

    `lr` is a number or a schedule, and may be changed. A parameter of 16 bits gets a master copy in
    float32, so that small updates add up. A subclass names its `moments`, and defines `numbers` and
    `update`.
    """

    moments: tuple[str, ...] = ()

    def __init__(self, params: Any, lr: float | Schedule) -> None:
        _core.needs_values()  # A recipe would go on with this one at every call.
        self._name = type(self).__name__
        whole = (
            isinstance(params, ModuleParameters)
            and params.keys() == params.module.parameters().keys()
        )
        self._params = params.module if whole else params
        if not callable(lr):
            self._require("lr", lr)
        self.lr = lr
        self.steps = 0
        """How many have been taken."""
        self._counts: dict[str, int] = {}
        self._state: dict[str, dict[str, Array]] = {}
        if not self._current():
            raise ValueError(f"{self._name}: expected parameters, got none")

    def __setattr__(self, name: str, value: Any) -> None:
        super().__setattr__(name, value)
        if name not in ("lr", "steps"):
            recipes.note_change()

    def _state_for_jit(self) -> Hashable:
        """An option's value is passed at each step, but `update` may ask whether it is zero."""
        options = (x for name, x in vars(self).items() if name not in ("lr", "steps"))
        return tuple(bool(x) for x in options if isinstance(x, int | float))

    def _require(self, name: str, value: float, below: float = np.inf) -> None:
        if not 0 <= value < below:
            raise ValueError(f"{self._name}: expected {name} from 0 to below {below}, got {value}")

    def _current(self) -> dict[str, Array]:
        """A module's arrays may have been moved, replaced or frozen."""
        found = dict(_named(self._params))
        for name, x in found.items():
            if not isinstance(x, Array) or not is_inexact(x.dtype):
                raise TypeError(
                    f"{self._name}: expected metalcore arrays of floats as parameters, got "
                    f"{arguments.described(x)} for {name[:-1]!r}. Pass modules or arrays, and make "
                    "an optimiser for each group that has options of its own."
                )
            require_writable(self._name, x)
        return found

    def _state_of(self, name: str, x: Array) -> dict[str, Array]:
        state = self._state.setdefault(name, {})
        for key in (*self.moments, *["master"] * (x.dtype.itemsize == 2)):
            if key not in state:
                dtype = _state_dtype(x)
                state[key] = x.astype(dtype) if key == "master" else zeros_like(_as_reals(x), dtype)
            elif state[key].device is not x.device:
                state[key] = state[key].to_device(x.device)
        return state

    def _states(self, params: dict[str, Array]) -> list[dict[str, Array]]:
        """New state is computed at once, so that the first step is the same program as the rest."""
        new = params.keys() - self._state.keys()
        if new and _core.is_recording():
            raise _core.Error(
                f"{self._name}: expected a step before the one that is recorded, got none, so every "
                "replay would clear its state"
            )
        states = [self._state_of(name, x) for name, x in params.items()]
        kernels.eval(*(x for name in params if name in new for x in self._state[name].values()))
        return states

    def numbers(self, rate: float, count: int) -> tuple[float, ...]:
        """What `update` needs for a parameter's step number `count`, which starts at 1."""
        raise NotImplementedError

    def update(self, x: Array, g: Array, state: dict[str, Array], *numbers: float) -> None:
        """Writes `x` and its moments. The numbers may only be operands of arrays."""
        raise NotImplementedError

    def step(self, gradients: Any) -> None:
        """Updates the parameters in place, as one program. `gradients` is nested as they are."""
        recipes.consult(self._state_for_jit)
        params, given = self._current(), dict(_named(gradients))
        if params.keys() != given.keys():
            odd = sorted(name[:-1] for name in params.keys() ^ given.keys())
            raise ValueError(
                f"{self._name}: expected a gradient for each parameter and no others, got a "
                f"difference in {odd}"
            )
        for name, x in params.items():
            wide = x.astype(dtypes.result_type(x, dtypes.float32), copy=False)
            given[name] = arguments.like(
                self._name, f"a gradient of {name[:-1]!r}", given[name], wide
            )
        _core.batched(self._step, (params, given), {})

    def _advance(self, names: list[str]) -> list[float]:
        """Counts a step, and gives the numbers of each parameter in turn."""
        rate = float(self.lr(self.steps) if callable(self.lr) else self.lr)
        counts = [self._counts.get(name, 0) + 1 for name in names]
        numbers = {count: self.numbers(rate, count) for count in set(counts)}
        self._counts.update(zip(names, counts, strict=True))
        self.steps += 1
        return [number for count in counts for number in numbers[count]]

    def _step(self, params: dict[str, Array], given: dict[str, Array]) -> None:
        # The last layers' gradients are ready first.
        names, each = list(reversed(params)), len(self.numbers(0, 1))
        states = _core.untraced(partial(self._states, params))
        advance, count = partial(self._advance, names), each * len(names)
        recorded = _core.is_recording()
        numbers = _replayed(advance, count, params) if recorded else _core.supplied(advance, count)
        for place, (name, state) in enumerate(zip(names, reversed(states), strict=True)):
            x, g, own = params[name], given.pop(name), numbers[each * place : each * (place + 1)]
            if recorded:
                own = [number.astype(_state_dtype(x), copy=False) for number in own]
            if x.dtype.itemsize != 2:
                self.update(_as_reals(x), _as_reals(g), state, *own)
                continue
            # A parameter that was written since the last step overrules its master.
            master = state["master"]
            master[...] = where(master.astype(x.dtype) == x, master, x)
            self.update(master, g, state, *own)
            x[...] = master

    def state_dict(self) -> dict[str, Array]:
        """Its arrays themselves and its counts, for `metalcore.save`. Options are not among them."""
        params = self._current()
        device = next(iter(params.values())).device
        found = {"version": _VERSION, "steps": self.steps}
        found |= {f"state.{name}step": self._counts.get(name, 0) for name in params}
        return {key: asarray(count, device=device) for key, count in found.items()} | {
            f"state.{name}{key}": value
            for name, x in params.items()
            for key, value in self._state_of(name, x).items()
        }

    def load_state_dict(self, state_dict: Mapping[str, Any]) -> None:
        """Raises `ValueError`, and changes nothing, unless the names and shapes are its own."""
        own, start = self.state_dict(), f"load_state_dict of {self._name}: expected"
        if (version := int(state_dict.get("version", 0))) != _VERSION:
            raise ValueError(f"{start} an optimiser's state of version {_VERSION}, got {version}")
        if odd := sorted(own.keys() ^ state_dict.keys()):
            raise ValueError(f"{start} the names of its own state, got a difference in {odd}")
        given = {key: asarray(state_dict[key], device=x.device) for key, x in own.items()}
        for key, x in own.items():
            if given[key].shape != x.shape:
                raise ValueError(f"{start} {key!r} of shape {x.shape}, got {given[key].shape}")
        for key, x in own.items():
            x[...] = given[key]
        self.steps = int(own["steps"])
        self._counts |= {name: int(own[f"state.{name}step"]) for name in self._current()}

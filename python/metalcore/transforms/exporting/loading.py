"""`load_program`."""

from __future__ import annotations

import json
import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from types import MappingProxyType
from typing import Any, NamedTuple

import numpy as np

from metalcore import _core
from metalcore.array import kernels
from metalcore.array.conversion import asarray
from metalcore.array.core import Array
from metalcore.graph import dtypes
from metalcore.graph.dtypes import DType
from metalcore.graph.layout import dense
from metalcore.runtime import Buffer, Device, registry
from metalcore.transforms.exporting import names

_ALIGNMENT = 16
_TAKES = {"b": "b", "i": "biu", "u": "biu", "f": "biuf", "c": "biufc"}
"""The kinds of Python numbers that each kind of input takes."""


class ArrayInfo(NamedTuple):
    """An input or an output."""

    dtype: DType
    shape: tuple[int | str | None, ...]
    """A name is a dynamic size, and `None` an extent that follows from those."""

    def __str__(self) -> str:
        return f"{self.dtype}[{', '.join('?' if n is None else str(n) for n in self.shape)}]"


def arrays_in(entries: Sequence[Mapping[str, Any]]) -> dict[str, ArrayInfo]:
    return {
        each["name"]: ArrayInfo(dtypes.canonical(each["dtype"]), tuple(each["shape"]))
        for each in entries
    }


def _nested(description: Any, outputs: Sequence[Array]) -> Any:
    if not isinstance(description, dict):
        return None if description is None else outputs[description]
    ((kind, items),) = description.items()
    if kind == "dict":
        return {key: _nested(item, outputs) for key, item in items}
    made = [_nested(item, outputs) for item in items]
    return made if kind == "list" else tuple(made)


class Program:
    """An exported function, from `load_program`. Calling it queues a run and returns its results.

    It takes the function's inputs, by position or by name. It also takes all of the function's
    arguments: then those that are state are updated in place, as the function did.
    """

    def __init__(self, handle: _core.ProgramHandle, device: Device) -> None:
        self._handle = handle
        about = json.loads(handle.description())
        self.device = device
        self.target: str = about["target"]
        self.sizes: Mapping[str, tuple[int, ...]] = {
            size["name"]: tuple(size["values"]) for size in about["sizes"]
        }
        """The values that each dynamic size may have."""
        self.inputs: Mapping[str, ArrayInfo] = arrays_in(about["inputs"])
        self.outputs: Mapping[str, ArrayInfo] = arrays_in(about["outputs"])
        self._states = arrays_in(about["state"])
        self.state: Mapping[str, Array] = MappingProxyType(
            {name: self._held(name, info) for name, info in self._states.items()}
        )
        """The arrays that a run updates. Read them, or write them in place."""
        python = about["python"]
        self._parameters, self._fixed, self._result = map(
            python.get, ("parameters", "fixed", "result")
        )
        roots = {name.partition(".")[0] for name in self.inputs}
        self._needed = [name for name in self._parameters if name in roots]

    def _held(self, name: str, info: ArrayInfo) -> Array:
        memory = self._handle.state(name)
        buffer = Buffer(memory, 0, memory.nbytes)
        buffer.device = self.device
        x = kernels.adopt(buffer, info.dtype, info.shape)
        kernels.writing(x)
        return x

    def _settle_state(self) -> None:
        for x in self.state.values():
            x._cell.writing()

    def reset(self) -> None:
        """Gives the state the values that it had when it was exported."""
        self._settle_state()
        self._handle.reset()

    def prepare(self, **sizes: int) -> None:
        """Builds the kernels for these dynamic sizes, which their first run would otherwise do."""
        if sizes.keys() != self.sizes.keys():
            raise TypeError(f"prepare: expected the sizes {list(self.sizes)}, got {list(sizes)}")
        self._handle.prepare([sizes[name] for name in self.sizes])

    def _bound(self, args: Sequence[Any], named: Mapping[str, Any]) -> dict[str, Any]:
        """The inputs and any state, by their names."""
        order = self._needed if len(args) + len(named) == len(self._needed) else self._parameters
        if len(args) > len(order) or any(name in named for name in order[: len(args)]):
            raise TypeError(
                f"program: expected the arguments {self._needed}, got {len(args)} by position"
                + (f" and {list(named)}" if named else "")
            )
        given: dict[str, Any] = {}
        for name, value in (*zip(order, args, strict=False), *named.items()):
            given.update([(name, value)] if name in self.inputs else names.leaves(name, value))
        for name in given.keys() & self._fixed.keys():
            if (text := repr(given.pop(name))) != self._fixed[name]:
                raise ValueError(
                    f"program: expected {self._fixed[name]} for '{name}', which was fixed by "
                    f"export, got {text}. Export it as an array to make it an input."
                )
        if given.keys() - self._states.keys() != self.inputs.keys():
            raise TypeError(f"program: expected the inputs {list(self.inputs)}, got {list(given)}")
        return given

    def _checked(self, name: str, info: ArrayInfo, value: Any, sizes: dict[str, int]) -> Array:
        """Adds the dynamic sizes that it shows to `sizes`."""
        if not names.is_array(value):
            own = np.asarray(value).dtype
            fits = own.kind in _TAKES[dtypes.kind_of(info.dtype)]
            value = np.asarray(value, info.dtype if fits else own)
        x: Array = value if isinstance(value, Array) else asarray(value, device=self.device)
        if x.device is not self.device:
            raise ValueError(f"program: expected '{name}' on {self.device}, got one on {x.device}")
        if x.dtype is not info.dtype:
            raise TypeError(
                f"program: expected {info.dtype} for '{name}', got {x.dtype}. Convert it with astype."
            )
        pairs = zip(info.shape, x.shape, strict=False)
        wanted = tuple(sizes.setdefault(e, n) if isinstance(e, str) else e for e, n in pairs)
        if x.ndim != len(info.shape) or wanted != x.shape:
            known = f" with {sizes}" if sizes and x.ndim == len(info.shape) else ""
            raise ValueError(f"program: expected {info}{known} for '{name}', got shape {x.shape}")
        return x

    def __call__(self, /, *args: Any, **named: Any) -> Any:
        _core.needs_values()
        given, found = self._bound(args, named), dict[str, int]()
        arrays = [self._checked(n, info, given.pop(n), found) for n, info in self.inputs.items()]
        passed = {name: self._checked(name, self._states[name], x, {}) for name, x in given.items()}
        sizes = [found[name] for name in self.sizes]
        layouts = [dense(shape) for shape in self._handle.output_shapes(sizes)]
        kinds = [info.dtype for info in self.outputs.values()]
        outputs = [
            kernels.raw(self.device, layout.size * dtype.itemsize)
            for layout, dtype in zip(layouts, kinds, strict=True)
        ]
        for name, x in passed.items():
            self.state[name][...] = x
        # An input that is a view of the state would change under the run.
        cells = [x._cell for x in self.state.values()]
        inputs = [kernels.reading(x.copy() if x._cell in cells else x, _ALIGNMENT) for x in arrays]
        self._settle_state()
        self._handle.run(inputs, outputs, sizes)
        for name, x in given.items():
            x[...] = self.state[name] if isinstance(x, Array) else self.state[name].read()
        return _nested(self._result, [*map(Array._holding, outputs, layouts, kinds)])

    def __repr__(self) -> str:
        inputs, outputs = (
            ", ".join(f"{name}: {info}" for name, info in arrays.items())
            for arrays in (self.inputs, self.outputs)
        )
        return f"<Program ({inputs}) -> ({outputs}) on {self.device.name}>"


def load_program(
    path: str | os.PathLike[str], device: Device | str | None = None, *, check_weights: bool = True
) -> Program:
    """The program that `export` wrote. It is code: trust it as you would a library.

    Raises `FormatError` for a file that is truncated, altered or newer than this release.
    `check_weights=False` leaves the weights unchecked, and so unread until a kernel needs them.
    """
    if not isinstance(path, str | os.PathLike):
        raise TypeError(f"load_program: expected a path, got {type(path).__name__}")
    Path(path).stat()
    chosen = registry.device(device)
    return Program(_core.ProgramHandle(chosen._handle, Path(path), bool(check_weights)), chosen)

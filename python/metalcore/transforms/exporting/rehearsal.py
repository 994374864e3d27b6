"""A device that looks like the target to a launcher, and takes notes of what it is asked to do."""

from __future__ import annotations

import bisect
import itertools
import math
import os
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from metalcore import _core
from metalcore.runtime import Buffer, Device, Kernel, Library, arguments
from metalcore.runtime.device import Source, Storage, macros
from metalcore.runtime.library import Origin
from metalcore.transforms.exporting import targets

Call = dict[str, Any]
"""A launch without its buffers, as the file has it."""
_LAUNCH = {"grid", "groups", "threadgroup", "threadgroup_memory", "overwrites", "estimated_work"}
_MOST_WORK = 1 << 60
_serials = itertools.count()


class Code(NamedTuple):
    """All that makes a kernel."""

    origin: Origin
    name: str
    constants: tuple[tuple[str | int, Any], ...] = ()

    def text(self) -> str:
        """With its defines and includes inside it, so that no later header can change it."""
        source, defines, folders, _ = self.origin
        options = dict(defines), list(folders)
        if isinstance(source, Path):
            return _core.Source.from_file(source, *options).inline_includes()
        return _core.Source.from_text(source.encode(errors="replace"), *options).inline_includes()


@dataclass(eq=False)
class Memory:
    """A value, or a launcher's own memory. Without `content`, it starts as anything."""

    nbytes: int
    content: bytes | None = None


Span = tuple[Memory, int, int]
"""An offset and a size."""


class RehearsedLaunch(NamedTuple):
    call: Call
    spans: Sequence[Span]


def plain(value: object) -> Any:
    """A kernel's argument as the file has it. Raises `TypeError` for one that is not plain."""
    value = value.item() if isinstance(value, np.number | np.bool) else value
    if isinstance(value, float) and not math.isfinite(value):
        return str(value)
    if value is None or isinstance(value, bool | float):
        return value
    if isinstance(value, int):
        return int(value)
    if isinstance(value, bytes | bytearray):
        return {"bytes": value.hex()}
    if isinstance(value, tuple) and all(isinstance(each, int | float) for each in value):
        return [plain(each) for each in value]
    if isinstance(value, Buffer) or value is _core.STATUS:
        return "status" if value is _core.STATUS else "buffer"
    raise TypeError(
        f"export: expected buffers, numbers and structs as a kernel's arguments, got "
        f"{type(value).__name__}"
    )


def dispatch(code: Code, values: Sequence[Any], launch: Mapping[str, Any]) -> Call:
    call: Call = {"kind": "dispatch", "kernel": code, "arguments": values}
    for key, value in launch.items():
        if isinstance(value, Buffer):
            call[key] = "buffer"
        elif key == "estimated_work":
            call |= {key: min(int(value), _MOST_WORK)} if value else {}
        elif value is not None:
            sizes = [int(size) for size in (value if isinstance(value, Sequence) else [value])]
            if key == "overwrites":
                call[key] = sum(1 << position for position in sizes)
            else:
                call[key] = sizes if key == "threadgroup_memory" else [*sizes, 1, 1][:3]
    return call


class NotingKernel(Kernel):
    """It is built only if it has to run, or to say something of itself."""

    device: Rehearsal

    def __init__(self, device: Rehearsal, code: Code, built: Kernel | None = None) -> None:
        self.device, self.code = device, code
        if built is not None:
            self.built = built

    @cached_property
    def built(self) -> Kernel:
        text = self.device.profile_.preamble + self.code.text()
        library = targets.host().compile(text, fast_math=self.code.origin.fast_math)
        return library.kernel(self.code.name, dict(self.code.constants))

    name = property(lambda self: self.code.name)
    simd_width = property(lambda self: self.device.limits.simd_width)
    max_threads_per_threadgroup = property(lambda self: self.built.max_threads_per_threadgroup)
    static_threadgroup_memory = property(lambda self: self.built.static_threadgroup_memory)

    def _reflect(self) -> list[_core.ParameterHandle]:
        return self.built._reflect()

    def __call__(self, /, *args: object, **named: Any) -> None:
        if not self.device._handle.recording():
            return self.built(*args, **named)
        try:
            values = [plain(value) for value in args] if named.keys() <= _LAUNCH else None
        except TypeError:
            values = None
        if values is None:
            given, named, _ = self._prepare(args, named)
            args, values = tuple(given), [plain(value) for value in given]
        buffers = [each for each in (*args, named.get("groups")) if isinstance(each, Buffer)]
        self.device.note(dispatch(self.code, values, named), buffers)


class _NotingLibrary(Library):
    device: Rehearsal

    def kernel(self, name: str, constants: Mapping[Any, object] | None = None) -> Kernel:
        given = (constants or {}).items()
        values = tuple((key, arguments.inline(f"constant {key!r}", value)) for key, value in given)
        return NotingKernel(self.device, Code(self._origin, name, values))


@dataclass(eq=False)
class _Allocation:
    start: int
    nbytes: int
    held: Buffer | None
    """Until it is known to be scratch."""
    table: Memory | None = None


class Rehearsal(Device):
    """Its memory is the CPU driver's, which also runs what a launcher queues as it is made."""

    def __init__(self, profile: targets.ExportTarget) -> None:
        super().__init__(targets.host()._handle)
        del vars(self)["buffer"]
        self.profile_ = profile
        self.id, self.name = (
            f"{profile.name}:export:{next(_serials)}",
            f"the target '{profile.name}'",
        )
        self.features, self.limits = profile.features, profile.limits
        self._allocations: list[_Allocation] = []
        """By address."""
        self._notes: list[tuple[Call, list[tuple[int, int, bool]]]] = []
        self._made: list[_Allocation] = []
        self._taken = 0
        self._anchor = targets.host().empty(1)

    def compile(
        self,
        source: Source,
        *,
        defines: Mapping[str, object] | None = None,
        include_dirs: Sequence[Source] = (),
        fast_math: bool = False,
    ) -> Library:
        text = Path(source) if isinstance(source, os.PathLike) else source
        folders = tuple(map(Path, include_dirs))
        origin = Origin(text, tuple(macros(defines).items()), folders, fast_math)
        return _NotingLibrary(self, None, origin)  # type: ignore[arg-type]

    def _allocate(
        self, nbytes: int, storage: Storage, pooled: bool, label: str | None, zeroed: bool
    ) -> Buffer:
        # Outside a recording nothing tells what the host wrote, so the rest has to be known.
        zeroed = zeroed or not self._handle.recording()
        buffer = super()._allocate(nbytes, "shared", pooled, label, zeroed)
        if nbytes:
            start = buffer._address()
            known = self._allocations
            first = bisect.bisect_right(known, start, key=lambda each: each.start + each.nbytes)
            last = bisect.bisect_left(known, start + nbytes, key=lambda each: each.start)
            known[first:last] = [_Allocation(start, nbytes, buffer)]
            self._made.append(known[first])
        return buffer

    def _vendor_gemm(self, *arguments: Any) -> None:
        types, sizes, left, left_layout, right, right_layout, result = arguments
        call: Call = {"kind": "gemm"}
        call |= zip(("element", "result"), (_core.scalars[each] for each in types), strict=True)
        call |= zip(("rows", "columns", "depth", "batches"), sizes, strict=True)
        for side, layout in (("left", left_layout), ("right", right_layout)):
            call[side] = dict(
                zip(("offset", "pitch", "batch_stride", "transposed"), layout, strict=True)
            )
        self.note(call, [left, right, result])

    def note(self, call: Call, buffers: Sequence[Buffer]) -> None:
        self._note_recorded()
        ranges = [(each._address(), each.nbytes, _core.is_blank(each)) for each in buffers]
        self._notes.append((call, ranges))

    def _note_recorded(self) -> None:
        """Copies and fills go straight to the core."""
        commands = _core.recorded_commands(self._anchor, self._taken)
        self._taken += len(commands)
        self._notes += commands

    def launches(
        self, operation: str, launch: Callable[[list[Buffer]], None], values: Sequence[Memory]
    ) -> list[RehearsedLaunch]:
        """What `launch` queues, given a buffer for each of `values`."""
        self._notes, self._made, self._taken = [], [], 0
        recording = self._handle.record()
        try:
            buffers = {each: self.empty(each.nbytes) for each in dict.fromkeys(values)}
            given = list(self._made)
            for buffer in buffers.values():
                buffer._fill(0)  # So the core refuses to read it, as its values are not known.
            self._note_recorded()
            self._notes.clear()
            launch([buffers[each] for each in values])
            self._note_recorded()
        except _core.Error as error:
            raise ValueError(f"export: {operation} cannot be exported: {error}") from error
        finally:
            recording.end()
        memories = {buffer._address(): each for each, buffer in buffers.items() if each.nbytes}
        found: list[RehearsedLaunch] = []
        for call, ranges in self._notes:
            if call["kind"] == "kernel":
                raise ValueError(
                    f"export: {operation} cannot be exported: it brings its own kernel"
                )
            found.append(
                RehearsedLaunch(call, [self._span(operation, *r, memories, found) for r in ranges])
            )
        for each in self._made:
            if each.held is not None and (each in given or _core.is_blank(each.held)):
                each.held = None
        return found

    def _span(
        self,
        operation: str,
        address: int,
        nbytes: int,
        blank: bool,
        memories: dict[int, Memory],
        found: list[RehearsedLaunch],
    ) -> Span:
        """`memories` are this step's by their addresses. A fill that one needs goes into `found`."""
        if not nbytes:
            return Memory(0), 0, 0
        place = bisect.bisect_right(self._allocations, address, key=lambda each: each.start) - 1
        owner = self._allocations[place]
        if place < 0 or address + nbytes > owner.start + owner.nbytes:
            raise ValueError(
                f"export: {operation} cannot be exported: expected its memory to be arrays, got a "
                "buffer that is none"
            )
        memory = owner.table or memories.get(owner.start)
        if memory is None and (blank or owner.held is None):
            memory = memories[owner.start] = Memory(owner.nbytes)
            owner.held = None
        elif memory is None and owner.held is not None:
            content = owner.held.numpy(np.uint8, -1)
            if content.any():
                memory = owner.table = Memory(owner.nbytes, content.tobytes())
            else:  # It may be a table or a count that kernels add to, and a fill serves for both.
                memory = memories[owner.start] = Memory(owner.nbytes)
                found.append(
                    RehearsedLaunch({"kind": "fill", "byte": 0}, [(memory, 0, owner.nbytes)])
                )
        assert memory
        return memory, address - owner.start, nbytes

    def close(self) -> None:
        self._allocations.clear()

"""Choosing the fastest threadgroup size and defines for a kernel."""

from __future__ import annotations

import itertools
import os
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from metalcore import _core
from metalcore.runtime import registry
from metalcore.runtime.buffer import Buffer
from metalcore.runtime.device import Device, Source
from metalcore.runtime.kernel import Kernel
from metalcore.runtime.trials import Verdict

Size = int | tuple[int, ...]
Defines = dict[str, Any]
_THREADGROUPS = (32, 64, 128, 256, 512, 1024)


class Tuned(NamedTuple):
    """What `autotune` chose. Calling it runs the kernel with the chosen launch."""

    kernel: Kernel
    defines: Defines
    launch: dict[str, Any]
    """The keyword arguments for the kernel: `threadgroup`, and `grid` or `groups`."""
    seconds: float
    remembered: bool
    """Whether the choice came from the disk cache."""

    @property
    def threadgroup(self) -> Size:
        size: Size = self.launch["threadgroup"]
        return size

    def __call__(self, /, *args: object, **named: object) -> None:
        self.kernel(*args, **{**self.launch, **named})


def _signature(value: object) -> str:
    """What of an argument may change the best choice: sizes do, and float values do not."""
    if getattr(value, "shape", ()):
        return f"{getattr(value, 'dtype', None)}{getattr(value, 'shape', ())}"
    return "float" if isinstance(value, float) else repr(value)


def _on_scratch(kernel: Kernel, args: Sequence[object], launch: dict[str, Any]) -> list[object]:
    """The arguments, with a copy in place of each buffer that the kernel may write."""
    plain, _, _ = kernel._prepare(tuple(args), dict(launch))
    for at, (parameter, value) in enumerate(zip(kernel._inputs, plain, strict=True)):
        if parameter.writable and isinstance(value, Buffer):
            plain[at] = copy = kernel.device.empty(value.shape, value.dtype, storage=value.storage)
            value.copy_to(copy)
    return plain


def autotune(
    source: Source,
    name: str,
    /,
    *args: object,
    grid: Size | Callable[[Defines, Size], Size] | None = None,
    groups: Size | Callable[[Defines, Size], Size] | None = None,
    threadgroup_memory: Size | Callable[[Defines, Size], Size] | None = None,
    threadgroups: Sequence[Size] | Callable[[Defines], Sequence[Size]] = _THREADGROUPS,
    defines: Mapping[str, Sequence[object]] | None = None,
    include_dirs: Sequence[Source] = (),
    device: Device | str | None = None,
    repeats: int = 10,
) -> Tuned:
    """Times kernel `name` for each threadgroup size and each combination of `defines`.

    `grid`, `groups` and `threadgroup_memory` may be functions of `(defines, threadgroup)`, and
    `threadgroups` a function of `defines`.

    Candidates that do not compile or do not fit the device are passed over. Trials write to copies,
    so the arguments keep their contents. The choice is remembered on disk for this device, source,
    set of candidates and argument sizes.
    """
    owner = next((value.device for value in args if isinstance(value, Buffer)), None)
    target = registry.device(device or owner)
    choices = dict(defines or {})
    for macro, values in choices.items():
        if isinstance(values, str) or not isinstance(values, Sequence):
            raise TypeError(f"autotune: expected a list of values for {macro}, got {values!r}")

    sizes = {"grid": grid, "groups": groups, "threadgroup_memory": threadgroup_memory}
    candidates: list[tuple[Defines, dict[str, Any]]] = []
    for values in itertools.product(*choices.values()):
        chosen = dict(zip(choices, values, strict=True))
        for size in threadgroups(chosen) if callable(threadgroups) else threadgroups:
            given = {
                k: v(chosen, size) if callable(v) else v for k, v in sizes.items() if v is not None
            }
            candidates.append((chosen, {**given, "threadgroup": size}))
    if not candidates:
        raise ValueError("autotune: expected at least one candidate, got none")

    def build(index: int) -> Kernel:
        return target.compile(source, defines=candidates[index][0], include_dirs=include_dirs)[name]

    text = Path(source).read_bytes() if isinstance(source, os.PathLike) else source
    choice = Verdict.of(target, ("autotune", text, name, candidates, [*map(_signature, args)]))
    if choice.figures:
        index, seconds = choice.figures
        return Tuned(build(int(index)), *candidates[int(index)], seconds, True)

    timings = []
    failures: list[Exception] = []
    for at, (_, launch) in enumerate(candidates):
        try:
            kernel = build(at)
            scratch = _on_scratch(kernel, args, launch)
            timings.append((kernel.benchmark(*scratch, repeats=repeats, **launch), at))
        except (_core.CompileError, ValueError) as error:
            failures.append(error)
    if not timings:
        failures[0].add_note(f"autotune: none of the {len(candidates)} candidates could run")
        raise failures[0]
    least, best = min(timings)
    choice.settle(best, least)
    return Tuned(build(best), *candidates[best], least, False)

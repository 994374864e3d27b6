"""A compiled kernel."""

from __future__ import annotations

from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np

from metalcore import _core
from metalcore.runtime import arguments, checks
from metalcore.runtime.arguments import Parameter
from metalcore.runtime.buffer import Buffer
from metalcore.runtime.staging import Staging

if TYPE_CHECKING:
    from metalcore.runtime.device import Device

_LAUNCH_SIZES = {"grid": 3, "groups": 3, "threadgroup": 3, "threadgroup_memory": 31}


class Kernel(_core.KernelBase):
    """One kernel of a `Library`. Calling it queues a dispatch and returns at once.

    `kernel(*args, grid=None, groups=None, threadgroup=None, threadgroup_memory=None, overwrites=(),
    estimated_work=None)`

    Arguments go in the order of the buffer, texture and sampler parameters, or by name.
    `grid` counts threads, and edge
    threadgroups may be partial; `groups` counts threadgroups, and needs `threadgroup`. Each is an
    int or up to three, and `groups` may be a buffer of three `uint32` that the device reads.
    `threadgroup_memory` is the bytes of `[[threadgroup(0)]]`, or a list by
    index. A NumPy array is copied in, and back before the call returns if the kernel may write it.
    `overwrites` gives the positions of the arguments that the kernel fills with no use of what they
    held, so that an earlier fault in them no longer counts. `estimated_work` is roughly the float32
    operations of all threads, by which long work is paced for macOS's watchdog.
    """

    device: Device
    _code: tuple[Any, str, tuple[tuple[str | int, Any], ...]]
    """Its library's `Origin`, its name and its constants, from which `export` makes it again."""

    @cached_property
    def parameters(self) -> tuple[Parameter, ...]:
        """All but the built-in inputs, in declaration order."""
        return arguments.reflect(self._reflect())

    @cached_property
    def _inputs(self) -> list[Parameter]:
        return [parameter for parameter in self.parameters if parameter.space != "threadgroup"]

    def _prepare(
        self, args: tuple[object, ...], named: dict[str, object]
    ) -> tuple[list[object], dict[str, Any], Staging]:
        name = self.name
        if lend := getattr(named.get("groups"), "__metalcore_buffer__", None):
            named["groups"] = lend(f"kernel '{name}', groups", False)
        launch: dict[str, Any] = {
            key: value
            if key == "groups" and isinstance(value, Buffer)
            else checks.counts(f"kernel '{name}'", key, value, most)
            for key, most in _LAUNCH_SIZES.items()
            if (value := named.pop(key, None)) is not None
        }
        if (filled := named.pop("overwrites", None)) is not None:
            launch["overwrites"] = tuple(
                checks.count(f"kernel '{name}'", "overwrites", each)
                for each in np.asarray(filled).flat
            )
        if (work := named.pop("estimated_work", None)) is not None:
            if not isinstance(work, int | float | np.integer | np.floating):
                raise TypeError(
                    f"kernel '{name}': expected a number for estimated_work, got {work!r}"
                )
            launch["estimated_work"] = float(work)
        staging = Staging(self.device)
        values = arguments.in_order(name, self._inputs, args, named)
        plain = [
            arguments.structured(arguments.site(name, parameter), parameter, value, staging.convert)
            for parameter, value in zip(self._inputs, values, strict=True)
        ]
        return plain, launch, staging

    def _call(self, /, *args: object, **named: object) -> None:
        """Where the core sends a call whose arguments it does not know."""
        plain, launch, staging = self._prepare(args, named)
        staging.before()
        self(*plain, **launch)
        staging.after()

    def benchmark(
        self, /, *args: object, warmup: int = 3, repeats: int = 20, **named: object
    ) -> float:
        """The median device time of a call with these arguments, in seconds.

        The kernel runs `warmup + repeats` times, and its writes to buffers stay. NumPy arrays are
        copied in once and left unchanged.
        """
        warmup = checks.count("benchmark", "warmup", warmup)
        if checks.count("benchmark", "repeats", repeats) == 0:
            raise ValueError("benchmark: expected at least one repeat, got 0")
        if self.device._handle.recording():
            raise _core.Error("benchmark: expected a device that runs, got one that is recording")
        plain, launch, staging = self._prepare(args, named)
        staging.before()
        with self.device.profile() as profile:
            for _run in range(warmup + repeats):
                self(*plain, **launch)
        staging.after(copy_back=False)
        durations = [record.duration for record in profile.records if record.name == self.name]
        return float(np.median(durations[warmup:] or [0.0]))

    def __repr__(self) -> str:
        parameters = ", ".join(f"{p.type} {p.name}" for p in self.parameters)
        return f"<Kernel {self.name}({parameters}) on {self.device.name}>"

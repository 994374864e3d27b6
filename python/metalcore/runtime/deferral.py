"""Lets a layer above, which puts work off, queue it before the runtime needs it to be there."""

from __future__ import annotations

from contextlib import AbstractContextManager
from typing import Protocol

from metalcore import _core


class Layer(Protocol):
    def settle(self, device: _core.DeviceHandle, required: bool) -> None:
        """Queues what is put off on `device`. Unless that is `required`, what has already been
        reported not to fit in memory stays put off."""

    def recording(self) -> AbstractContextManager[object]:
        """Entered before this thread starts to record, and left before it stops."""


layers: list[Layer] = []


def settle(device: _core.DeviceHandle, required: bool = False) -> None:
    for layer in layers:
        layer.settle(device, required)

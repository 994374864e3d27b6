"""`mode="reduce-overhead"`: a graph's kernels are recorded once, and replayed with no planning."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor

import metalcore as mc
from metalcore import Array, Device
from metalcore.compiler import background, tuning
from metalcore.integrations.torch import tensors

Run = Callable[..., tuple[list[Array], list[Any]]]


class Recording:
    """It reads the `moving` arguments from copies, and the others where they lie."""

    def __init__(
        self, run: Run, args: Sequence[Any], moving: set[int], device: Device, place: torch.device
    ) -> None:
        self._device, self._place = device, place
        self._stream = _stream_of(place)
        self._copies = {number: args[number].detach().clone() for number in moving}
        self._fixed = [n for n, x in enumerate(args) if isinstance(x, Tensor) and n not in moving]
        self._addresses = [args[number].data_ptr() for number in self._fixed]
        given = (self._copies.get(number, x) for number, x in enumerate(args))
        self._arrays = [self._in_place(x) if isinstance(x, Tensor) else x for x in given]
        tensors.follow(device, place)
        with tuning.at_once():
            stored, self.outputs = run(*self._arrays)
            self._results = [tensors.as_tensor(x, place).clone() for x in stored]
            self._targets = list(map(self._in_place, self._results))
            background.wait()
            with device.record() as self._graph:
                mc.jit(_store)(self._targets, run, self._arrays)

    def _in_place(self, tensor: Tensor) -> Array:
        if not tensor.numel():
            return tensors.copied(tensor, self._device)
        array = tensors.borrowed(tensor, self._device)
        if array is None or tensor.device != self._place:
            raise OutOfReachError
        return array

    def moved(self, args: Sequence[Any]) -> set[int]:
        """The arguments that are no longer where they were. The recording keeps that memory, so no
        other tensor has come to lie there."""
        addresses = [args[number].data_ptr() for number in self._fixed]
        if addresses == self._addresses:
            return set()
        return {
            n for n, a, b in zip(self._fixed, addresses, self._addresses, strict=True) if a != b
        }

    def __call__(self, args: Sequence[Any]) -> list[Tensor]:
        last, self._stream = self._stream, _stream_of(self._place)
        if last != self._stream:
            last.synchronize()  # It may not yet have taken the last call's results.
        for number, copy in self._copies.items():
            copy.copy_(args[number].detach())
        self._device.synchronize()  # On a stream, no one has yet looked for the last call's errors.
        on_stream = tensors.follow(self._device, self._place)
        self._graph.replay()
        if on_stream is None:
            self._device.synchronize()
        else:
            self._device._handle.lead(on_stream)
        return [result.clone() for result in self._results]


class OutOfReachError(Exception):
    """The device cannot read a tensor where it lies."""


def _stream_of(place: torch.device) -> Any:
    return torch.cuda.current_stream(place) if place.type == "cuda" else None


def _store(targets: Sequence[Array], run: Run, arrays: Sequence[Any]) -> None:
    for target, value in zip(targets, run(*arrays)[0], strict=True):
        target[...] = value

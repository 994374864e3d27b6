"""`mode="reduce-overhead"`: a graph's kernels are recorded once, and replayed with no planning."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import partial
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
        self._results: list[Tensor] = []
        self._targets: list[Array] = []
        self._latest = device._handle.completion()
        store = mc.jit(partial(self._store, run))
        tensors.follow(device, place)
        with tuning.at_once():
            store()
            device.synchronize()
            background.wait()
            with device.record() as self._graph:
                store()

    def _store(self, run: Run) -> None:
        stored, self.outputs = run(*self._arrays)
        for x in stored[len(self._results) :]:
            dtype = tensors.torch_dtype(x.dtype)
            self._results.append(torch.empty(x.shape, dtype=dtype, device=self._place))
            self._targets.append(self._in_place(self._results[-1]))
        for target, value in zip(self._targets, stored, strict=True):
            target[...] = value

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
        on_stream = tensors.follow(self._device, self._place)
        self._graph.replay()
        if on_stream is None:
            self._device.synchronize()
        else:
            self._device._handle.lead(on_stream)
            # The call before is asked for its errors only now, so that the GPU is never idle.
            before, self._latest = self._latest, self._device._handle.completion()
            before.wait()
        return [result.clone() for result in self._results]


class OutOfReachError(Exception):
    """The device cannot read a tensor where it lies."""


def _stream_of(place: torch.device) -> Any:
    return torch.cuda.current_stream(place) if place.type == "cuda" else None

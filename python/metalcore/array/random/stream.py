"""Where a generator is in its sequence of draws, on each device (see random/stream.h)."""

from __future__ import annotations

import operator
import os
import struct
import threading
from typing import Any

import numpy as np
from numpy.random import SeedSequence

from metalcore import _core
from metalcore.runtime import Buffer, Device
from metalcore.runtime.structs import ShaderStruct

_DRAW = ShaderStruct("random/stream.h", "Draw")

__all__ = ["Stream", "grid_of"]

_ROW = 2**30


def _key(seed: Any) -> int:
    if seed is None:
        return int.from_bytes(os.urandom(8), "little")
    if isinstance(seed, SeedSequence) or np.ndim(seed) == 1:
        mixed = seed if isinstance(seed, SeedSequence) else SeedSequence(np.asarray(seed).tolist())
        return int(mixed.generate_state(1, np.uint64)[0])
    try:
        key = operator.index(seed)
    except TypeError:
        raise TypeError(
            f"seed: expected an integer, a sequence of them or None, got {seed!r}"
        ) from None
    if not 0 <= key < 2**64:
        raise ValueError(f"seed: expected an integer from 0 to 2**64 - 1, got {key}")
    return key


def grid_of(blocks: int) -> tuple[int, int]:
    """A grid of at least that many threads, for `block_at`."""
    rows = max(1, -(-blocks // _ROW))
    return -(-blocks // rows), rows


class Stream:
    """A seed, and a count of draws that each device keeps for itself."""

    def __init__(self, seed: int | None) -> None:
        self._seed = None if seed is None else _key(seed)
        self._states: dict[Device, Buffer] = {}
        self._resumed: dict[str, tuple[int, int]] = {}
        """By id, the next draws of devices that have no state yet."""
        self._lock = threading.Lock()
        self._process = os.getpid()

    def _own_states(self) -> dict[Device, Buffer]:
        """A forked child cannot use its parent's devices."""
        if self._process != os.getpid():
            self._states, self._lock, self._process = {}, threading.Lock(), os.getpid()
        return self._states

    def restart(self, seed: int | None) -> None:
        """The state is changed in place, so that recorded graphs follow the new seed."""
        self.resume(seed, {})

    def resume(self, seed: int | None, draws: dict[str, tuple[int, int]]) -> None:
        """The same, but that the devices with these ids go on from these seeds and counts."""
        _core.needs_values()
        key, states = _key(seed), self._own_states()
        draws = {name: (_key(first), _key(number)) for name, (first, number) in draws.items()}
        with self._lock:
            self._seed, self._resumed = None if seed is None else key, draws
            for device, state in states.items():
                draw = _DRAW.pack(*draws.get(device.id, (key, 0)))
                device.builtin("random/stream.metal", "random_restart")(state, draw, grid=1)

    def position(self) -> tuple[int, dict[str, tuple[int, int]]]:
        """The arguments with which `resume` returns here. It waits for each device."""
        _core.needs_values()
        states = self._own_states()
        with self._lock:
            self._seed = _key(self._seed)
            reached = {d.id: struct.unpack("QQ", s.read().tobytes()) for d, s in states.items()}
            return self._seed, self._resumed | reached

    def claim(self, device: Device) -> Buffer:
        """A buffer that will hold the next `Draw`, a new one at each replay of a graph."""
        _core.needs_values()  # A recipe would repeat this draw.
        states = self._own_states()
        with self._lock:
            if device not in states:
                states[device] = device.buffer(
                    _DRAW.pack(*self._resumed.get(device.id, (_key(self._seed), 0)))
                )
        draw = device.empty(16)
        # The state is sound whether or not an earlier claim ran, so no fault stays with it.
        claim = device.builtin("random/stream.metal", "random_claim")
        claim(states[device], draw, grid=1, overwrites=(0, 1))
        return draw

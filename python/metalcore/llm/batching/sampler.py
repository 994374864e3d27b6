"""Draws tokens on the device, so that the next step can be queued before they are known."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from metalcore.llm.errors import ModelError, not_finite
from metalcore.llm.options import MOST_ALTERNATIVES, Options
from metalcore.runtime import Buffer, Device, Kernel
from metalcore.runtime.grids import divide_up
from metalcore.runtime.structs import ShaderStruct

_SHADER = "llm/sample.metal"
_DRAW, _NOTE, _OUTCOME = (ShaderStruct(_SHADER, name) for name in ("Draw", "Note", "Outcome"))
_COLDEST, _HOTTEST = 1e-30, 1e30


class Token(NamedTuple):
    """A token with its natural log-probability, before any penalty, temperature or filter."""

    id: int
    logprob: float
    top: tuple[tuple[int, float], ...]
    """The likeliest ids at its place, each with its log-probability."""


class Rule:
    """How one sequence's tokens are drawn, and what its text so far means for the next."""

    def __init__(self, options: Options, prompt: Iterable[int], vocabulary: int) -> None:
        top_k = options.top_k or 0
        greedy = options.temperature < _COLDEST or top_k == 1 or options.top_p == 0
        self.seed = np.random.SeedSequence(options.seed).generate_state(2).tolist()
        self.settings = (
            0.0 if greedy else min(options.temperature, _HOTTEST),
            top_k if top_k < vocabulary else 0,
            *(options.top_p, options.min_p, options.repetition_penalty),
            *(options.presence_penalty, options.frequency_penalty),
        )
        self.alternatives = -1 if options.logprobs is None else options.logprobs
        self.penalises = options.penalises
        self._biases = options.logit_bias
        self._prompt = set(prompt) if options.repetition_penalty != 1 else set()
        self._counts: dict[int, int] = {}
        self._places: dict[int, int] = {}
        self.notes = bytearray()
        for id in (*self._prompt, *self._biases):
            self._note(id)

    def _note(self, id: int) -> None:
        note = _NOTE.pack(id, id in self._prompt, self._counts.get(id, 0), self._biases.get(id, 0))
        at = self._places.setdefault(id, len(self.notes))
        self.notes[at : at + len(note)] = note

    def count(self, id: int) -> None:
        """Notes a token of the reply."""
        if self.penalises:
            self._counts[id] = self._counts.get(id, 0) + 1
            self._note(id)


class Draw(NamedTuple):
    """What to do with one row of logits."""

    rule: Rule
    place: int
    """How many tokens the rule drew before."""
    unread: int = -1
    """The row of the sampler's last call that drew a token which the rule has yet to count."""
    given: int = -1
    """A token to score instead of drawing one."""


class Outcomes:
    """The tokens of one call, which the device may still be drawing."""

    def __init__(self, buffer: Buffer, draws: Sequence[Draw]) -> None:
        self._buffer, self._draws = buffer, draws

    def read(self) -> list[Token | ModelError]:
        """Waits for this call alone, and not for work that was queued later."""
        words = self._buffer.read().view(np.int32).reshape(len(self._draws), -1)
        ids = words[:, 0].tolist()
        return [
            Token(id, 0.0, ()) if id >= 0 > draw.rule.alternatives else _described(words[row], draw)
            for row, (id, draw) in enumerate(zip(ids, self._draws, strict=True))
        ]


def _described(words: NDArray[np.int32], draw: Draw) -> Token | ModelError:
    ids, values = words.tolist(), words.view(np.float32).tolist()
    if ids[0] < 0:
        return not_finite(values[1])
    top = zip(ids[2 : 2 + draw.rule.alternatives], values[2 + MOST_ALTERNATIVES :], strict=False)
    return Token(ids[0], values[1], tuple(pair for pair in top if pair[0] >= 0))


class TokenSampler:
    """One thread may use it at a time."""

    def __init__(self, device: Device, vocabulary: int) -> None:
        self._device, self._width = device, vocabulary
        self._teams = {"gpu", "simdgroup"} <= device.features
        self._nothing = self._earlier = device.empty(_OUTCOME.packing.size)
        self._scratch = {"scores": device.empty(4), "lists": device.empty(4)}

    def _rows(self, name: str, count: int) -> Buffer:
        if self._scratch[name].nbytes < 4 * count * self._width:
            nbytes = (4 << (count - 1).bit_length()) * self._width
            self._scratch[name] = self._device.empty(nbytes, pooled=False)
        return self._scratch[name]

    def compile(self) -> Kernel:
        return self._device.builtin(_SHADER, "sample", SERIAL=int(not self._teams))

    def __call__(self, logits: Buffer, draws: Sequence[Draw], chosen: Buffer) -> Outcomes:
        """Queues a draw from each of the first rows of float32 `logits` into int32 `chosen`."""
        device, rows = self._device, len(draws)
        packed: list[bytes] = []
        notes, size = bytearray(), _NOTE.packing.size
        adjusts = False
        for rule, place, unread, given in draws:
            unnoted = unread if rule.penalises else -1
            noted = len(notes) // size, len(rule.notes) // size, unnoted
            packed.append(
                _DRAW.pack(*rule.seed, place, *rule.settings, *noted, rule.alternatives, given)
            )
            notes += rule.notes
            adjusts |= bool(notes) or unnoted >= 0
        outcomes = device.empty(rows * _OUTCOME.packing.size, storage="shared")
        kernel = self.compile()
        groups = min(divide_up(self._width, 128), kernel.max_threads_per_threadgroup // 32)
        kernel(
            logits,
            device.buffer(b"".join(packed), storage="shared"),
            device.buffer(notes, storage="shared") if notes else self._nothing,
            self._earlier if adjusts else self._nothing,
            self._rows("scores", rows * adjusts),
            self._rows("lists", rows),
            *(chosen, outcomes, self._width),
            groups=(1, rows),
            threadgroup=32 * groups if self._teams else 1,
        )
        self._earlier = outcomes
        return Outcomes(outcomes, draws)

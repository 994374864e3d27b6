"""The options of one generation."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from dataclasses import InitVar, dataclass, field, fields

from metalcore.llm.checks import boolean, number, utf8, whole_number

MOST_ALTERNATIVES = 20
_MOST_STOPS, _LONGEST_STOP = 16, 256
_LARGEST_CHANGE = 1e6
"""Of a logit, so that a penalised one stays finite."""


@dataclass
class Options:
    """What `generate` and `chat` take by name. A logit is penalised, biased and divided by the
    temperature; then `top_k`, `top_p` and `min_p` filter the tokens, in that order."""

    operation: InitVar[str]
    vocabulary: InitVar[int]
    max_tokens: int | None = 256
    temperature: float = 0.8
    top_k: int | None = 40
    top_p: float = 0.95
    min_p: float = 0.0
    repetition_penalty: float = 1.0
    presence_penalty: float = 0.0
    frequency_penalty: float = 0.0
    logit_bias: Mapping[int, float] = field(default_factory=dict)
    seed: int | None = None
    stop: Sequence[str] = ()
    logprobs: int | None = None
    prompt_logprobs: bool = False
    shift: bool = False
    cache_salt: str = ""

    def __post_init__(self, operation: str, vocabulary: int) -> None:
        for name in ("max_tokens", "top_k", "seed"):
            if (value := getattr(self, name)) is not None:
                setattr(self, name, whole_number(operation, name, value))
        change = -_LARGEST_CHANGE, _LARGEST_CHANGE
        for name, (least, most) in {
            "temperature": (0, math.inf),
            "top_p": (0, 1),
            "min_p": (0, 1),
            "repetition_penalty": (1 / _LARGEST_CHANGE, _LARGEST_CHANGE),
            "presence_penalty": change,
            "frequency_penalty": change,
        }.items():
            setattr(self, name, number(operation, name, getattr(self, name), least, most))
        if self.logprobs is not None:
            self.logprobs = whole_number(operation, "logprobs", self.logprobs, 0, MOST_ALTERNATIVES)
        self.logit_bias = _biases(operation, self.logit_bias, vocabulary)
        self.stop = _stops(operation, self.stop)
        for name in ("prompt_logprobs", "shift"):
            setattr(self, name, boolean(operation, name, getattr(self, name)))
        if self.prompt_logprobs and self.logprobs is None:
            self.logprobs = 0
        if not isinstance(self.cache_salt, str):
            raise TypeError(
                f"{operation}: expected a str for cache_salt, got {self.cache_salt!r:.60}"
            )

    @property
    def penalises(self) -> bool:
        return bool(self.repetition_penalty != 1 or self.presence_penalty or self.frequency_penalty)


NAMES = tuple(option.name for option in fields(Options))
TOOL_NAMES = ("tools", "tool_choice", "parallel_tool_calls")
NOT_FOR_TEMPLATES = frozenset({"self", "messages", "split_reasoning", *TOOL_NAMES, *NAMES})
"""`chat` takes these itself."""


def _biases(operation: str, given: object, vocabulary: int) -> dict[int, float]:
    if not isinstance(given, Mapping | None):
        raise TypeError(f"{operation}: expected a dict of ids for logit_bias, got {given!r:.60}")
    return {
        whole_number(operation, "an id in logit_bias", id, 0, vocabulary - 1): number(
            operation, "a logit_bias", bias, -_LARGEST_CHANGE, _LARGEST_CHANGE
        )
        for id, bias in (given or {}).items()
    }


def _stops(operation: str, given: object) -> tuple[str, ...]:
    stops = [given] if isinstance(given, str) else [] if given is None else given
    if not isinstance(stops, list | tuple) or not all(isinstance(stop, str) for stop in stops):
        raise TypeError(
            f"{operation}: expected a str or a list of them for stop, got {given!r:.60}"
        )
    if len(stops) > _MOST_STOPS or not all(0 < len(stop) <= _LONGEST_STOP for stop in stops):
        raise ValueError(
            f"{operation}: expected at most {_MOST_STOPS} stop strings, of 1 to {_LONGEST_STOP} "
            f"characters each, got {given!r:.60}"
        )
    return tuple(utf8(operation, "stop", stop) for stop in stops)

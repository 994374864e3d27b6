"""One text that is being written, as the scheduler sees it."""

from __future__ import annotations

import math
import time
from collections import deque
from collections.abc import Container

from metalcore.llm.batching.pages import Table
from metalcore.llm.batching.sampler import Rule, Token
from metalcore.llm.options import Options

_SINKS = 4
"""A shift keeps this many first tokens, since attention leans on them."""
_LEAD = 8


class Sequence:
    """Its reader takes from `unread`, and may set `lead` and `closed`. The rest is the scheduler's."""

    def __init__(
        self, prompt: list[int], rule: Rule, most: float, ends: Container[int], options: Options
    ) -> None:
        self.ids = prompt
        """The context: all the tokens that the host knows."""
        self.rule, self.salt = rule, options.cache_salt
        self.most, self.ends = max(most, options.prompt_logprobs), ends
        self.keeps = most > 0
        """If not, a token is drawn only to follow the scores."""
        self.to_score = len(prompt) - 1 if options.prompt_logprobs else 0
        self.scored = 0
        """Counts the scores that are queued too."""
        self.scores: list[Token] = []
        self.unread: deque[tuple[Token, float]] = deque()
        """Each with the time at which it came."""
        self.lead: float = _LEAD
        """It pauses when this many are unread."""
        self.closed = self.most == 0
        """No more tokens will come."""
        self.error: Exception | None = None
        self.table: Table | None = None
        self.drawn = 0
        """Counts the draws that are queued too."""
        self.known = 0
        self.row = -1
        """Of its last draw."""
        self.started = math.nan
        self.prefill_tokens = 0
        self.cached_tokens = 0
        self.dropped_tokens = 0

    @property
    def paused(self) -> bool:
        return len(self.unread) >= self.lead

    def accept(self, outcome: Token | Exception) -> None:
        if isinstance(outcome, Exception):
            self.fail(outcome)
            return
        if len(self.scores) < self.to_score:
            self.scores.append(outcome)
            return
        self.known += 1
        self.ids.append(outcome.id)
        self.rule.count(outcome.id)
        if self.keeps:
            self.unread.append((outcome, time.perf_counter()))
        if self.known == self.most or outcome.id in self.ends:
            self.closed = True

    def fail(self, error: Exception) -> None:
        self.error, self.closed = error, True

    def shift(self, context: int) -> None:
        """Drops the older half of a full context, but for its first tokens."""
        keep = min(_SINKS, context // 4)
        count = (context - keep + 1) // 2
        del self.ids[keep : keep + count]
        self.dropped_tokens += count

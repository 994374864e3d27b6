"""Continuous batching: chooses what each step computes."""

from __future__ import annotations

import time
from collections import deque
from collections.abc import Callable
from contextlib import suppress
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from metalcore.array.kernels import reading
from metalcore.llm.batching.pages import PagePool, Table
from metalcore.llm.batching.sampler import Draw, Outcomes, TokenSampler
from metalcore.llm.batching.sequence import Sequence
from metalcore.llm.engine import Run, StepEngine
from metalcore.llm.network import Network
from metalcore.runtime import Error


class Activity(NamedTuple):
    """What a model is doing."""

    running: int
    """Generations that hold a part of the cache."""
    waiting: int
    used_tokens: int
    """The part of the cache that they hold, in whole pages."""
    reusable_tokens: int
    """The part that keeps earlier texts until it is needed."""
    cache_tokens: int


class _Flight(NamedTuple):
    """The draws of a step that is queued."""

    sequences: list[Sequence]
    outcomes: Outcomes


class Scheduler:
    """Each step draws a token for every sequence that is ready for one, and fills up with prompts.

    Sequences are served in the order of their arrival. When pages run out, paused ones give theirs
    up, and then the youngest; they go on later from whatever the cache still holds. One thread may
    use it at a time, but any may `submit`.
    """

    def __init__(self, network: Network, pages: int) -> None:
        self.engine = engine = StepEngine(network, pages)
        self._context = network.context
        self._vocabulary = network.config.vocabulary
        self._pages = PagePool(pages, network.page_tokens, network.rewinds, engine.copy_page)
        self._sampler = TokenSampler(network.device, self._vocabulary)
        self._most_runs = engine.most_runs
        self._arrivals: deque[Sequence] = deque()
        self._sequences: list[Sequence] = []
        self._flights: deque[_Flight] = deque()

    def submit(self, sequence: Sequence) -> None:
        self._arrivals.append(sequence)

    def activity(self) -> Activity:
        pages, sequences = self._pages, [*self._sequences, *self._arrivals.copy()]
        running = sum(sequence.table is not None for sequence in sequences)
        waiting = sum(sequence.table is None and not sequence.closed for sequence in sequences)
        counts = pages.count - pages.available, pages.idle, pages.count
        return Activity(running, waiting, *(count * pages.size for count in counts))

    def step(self) -> None:
        """Queues a step, and then reads the tokens of the one before, so that the device never
        waits for the host. A failure goes to the sequences that were running."""
        waiting = False
        try:
            self.sweep()
            drew = len(self._flights) < 2 and self._launch()
            if len(self._flights) > drew:
                waiting = True
                outcomes = self._flights[0].outcomes.read()
                waiting = False
                sequences = self._flights.popleft().sequences
                for sequence, outcome in zip(sequences, outcomes, strict=True):
                    if not sequence.closed:
                        sequence.accept(outcome)
                self.sweep()
        except Exception as error:
            running = [sequence for sequence in self._sequences if sequence.table is not None]
            for sequence in running or self._sequences:
                sequence.fail(error)
            self._recover()
        except BaseException:
            if not waiting:  # Ctrl-C may have come between any two lines.
                self._restart()
            raise

    def sweep(self) -> None:
        """Takes in the sequences that have arrived, and frees the pages of those that have ended."""
        while self._arrivals:
            if self._arrivals[0] not in self._sequences[-1:]:
                self._sequences.append(self._arrivals[0])
            self._arrivals.popleft()
        if ended := [sequence for sequence in self._sequences if sequence.closed]:
            for sequence in ended:
                self._evict(sequence)
            self._sequences = [each for each in self._sequences if each not in ended]

    def _restart(self) -> None:
        """Forgets the cache and the queued draws. Sequences go on from the tokens that they have."""
        self._flights.clear()
        self._pages.clear()
        for sequence in self._sequences:
            sequence.table = None
            sequence.drawn, sequence.scored = sequence.known, len(sequence.scores)

    def _recover(self) -> None:
        self._restart()
        with suppress(Error):  # A device that is lost fails the next step too.
            self._sampler = TokenSampler(self.engine.device, self._vocabulary)
            self.engine.recover()

    def _evict(self, sequence: Sequence) -> None:
        if sequence.table is not None:
            self._pages.close(sequence.table, sequence.ids)
            sequence.table = None

    def _evict_one(self, candidates: list[Sequence]) -> bool:
        holders = [sequence for sequence in reversed(candidates) if sequence.table is not None]
        if holders:
            self._evict(max(holders, key=lambda sequence: sequence.paused))
        return bool(holders)

    def _launch(self) -> bool:
        """Whether it queued any draws."""
        paused: list[Sequence] = []
        active: list[Sequence] = []
        for sequence in self._sequences:
            if sequence.drawn < sequence.most:
                (paused if sequence.paused else active).append(sequence)
        drawing = self._ready(active, paused)
        runs, draws = [], []
        for sequence, table in drawing:
            unread = sequence.row if sequence.drawn > sequence.known else -1
            id = sequence.ids[-1] if unread < 0 else -1 - unread
            runs.append(Run((id,), table.length, table.pages, 1))
            draws.append(Draw(sequence.rule, sequence.drawn, unread))
        chunks = self._chunks(active, paused, len(runs))
        owners = [sequence for sequence, _ in drawing]
        for sequence, _, run in chunks:
            runs.append(run)
            scored = sequence.ids[sequence.scored + 1 : sequence.scored + 1 + run.logits]
            draws += [Draw(sequence.rule, 0, given=id) for id in scored]
            owners += [sequence] * run.logits
        if not runs:
            return False

        logits = self.engine.step(runs)
        if draws:
            outcomes = self._sampler(reading(logits), draws, self.engine.chosen)
            self._flights.append(_Flight(owners, outcomes))
        for row, (sequence, table) in enumerate(drawing):
            sequence.prefill_tokens += not sequence.drawn
            sequence.row, sequence.drawn = row, sequence.drawn + 1
            table.length += 1
            self._pages.share(table, sequence.ids)
        for sequence, table, run in chunks:
            sequence.prefill_tokens += len(run.ids)
            sequence.scored += run.logits
            table.length += len(run.ids)
            done = table.length == len(sequence.ids) - 1
            (self._pages.snapshot if done else self._pages.share)(table, sequence.ids)
        return bool(draws)

    def _ready(
        self, active: list[Sequence], paused: list[Sequence]
    ) -> list[tuple[Sequence, Table]]:
        """Those that lack only their last token, with room for it.

        Even a prompt's last token has a step of its own. So it is computed alike whether or not the
        rest came from the cache, and a call that is repeated repeats its result.
        """
        ready: list[tuple[Sequence, Table]] = []
        for place, sequence in enumerate(active):
            table = sequence.table
            if table is None or table.length < len(sequence.ids) - 1:
                continue
            if table.length == self._context:
                self._evict(sequence)
                continue
            if len(ready) == self._most_runs:
                break
            if table.length == len(table.pages) * self._pages.size:
                while sequence.table is not None and not self._pages.available:
                    self._evict_one(active[place:] + paused)
                if sequence.table is None:
                    continue
                self._pages.grow(table, table.length + 1)
            ready.append((sequence, table))
        return ready

    def _chunks(
        self, active: list[Sequence], paused: list[Sequence], taken: int
    ) -> list[tuple[Sequence, Table, Run]]:
        """Parts of prompts, for the room that `taken` tokens leave in the step."""
        pages, budget = self._pages, self.engine.most_tokens - taken
        running = sum(sequence.table is not None for sequence in active)
        chunks: list[tuple[Sequence, Table, Run]] = []
        coming: set[object] = set()
        admits, rows = True, self._most_runs - taken
        for sequence in active:
            if budget <= 0 or taken + len(chunks) == self._most_runs:
                break
            if sequence.table is None:
                admits &= running < self._most_runs and sequence.drawn == sequence.known
                admits = admits and self._admit(sequence, paused, running, coming)
                running += sequence.table is not None
            table = sequence.table
            if table is None or table.length >= len(sequence.ids) - 1:
                continue
            end, logits = min(table.length + budget, len(sequence.ids) - 1), 0
            if sequence.scored < sequence.to_score:
                end = min(end, sequence.scored + rows)
                logits = max(end - sequence.scored, 0)
                rows -= logits
            if not (ids := sequence.ids[table.length : end]):
                continue
            chunks.append((sequence, table, Run(ids, table.length, table.pages, logits)))
            first = table.shared * pages.size
            coming.add((table.last, *sequence.ids[:-1][first : first + pages.size]))
            budget -= len(ids)
        return chunks

    def _admit(
        self, sequence: Sequence, paused: list[Sequence], running: int, coming: set[object]
    ) -> bool:
        """Gives it a table, unless it should wait for a page in `coming`, which this step writes.
        False if there is no room, so that none who came later may pass it."""
        if len(sequence.ids) > self._context:
            sequence.shift(self._context)
        pages, tokens = self._pages, len(sequence.ids)
        before = sequence.ids[: sequence.scored if sequence.scored < sequence.to_score else -1]
        path = pages.find(sequence.salt, before)
        first = (len(path) - 1) * pages.size
        if (path[-1], *before[first : first + pages.size]) in coming:
            return True
        # Each of the others may soon need a page, and would take it from this one.
        while pages.available < pages.cost(path, tokens) + running:
            if not self._evict_one(paused):
                return False
            path = pages.find(sequence.salt, before)
        sequence.table = pages.open(path, before, tokens)
        if not sequence.prefill_tokens:
            sequence.started, sequence.cached_tokens = time.perf_counter(), sequence.table.length
        return True

    def warm_up(self, progress: Callable[[int, int], object] | None) -> None:
        self._sampler.compile()
        self.engine.warm_up(progress)

    def logits(self, ids: list[int]) -> NDArray[np.float32]:
        """A row for each token, from pages that nothing else has written or will read."""
        pages, rows = self._pages, np.empty((len(ids), self._vocabulary), np.float32)
        try:
            self.sweep()
            while pages.available * pages.size < len(ids):
                self._evict_one(self._sequences)
            table = pages.open(pages.find("", []), [], len(ids))
            for start in range(0, len(ids), self.engine.most_tokens):
                part = ids[start : start + self.engine.most_tokens]
                logits = self.engine.step([Run(part, start, table.pages, len(part))])
                rows[start : start + len(part)] = logits[: len(part)].read()
            pages.close(table, [])
        except Exception:
            self._recover()
            raise
        except BaseException:
            self._restart()
            raise
        return rows

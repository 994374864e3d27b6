"""Who runs the scheduler: whichever reader lacks a token, or a thread for those in event loops."""

from __future__ import annotations

import asyncio
import math
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress

from metalcore.llm.batching.scheduler import Scheduler
from metalcore.llm.batching.sequence import Sequence


class Turns:
    """Any thread may use it."""

    def __init__(self, scheduler: Scheduler) -> None:
        self.scheduler = scheduler
        self._changed = threading.Condition()
        self._holder: object = None
        self._asking = 0
        """How many wait for a turn that is not a step."""
        self._events: dict[asyncio.AbstractEventLoop, asyncio.Event] = {}
        self._served: set[Sequence] = set()
        self._serving = False

    def _give_back(self, turn: object) -> None:
        with self._changed:
            if self._holder is not turn:
                return
            self._holder = None
            self._changed.notify_all()
            events, self._events = self._events, {}
        for loop, event in events.items():
            with suppress(RuntimeError):  # The loop has closed.
                loop.call_soon_threadsafe(event.set)

    @contextmanager
    def alone(self) -> Iterator[Scheduler]:
        """The scheduler, between two steps."""
        turn = object()
        try:
            with self._changed:
                self._asking += 1
                try:
                    self._changed.wait_for(lambda: self._holder is None)
                    self._holder = turn
                finally:
                    self._asking -= 1
                    self._changed.notify_all()
            yield self.scheduler
        finally:
            self._give_back(turn)

    def run_until(self, done: Callable[[], object]) -> None:
        """Takes steps, or waits while another thread does."""
        turn = object()
        while not done():
            try:
                with self._changed:
                    self._changed.wait_for(lambda: done() or not (self._holder or self._asking))
                    if done():
                        return
                    self._holder = turn
                self.scheduler.step()
            finally:
                self._give_back(turn)

    async def wait_for(self, sequence: Sequence) -> None:
        """Until it has a token or has ended. From now on it runs whether or not it is read."""
        loop = asyncio.get_running_loop()
        if sequence.unread:
            await asyncio.sleep(0)  # A reader that is behind must not hold up its loop.
        while True:
            with self._changed:
                if sequence.unread or sequence.closed:
                    return
                sequence.lead = math.inf
                self._served.add(sequence)
                if not self._serving:
                    threading.Thread(target=self._serve, name="metalcore llm", daemon=True).start()
                    self._serving = True
                event = self._events.setdefault(loop, asyncio.Event())
            await event.wait()

    def _serve(self) -> None:
        while True:
            with self._changed:
                self._served = {sequence for sequence in self._served if not sequence.closed}
                oldest = next(iter(self._served), None)
                self._serving = oldest is not None
            if oldest is None:
                break
            self.run_until(lambda: oldest.closed)  # noqa: B023
        with self.alone() as scheduler:
            scheduler.sweep()

"""Improves hot programs on another thread, one at a time."""

from __future__ import annotations

import os
import threading
from collections import deque
from collections.abc import Callable
from contextlib import suppress

from metalcore import _core
from metalcore.compiler.programs import CompiledProgram

_jobs: deque[tuple[Callable[[], CompiledProgram], Callable[[CompiledProgram], None]]] = deque(
    maxlen=64
)
_workers: list[threading.Thread] = []
_lock = threading.RLock()


def add(make: Callable[[], CompiledProgram], replace: Callable[[CompiledProgram], None]) -> None:
    with _lock:
        _jobs.append((make, replace))
        if not _workers and threading.main_thread().is_alive():
            worker = threading.Thread(target=_work, name="metalcore compiler", daemon=False)
            worker.start()
            _workers.append(worker)


def _work() -> None:
    while True:
        with _lock:
            if not _jobs or not threading.main_thread().is_alive():
                return _forget()
            make, replace = _jobs.popleft()
        # The program that is running is right, so a failure here costs only speed.
        with suppress(_core.Error):
            replace(make())


def wait() -> None:
    """Until every hot program has been improved."""
    for worker in list(_workers):
        worker.join()


def _forget() -> None:
    _jobs.clear()
    _workers.clear()


os.register_at_fork(before=wait, after_in_child=_forget)

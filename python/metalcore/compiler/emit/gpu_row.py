"""The Row template on a GPU: a team of threads takes each row, and keeps it in registers if it
makes several passes."""

from __future__ import annotations

from contextlib import ExitStack
from typing import NamedTuple

from metalcore.compiler.bodies import Body
from metalcore.compiler.emit.gpu_map import at_point, compute_then_store
from metalcore.compiler.emit.phases import (
    Phase,
    bounds_of,
    fold_of,
    in_loop,
    phases_of,
    start_of,
    term_of,
)
from metalcore.compiler.emit.writer import Launch, Writer
from metalcore.compiler.target import SIMD_WIDTH
from metalcore.compiler.values import INDEX, Value

_THREADS = 256
_MOST_THREADS = 1024
_MOST_HELD = 32


class Team(NamedTuple):
    size: int
    held: int
    """The terms that a thread has in hand at once."""
    whole: bool
    """Whether that is all of them."""


def _power_of_two(at_least: int) -> int:
    return 1 << max(at_least - 1, 0).bit_length()


def small_team(terms: int) -> int:
    return SIMD_WIDTH if terms <= 512 else _THREADS


def _team(body: Body, passes: int, scans: bool) -> Team:
    assert body.loop
    terms = body.loop.chunk or body.loop.terms
    looped = [value for value in body.values if value.varies & body.loop.term.varies]
    work = sum(value.cost for value in looped)
    held = 1 if work > 1200 else 2 if work > 160 else 4 if work > 40 else 8
    if body.small:
        return Team(1 if body.loop.across else SIMD_WIDTH if scans else small_team(terms), 4, False)
    if body.loop.across:
        # Few threads need more loads in flight.
        return Team(1, 32 if held == 8 and body.rows < 1 << 16 and terms >= 32 else held, False)
    least = min(SIMD_WIDTH, max(_power_of_two(terms) // 4, 4))
    if scans:
        return Team(least, min(held, _power_of_two(-(-terms // least))), False)
    # A thread that needs many registers cannot be one of very many.
    heavy = work > 100 or any("f64" in value.type for value in looped)
    most = _MOST_THREADS // (4 if heavy else 1)
    each = 16 if body.rows * terms >= 1 << 21 else 4
    size = min(max(least, _power_of_two(-(-terms // each))), most)
    if passes == 1 and body.rows >= 512:
        size = min(size, max(_THREADS, _power_of_two(terms // 128)))
    trips = -(-terms // size)
    if trips <= (_MOST_HELD if passes > 1 and size < _MOST_THREADS else 16) and (
        passes > 1 or trips <= held
    ):
        return Team(size, trips if trips <= 4 else -(-trips // 4) * 4, True)
    return Team(size, held, False)


def write(writer: Writer) -> Launch:
    body, loop = writer.body, writer.body.loop
    assert loop
    scans = any(value.kind == "scan" for value in body.values)
    team = _team(body, len(phases_of(body, None)), scans)
    phases = phases_of(body, (lambda _: True) if team.whole or scans else None)
    if not team.whole and not scans:
        team = team._replace(held=writer.form.held(team.held))
    threads = max(team.size, writer.form.threads) if team.size <= SIMD_WIDTH else team.size

    rows = threads // team.size
    writer.line(f"const int member = int(lane.x) % {team.size};")
    row = writer.let(INDEX, f"Index(group.x) * {rows} + int(lane.x) / {team.size}", "i")
    if rows > 1:
        writer.line(f"if ({row} >= {writer.size(body.rows, 'rows')}) return;")
    writer.bind(body.axes, row)
    _Passes(writer, team, phases, scans).write()

    writer.store_all([store for store in body.stores if not in_loop(body, store)], ["member == 0"])
    return Launch("scan" if scans else "row", (-(-body.rows // rows), 1, 1), (threads, 1, 1))


class _Passes:
    def __init__(self, writer: Writer, team: Team, phases: list[Phase], scans: bool) -> None:
        self.writer, self.team, self.phases, self.scans = writer, team, phases, scans
        loop = writer.body.loop
        assert loop
        self.variable = loop.term.terms[0][0]
        self.begin, self.end = bounds_of(writer)
        self.span = team.size * team.held
        self.exact = writer.sized and not (loop.terms % self.span or loop.chunk % self.span)
        self.arrays: dict[Value, str] = {}
        self.totals: dict[Value, str] = {}

    def write(self) -> None:
        writer = self.writer
        if self.scans:
            for phase in self.phases:
                self._start(phase)
        with self._blocks(self.scans):
            for phase in self.phases:
                if not self.scans:
                    self._start(phase)
                for value in (*phase.saves, *(fold for fold in phase.folds if fold.kind == "scan")):
                    self.arrays[value] = writer.fresh("k")
                    writer.line(f"{value.type} {self.arrays[value]}[{self.team.held}];")
                with self._blocks(not self.scans and not self.team.whole):
                    self._pass(phase)
                for fold in phase.folds:
                    if fold.kind == "scan" or not self.scans:
                        self._finish(fold)
        for fold in self.totals if self.scans else ():
            if fold.kind == "total":
                self._finish(fold)

    def _blocks(self, looping: bool) -> ExitStack:
        stack = ExitStack()
        if looping:
            head = f"for (Index first = {self.begin}; first < {self.end}; first += {self.span})"
            stack.enter_context(self.writer.block(head))
        return stack

    def _start(self, phase: Phase) -> None:
        writer = self.writer
        writer.compute(phase.roots, self.variable.varies)
        for fold in phase.folds:
            start = start_of(writer, fold, f"{self.begin} + member")
            self.totals[fold] = writer.fresh("total")
            writer.line(f"{fold_of(fold)}::Total {self.totals[fold]} = {start};")

    def _pass(self, phase: Phase) -> None:
        writer = self.writer
        made_here = {*phase.saves, *phase.folds}
        first = self.begin if self.team.whole else "first"

        def point() -> list[str]:
            writer.names.update(
                {v: f"{k}[u]" for v, k in self.arrays.items() if v not in made_here}
            )
            own = f"{first} + member"
            # The spare term is the thread's own where it has one, since another may store its.
            spare = f"({self.begin} + member < {self.end} ? {self.begin} + member : {self.begin})"
            return at_point(writer, self.variable, own, self.team.size, self.end, self.exact, spare)

        def fold_terms(conditions: list[str]) -> None:
            for fold in phase.folds:
                term, total = term_of(writer, fold), self.totals[fold]
                if fold.kind == "scan":
                    writer.line(f"{self.arrays[fold]}[u] = {term};")
                    continue
                more = f"{fold_of(fold)}::extend({total}, {term}, {writer.names[self.variable]})"
                if conditions:
                    more = f"ops::where({conditions[0]}, {more}, {total})"
                writer.line(f"{total} = {more};")
            for value in phase.saves:
                writer.line(f"{self.arrays[value]}[u] = {writer.value(value)};")

        compute_then_store(writer, phase.stores, self.team.held, point, fold_terms)

    def _finish(self, fold: Value) -> None:
        writer, size, total = self.writer, self.team.size, self.totals[fold]
        kind = fold_of(fold)
        if fold.kind == "scan":
            with writer.block(f"for (int u = 0; u < {self.team.held}; ++u)", "unroll"):
                terms = f"{self.arrays[fold]}[u]"
                writer.line(f"{terms} = team_scan<{kind}, {size}>({terms}, {total}, lane.x);")
            return
        if size > SIMD_WIDTH:
            shared = writer.fresh("shared")
            writer.line(f"threadgroup {kind}::Total {shared}[{size // SIMD_WIDTH}];")
            total = f"team_total<{kind}, {size}>({total}, {shared}, lane.x)"
        elif size > 1:
            total = f"team_total<{kind}, {size}>({total})"
        writer.names[fold] = writer.let(fold.type, f"{kind}::result({total})")

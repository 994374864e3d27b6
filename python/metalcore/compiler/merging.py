"""Joins kernels where one costs less than several, and puts them in order."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass

from metalcore.compiler.bodies import Body, bodies_for
from metalcore.compiler.costs import cost_of
from metalcore.compiler.cuts import (
    MOST_NODES,
    SHARED,
    Reasons,
    cuts,
    is_selectable,
    layouts_of,
    operand_of,
    overwritten,
)
from metalcore.compiler.epilogues import Epilogue, epilogue_for
from metalcore.compiler.lowering import MOST_VALUES
from metalcore.compiler.nodes import Node, NodeGraph, Sweep
from metalcore.compiler.target import settings
from metalcore.graph.layout import Layout
from metalcore.graph.listing import DATA, HOMED, KEPT, LENT, NUMBER, WANTED
from metalcore.graph.primitives import (
    CONVERT,
    Concatenate,
    Empty,
    LibraryPrimitive,
    Scatter,
    Summing,
    Update,
)

_WINDOW = 16
"""How many kernels back one looks for others to join."""
_OVERLAPS = "it overlaps where it is written"
_MOST_TRIES = 6
_MOST_COPIES = 4
_MOST_VALUES = 900
_LONG_GRAPH, _MOST_COLD_MEMBERS = 200, 6


@dataclass(eq=False)
class FusionGroup:
    """Nodes that one step computes. It stores the `outputs` among them."""

    members: list[Node]
    outputs: list[Node]
    sources: dict[Node, None]
    body: Body | None = None
    """A library's kernel has none, and neither has memory that is only allocated."""
    cost: float = 0
    overwrites: Sequence[Node] = ()
    epilogue: Epilogue | None = None
    """Of the library's kernel that computes the first member."""

    @property
    def size(self) -> int:
        return len(self.body.values) if self.body else 0


@dataclass
class Schedule:
    groups: list[FusionGroup]
    reasons: Reasons
    needed_later: set[Node]
    """Those that something will read after the program."""
    held_back: bool
    """Whether more would be joined for a hot program."""


class _StoreMore(Exception):
    def __init__(self, reasons: Reasons) -> None:
        self.reasons = reasons


def schedule(graph: NodeGraph) -> Schedule:
    also: Reasons = {}
    while True:
        try:
            return _Merger(graph, also).run()
        except _StoreMore as more:
            also |= more.reasons


class _Merger:
    def __init__(self, graph: NodeGraph, also: Reasons) -> None:
        self.graph, self.target = graph, graph.target
        self.reasons, self.pending = cuts(graph, also)
        self.groups: list[FusionGroup] = []
        self.readers: dict[Node, set[Node]] = defaultdict(set)
        self.held_back = False
        self.spent: set[FusionGroup] = set()
        """Those that have made a long chain too large, and are left out of the next."""
        self.homed: dict[Node, int] = {}

    def run(self) -> Schedule:
        stored = sorted(self.reasons, key=lambda node: node.order)
        singles = [group for node in stored for group in self._alone(node)]
        for node in [*(group.members[0] for group in singles), *self.pending]:
            for source in self._reached(node)[0]:
                self.readers[source].add(node)
        for group in singles:
            # A library may read through a view, even one that is stored for another reader.
            for source in (
                group.sources if isinstance(group.members[0].op, LibraryPrimitive) else ()
            ):
                self.readers[source].add(group.members[0])
        for group in singles:
            self.groups.append(group)
            while settings.fuse and self._join():
                pass
        if settings.fuse:
            self._recompute()
        for group in reversed(self.groups.copy()) if settings.fuse else ():
            self._add_epilogue(group)
        later = {node for node in self.graph.nodes if node.facts & (KEPT | WANTED)}
        later.update(source for node in self.pending for source in self._reached(node)[0])
        return Schedule(self.groups, self.reasons, later, self.held_back)

    def _reached(self, root: Node) -> tuple[dict[Node, None], list[Node]]:
        """The stored nodes that `root` reads, and those that lie between."""
        sources: dict[Node, None] = {}
        between, seen = [root], {root}
        for node in between:
            for each in node.inputs if node.size else ():
                if each.facts & DATA or each in self.reasons:
                    sources[each] = None
                elif each not in seen and not each.facts & NUMBER:
                    seen.add(each)
                    between.append(each)
        return sources, between[1:]

    def _loaded(self, inside: set[Node]) -> Callable[[Node], bool]:
        """Says what a kernel of these members reads from memory."""
        return lambda node: bool(node.facts & DATA) or (node in self.reasons and node not in inside)

    def _lowered(
        self,
        members: list[Node],
        outputs: list[Node],
        patches: bool = False,
        most: int = MOST_VALUES,
    ) -> FusionGroup | None:
        inside = set(members)
        bodies = bodies_for(self.target, outputs, members, self._loaded(inside), patches, most)
        if not bodies:
            return None
        cost, _, body = min((cost_of(body), n, body) for n, body in enumerate(bodies))
        sources = dict(body.sources)
        if patches:
            sources[old_value(outputs[0])] = None
        else:
            for node in outputs:
                # What cannot be done in the memory that others know is copied there afterwards.
                old = overwritten(node, self.reasons, inside)
                if old and self.homed.get(node) and not body.can_overwrite(old, node):
                    cost += self.target.launch + 2 * node.nbytes
        olds = [old for node in members if (old := overwritten(node, self.reasons))]
        return FusionGroup(members, outputs, sources, body, cost, olds)

    def _alone(self, node: Node) -> Iterator[FusionGroup]:
        op = node.op
        if old := overwritten(node, self.reasons):
            self.homed[node] = old.facts & (HOMED | LENT) or self.homed.get(old, 0)
        if not node.size or isinstance(op, Empty):
            yield FusionGroup([node], [node], {})
        elif isinstance(op, LibraryPrimitive):
            yield FusionGroup([node], [node], dict.fromkeys(operand_of(op, e) for e in node.inputs))
        elif isinstance(op, Update | Scatter):
            yield from self._write(node, op.region)
        else:
            yield self._required(node, False)

    def _required(self, node: Node, patches: bool) -> FusionGroup:
        if group := self._lowered([node], [node], patches):
            return group
        between = [each for each in self._reached(node)[1] if not isinstance(each.op, Layout)]
        between = between or self._reached(node)[1]
        if not between:
            raise AssertionError(f"no kernel computes {node.op}")
        raise _StoreMore({between[len(between) // 2]: "the kernel would be too large"})

    def _write(self, node: Node, region: Layout) -> Iterator[FusionGroup]:
        patch = self._required(node, True)
        assert patch.body is not None
        old = old_value(node)
        lent = self.homed.get(node, 0) & LENT
        aliased = lent and any(each.facts & LENT for each in patch.sources if each is not old)
        if not aliased and patch.body.can_overwrite(old, node):
            yield patch
        elif not lent and 2 * region.size > node.size and is_selectable(node):
            yield self._lowered([node], [node], False) or patch
        else:
            for place in range(1, len(node.inputs)):
                given = node.inputs[place]
                read = (
                    [given]
                    if given.facts & DATA or given in self.reasons
                    else self._reached(given)[0]
                )
                if any(e is old or e.facts & LENT for e in read):
                    between = node.inputs[place] = Node(CONVERT, given.shape, given.dtype, [given])
                    between.order = node.order
                    self.reasons[between] = _OVERLAPS
                    yield self._required(between, False)
            yield self._required(node, True)

    def _recompute(self) -> None:
        """Leaves unstored what costs less to compute again in each kernel that reads it."""
        users: dict[Node, list[FusionGroup]] = defaultdict(list)
        for group in self.groups:
            for node in (*group.outputs, *group.sources):
                users[node].append(group)
        changing = {old for group in self.groups for old in group.overwrites}
        fixed = changing | {source for node in self.pending for source in self._reached(node)[0]}
        for node in [node for group in self.groups for node in group.outputs]:
            groups = users[node]
            if (
                self.reasons[node] != SHARED
                or node in fixed
                or node.size < settings.small
                or len(groups) > _MOST_COPIES + 1
                or any(group.body is None or group.body.patches for group in groups)
            ):
                continue
            sources = self._reached(node)[0]
            if any(each in changing or not (each.facts & DATA or users[each]) for each in sources):
                continue
            del self.reasons[node]
            others = [
                self._lowered(
                    [n for n in g.members if n is not node], [n for n in g.outputs if n is not node]
                )
                if g.outputs != [node]
                else FusionGroup([], [], {})
                for g in groups
            ]
            found = [each for each in others if each and each.size <= _MOST_VALUES]
            if len(found) < len(groups) or _cost(found) >= _cost(groups):
                self.reasons[node] = SHARED
                continue
            for group, other in zip(groups, found, strict=True):
                vars(group).update(vars(other))
                for source in group.sources:
                    users[source] += [] if group in users[source] else [group]
        self.groups = [group for group in self.groups if group.outputs]

    def _join(self) -> bool:
        """Joins the last group with some before it, if that pays."""
        group = self.groups[-1]
        if not self._is_joinable(group):
            return False
        window = self.groups[-_WINDOW:]
        for others in self._candidates(group, window[:-1]):
            order = _reordered(window, [*others, group])
            merged = order and self._merged([*others, group])
            if order and merged:
                before, after = order
                self.groups[-len(window) :] = [*before, merged, *after]
                return not after
        return False

    def _add_epilogue(self, library: FusionGroup) -> None:
        """Gives a library's kernel the work of an elementwise one that reads its result."""
        sums = library.members[0]
        op = sums.op
        if not isinstance(op, Summing) or not sums.size:
            return
        first = self.groups.index(library)
        window = self.groups[first : first + 4 * _WINDOW]
        for count, group in enumerate(window, 1):
            body = group.body
            if sums not in group.sources or not body or body.loop or body.patches:
                continue
            order = not group.overwrites and _reordered(window[:count], [library, group])
            axis = op.column_axis(self.target.device, layouts_of(op, sums))
            if not order or axis is None:
                continue
            inside = set(group.members)
            kept = sums.facts & (KEPT | WANTED) or not self.readers[sums] <= inside
            outputs = [*group.outputs, sums] if kept else group.outputs
            epilogue = epilogue_for(self.target, sums, axis, outputs, self._loaded(inside))
            if epilogue:
                sources = library.sources | dict.fromkeys(epilogue.sources)
                merged = FusionGroup([sums, *group.members], outputs, sources, epilogue=epilogue)
                self.groups[first : first + count] = [*order[0], merged, *order[1]]
                return

    def _is_joinable(self, group: FusionGroup) -> bool:
        if group.body is None:
            return isinstance(group.members[0].op, Empty) and group.members[0].size > 0
        first = group.members[0]
        if self.homed.get(first, 0) & LENT or self.reasons[first] == _OVERLAPS:
            return False
        return not group.body.patches or is_selectable(first)

    def _candidates(
        self, group: FusionGroup, earlier: Sequence[FusionGroup]
    ) -> list[list[FusionGroup]]:
        earlier = [each for each in earlier if self._is_joinable(each)]

        def feeding(groups: Iterable[FusionGroup]) -> list[FusionGroup]:
            wanted = {source for each in groups for source in each.sources}
            return [each for each in earlier if not wanted.isdisjoint(each.outputs)]

        direct = closure = feeding([group])
        while more := [
            each for each in feeding(closure) if each not in closure and each not in self.spent
        ]:
            closure = [each for each in earlier if each in closure or each in more]
        # Unrelated work that is joined makes kernels that are seldom needed again.
        large = {s for s in group.sources if s.size > 1 and 8 * s.size >= group.outputs[0].size}
        beside = [e for e in earlier if e not in direct and not large.isdisjoint(e.sources)]
        if group.body and group.body.loop:
            # The partial totals that one kernel made are finished by one.
            kin = {n for e in direct if e.body and e.body.loop for n in e.outputs if n.slot < 0}
            beside += [e for e in earlier if e not in direct and not kin.isdisjoint(e.sources)]
        # Only the parts of one array can pay all together where no few of them do.
        if not isinstance(group.members[-1].op, Update | Concatenate):
            closure = []
        found = [direct, *([each] for each in reversed(direct)), closure]
        found += [[each] for each in reversed(beside)][:3]
        unique = {tuple(each): each for each in found if each}
        return list(unique.values())[:_MOST_TRIES]

    def _merged(self, parts: list[FusionGroup]) -> FusionGroup | None:
        members = sorted((node for part in parts for node in part.members), key=lambda n: n.order)
        inside = set(members)
        writes = any(isinstance(node.op, Update) for node in members)
        if writes and any(isinstance(node.op, Sweep) for node in members):
            return None
        small = all(part.body is None or part.body.small for part in parts)
        if writes and small and not self.target.hot:
            # Each new mixture of small writes would cost a compilation, to save a launch.
            self.held_back = True
            return None
        long = len(members) > _MOST_COLD_MEMBERS and len(self.graph.nodes) >= _LONG_GRAPH
        sweeps = sum(isinstance(node.op, Sweep) for node in members)
        if long and not self.target.hot and not 0 < sweeps <= _MOST_COLD_MEMBERS:
            # Joining many turns of a loop takes seconds, which only a hot program repays.
            self.held_back = True
            return None
        size = sum(part.size for part in parts)
        most = 2 * MOST_NODES if small else _MOST_VALUES
        if size > 1.5 * most:
            return None
        outputs = [
            node
            for node in members
            if node.facts & (KEPT | WANTED) or not self.readers[node] <= inside
        ]
        most = min(most, 4 * size + 32)
        # Some of the values that are made turn out to be unused.
        merged = self._lowered(members, outputs, False, 3 * most // 2) if outputs else None
        if merged is None or merged.size > most:
            self.spent.update(parts[:-1] if len(parts) > 3 else ())
            return None
        return merged if merged.cost < _cost(parts) else None


def _cost(groups: Iterable[FusionGroup]) -> float:
    return sum(group.cost for group in groups)


def old_value(node: Node) -> Node:
    """The stored node that a write of part of an array starts from."""
    assert node.replaces is not None
    return node.replaces


def _follows(later: FusionGroup, earlier: FusionGroup) -> bool:
    """Whether it reads what the other stores, or may overwrite what that reads."""
    if any(node in later.sources for node in earlier.outputs):
        return True
    return any(old in earlier.sources for old in later.overwrites)


def _reordered(
    window: list[FusionGroup], parts: list[FusionGroup]
) -> tuple[list[FusionGroup], list[FusionGroup]] | None:
    """The other groups that must come before the joined one, and after it."""
    before: list[FusionGroup] = []
    after: list[FusionGroup] = []
    joined: list[FusionGroup] = []
    for group in window:
        if group in parts:
            if any(_follows(group, each) for each in after):
                return None
            joined.append(group)
        elif any(_follows(group, each) for each in (*joined, *after)):
            after.append(group)
        else:
            before.append(group)
    return before, after

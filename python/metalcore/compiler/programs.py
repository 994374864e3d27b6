"""Turns a schedule into steps: which memory each takes, and when that is given back."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import partial

from metalcore.compiler.bodies import Body
from metalcore.compiler.cuts import layouts_of, operand_of, overwritten
from metalcore.compiler.emit import source_of
from metalcore.compiler.emit.writer import FORMS, Form, KernelSource, Size3
from metalcore.compiler.epilogues import Epilogue
from metalcore.compiler.merging import FusionGroup, Schedule, old_value
from metalcore.compiler.nodes import Node, NodeGraph
from metalcore.compiler.reuse import reuse_memory
from metalcore.graph.listing import DATA, KEPT, LENT, WANTED
from metalcore.graph.primitives import Launcher, LibraryPrimitive, Summing
from metalcore.runtime import Buffer, Device, Kernel

SIZED_FROM = 1 << 22
"""A kernel of this many points has its sizes compiled in from the start."""
HUGE = 1 << 27
"""In bytes. Smaller results are not worth kernels that work in place."""


@dataclass
class Step:
    """As `cpp/graph/program.h` reads it. Slots number a listing's nodes, and then temporaries."""

    action: Kernel | Launcher | None
    outputs: list[tuple[int, int, int]]
    """The slot and bytes of each, and the slot whose memory it takes over, or -1."""
    buffers: list[int] = field(default_factory=list)
    arguments: bytes = b""
    numbers: list[tuple[int, int]] = field(default_factory=list)
    groups: Size3 = (1, 1, 1)
    threadgroup: Size3 = (1, 1, 1)
    checks: bool = False
    overwrites: int = 0
    """A bit for each buffer that is written whole and not read."""
    turn: int = -1
    """Where its arguments have a flag that is set at every other launch."""
    work: float = 0
    """The launch's `estimated_work`."""
    released: list[int] = field(default_factory=list)
    source: KernelSource | None = None
    """Of a generated kernel, which is compiled later."""
    group: FusionGroup | None = None

    def repeats(self, other: Step) -> bool:
        """Whether both are the same launch of the same generated kernel."""
        return self.source is not None and self.source == other.source


Tune = Callable[[object, Sequence[Callable[[], Step]], Step], Step]
"""Takes what a step computes, its forms, and the first of them made; gives the step to run."""


@dataclass
class CompiledProgram:
    slots: int
    steps: list[Step]
    inlined: list[int]
    """The slots of values that are computed, and stay pending all the same."""
    hot_after: int = 0
    improve: Callable[[Callable[[CompiledProgram], None]], None] | None = None


def _copy(buffers: Sequence[Buffer], _: bytearray) -> None:
    buffers[0]._copy_to(buffers[1])


class Planner:
    def __init__(
        self,
        device: Device,
        graph: NodeGraph,
        schedule: Schedule,
        slots: int,
        tune: Tune | None = None,
    ) -> None:
        self.tune = tune
        self.device, self.graph, self.schedule = device, graph, schedule
        self.count = slots
        self.slots: dict[Node, int] = {}
        self.stored: set[Node] = set()
        self.taken: set[Node] = set()
        self.steps: list[Step] = []
        self.last_read: dict[Node, int] = {}
        behind: dict[Node, list[Node]] = {}
        for number, group in enumerate(schedule.groups):
            # If the program stops, a temporary is lost and is computed again from its sources.
            read = [*group.sources, *(n for s in group.sources for n in behind.get(s, ()))]
            self.last_read.update(dict.fromkeys(read, number))
            behind.update((node, read) for node in group.outputs if node.slot < 0)

    def slot(self, node: Node) -> int:
        if node.slot >= 0:
            return node.slot
        if node not in self.slots:
            self.slots[node] = self._temporary()
        return self.slots[node]

    def _temporary(self) -> int:
        self.count += 1
        return self.count - 1

    def program(self, reusing: bool = False) -> CompiledProgram:
        ends = []
        for number, group in enumerate(self.schedule.groups):
            self.steps.append(self._step(number, group))
            self.steps[-1].group = group
            self.stored.update(group.outputs)
            ends.append(len(self.steps) - 1)
        if reusing:
            reuse_memory(self.steps, self._deaths(ends))
        last = {
            slot: step
            for step in self.steps
            for slot in (*step.buffers, *(s for each in step.outputs for s in each[::2]))
        }
        for slot, step in last.items():
            if slot >= 0:
                step.released.append(slot)
        inlined = [
            node.slot
            for node in self.graph.nodes
            if node.facts & KEPT and not node.facts & DATA and node not in self.stored
        ]
        return CompiledProgram(self.count, self.steps, inlined)

    def _deaths(self, ends: Sequence[int]) -> dict[int, int]:
        """Of the values in memory that the program took itself, by the last step of each group."""
        return {
            self.slot(node): ends[self.last_read[node]]
            for group in self.schedule.groups
            for node in group.outputs
            if node in self.last_read
            and not (node.replaces or node.facts & (KEPT | WANTED | LENT))
            and node not in self.taken
            and node not in self.schedule.needed_later
        }

    def _donor(self, number: int, group: FusionGroup, node: Node) -> Node | None:
        """The value whose memory `node` can have: for a write the old one, and for a huge result
        one like it that the program made."""
        olds = [overwritten(node, self.stored)]
        if node.replaces is None and node.nbytes >= HUGE:
            made = (each for each in group.sources if each in self.stored and not each.replaces)
            olds = [each for each in made if each.nbytes == node.nbytes]
        return next((old for old in olds if old and self._take(number, group, node, old)), None)

    def _take(self, number: int, group: FusionGroup, node: Node, old: Node) -> bool:
        if old in self.taken or old in self.schedule.needed_later:
            return False
        if self.last_read.get(old, 0) > number:
            return False
        if group.body and not group.body.can_overwrite(old, node):
            return False
        aliased = old.facts & LENT and any(e.facts & LENT for e in group.sources if e is not old)
        if aliased and group.body and not group.body.patches:
            return False
        self.taken.add(old)
        return True

    def _step(self, number: int, group: FusionGroup) -> Step:
        body, first = group.body, group.outputs[0]
        if group.epilogue:
            return self._library(group.members[0], group.epilogue)
        if isinstance(first.op, LibraryPrimitive) and first.size:
            return self._library(first, None)
        donors = {n: old for n in group.outputs if (old := self._donor(number, group, n))}
        slots = {node: self.slot(old) for node, old in donors.items()}
        if body and body.patches and not donors:
            slots[first] = self._temporary()
            buffers = [self.slot(old_value(first)), slots[first]]
            self.steps.append(Step(_copy, [(slots[first], first.nbytes, -1)], buffers))
        outputs = [(self.slot(n), n.nbytes, slots.get(n, -1)) for n in group.outputs]
        if body is None:
            return Step(None, outputs)
        large = body.points >= SIZED_FROM and not self.graph.target.generic
        sized = not body.small and (self.graph.target.hot or large)
        forms = [partial(self._generated, body, donors, outputs, sized, form) for form in FORMS]
        usual = forms[0]()
        # A trial would report a bad index a second time.
        if not self.tune or not sized or not usual.work or usual.checks:
            return usual
        assert usual.source
        return self.tune((usual.source.text, usual.groups, FORMS), forms, usual)

    def _generated(
        self,
        body: Body,
        donors: dict[Node, Node],
        outputs: list[tuple[int, int, int]],
        sized: bool,
        form: Form,
    ) -> Step:
        source = source_of(body, donors, sized, form)
        whole = (
            [] if body.patches else [n for n in body.outputs if donors.get(n) not in body.sources]
        )
        return Step(
            None,
            outputs,
            [self.slot(node) for node in source.buffers],
            source.arguments,
            [(node.slot, place) for node, place in source.numbers],
            source.launch.groups,
            source.launch.threadgroup,
            source.checks,
            sum(1 << source.buffers.index(node) for node in whole),
            source.turn,
            source.work,
            source=source,
        )

    def _library(self, node: Node, epilogue: Epilogue | None) -> Step:
        op = node.op
        assert isinstance(op, LibraryPrimitive)
        layouts = layouts_of(op, node)
        ops = [op, *(op.rivals(self.device, layouts) if self.tune else ())]
        make = partial(self._with_epilogue, epilogue) if epilogue else self._alone
        forms = [partial(make, node, each) for each in ops]
        if not self.tune or len(ops) == 1:
            return forms[0]()
        places = [(layout.shape, layout.strides, layout.offset) for layout in layouts]
        dtypes = [each.dtype.name for each in (*node.inputs, node)]
        return self.tune((ops, places, dtypes, epilogue and epilogue.text), forms, forms[0]())

    def _alone(self, node: Node, op: LibraryPrimitive) -> Step:
        buffers = [*(self.slot(operand_of(op, each)) for each in node.inputs), node.slot]
        launcher = op.launcher(self.device, layouts_of(op, node))
        return Step(launcher, [(node.slot, node.nbytes, -1)], buffers)

    def _with_epilogue(self, epilogue: Epilogue, node: Node, op: LibraryPrimitive) -> Step:
        assert isinstance(op, Summing)
        operands = [operand_of(op, each) for each in node.inputs]
        return Step(
            op.launcher(self.device, layouts_of(op, node), epilogue.text),
            [(self.slot(each), each.nbytes, -1) for each in epilogue.outputs],
            [self.slot(each) for each in (*operands, *epilogue.outputs, *epilogue.sources)],
            epilogue.arguments,
            [(number.slot, place) for number, place in epilogue.numbers],
        )

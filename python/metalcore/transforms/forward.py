"""Walks a tape forwards, making each value again beside its tangent, so that none is saved."""

from __future__ import annotations

from collections.abc import Callable, Sequence

from metalcore.array.core import Array
from metalcore.transforms.replay import replay
from metalcore.transforms.reverse import pulled_back
from metalcore.transforms.rules import TapedNode, row_of
from metalcore.transforms.rules.table import Entry, NoDerivative, Tangents
from metalcore.transforms.tape import Tape
from metalcore.transforms.values import Value, filled, fitted, is_inexact, stretched


def _zeros(entry: Entry) -> Array:
    return filled(entry.device, entry.shape, entry.dtype)


def _transposed(
    name: str, pullback: Callable[[list[Array]], Tangents], like: Sequence[Entry], ts: Tangents
) -> list[Array]:
    """A pullback is linear, so its own pullback, taken anywhere, pushes tangents forward."""
    with Tape(name, "reverse") as tape:
        gs, roots = zip(*(tape.followed(_zeros(entry)) for entry in like), strict=True)
        pairs = zip(pullback(list(gs)), ts, strict=False)
        seeds = [(tape.place_of(g), t) for g, t in pairs if g is not None and t is not None]
    return pulled_back(tape, seeds, roots, once=True)


def _tangent(name: str, step: TapedNode, entry: Entry, tangents: Tangents) -> Array | None:
    vjp, jvp, _ = row_of(step.op)
    if isinstance(vjp, str):
        raise NoDerivative(vjp)
    if jvp:
        return jvp(step, tangents)

    def pullback(gs: list[Array]) -> Tangents:
        return [
            None if g is None else fitted(g, x.shape, x.dtype) if isinstance(g, Array) else g(None)
            for g, x in zip(vjp(step, gs[0]), step.inputs, strict=False)
        ]

    return _transposed(name, pullback, [entry], tangents)[0]


def pushed_forward(tape: Tape, tangents: dict[int, Array], results: Sequence[int]) -> Tangents:
    """The tangents at `results`, from those at the roots."""
    entries, roots = tape.entries, set(tangents)
    live: dict[int, Value] = {}

    def value(place: int) -> Value:
        return live[place] if place in live else tape.value(place)

    def visit(place: int) -> None:
        entry = entries[place]
        if call := tape.calls.get(place):
            like, given = [entries[p] for p in call.outputs], list(map(tangents.get, call.inputs))
            found = _transposed(tape.operation, call.rule, like, given)
            tangents.update(zip(call.outputs, found, strict=True))
        if entry.op is None:
            return
        step, given = TapedNode(entry, place, entries, value), list(map(tangents.get, entry.inputs))
        live[place] = step.again(*map(value, entry.inputs))
        if not is_inexact(entry.dtype) or not entry.layout.size:
            return
        bits = any(x.followed and not is_inexact(x.dtype) for x in step.inputs[:1])
        if any(t is not None for t in given) or (bits and not hasattr(step.op, "name")):
            try:
                tangent = _tangent(tape.operation, step, entry, given)
            except NoDerivative as reason:
                raise tape.underivable(place, reason) from None
            if tangent is not None:
                tangents[place] = stretched(tangent.astype(entry.dtype, copy=False), entry.shape)

    def forget(place: int) -> None:
        live.pop(place, None)
        tangents.pop(place, None)

    replay(tape, results, lambda p: p in roots or not entries[p].followed, visit, forget)
    return [tangents.get(place) for place in results]

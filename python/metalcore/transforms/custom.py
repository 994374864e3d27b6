"""`custom_vjp`."""

from __future__ import annotations

import functools
import inspect
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

from metalcore import _core
from metalcore.array.core import Array
from metalcore.graph.layout import integers
from metalcore.transforms import arguments
from metalcore.transforms.batching import vmap
from metalcore.transforms.tape import CustomCall, Tape, active, user_line
from metalcore.transforms.trees import Tree, flatten, mapped
from metalcore.transforms.values import filled, is_inexact


def _apart(nested: Any) -> tuple[list[Array], Callable[[Sequence[Array]], Any]]:
    """The arrays among the leaves, and a function that puts others in their places."""
    leaves, tree = flatten(nested)
    others = [None if isinstance(x, Array) else x for x in leaves]

    def joined(arrays: Sequence[Array]) -> Any:
        given = iter(arrays)
        return tree.of(next(given) if x is None else x for x in others)

    return [x for x in leaves if isinstance(x, Array)], joined


@dataclass(frozen=True)
class _Rule:
    """A function from a list of arrays to a list of arrays, with its derivative."""

    name: str
    plain: Callable[[list[Array]], list[Array]]
    forward: Callable[[list[Array]], tuple[list[Array], Any]]
    backward: Callable[[Any, list[Array]], list[Array | None]]

    def __call__(self, arrays: list[Array]) -> list[Array]:
        following = (t for t in active.tapes if any(t.core.place_of(x) >= 0 for x in arrays))
        tape = next(reversed(list(following)), None)
        if tape is None:
            return self._closed(self.plain(arrays), active.tapes)
        inputs, hidden = [tape.place_of(x) for x in arrays], [tape.hidden(x) for x in arrays]
        versions = [x._cell.version for x in hidden]
        inner = active.tapes[active.tapes.index(tape) :]
        if tape.mode == "batch":
            shared = [
                x.copy() if place < 0 else None for x, place in zip(hidden, inputs, strict=True)
            ]
            results = self._closed(self(hidden), inner)
            kept = [True] * len(results)
            rule: Any = functools.partial(self._batched, shared)
        else:
            results, residuals = self.forward(hidden)
            self._closed([*results, *_apart(residuals)[0]], inner)
            residuals = mapped(lambda x: x.copy() if isinstance(x, Array) else x, residuals)
            kept = [is_inexact(y.dtype) for y in results]
            rule = functools.partial(self._pullback, residuals, [_spec(y) for y in results])
        for x, version in zip(hidden, versions, strict=True):
            if version and x._cell.version not in (0, version):
                raise TypeError(
                    f"{tape.operation}: expected {self.name}, which has a custom_vjp, to leave its "
                    f"arguments as they are, got a write to one at {user_line()}. Write to a copy."
                )
        outputs = []
        for number in (number for number, keep in enumerate(kept) if keep):
            results[number], place = tape.followed(results[number])
            outputs.append(place)
        if outputs:
            tape.calls[outputs[0]] = CustomCall(self.name, inputs, outputs, rule)
        return results

    def _closed(self, results: list[Array], tapes: Sequence[Tape]) -> list[Array]:
        for tape in tapes:
            if any(tape.core.place_of(y) >= 0 for y in results):
                raise TypeError(
                    f"{tape.operation}: expected {self.name}, which has a custom_vjp, to take all "
                    f"that is transformed as arguments, got a value from around it at {user_line()}"
                )
        return results

    def _pullback(self, residuals: Any, specs: list[Any], gs: list[Array]) -> list[Array | None]:
        given = iter(gs)
        full = [next(given).copy() if is_inexact(spec[2]) else filled(*spec) for spec in specs]
        return self.backward(residuals, full)

    def _batched(
        self, shared: list[Array | None], size: int, inputs: list[Array | None]
    ) -> list[Array]:
        axes = [0 if x is None else None for x in shared]

        def forward(arrays: list[Array]) -> tuple[list[Array], Any]:
            joiners = []

            def one(example: list[Array]) -> Any:
                results, residuals = self.forward(example)
                saved, joined = _apart(residuals)
                joiners.append(joined)
                return results, saved

            results, saved = vmap(one, (axes,))(arrays)
            return results, (saved, joiners[0])

        def backward(residuals: Any, gs: list[Array]) -> list[Array | None]:
            saved, joined = residuals
            found = vmap(lambda each, g: self.backward(joined(each), g))(saved, gs)
            return [
                g if g is None or a == 0 else g.sum(0) for g, a in zip(found, axes, strict=True)
            ]

        given: Any = [y if x is None else x for x, y in zip(inputs, shared, strict=True)]
        return _Rule(self.name, vmap(self.plain, (axes,)), forward, backward)(given)


def _spec(x: Array) -> tuple[Any, ...]:
    return x.device, x.shape, x.dtype


class custom_vjp:
    """A function whose derivative is given by `defvjp`, and not found from what it does.

    The arguments at `nondiff_argnums` have no cotangents, and are passed to `bwd` first. Under a
    transform, the function may not write the others.
    """

    def __init__(self, fun: Callable[..., Any], nondiff_argnums: Sequence[int] = ()) -> None:
        arguments.check_function("custom_vjp", fun)
        functools.update_wrapper(self, fun, updated=())
        self._fun, self._name = fun, getattr(fun, "__name__", "a function")
        self._fixed = sorted(integers("custom_vjp", "nondiff_argnums", nondiff_argnums))
        self._rules: tuple[Callable[..., Any], Callable[..., Any]] | None = None

    def defvjp(self, fwd: Callable[..., Any], bwd: Callable[..., Any]) -> None:
        """`fwd(*args)` gives `(result, residuals)`. `bwd(residuals, cotangent)` gives a tuple with
        a cotangent for each argument, where `None` is zero."""
        arguments.check_function("defvjp", fwd)
        arguments.check_function("defvjp", bwd)
        self._rules = fwd, bwd

    def __get__(self, instance: Any, owner: type | None = None) -> Callable[..., Any]:
        """As a method, whose first argument is the instance."""
        return self if instance is None else functools.partial(self, instance)

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        _core.sees_tapes()  # A recipe would hold the nodes and lose the rule.
        if not active.tapes:
            if any(map(_core.is_followed, _apart((args, kwargs))[0])):
                raise TypeError(
                    f"{self._name}: expected a call from the thread of the transform, where its "
                    f"custom_vjp is known, got one from another at {user_line()}"
                )
            return self._fun(*args, **kwargs)
        bound = inspect.signature(self._fun).bind(*args, **kwargs)
        bound.apply_defaults()
        args, named, name, count = bound.args, bound.kwargs, self._name, len(bound.args)
        fixed = {number: args[number] for number in self._fixed}
        free = tuple(x for number, x in enumerate(args) if number not in fixed)
        leaves, tree = flatten(free)
        specs = [_spec(x) if isinstance(x, Array) else None for x in leaves]
        arrays, joined = _apart(free)
        shapes: list[Tree] = []

        def called(function: Callable[..., Any], given: list[Array]) -> Any:
            rest = iter(joined(given))
            every = (fixed[n] if n in fixed else next(rest) for n in range(count))
            return function(*every, **named)

        def flat(result: Any) -> list[Array]:
            found, shape = flatten(result)
            shapes.append(shape)
            return arguments.arrays(name, "a result", found)

        def forward(given: list[Array]) -> tuple[list[Array], Any]:
            if self._rules is None:
                raise TypeError(
                    f"{name}: expected a derivative from defvjp, got none at {user_line()}"
                )
            pair = called(self._rules[0], given)
            if not isinstance(pair, tuple | list) or len(pair) != 2:
                got = arguments.described(pair)
                raise TypeError(f"{name}: expected (result, residuals) from fwd, got {got}")
            return flat(pair[0]), pair[1]

        def backward(residuals: Any, gs: list[Array]) -> list[Array | None]:
            assert self._rules is not None
            found = self._rules[1](*fixed.values(), residuals, shapes[0].of(gs))
            if not isinstance(found, tuple | list):
                got = arguments.described(found)
                raise TypeError(f"{name}: expected a tuple of cotangents from bwd, got {got}")
            pairs = zip(
                tree.leaves_of(name, "cotangents from bwd", found, True), specs, strict=True
            )
            return [
                None
                if g is None or not is_inexact(spec[2])
                else arguments.like(name, "a cotangent from bwd", g, filled(*spec)).copy()
                for g, spec in pairs
                if spec
            ]

        rule = _Rule(name, lambda given: flat(called(self._fun, given)), forward, backward)
        results = rule(arrays)
        return shapes[0].of(results)

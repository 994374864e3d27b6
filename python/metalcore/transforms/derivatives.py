"""`grad`, `value_and_grad`, `vjp`, `jvp` and `stop_gradient`."""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from typing import Any

from metalcore.array.core import Array
from metalcore.graph.dtypes import kind_of
from metalcore.graph.layout import integers
from metalcore.graph.memo import memoized
from metalcore.graph.primitives import DETACH
from metalcore.transforms import arguments
from metalcore.transforms.forward import pushed_forward
from metalcore.transforms.reverse import pulled_back
from metalcore.transforms.tape import Tape, user_line
from metalcore.transforms.trees import flatten, mapped
from metalcore.transforms.values import filled, is_inexact, separate, viewed

Function = Callable[..., Any]


@memoized
def _detached(x: Any) -> Any:
    if not isinstance(x, Array):
        return x
    made = Array._node(x.device, DETACH, x.shape, x.dtype, x)
    made._flags = x._flags if x._scalar else 0
    return made


def stop_gradient(x: Any) -> Any:
    """The same values, as constants to every derivative. They may be read on the host."""
    return mapped(_detached, x)


def _split(operation: str, result: Any, has_aux: bool) -> tuple[Any, Any]:
    if not has_aux:
        return result, None
    if not isinstance(result, tuple | list) or len(result) != 2:
        raise TypeError(
            f"{operation}: expected a pair (result, aux) with has_aux=True, got "
            f"{arguments.described(result)} at {user_line()}"
        )
    return result[0], result[1]


def _gradients(
    tape: Tape, result: Any, roots: Sequence[int], advice: str
) -> Callable[[], list[Array]]:
    """To be called on the tape, and its result after that. With `advice`, a constant is a mistake."""
    if not isinstance(result, Array) or result.shape or kind_of(result.dtype) != "f":
        raise TypeError(
            f"{tape.operation}: expected a function that returns a real scalar array, got "
            f"{arguments.described(result)} at {user_line()}"
        )
    place, device, dtype = tape.place_of(result), result.device, result.dtype
    if place < 0 and advice:
        raise ValueError(
            f"{tape.operation}: expected a result that depends on the parameters, got a constant "
            f"at {user_line()}. {advice}"
        )
    return lambda: pulled_back(tape, [(place, filled(device, (), dtype, 1))], roots, once=True)


def gradients_in_place(
    operation: str, function: Callable[[], Any], arrays: Sequence[Array], has_aux: bool
) -> tuple[Any, list[Array]]:
    """The result of a function of no arguments, and its gradients by arrays that it uses."""
    with Tape(operation, "reverse") as tape:
        roots = [tape.core.watch(x) for x in arguments.differentiable(operation, arrays)]
        result = function()
        advice = "Call the module that was given, and keep stop_gradient off the way to the result."
        finish = _gradients(tape, _split(operation, result, has_aux)[0], roots, advice)
    pairs = zip(finish(), arrays, strict=True)
    return result, separate(
        [g if x._layout is g._layout else viewed(g, x._layout, x.dtype) for g, x in pairs]
    )


def _value_and_grad(operation: str, fun: Function, argnums: Any, has_aux: bool) -> Function:
    arguments.check_function(operation, fun)
    numbers = integers(operation, "argnums", argnums)

    def both(*args: Any, **kwargs: Any) -> tuple[Any, Any]:
        places = [number % len(args) for number in numbers if -len(args) <= number < len(args)]
        if len(set(places)) < len(numbers):
            raise TypeError(
                f"{operation}: expected argnums to name distinct positional arguments, got "
                f"{argnums} for {len(args)} at {user_line()}"
            )
        leaves, tree = flatten(tuple(args[place] for place in places))
        primals, given = arguments.differentiable(operation, leaves, *args), list(args)
        with Tape(operation, "reverse") as tape:
            pairs = [tape.followed(x) for x in primals]
            roots = [root for _, root in pairs]
            for place, value in zip(places, tree.of(x for x, _ in pairs), strict=True):
                given[place] = value
            result = fun(*given, **kwargs)
            advice = next(filter(None, (getattr(args[p], "if_unused", "") for p in places)), "")
            finish = _gradients(tape, _split(operation, result, has_aux)[0], roots, advice)
        pairs = given = value = []
        found = tree.of(separate(finish()))
        return result, found if isinstance(argnums, tuple | list | range) else found[0]

    return both


def value_and_grad(
    fun: Function, argnums: int | Sequence[int] = 0, has_aux: bool = False
) -> Function:
    """As `grad`, but the function gives `(fun(*args), gradient)`."""
    return functools.wraps(fun, updated=())(
        _value_and_grad("value_and_grad", fun, argnums, has_aux)
    )


def grad(fun: Function, argnums: int | Sequence[int] = 0, has_aux: bool = False) -> Function:
    """The gradient of a function that returns a real scalar, by the arguments at `argnums`.

    Those are arrays of floats, or tuples, lists and dicts of them, and `fun` gets copies. With
    `has_aux`, `fun` returns `(scalar, aux)` and the result is `(gradient, aux)`. For a complex
    argument, `x - rate * gradient` descends.
    """
    both = _value_and_grad("grad", fun, argnums, has_aux)

    @functools.wraps(fun, updated=())
    def gradient(*args: Any, **kwargs: Any) -> Any:
        result, found = both(*args, **kwargs)
        return (found, result[1]) if has_aux else found

    return gradient


def vjp(fun: Function, *primals: Any, has_aux: bool = False) -> tuple[Any, ...]:
    """`fun(*primals)` and its pullback, and then `aux` with `has_aux`.

    The pullback takes a cotangent like the result, and gives a tuple with one for each primal. It
    may be called many times.
    """
    arguments.check_function("vjp", fun)
    leaves, tree = flatten(primals)
    arrays = arguments.differentiable("vjp", leaves)
    with Tape("vjp", "reverse") as tape:
        pairs = [tape.followed(x) for x in arrays]
        result, aux = _split("vjp", fun(*tree.of(x for x, _ in pairs)), has_aux)
        leaves, out_tree = flatten(result)
        outputs = arguments.arrays("vjp", "a result", leaves, *arrays)
        places = [tape.place_of(y) for y in outputs]
    roots = [root for _, root in pairs]

    def pullback(cotangent: Any) -> Any:
        given = out_tree.leaves_of("vjp", "a cotangent", cotangent)
        seeds = [
            (place, arguments.like("vjp", "a cotangent", g, y))
            for place, g, y in zip(places, given, outputs, strict=True)
            if is_inexact(y.dtype)
        ]
        found = pulled_back(tape, seeds, roots, once=False)
        return tree.of(separate(found, [g for _, g in seeds]))

    return (result, pullback, aux) if has_aux else (result, pullback)


def jvp(
    fun: Function, primals: Sequence[Any], tangents: Sequence[Any], has_aux: bool = False
) -> tuple[Any, ...]:
    """`fun(*primals)` and its derivative along `tangents`, and then `aux` with `has_aux`."""
    arguments.check_function("jvp", fun)
    if not isinstance(primals, tuple | list):
        raise TypeError(f"jvp: expected a tuple of primals, got {type(primals).__name__}")
    leaves, tree = flatten(primals)
    arrays = arguments.differentiable("jvp", leaves)
    given = zip(tree.leaves_of("jvp", "tangents", tangents), arrays, strict=True)
    changes = [arguments.like("jvp", "a tangent", t, x).copy() for t, x in given]
    with Tape("jvp", "forward") as tape:
        pairs = [tape.followed(x) for x in arrays]
        result, aux = _split("jvp", fun(*tree.of(x for x, _ in pairs)), has_aux)
        leaves, out_tree = flatten(result)
        outputs = arguments.arrays("jvp", "a result", leaves, *arrays)
        places = [tape.place_of(y) for y in outputs]
    seeds = {root: t for (_, root), t in zip(pairs, changes, strict=True)}
    found = [
        filled(y.device, y.shape, y.dtype) if t is None else t
        for t, y in zip(pushed_forward(tape, seeds, places), outputs, strict=True)
    ]
    tangent = out_tree.of(separate(found))
    return (result, tangent, aux) if has_aux else (result, tangent)

"""The sizes that a program leaves to each run."""

from __future__ import annotations

import math
import operator
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from itertools import islice

from metalcore.array.core import Array

MOST_PLANS = 4096

Axes = tuple[int | str, ...]
"""A shape, with the names of its dynamic sizes."""


@dataclass(frozen=True, init=False)
class Dynamic:
    """A size that each run chooses: from 1 to `bound`, or if that is several sizes, one of them."""

    name: str
    values: tuple[int, ...]

    def __init__(self, name: str, bound: int | Iterable[int]) -> None:
        if not isinstance(name, str) or not name:
            raise TypeError(f"Dynamic: expected a name, got {name!r}")
        try:
            given = bound if isinstance(bound, Iterable) else range(1, operator.index(bound) + 1)
            values = [operator.index(value) for value in islice(given, MOST_PLANS + 1)]
        except TypeError:
            raise TypeError(
                f"Dynamic: expected an int or ints for '{name}', got {bound!r}"
            ) from None
        if not values or min(values) < 0:
            raise ValueError(
                f"Dynamic: expected a positive bound, or sizes, for '{name}', got {bound!r}"
            )
        if len(values) > MOST_PLANS:
            raise ValueError(
                f"Dynamic: expected at most {MOST_PLANS} sizes for '{name}', since each has its own "
                f"plan, got {bound!r}. List those that you need, such as range(64, 8193, 64)."
            )
        object.__setattr__(self, "name", name)
        object.__setattr__(self, "values", tuple(sorted(set(values))))


Given = Mapping[str | int, Mapping[int, Dynamic]]


def declared(
    dynamic: Given | None, parameters: Sequence[str], examples: Mapping[str, Array]
) -> tuple[list[Dynamic], dict[str, Axes]]:
    """The dynamic sizes in the order of their first axes, and the axes of each example."""
    if not isinstance(dynamic, Mapping | None):
        raise TypeError(f"export: expected dynamic={{input: {{axis: Dynamic}}}}, got {dynamic!r}")
    axes: dict[str, list[int | Dynamic]] = {name: list(x.shape) for name, x in examples.items()}
    for key, chosen in (dynamic or {}).items():
        name = parameters[key] if isinstance(key, int) and 0 <= key < len(parameters) else key
        if not isinstance(name, str) or name not in axes:
            raise ValueError(f"export: expected an input from {list(axes)} in dynamic, got {key!r}")
        if not isinstance(chosen, Mapping) or not all(
            isinstance(s, Dynamic) for s in chosen.values()
        ):
            raise TypeError(
                f"export: expected {{axis: Dynamic(name, bound)}} for '{name}', got {chosen!r}"
            )
        for axis, size in chosen.items():
            if axis not in range(-len(axes[name]), len(axes[name])):
                raise ValueError(
                    f"export: expected an axis of '{name}', whose shape is {examples[name].shape}, "
                    f"got {axis!r}"
                )
            axes[name][axis] = size
    sizes: dict[str, Dynamic] = {}
    for size in (each for shape in axes.values() for each in shape if isinstance(each, Dynamic)):
        if sizes.setdefault(size.name, size) != size:
            raise ValueError(f"export: expected one bound for the size '{size.name}', got two")
    if (count := math.prod(len(size.values) for size in sizes.values())) > MOST_PLANS:
        raise ValueError(
            f"export: expected at most {MOST_PLANS} choices of the dynamic sizes, since each has "
            f"its own plan, got {count}. List the sizes that you need: Dynamic(name, [1, 2, 4])."
        )
    return list(sizes.values()), {
        name: tuple(each.name if isinstance(each, Dynamic) else each for each in shape)
        for name, shape in axes.items()
    }


def shape_at(axes: Axes, sizes: Mapping[str, int]) -> tuple[int, ...]:
    return tuple(sizes[each] if isinstance(each, str) else each for each in axes)

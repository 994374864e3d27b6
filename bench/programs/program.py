"""What a program is, and the inputs that programs draw."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

Step = Callable[..., Sequence[Any]]
"""Takes a namespace like NumPy's and then arrays, and returns arrays."""


@dataclass(frozen=True)
class Program:
    step: Step
    """As a NumPy user writes it. This is the form that NumPy and metalcore run."""
    arrays: Sequence[Any]
    carried: int = 0
    """How many of its results become the first arguments of the next step."""
    writes: bool = False
    """Whether `step` assigns to its arguments, which JAX cannot run."""
    rewritten: Sequence[Step] = ()
    """The same step in forms that may suit a peer better. Each peer is timed at its best."""
    cells: int = 0
    """Of a grid whose rate is given in cells, and has a goal of its own."""
    tolerance: float = 1e-4
    """Of an element's error, as a share of the largest element."""
    outliers: float = 0
    """The share of elements that rounding may send down another branch."""


Maker = Callable[[bool], Program]
"""Takes whether the sizes are to be a GPU's."""

PROGRAMS: dict[str, Maker] = {}


def program(make: Maker) -> Maker:
    PROGRAMS[make.__name__] = make
    return make


class Noise:
    """Seeded inputs."""

    def __init__(self) -> None:
        self._generator = np.random.default_rng(0)

    def __call__(self, *shape: int, low: float = 0, high: float = 1) -> Any:
        values = self._generator.random(shape, np.float32)
        values *= high - low
        values += low
        return values

    def signed(self, *shape: int) -> Any:
        return self(*shape, low=-1)

    def indices(self, bound: int, *shape: int) -> Any:
        return self._generator.integers(0, bound, shape, np.int32)

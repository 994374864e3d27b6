"""`metalcore.random`: counter-based random arrays, with the same bits on every device.

The functions here share one generator; `default_rng` makes another.
"""

from metalcore.array.random.generator import Generator

__all__ = [
    "Generator",
    "claim",
    "default_rng",
    "integers",
    "normal",
    "random",
    "seed",
    "standard_normal",
    "uniform",
]

_shared = Generator()

seed = _shared.seed
uniform = _shared.uniform
normal = _shared.normal
integers = _shared.integers
random = _shared.random
standard_normal = _shared.standard_normal
claim = _shared.stream.claim


def default_rng(seed: int | None = None) -> Generator:
    """A generator of its own, from an integer below 2**64 or from the system's entropy."""
    return Generator(seed)

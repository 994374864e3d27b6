"""The derivatives of the elementwise operations that only activations use."""

from __future__ import annotations

from metalcore.array import elementwise as ew
from metalcore.transforms.rules.elementwise import Z, partials

partials("at_least", (Z, lambda t, v: ew.where(v.z <= v.factor(1), 0, t)), (0, None))
partials("at_most", (Z, lambda t, v: ew.where(v.z >= v.factor(1), 0, t)), (0, None))
partials("bounded_exp", (Z, lambda t, v: t * ew.minimum(v.z, 3e38)))

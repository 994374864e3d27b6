"""Arrays. `namespace.py` lists the names that `metalcore` takes from here."""

import sys
from types import ModuleType
from typing import Any

from metalcore.array import methods
from metalcore.array.conversion import asarray


class _Package(ModuleType):
    """`metalcore.array(...)` is also NumPy's name for making an array from a copy of its input."""

    def __call__(
        self,
        obj: Any,
        /,
        dtype: Any = None,
        *,
        copy: Any = True,
        order: str = "K",
        ndmin: int = 0,
        device: Any = None,
    ) -> Any:
        made = asarray(obj, dtype=dtype, device=device, copy=copy)
        made = made[*[None] * (ndmin - made.ndim), ...] if ndmin > made.ndim else made
        if copy is False and order == "F" and not made.T.contiguous:
            raise ValueError("array: expected an order that needs no copy with copy=False, got 'F'")
        return made._in_order("array", order)


methods.attach()
sys.modules[__name__].__class__ = _Package

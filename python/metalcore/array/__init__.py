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
        object: Any,
        dtype: Any = None,
        *,
        copy: Any = True,
        order: str = "K",
        subok: bool = False,
        ndmin: int = 0,
        device: Any = None,
    ) -> Any:
        made = asarray(object, dtype, None if order == "K" else order, device=device, copy=copy)
        return made[*[None] * (ndmin - made.ndim), ...] if ndmin > made.ndim else made


methods.attach()
sys.modules[__name__].__class__ = _Package

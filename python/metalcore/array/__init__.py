"""Arrays. `namespace.py` lists the names that `metalcore` takes from here."""

import sys
from types import ModuleType
from typing import Any

from metalcore.array import methods
from metalcore.array.conversion import asarray


class _Package(ModuleType):
    """`metalcore.array(...)` is also NumPy's name for making an array from a copy of its input."""

    def __call__(
        self, obj: Any, /, dtype: Any = None, *, copy: Any = True, device: Any = None
    ) -> Any:
        return asarray(obj, dtype=dtype, device=device, copy=copy)


methods.attach()
sys.modules[__name__].__class__ = _Package

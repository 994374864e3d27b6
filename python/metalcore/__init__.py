"""Write a Metal kernel once; run it on an Apple GPU, any CPU or an NVIDIA GPU."""
# ruff: noqa: F403

import functools as _functools
import importlib as _importlib
import importlib.util as _importlib_util
import sys as _sys
import typing as _typing

from metalcore.runtime import *
from metalcore.submodules import AliasImporter as _AliasImporter

__version__ = "0.1.0"
_sys.meta_path.insert(0, _AliasImporter())

if _typing.TYPE_CHECKING:
    from numpy import polynomial as polynomial
    from numpy import typing as typing

    from metalcore import integrations as integrations
    from metalcore import llm as llm
    from metalcore import nn as nn
    from metalcore import optim as optim
    from metalcore import zk as zk
    from metalcore.array.conversion import asarray as _asarray
    from metalcore.array.namespace import *
    from metalcore.array.namespace import __array_api_version__ as __array_api_version__
    from metalcore.array.namespace import __array_namespace_info__ as __array_namespace_info__
    from metalcore.array.routines import testing as testing
    from metalcore.transforms import *

    array = _asarray
else:

    def __getattr__(name: str) -> _typing.Any:
        """Arrays, and the packages above them, load on first use."""
        public = name.isidentifier() and not name.startswith("_")
        if public and _importlib_util.find_spec(f"{__name__}.{name}"):
            return _importlib.import_module(f"{__name__}.{name}")
        if public or name in ("__all__", "__array_api_version__", "__array_namespace_info__"):
            _load_arrays()
        if name not in globals():
            import numpy

            hint = (
                f". NumPy's runs on the host: numpy.{name}(x.read()), then metalcore.asarray."
                if public and name in numpy.__all__
                else ""
            )
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}{hint}")
        return globals()[name]

    def __dir__() -> list[str]:
        _load_arrays()
        return sorted(
            {*globals(), "integrations", "llm", "nn", "optim", "polynomial", "testing", "zk"}
        )

    @_functools.cache
    def _load_arrays() -> None:
        from metalcore import runtime, transforms
        from metalcore.array import namespace

        names = {n: v for n, v in vars(namespace).items() if n[0] != "_" or n[:8] == "__array_"}
        names |= {name: getattr(transforms, name) for name in transforms.__all__}
        globals().update(names, __all__=[*runtime.__all__, *(n for n in names if n[0] != "_")])

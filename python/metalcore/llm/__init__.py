"""Language models: `load` runs one, and `ops` has the kernels on their own."""

from __future__ import annotations

import importlib
from typing import TYPE_CHECKING, Any

from metalcore.llm.errors import ModelError

if TYPE_CHECKING:
    from metalcore.llm import ops
    from metalcore.llm.batching.sampler import Token
    from metalcore.llm.batching.scheduler import Activity
    from metalcore.llm.exporting import export
    from metalcore.llm.generation import Generation
    from metalcore.llm.model import Model, load

__all__ = ["Activity", "Generation", "Model", "ModelError", "Token", "export", "load", "ops"]

_MODULES = {
    "Activity": "batching.scheduler",
    "Token": "batching.sampler",
    "Generation": "generation",
    "Model": "model",
    "export": "exporting",
    "load": "model",
}
_EXTRA = ("gguf", "jinja2", "safetensors", "tokenizers")


def __getattr__(name: str) -> Any:
    if name == "ops":
        return importlib.import_module(f"{__name__}.ops")
    if name not in _MODULES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    try:
        return getattr(importlib.import_module(f"{__name__}.{_MODULES[name]}"), name)
    except ModuleNotFoundError as error:
        if error.name not in _EXTRA:
            raise
        raise ModuleNotFoundError(
            f"metalcore.llm needs {error.name}. Install metalcore with its `llm` extra.",
            name=error.name,
        ) from None


def __dir__() -> list[str]:
    return __all__

"""Modules that only hold others, as PyTorch's do. A plain list or dict holds them as well."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping, MutableMapping, MutableSequence
from typing import Any, Self

from metalcore.nn.modules.base import Container, Module

__all__ = ["ModuleDict", "ModuleList"]


class ModuleList(Container, MutableSequence[Module]):
    """A list of modules, which are its children under their indices."""

    def __init__(self, modules: Iterable[Module] | None = None) -> None:
        self._layers = [self._checked(module) for module in modules or ()]

    def __len__(self) -> int:
        return len(self._layers)

    def __getitem__(self, index: int | slice) -> Any:
        return ModuleList(self._layers[index]) if isinstance(index, slice) else self._layers[index]

    def __setitem__(self, index: int | slice, value: Any) -> None:
        if isinstance(index, slice):
            self._layers[index] = ModuleList(value)
        else:
            self._layers[index] = self._checked(value)

    def __delitem__(self, index: int | slice) -> None:
        del self._layers[index]

    def __add__(self, other: Iterable[Module]) -> ModuleList:
        return ModuleList([*self, *other])

    def insert(self, index: int, module: Module) -> None:
        """Adds a module before the one at `index`."""
        self._layers.insert(index, self._checked(module))

    def append(self, module: Module) -> Self:  # type: ignore[override]
        """Adds a last module."""
        return self.extend([module])

    def extend(self, modules: Iterable[Module]) -> Self:  # type: ignore[override]
        """Adds modules at the end."""
        self._layers += ModuleList(modules)
        return self


class ModuleDict(Container, MutableMapping[str, Module]):
    """A dict of modules, which are its children, and its attributes, under their keys."""

    __eq__, __hash__ = object.__eq__, object.__hash__

    def __init__(
        self, modules: Mapping[str, Module] | Iterable[tuple[str, Module]] | None = None
    ) -> None:
        self._layers: dict[str, Module] = {}
        self.update(modules or {})

    def __len__(self) -> int:
        return len(self._layers)

    def __iter__(self) -> Iterator[str]:
        return iter(self._layers)

    def __getitem__(self, key: str) -> Module:
        return self._layers[key]

    def __setitem__(self, key: str, module: Module) -> None:
        if not isinstance(key, str) or not key or "." in key:
            raise TypeError(f"ModuleDict: expected a key that is a name with no dot, got {key!r}")
        self._layers[key] = self._checked(module)

    def __delitem__(self, key: str) -> None:
        del self._layers[key]

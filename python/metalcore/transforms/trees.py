"""Nested tuples, lists and dicts, as their leaves and the way to put those together again."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from typing import Any


@dataclass(frozen=True, slots=True)
class Tree:
    """`None` has no leaves. Anything else that is not a tuple, list or dict is one."""

    kind: type | None = None
    keys: tuple[Any, ...] = ()
    items: tuple[Tree, ...] = ()

    def of(self, leaves: Iterable[Any]) -> Any:
        return self._built(iter(leaves))

    def _built(self, leaves: Iterator[Any]) -> Any:
        if self.kind is None:
            return next(leaves)
        if self.kind is type(None):
            return None
        items = [item._built(leaves) for item in self.items]
        if issubclass(self.kind, dict):
            return dict(zip(self.keys, items, strict=True))
        kind: Any = self.kind
        return kind(*items) if hasattr(kind, "_fields") else kind(items)

    def leaves_of(self, operation: str, what: str, nested: Any, spread: bool = False) -> list[Any]:
        """Of something of this structure. With `spread`, a leaf or `None` serves a whole branch."""
        if self.kind is None:
            return [nested]
        if isinstance(nested, dict):
            if issubclass(self.kind, dict) and nested.keys() == set(self.keys):
                return self._below(operation, what, [nested[key] for key in self.keys], spread)
        elif isinstance(nested, tuple | list):
            if issubclass(self.kind, tuple | list) and len(nested) == len(self.items):
                return self._below(operation, what, nested, spread)
        elif spread or (nested is None and self.kind is type(None)):
            return self._below(operation, what, [nested] * len(self.items), spread)
        raise TypeError(f"{operation}: expected {what} like {self}, got {flatten(nested)[1]}")

    def _below(self, operation: str, what: str, items: Iterable[Any], spread: bool) -> list[Any]:
        pairs = zip(self.items, items, strict=True)
        return [leaf for tree, x in pairs for leaf in tree.leaves_of(operation, what, x, spread)]

    def __str__(self) -> str:
        return repr(self.of(iter(lambda: ..., None))).replace("Ellipsis", "*")


_LEAF = Tree()


def flatten(nested: Any) -> tuple[list[Any], Tree]:
    leaves: list[Any] = []
    return leaves, _walk(nested, leaves)


def _walk(x: Any, leaves: list[Any]) -> Tree:
    if x is None:
        return Tree(type(None))
    if isinstance(x, dict):
        return Tree(dict, tuple(x), tuple(_walk(item, leaves) for item in x.values()))
    if isinstance(x, tuple | list):
        return Tree(type(x), (), tuple(_walk(item, leaves) for item in x))
    leaves.append(x)
    return _LEAF


def mapped(function: Callable[[Any], Any], nested: Any) -> Any:
    leaves, tree = flatten(nested)
    return tree.of(map(function, leaves))

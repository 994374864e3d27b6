"""`einsum`, as a sequence of products of two operands, and the products that are like it."""

from __future__ import annotations

import math
import string
from collections import Counter
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from metalcore.array import reductions
from metalcore.array.conversion import operands
from metalcore.array.core import Array, as_scalar
from metalcore.array.linalg.products import conjugate, matmul
from metalcore.array.manipulation import at_least
from metalcore.array.outputs import deliver
from metalcore.graph import dtypes
from metalcore.graph.layout import layout_of
from metalcore.graph.memo import memoized

_LETTERS = string.ascii_uppercase + string.ascii_lowercase
_LARGEST_FUSED = 512
"""Products of matrices with no more multiplications are summed in the kernel that needs them."""


class _Term(NamedTuple):
    """An operand with a distinct letter for each axis."""

    labels: str
    array: Array

    def arranged(self, labels: str) -> Array:
        """With an axis for each of `labels`, of one element where it has none."""
        own = self.array._layout
        axes = dict(zip(self.labels, zip(own.shape, own.strides, strict=True), strict=True))
        found = [axes.get(label, (1, 0)) for label in labels]
        shape, strides = (tuple(axis[part] for axis in found) for part in (0, 1))
        return self.array._as(layout_of(shape, strides, own.offset))

    def keeping(self, wanted: str) -> _Term:
        axes = tuple(n for n, label in enumerate(self.labels) if label not in wanted)
        if not axes:
            return self
        left = "".join(label for label in self.labels if label in wanted)
        return _Term(left, reductions.sum(self.array, axes, self.array.dtype))


def _spelled(given: Sequence[Any]) -> tuple[str, Sequence[Any]]:
    """The subscripts and the operands, from either of NumPy's forms."""
    if not given:
        raise ValueError("einsum: expected subscripts and operands, got nothing")
    if isinstance(given[0], str):
        return given[0].replace(" ", ""), given[1:]

    def word(axes: Any) -> str:
        if not all(axis is ... or 0 <= axis < len(_LETTERS) for axis in axes):
            raise ValueError(f"einsum: expected subscripts from 0 to 51, got {axes}")
        return "".join("..." if axis is ... else _LETTERS[axis] for axis in axes)

    result = f"->{word(given[-1])}" if len(given) % 2 else ""
    return ",".join(map(word, given[1::2])) + result, given[:-1:2]


def _labels(text: str, ranks: Sequence[int]) -> tuple[list[str], str]:
    """A letter for each axis of each operand and of the result."""
    left, arrow, right = text.partition("->")
    words = left.split(",")
    named = [word.replace("...", "", 1) for word in (*words, right)]
    if len(words) != len(ranks) or set("".join(named)) - set(_LETTERS):
        raise ValueError(f"einsum: expected letters for {len(ranks)} operands, got {text!r}")
    spare = [rank - len(letters) for rank, letters in zip(ranks, named, strict=False)]
    for word, rank, more in zip(words, ranks, spare, strict=True):
        if more < 0 or (more and "..." not in word):
            raise ValueError(f"einsum: expected subscripts for {rank} axes, got {word!r}")
    dots = "".join(letter for letter in _LETTERS if letter not in text)[: max(spare)]
    if len(dots) < max(spare):
        raise ValueError(f"einsum: expected at most 52 distinct axes, got more in {text!r}")
    counts = Counter("".join(named[:-1]))
    if not arrow:
        right = "..." + "".join(sorted(letter for letter, n in counts.items() if n == 1))
    elif len(set(named[-1]) & set(counts)) < len(named[-1]) or (dots and "..." not in right):
        raise ValueError(
            f"einsum: expected a result with distinct subscripts of the operands, and their "
            f"ellipsis, got {text!r}"
        )
    full = [w.replace("...", dots[len(dots) - n :]) for w, n in zip(words, spare, strict=True)]
    return full, right.replace("...", dots)


def _term(word: str, x: Array, sizes: dict[str, int]) -> _Term:
    """Takes the diagonal of repeated letters, and drops the axes that broadcast."""
    own = x._layout
    extents: dict[str, int] = {}
    strides: dict[str, int] = {}
    for label, extent, stride in zip(word, own.shape, own.strides, strict=True):
        if extents.setdefault(label, extent) != extent or extent not in (1, sizes[label]):
            raise ValueError(
                f"einsum: expected size {sizes[label]} for {label!r}, got {own.shape} for {word!r}"
            )
        strides[label] = strides.get(label, 0) + stride
    labels = "".join(label for label, extent in extents.items() if extent != 1)
    shape, steps = (tuple(part[label] for label in labels) for part in (extents, strides))
    return _Term(labels, x._as(layout_of(shape, steps, own.offset)))


def _contracted(a: _Term, b: _Term, wanted: str, sizes: dict[str, int]) -> _Term:
    a, b = a.keeping(wanted + b.labels), b.keeping(wanted + a.labels)
    batch = "".join(c for c in a.labels if c in b.labels and c in wanted)
    summed = "".join(c for c in a.labels if c not in wanted)
    rows = "".join(c for c in a.labels if c not in b.labels)
    columns = "".join(c for c in b.labels if c not in a.labels)
    m, k, n = (math.prod(sizes[c] for c in part) for part in (rows, summed, columns))
    labels = batch + rows + columns
    if k == 1 or m == n == 1 or m * k * n <= _LARGEST_FUSED:
        labels = "".join(sorted(labels, key=wanted.index)) + summed
        return _Term(labels, a.arranged(labels) * b.arranged(labels)).keeping(wanted)
    outer = [sizes[c] for c in batch]
    product = matmul(
        a.arranged(batch + rows + summed).reshape(*outer, m, k),
        b.arranged(batch + summed + columns).reshape(*outer, k, n),
    )
    return _Term(labels, product.reshape([sizes[c] for c in labels]))


def _path(text: str, arrays: Sequence[Array], optimize: Any) -> tuple[list[Any], str]:
    """NumPy plans it from the shapes alone."""
    if isinstance(optimize, bool | str) or optimize is None:
        optimize = optimize if isinstance(optimize, str) else "greedy", 2**62
    shapes = [np.broadcast_to(False, x.shape) for x in arrays]
    return np.einsum_path(text, *shapes, optimize=optimize)


def einsum_path(*given: Any, optimize: Any = "greedy") -> tuple[list[Any], str]:
    """The order in which `einsum` takes its operands, and a report of the cost."""
    text, values = _spelled(given)
    return _path(text, operands("einsum_path", *values), optimize)


@memoized
def einsum(
    *given: Any, out: Any = None, dtype: Any = None, casting: Any = "safe", optimize: Any = True
) -> Array:
    """Sums of products, in Einstein's notation.

    The order of the products is always planned: greedily, or as `optimize` says if that is
    `"optimal"` or a path.
    """
    text, values = _spelled(given)
    arrays = operands("einsum", *values)
    words, result = _labels(text, [x.ndim for x in arrays])
    kind = dtypes.result_type(*arrays) if dtype is None else dtype
    sizes: dict[str, int] = {}
    for word, x in zip(words, arrays, strict=True):
        sizes |= {c: n for c, n in zip(word, x.shape, strict=True) if sizes.get(c, 1) == 1}
    terms = [
        _term(word, x.astype(kind, copy=False, casting=casting), sizes)
        for word, x in zip(words, arrays, strict=True)
    ]
    steps = [range(len(terms))]
    if len(terms) > 2:
        steps = _path(f"{','.join(words)}->{result}", arrays, optimize)[0][1:]
    for step in steps:
        total, *others = (terms.pop(place) for place in sorted(step, reverse=True))
        while others:
            other = others.pop()
            wanted = result + "".join(term.labels for term in (*terms, *others))
            total = _contracted(other, total, wanted, sizes)
        terms.append(total)
    made = terms[0].keeping(result).arranged(result)
    if not made.ndim:
        made = as_scalar(made.copy())
    elif made._read_only and len(arrays) > 1:
        made = made.copy()
    return deliver("einsum", made, out, casting=casting)


@memoized
def kron(a: Any, b: Any) -> Array:
    """The Kronecker product: a block for each element of `a`, which is that element times `b`."""
    x, y = operands("kron", a, b)
    x, y = at_least(x, y.ndim), at_least(y, x.ndim)
    blocks = x.reshape([n for size in x.shape for n in (size, 1)])
    product: Array = blocks * y.reshape([n for size in y.shape for n in (1, size)])
    return product.reshape([m * n for m, n in zip(x.shape, y.shape, strict=True)])


@memoized
def matvec(x1: Any, x2: Any, /) -> Array:
    """Each matrix times each vector."""
    a, v = operands("matvec", x1, x2)
    if a.ndim < 2 or not v.ndim:
        raise ValueError(f"matvec: expected matrices and vectors, got {a.shape} and {v.shape}")
    return matmul(a, v[..., None])[..., 0]


@memoized
def vecmat(x1: Any, x2: Any, /) -> Array:
    """Each vector, conjugated, times each matrix."""
    v, a = operands("vecmat", x1, x2)
    if a.ndim < 2 or not v.ndim:
        raise ValueError(f"vecmat: expected vectors and matrices, got {v.shape} and {a.shape}")
    return matmul(conjugate(v)[..., None, :], a)[..., 0, :]

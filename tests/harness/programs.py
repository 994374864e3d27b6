"""Seeded programs of views, overlapping writes, gathers, folds and mixed dtypes.

Each statement is done on NumPy's arrays and on ours. Values stay small whole numbers, so every
order of summation gives the same result.
"""

import operator

import numpy as np

import metalcore as mc
from harness.comparison import same
from metalcore.array import kernels

_LIMIT = 500


class Program:
    """Statements are functions of a namespace and the list of its variables."""

    def __init__(self, seed, sides=(3, 5, 6), dtypes=("f4", "f4", "f8", "i4", "i8")):
        self.rng = rng = np.random.default_rng(seed)
        self.seed, self.dtypes = seed, dtypes
        shape = tuple(int(n) for n in rng.choice(sides, rng.integers(1, 4)))
        self.starts = [rng.integers(-9, 10, shape).astype(self.choice(dtypes)) for _ in range(3)]
        self.hosts = [start.copy() for start in self.starts]
        self.most = 4 * self.hosts[0].size

    def choice(self, items):
        return items[self.rng.integers(len(items))]

    def integer(self, low, high):
        return int(self.rng.integers(low, high + 1))

    def view(self, shape=None):
        """A view of a variable, of this shape if one can be had, else one that broadcasts to it."""
        for _ in range(12):
            number = self.integer(0, len(self.hosts) - 1)
            host = self.hosts[number]
            order = list(range(host.ndim))
            if self.rng.random() < 0.15:
                order = self.rng.permutation(host.ndim).tolist()
            sizes = [host.shape[axis] for axis in order]
            wanted = shape
            if shape is None:
                whole = self.rng.random() < 0.4
                wanted = [
                    n if whole else max(1, n - self.choice([0, 1, 1, 2, n // 2])) for n in sizes
                ]
            if len(sizes) > len(wanted):
                continue
            key = []
            for size, count in zip(sizes, wanted[len(wanted) - len(sizes) :], strict=True):
                count = count if count <= size else 1
                step = self.choice([1, 1, 1, 1, -1, 2 if 2 * count <= size else 1])
                start = self.integer(0, size - (count - 1) * abs(step) - 1)
                stop = start + (count - 1) * abs(step)
                key.append(
                    slice(start, stop + 1, step)
                    if step > 0
                    else slice(stop, start - 1 if start else None, -1)
                )
            if shape is None and len(key) > 1 and self.rng.random() < 0.15:
                axis = self.integer(0, len(key) - 1)
                key[axis] = self.integer(0, sizes[axis] - 1)
            return lambda v: v[number].transpose(order)[(*key, ...)]
        return lambda v: v[0].reshape(-1)[:1].reshape(())

    def expression(self, depth):
        if depth == 0:
            view = self.view()
            return lambda xp, v: view(v)
        inner = self.expression(depth - 1)
        host = inner(np, self.hosts)
        if not host.ndim:
            return lambda xp, v: inner(xp, v)[None] - 1
        axis = self.integer(0, host.ndim - 1)
        extent, other = host.shape[axis], self.view(host.shape)
        shift, small = self.integer(-extent, extent), self.integer(1, 3)
        binary = self.choice([operator.add, operator.sub, operator.sub])
        widths = [(self.integer(0, 2), self.integer(0, 2)) for _ in host.shape]
        mode = self.choice(["constant", "edge", "wrap", "reflect", "symmetric"])
        places = self.rng.integers(-extent, extent, self.integer(1, extent + 1))
        fold, dtype = self.choice(["sum", "max", "min", "argmax"]), self.choice(self.dtypes)
        later, earlier = ((*[slice(None)] * axis, s) for s in (slice(1, None), slice(None, -1)))
        steps = [
            lambda xp, v, x: binary(x, other(v)),
            lambda xp, v, x: binary(other(v), x),
            lambda xp, v, x: x * small - 1,
            lambda xp, v, x: xp.where(x > other(v), x, other(v) * 2),
            lambda xp, v, x: xp.roll(x, shift, axis) - x,
            lambda xp, v, x: xp.stack([xp.roll(x - k, k * shift, axis) for k in range(2)], axis),
            lambda xp, v, x: xp.pad(x, widths, mode),
            lambda xp, v, x: xp.concatenate([x, (x + 1)[later]], axis),
            lambda xp, v, x: xp.repeat(x, 2, axis),
            lambda xp, v, x: x[later] - x[earlier] if extent > 1 else x,
            lambda xp, v, x: x.T.reshape(x.shape) + 1,
            lambda xp, v, x: xp.take(x, xp.asarray(places, device=x.device), axis),
            lambda xp, v, x: x.reshape(-1)[abs(other(v)).astype("i4") % x.size],
            lambda xp, v, x: x - getattr(x, fold)(axis, keepdims=True),
            lambda xp, v, x: getattr(x, fold)(axis, keepdims=True),
            lambda xp, v, x: x - getattr(x, fold)(),
            lambda xp, v, x: xp.cumsum(x, axis),
            lambda xp, v, x: x.astype(dtype),
        ]
        step = self.choice(steps)
        result = step(np, self.hosts, host)
        if result.size > self.most:
            return inner
        if abs(result).max() > _LIMIT:
            return lambda xp, v: step(xp, v, inner(xp, v)) % 7
        return lambda xp, v: step(xp, v, inner(xp, v))

    def statement(self):
        kind = self.integer(0, 9)
        if kind < 4:
            value, slot = self.expression(self.integer(1, 3)), self.integer(1, 5)
            copy = self.rng.random() < 0.8
            view = self.view()
            return self._bound(value if copy else lambda xp, v: view(v), slot, copy)
        target = self.view()
        host = target(self.hosts)
        first, second = self.view(host.shape), self.view(host.shape)

        def value(v):
            return ((first(v) - second(v)) % 11).astype(host.dtype)

        if kind == 4:
            return lambda xp, v: target(v).__setitem__(
                ..., first(v).copy() if xp is np else first(v)
            )
        if kind == 5:
            return lambda xp, v: target(v).__setitem__(..., value(v))
        if kind == 6:
            return lambda xp, v: target(v).__isub__(value(v))
        if kind == 7 or not host.ndim:
            return lambda xp, v: target(v).__setitem__(..., kind)
        if kind == 8:
            return lambda xp, v: target(v).__setitem__(target(v) > first(v), 2)
        places = self.rng.integers(-len(host), len(host), len(host))
        return lambda xp, v: target(v).__setitem__(
            xp.asarray(places, device=v[0].device), first(v).copy() if xp is np else first(v)
        )

    def _bound(self, value, slot, copy):
        def bind(xp, v):
            made = value(xp, v)
            v[slot : slot + 1] = [xp.array(made).copy() if copy else made]

        return bind

    def block(self, count):
        statements = []
        for _ in range(count):
            statements.append(self.statement())
            statements[-1](np, self.hosts)
        return statements

    def check(self, device, blocks=3, length=6, jit=False):
        """Between blocks it reads some variables, lends one to NumPy or passes one to a kernel."""
        arrays = [mc.asarray(start, device=device) for start in self.starts]
        views = []

        def run(statements):
            for statement in statements:
                statement(mc, arrays)

        for _ in range(blocks):
            (mc.jit(run) if jit else run)(self.block(length))
            number, action = self.integer(0, len(arrays) - 1), self.integer(0, 7)
            if action < 3:
                same(arrays[number], self.hosts[number], context=self.seed)
            elif action == 3 and arrays[number].contiguous:
                kernels.writing(arrays[number])
            elif action == 4 and "unified_memory" in device.features:
                views[:] = [(self.hosts[number], arrays[number].numpy())]
            elif action == 5:
                views.clear()
            for host, view in views:
                np.testing.assert_array_equal(view, host, str(self.seed))
                host.flat[0] = view.flat[0] = self.integer(0, 9)
        for array, host in zip(arrays, self.hosts, strict=True):
            same(array, host, context=self.seed)

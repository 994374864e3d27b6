"""A transform along one axis as a list of passes, kept for the next call of the same shape."""

from collections.abc import Sequence
from functools import lru_cache
from typing import Literal, NamedTuple

from metalcore.array.fft import passes, tables
from metalcore.array.fft.passes import Feature, Pass, PassLaunch, Serial, Threadgroups
from metalcore.runtime import Buffer, Device

__all__ = ["MAX_LENGTH", "MAX_LINES", "Transform", "execute"]

MAX_LENGTH = 2**30
MAX_LINES = 2**32 - 2**10
_MOST_FOLDED = 2**20
"""The table for a longer real transform would cost more than it saves."""


class Transform(NamedTuple):
    """From [outer, source_length, inner], with any strides, to [outer, target_length, inner]."""

    double: bool
    n: int
    outer: int
    inner: int
    strides: tuple[int, int, int]
    source_length: int
    target_length: int
    kind: Literal["complex", "from real", "to real"] = "complex"
    inverse: bool = False
    scale: float = 1.0


class _Pass(NamedTuple):
    launch: PassLaunch
    weights: tuple[Buffer, Buffer]
    target_bytes: int
    in_place: bool
    """Whether the target may be the source."""


def _is_smooth(n: int, largest_prime: int) -> bool:
    for factor in range(2, largest_prime + 1):
        while n % factor == 0:
            n //= factor
    return n == 1


def _lengths(engine: Serial | Threadgroups, t: Transform, n: int) -> tuple[int, ...]:
    batch = t.outer * t.inner
    return engine.lengths(n, batch, t.inner > 1 or (batch > 1 and abs(t.strides[1]) > 4))


def _steps(
    engine: Serial | Threadgroups,
    t: Transform,
    n: int,
    *,
    conjugate_target: bool,
    source_weights: Buffer | None = None,
    target_weights: Buffer | None = None,
    real_target: bool = False,
) -> list[_Pass]:
    """The passes of a transform of `n` points, of which the source has the first `t.n` at most.
    Half as many make a real transform."""
    hermitian, halved = t.kind == "to real", n < t.n
    first_features = (
        Feature.PADDED_SOURCE * (n > t.n or t.source_length < (n // 2 + 1 if hermitian else n))
        | Feature.REAL_SOURCE * (t.kind == "from real")
        | Feature.HERMITIAN_SOURCE * hermitian
        | Feature.WEIGHTED_SOURCE * (source_weights is not None)
    )
    last_features = (
        Feature.CUT_TARGET * (t.target_length < n)
        | Feature.REAL_TARGET * real_target
        | Feature.WEIGHTED_TARGET * (target_weights is not None)
    )
    if halved:
        padded = t.source_length < (n + 1 if hermitian else t.n)
        first_features = Feature.PADDED_SOURCE * padded | (
            Feature.FOLDED_SOURCE if hermitian else Feature.PAIRED_SOURCE
        )
        cut = Feature.CUT_TARGET * (t.target_length < t.n)
        last_features = 0 if hermitian else Feature.UNFOLDED_TARGET | cut
    dense = (n * t.inner, t.inner, 1)
    batch, steps, done = t.outer * t.inner, [], 1
    for length in _lengths(engine, t, n):
        first, last = done == 1, done * length == n
        if batch * (n // length) > MAX_LINES:
            raise ValueError(
                f"fft: expected fewer than 2^32 short transforms in a pass, got {batch} x {n // length}"
            )
        features = Feature((first_features if first else Feature.TURNED) | last_features * last)
        strides = t.strides if first else dense
        target_length = t.target_length if last else n
        step = Pass(
            t.scale if last else 1.0,
            *strides,
            lines=batch * (n // length),
            inner=t.inner,
            lines_per_transform=n // length,
            done=done,
            length=length,
            source_length=t.source_length,
            target_length=target_length,
            period=t.n,
            features=features,
            conjugate_source=first and t.inverse,
            conjugate_target=last and conjugate_target,
        )
        unused = tables.stages(engine.device, t.double, ())
        weights = (
            unused if source_weights is None else source_weights,
            unused if target_weights is None else target_weights,
        )
        size = (8 if t.double else 4) * (1 if Feature.REAL_TARGET in features else 2)
        same_layout = (
            not features & ~(Feature.TURNED | Feature.WEIGHTED_TARGET) and strides == dense
        )
        steps.append(
            _Pass(engine.launch(step), weights, batch * target_length * size, last and same_layout)
        )
        done *= length
    return steps


def _chirp_steps(engine: Serial | Threadgroups, t: Transform) -> list[_Pass]:
    """Bluestein's method: the transform is a convolution with a chirp, done at a smooth length."""
    n, device = t.n, engine.device
    # Where each length is compiled, fewer choices mean more kernels shared.
    odd_parts = (1, 3, 5, 9, 15, 27) if isinstance(engine, Serial) else (1, 3, 5)
    m = min(odd << ((2 * n - 2) // odd).bit_length() for odd in odd_parts)
    chirp, conjugate, wrapped = tables.chirps(device, t.double, n, m)
    lone = Transform(t.double, m, 1, 1, (m, 1, 1), m, m, scale=1 / m)
    spectrum = device.empty(wrapped.nbytes)
    execute(device, [lone], wrapped, 0, spectrum)
    there = _steps(
        engine,
        t._replace(target_length=m, scale=1.0),
        m,
        conjugate_target=True,
        source_weights=chirp,
        target_weights=spectrum,
    )
    back = Transform(
        t.double, m, t.outer, t.inner, (m * t.inner, t.inner, 1), m, t.target_length, scale=t.scale
    )
    return there + _steps(
        engine,
        back,
        m,
        conjugate_target=not t.inverse,
        target_weights=conjugate,
        real_target=t.kind == "to real",
    )


def _plan(device: Device, t: Transform) -> list[_Pass]:
    engine = passes.engine_for(device, t.double, t.n, t.outer * t.inner)
    if not _is_smooth(t.n, engine.largest_prime):
        return _chirp_steps(engine, t)
    half = t.n // 2
    if t.kind != "complex" and t.inner == 1 and not t.n % 2 and 1 < half <= _MOST_FOLDED:
        if t.kind == "to real":
            folds, packed = tables.folds(device, t.double, t.n), t._replace(target_length=half)
            return _steps(engine, packed, half, conjugate_target=False, source_weights=folds)
        if len(_lengths(engine, t, half)) == 1:
            folds, halved = tables.folds(device, t.double, t.n), t._replace(scale=t.scale / 2)
            return _steps(engine, halved, half, conjugate_target=t.inverse, target_weights=folds)
    return _steps(engine, t, t.n, conjugate_target=t.inverse, real_target=t.kind == "to real")


_kept_plan = lru_cache(maxsize=32)(_plan)


def execute(
    device: Device, route: Sequence[Transform], source: Buffer, offset: int, out: Buffer
) -> None:
    """Queues the transforms one after another, and leaves `source` as it is."""
    # Making a plan can queue work, and recorded work has not run when the next caller needs it.
    plan = _plan if device._handle.recording() else _kept_plan
    steps = [step for t in route for step in plan(device, t)]
    last = max(at for at, step in enumerate(steps) if not at or not step.in_place)
    for at, ((kernel, arguments, sizes), weights, target_bytes, in_place) in enumerate(steps):
        target = out if at >= last else source if at and in_place else device.empty(target_bytes)
        kernel(source, target, offset, *arguments, *weights, **sizes)
        source, offset = target, 0

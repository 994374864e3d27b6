"""Host data, and awkward layouts of it on a device."""

import itertools

import ml_dtypes
import numpy as np

import metalcore as mc

bfloat16 = np.dtype(ml_dtypes.bfloat16)
INTEGERS = [np.dtype(f"{kind}{width}") for kind in "iu" for width in (1, 2, 4, 8)]
FLOATS = [np.dtype("f2"), bfloat16, np.dtype("f4"), np.dtype("f8")]
COMPLEX = [np.dtype("c8"), np.dtype("c16")]
DTYPES = [np.dtype(bool), *INTEGERS, *FLOATS, *COMPLEX]
LAYOUTS = ("plain", "transposed", "gaps", "reversed", "shifted")


def values(rng, shape, dtype, edges=False):
    """Normal floats or small integers; with `edges`, a quarter are zeros, extremes or NaNs."""
    dtype = np.dtype(dtype)
    if dtype.kind == "c":
        return np.asarray(rng.normal(size=shape) + 1j * rng.normal(size=shape), dtype)
    if dtype.kind == "b":
        return np.asarray(rng.random(shape) < 0.5)
    if dtype.kind in "iu":
        info = np.iinfo(dtype)
        plain = np.asarray(rng.integers(max(info.min, -9), 10, shape, dtype))
        special = np.array([0, 1, info.max, info.min, info.max - 1, info.bits], dtype)
    else:
        plain = np.asarray((2 if edges else 1) * rng.normal(size=shape), dtype)
        special = np.array([0, -0.0, 1, -1, 0.5, 2.5, np.inf, -np.inf, np.nan], dtype)
    return np.where(rng.random(shape) < 0.25, rng.choice(special, shape), plain) if edges else plain


def drawn(rng, shape, dtype="f8", low=-2.0, high=2.0):
    """Uniform floats, for a function with a domain."""
    x = rng.uniform(low, high, shape)
    if np.dtype(dtype).kind == "c":
        x = x + 1j * rng.uniform(low, high, shape)
    return np.asarray(x, dtype)


def bit_patterns(shape, dtype, seed=0):
    """Random bit patterns, many of them repeated, and the special values."""
    rng, dtype = np.random.default_rng(seed), np.dtype(dtype)
    if dtype.kind == "b":
        return rng.random(shape) < 0.5
    if dtype.kind == "c":
        parts = rng.choice([0.0, -0.0, 1, -2, np.inf, np.nan], (*shape, 2))
        return parts.astype(np.finfo(dtype).dtype).view(dtype)[..., 0]
    pool = np.frombuffer(rng.bytes(3000 * dtype.itemsize), dtype).copy()
    if dtype in FLOATS:
        pool[:600] = rng.choice([0.0, -0.0, np.nan, -np.nan, np.inf, -np.inf], 600)
    else:
        pool[:300] = rng.choice(np.array([0, np.iinfo(dtype).min, np.iinfo(dtype).max], dtype), 300)
    return rng.choice(pool, shape)


def edges(dtype=np.float64):
    """Zeros, infinities, NaN, the ends of the subnormal and normal ranges, and their neighbours."""
    info = np.finfo(dtype)
    marks = [info.smallest_subnormal, info.tiny, info.eps / 2, info.eps, 0.5, 1, 1.5, 2, 2.5, 3]
    marks += [np.sqrt(info.tiny), np.sqrt(info.max), 1 / info.eps, 2 / info.eps, info.max / 2]
    marks = np.array([*marks, info.max], dtype)
    with np.errstate(all="ignore"):
        near = [np.nextafter(marks, dtype(0)), marks, np.nextafter(marks, dtype(np.inf))]
    sizes = np.unique(np.concatenate(near))
    return np.concatenate([sizes, -sizes, [dtype(np.nan)]])


def every_choice(values, arity):
    return list(np.array(list(itertools.product(values, repeat=arity)), values.dtype).T.copy())


def hard_doubles(rng, count, exponents):
    """With these exponent fields. Most have runs of equal bits, which make ties and long carries."""
    fraction = rng.integers(0, 2**52, count, np.uint64)
    run = (1 << rng.integers(0, 53, count, np.uint64)) - (
        1 << rng.integers(0, 53, count, np.uint64)
    )
    low = (1 << rng.integers(0, 53, count, np.uint64)) - 1
    kinds = [fraction, run, fraction & ~low, fraction | low, fraction & low]
    fraction = np.choose(rng.integers(0, len(kinds), count), kinds) & (2**52 - 1)
    sign = rng.integers(0, 2, count, np.uint64) << 63
    return (sign | np.clip(exponents, 0, 2046).astype(np.uint64) << 52 | fraction).view(np.float64)


def random_shape(rng, most=4, longest=6):
    return tuple(map(int, rng.integers(1, longest + 1, rng.integers(most + 1))))


def upload(host, device, layout="plain"):
    """An array of these values. Its storage is laid out by the host, so no kernel is compiled."""
    if layout == "plain" or not host.ndim:
        return mc.asarray(host, device=device)
    if layout == "reversed":
        backwards = (slice(None, None, -1),) * host.ndim
        return mc.asarray(host[backwards], device=device)[backwards]
    if layout in ("gaps", "shifted"):
        # What lies between the elements would spoil any result that it entered.
        step = 2 if layout == "gaps" else 1
        filler = 1 if host.dtype.kind in "biu" else np.nan
        wide = np.full((*host.shape[:-1], step * host.shape[-1] + 1), filler, host.dtype)
        wide[..., 1::step] = host
        return mc.asarray(wide, device=device)[..., 1::step]
    order = list(range(host.ndim))
    if layout == "channels_last":
        order.append(order.pop(-3))
    else:
        order[-2:] = order[:-3:-1]
    return mc.permute_dims(mc.asarray(host.transpose(order), device=device), np.argsort(order))


def strided(rng, host, device):
    """`host` on the device, as a view with its axes permuted, stepped and reversed."""
    order = rng.permutation(host.ndim)
    steps = [int(step) for step in rng.choice([1, 1, 2, -1, -3], host.ndim)]
    moved = host.transpose(order)
    key = (*(slice(None, None, step) for step in steps), ...)
    whole = np.zeros(
        [n * abs(step) for n, step in zip(moved.shape, steps, strict=True)], host.dtype
    )
    whole[key] = moved
    return mc.asarray(whole, device=device)[key].transpose(np.argsort(order))

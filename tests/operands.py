"""Random operands in awkward layouts, for the tests of products and networks."""

import numpy as np

import metalcore as mc

LAYOUTS = ("plain", "transposed", "gaps", "reversed", "shifted")


def values(rng, shape, dtype):
    dtype = np.dtype(dtype)
    if dtype.kind == "b":
        return rng.random(shape) < 0.1
    if dtype.kind in "iu":
        return rng.integers(np.iinfo(dtype).min, np.iinfo(dtype).max, shape, dtype, endpoint=True)
    real = rng.standard_normal(shape)
    return np.asarray(real + 1j * rng.standard_normal(shape) if dtype.kind == "c" else real).astype(
        dtype
    )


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


def posing(device, add=(), remove=()):
    """The same device with other features, so that it runs the variants that another would."""
    other = mc.Device(device._handle)
    other.features = device.features.union(add).difference(remove)
    return other


def assert_close(got, want, dtype=None, slack=1):
    """To within one rounding to the dtype, plus the error of sums relative to the largest value."""
    want = np.asarray(want)
    dtype = np.dtype(dtype or want.dtype)
    assert (got.shape, got.dtype) == (want.shape, dtype)
    if dtype.kind in "biu":
        np.testing.assert_array_equal(got.read(), want)
        return
    eps = mc.finfo(dtype).eps
    finite = np.abs(want[np.isfinite(want)])
    summing = 32 * min(eps, 2**-23) if slack == 1 else slack * eps
    wide = np.complex128 if dtype.kind == "c" else np.float64
    bound = summing * finite.max(initial=0)
    np.testing.assert_allclose(got.read().astype(wide), want.astype(wide), rtol=eps, atol=bound)

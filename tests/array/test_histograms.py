import numpy as np
import pytest

import metalcore as mc
from harness.comparison import same

X, Y, WEIGHTS = np.random.default_rng(0).normal(size=(3, 37))


def check(device, name, *samples, **options):
    ours = getattr(np, name)(*(mc.asarray(x, device=device) for x in samples), **options)
    for got, expected in zip(ours, getattr(np, name)(*samples, **options), strict=True):
        same(got, expected, ulps=64, context=options)


def test_histogram_matches_numpy(device):
    for options in {}, {"bins": [-1, 0, 0, 0.5, X.max()]}, {"bins": 3, "range": (0, 1)}:
        check(device, "histogram", X, **options)
        check(device, "histogram", X, **options, weights=WEIGHTS)
    check(device, "histogram", X, density=True)
    check(device, "histogram", np.array([[np.nan, 0], [1, np.inf]]), range=(0, 1))
    check(device, "histogram", np.arange(3.0), bins=3, weights=[1e20, 1, 2])


@pytest.mark.parametrize("x", [X[:0], X[:1], X.astype("f4"), np.arange(11)], ids=len)
def test_histogram_has_numpys_edges(x):
    check(None, "histogram", x)


def test_histogram2d_matches_numpy(device):
    for bins in 4, (2, 3), [-1.0, 0, 2], ([-1.0, 0, 2], 3):
        check(device, "histogram2d", X, Y, bins=bins)
    check(device, "histogram2d", X, Y, range=[(0, 1), (-1, 1)], weights=WEIGHTS**2, density=True)


@pytest.mark.parametrize("options", [{"bins": 0}, {"bins": [1, 0]}, {"weights": [1.0]}])
def test_bad_bins_and_weights_are_refused(options):
    with pytest.raises(ValueError, match=r"bins|weights"):
        mc.histogram(X, **options)


@pytest.mark.devices("cpu")
@pytest.mark.parametrize("limits", [None, (-0.3, 1.7)])
def test_values_on_and_beside_edges_fall_as_in_numpy(device, limits):
    edges = np.histogram_bin_edges(np.float32([-0.3, 1.7]), 37, limits)
    x = np.concatenate([edges, np.nextafter(edges[1:], -9), np.nextafter(edges[:-1], 9)])
    check(device, "histogram", x, bins=37, range=limits)

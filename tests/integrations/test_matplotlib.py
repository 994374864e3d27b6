"""matplotlib draws an array as it draws the ndarray."""

import numpy as np
import pytest

import metalcore as mc

figures = pytest.importorskip("matplotlib.figure")
agg = pytest.importorskip("matplotlib.backends.backend_agg")

HOST = np.random.default_rng(0).normal(size=(40, 4))
CALLS = """
    boxplot(X); violinplot(X); hist(X); plot(X); plot(X[:, 0], X); scatter(X[:, 0], X[:, 1], c=X[:, 2])
    bar(X[:, 0], X[:, 1]); quiver(X, X); imshow(X); contourf(X); contour(X); pcolormesh(X); stem(X[0])
    errorbar(X[:, 0], X[:, 1], abs(X[:, 2])); fill_between(X[:, 0], X[:, 1], X[:, 2]); step(X[0], X[1])
    hist2d(X[:, 0], X[:, 1]); hexbin(X[:, 0], X[:, 1]); pie(abs(X[0])); stackplot(X[0], X[1:3])
    eventplot(X[:3]); axhline(X.mean()); set_xlim(X.min(), X.max()); imshow(X, vmin=X.mean()); ecdf(X[0])
    hist(X[:, 0], np.sort(X[0])); barh(X[0], X[1]); bar(list("abcd"), X[0], hatch="/")
    streamplot(np.arange(4), np.arange(4), X[:4], X[4:8], density=0.3); stairs(X[0]); vlines(X[0], 0, X[1])
"""


@pytest.mark.parametrize("call", [c.strip() for c in CALLS.strip().replace("\n", ";").split(";")])
def test_the_picture_is_the_ndarrays(call):
    def pixels(data):
        figure = figures.Figure((2, 2), 40)
        eval(f"axes.{call}", {"axes": figure.subplots(), "X": data, "np": np})
        return agg.FigureCanvasAgg(figure).print_to_buffer()

    assert pixels(mc.asarray(HOST)) == pixels(HOST)

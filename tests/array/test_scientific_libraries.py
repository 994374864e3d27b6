"""scikit-learn and SciPy through their Array API dispatch, and the waveguide example."""

import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

pytestmark = pytest.mark.exhaustive

PRELUDE = """
import sklearn
from scipy import signal
from sklearn.decomposition import PCA
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis as LDA
from sklearn.linear_model import Ridge
sklearn.set_config(array_api_dispatch=True)
rng = np.random.default_rng(0)
x, y, labels = rng.normal(size=(60, 5)), rng.normal(size=60), rng.integers(3, size=60)
expected = call(x, y, labels)
got = call(*map(mc.asarray, (x, y, labels)))
assert isinstance(got, mc.Array)
np.testing.assert_allclose(got.read(), expected, 1e-8, 1e-10)
"""


@pytest.mark.parametrize(
    "call",
    [
        "PCA(3, svd_solver='full').fit_transform(x)",
        "Ridge(solver='svd').fit(x, y).predict(x)",
        "LDA().fit(x, labels).predict_proba(x)",
        "signal.savgol_filter(y, 7, 2)",
        "signal.welch(y, nperseg=16)[1] + 0 * y[0]",  # SciPy converts to NumPy for this one.
    ],
)
def test_libraries_give_their_numpy_results(run_python, call):
    pytest.importorskip("sklearn")
    run_python(f"call = lambda x, y, labels: {call}\n{PRELUDE}", timeout=300, SCIPY_ARRAY_API="1")


def test_the_waveguide_has_the_modes_of_finite_differences(tmp_path):
    sparse = pytest.importorskip("scipy.sparse")
    example = Path(__file__).parents[2] / "examples/waveguide.py"
    printed = subprocess.check_output([sys.executable, example, "--out", tmp_path / "modes.png"])
    x = (np.arange(128) + 0.5) / 8 - 8
    index = np.where((abs(x)[:, None] < 1.5) & (abs(x) < 3), 1.5, 1.444)
    second = sparse.diags([1.0, -2.0, 1.0], [-1, 0, 1], (128, 128)) * (8 * 1.55 / (2 * np.pi)) ** 2
    operator = sparse.kronsum(second, second) + sparse.diags(index.ravel() ** 2)
    expected = np.sqrt(np.sort(sparse.linalg.eigsh(operator.tocsc(), 3, sigma=1.5**2)[0])[::-1])
    np.testing.assert_allclose(np.array(printed.split(), float), expected, atol=2e-4)
    assert (tmp_path / "modes.png").stat().st_size

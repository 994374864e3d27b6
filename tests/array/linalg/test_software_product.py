import numpy as np
import pytest

import metalcore as mc

pytestmark = pytest.mark.skipif(np.finfo(np.longdouble).nmant < 60, reason="no wider long double")


@pytest.fixture
def product(device):
    posed = device if device.driver == "metal" else mc.device(device, pose="apple")
    return lambda a, b: (mc.asarray(a, device=posed) @ mc.asarray(b, device=posed)).read()


@pytest.mark.not_on("sanitizer")
@pytest.mark.parametrize("spread", [0, 100])
def test_the_error_is_small_beside_each_sums_own_terms(product, spread):
    rng = np.random.default_rng(spread)
    a, b = (
        np.ldexp(rng.standard_normal(shape), rng.integers(-spread, spread + 1, shape))
        for shape in ((70, 130), (130, 66))
    )
    error = abs(product(a, b) - a.astype(np.longdouble) @ b.astype(np.longdouble))
    # A large GPU splits so small a product's depth, and each split rounds.
    assert (error <= 2.0**-50 * (abs(a) @ abs(b))).all()
    np.testing.assert_array_equal(product(a, np.eye(130, 66)), a[:, :66])


@pytest.mark.not_on("sanitizer")
@pytest.mark.filterwarnings("ignore::RuntimeWarning")
def test_whole_numbers_subnormals_and_infinities(product):
    rng = np.random.default_rng(2)
    a, b = (rng.integers(-999, 999, shape).astype(float) for shape in ((20, 40), (40, 18)))
    np.testing.assert_array_equal(product(a * 2.0**-1070, b), (a @ b) * 2.0**-1070)
    a[3, 5], a[4, 7], b[7, 2], b[9, 11] = np.nan, np.inf, 0, -np.inf
    np.testing.assert_array_equal(product(a, b), (a[:, :, None] * b).sum(1))


@pytest.mark.not_on("sanitizer")
def test_complex_numbers_take_the_same_engine(device):
    posed = device if device.driver == "metal" else mc.device(device, pose="apple")
    rng = np.random.default_rng(3)
    a, b = (rng.standard_normal((*shape, 2)) @ [1, 1j] for shape in ((2, 71, 67), (2, 135, 37)))
    x, y = (mc.asarray(each, device=posed) for each in (a, b))
    with posed.profile() as profile:
        got = (x[:, 1:] @ y[::-1, 1::2]).read()
    assert "complex_matmul" in [record.name for record in profile.records]
    a, b = a[:, 1:], b[::-1, 1::2]
    error = abs(got - a.astype(np.clongdouble) @ b.astype(np.clongdouble))
    assert (error <= 2.0**-50 * (abs(a) @ abs(b))).all()

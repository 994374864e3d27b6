"""`metalcore.testing`: NumPy's assertions about arrays, on copies on the host."""

from numpy import testing as _theirs

from metalcore.array.routines.host import reading as _reading

assert_, assert_raises = _theirs.assert_, _theirs.assert_raises
assert_allclose = _reading(_theirs.assert_allclose)
assert_almost_equal = _reading(_theirs.assert_almost_equal)
assert_approx_equal = _reading(_theirs.assert_approx_equal)
assert_array_almost_equal = _reading(_theirs.assert_array_almost_equal)
assert_array_almost_equal_nulp = _reading(_theirs.assert_array_almost_equal_nulp)
assert_array_equal = _reading(_theirs.assert_array_equal)
assert_array_less = _reading(_theirs.assert_array_less)
assert_array_max_ulp = _reading(_theirs.assert_array_max_ulp)
assert_equal = _reading(_theirs.assert_equal)

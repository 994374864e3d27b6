"""Generated source builds for a GPU that is not here. The `metal` device's is checked as it runs."""

import numpy as np
import pytest

import metalcore as mc
from metalcore.array import dtypes
from metalcore.array.forms import LOADS, OPERATIONS
from metalcore.array.layout import dense, layout_of
from metalcore.array.passes import plan_reduction
from metalcore.array.plans import plan_map


@pytest.fixture
def nvrtc():
    try:
        return mc.device("nvrtc")
    except mc.Error as absent:
        pytest.skip(str(absent))


def chained(dtype, names):
    form = LOADS[dtype]
    for name in names:
        operands = (form, LOADS[dtype])[: OPERATIONS[name].ufunc.nin]
        form = OPERATIONS[name].rule(operands).form
    return OPERATIONS["add"].rule((form, int)).form


@pytest.mark.parametrize(
    ("dtype", "names", "fold"),
    [
        (dtypes.bfloat16, "exp nextafter maximum", "argmax"),
        (dtypes.int16, "floor_divide pow bitwise_left_shift less", "sum"),
        (dtypes.complex128, "divide conj", "prod"),
    ],
)
def test_maps_and_reductions_build_with_nvrtc(nvrtc, dtype, names, fold):
    form, shape = chained(dtype, names.split()), (512, 64)
    layouts = (dense(shape),) * len(form.leaves)
    numbers = tuple(range(1, len(layouts) + 1))
    result = dtypes.int64 if fold == "argmax" else form.dtype
    assert plan_map(nvrtc, form, dense(shape), layouts, numbers).kernel.name.startswith("map_")
    plan = plan_reduction(nvrtc, fold, result, form, shape, (0,), layouts, numbers)
    assert plan.kernel.name.startswith(f"reduce_{fold}")


def test_offsets_past_32_bits_get_wide_indices(nvrtc):
    far = layout_of((5,), (2**31,), 0)
    plan = plan_map(nvrtc, LOADS[dtypes.uint8], dense((5,)), (far,), (1,))
    assert 2**31 in np.frombuffer(plan.box, np.int64)

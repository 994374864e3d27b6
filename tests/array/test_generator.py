"""Generated source builds for a GPU that is not here. The `metal` device's is checked as it runs."""

import numpy as np
import pytest
from metalcore.array.passes import plan_reduction
from metalcore.array.plans import plan_map

import metalcore as mc
from array_oracle import same, values
from metalcore.array import activity, bundles, generator, passes
from metalcore.graph import dtypes
from metalcore.graph.layout import dense, layout_of
from metalcore.graph.operations import LOADS, OPERATIONS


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


def test_short_rows_and_bundles_build_with_nvrtc(nvrtc):
    form, shape = chained(dtypes.float64, ["subtract"]), (2**20, 3)
    layouts, numbers = (dense(shape), dense(shape), dense(())), (1, 2, 3)
    plan = plan_reduction(nvrtc, "max", form.dtype, form, shape, (1,), layouts, numbers)
    assert plan.passes[0].grid[0] < shape[0]
    variant = plan_map(nvrtc, form, dense(shape), layouts, numbers).variant
    kernel = generator.bundle_of(nvrtc, (variant, variant), ((0, 0, 1), (2, 2, 1)))
    assert [parameter.writable for parameter in kernel.parameters[:3]] == [True, False, True]


def test_offsets_past_32_bits_get_wide_indices(nvrtc):
    far = layout_of((5,), (2**31,), 0)
    plan = plan_map(nvrtc, LOADS[dtypes.uint8], dense((5,)), (far,), (1,))
    assert 2**31 in np.frombuffer(plan.box, np.int64)


@pytest.mark.devices("sanitizer")
def test_the_kernels_of_a_gpu_have_no_race_or_stray_access(device, monkeypatch):
    posing = mc.Device(device._handle)
    posing.features |= {"gpu"}
    monkeypatch.setattr(passes, "STAGED_FROM", 20_000)
    monkeypatch.setattr(bundles, "BUNDLED_FROM", 1000)
    monkeypatch.setitem(activity.recordings, -1, activity.Recording())
    rng = np.random.default_rng(0)
    for shape in [(70, 130), (3, 5000), (7001, 3), (211, 100)]:
        host = values(rng, shape, "f4").round()
        x, y, z = (mc.asarray(host, device=posing) for _ in range(3))
        for axis in (None, 0, 1):
            same(x.sum(axis), host.sum(axis))
        y[:, 1:] -= x[:, :-1]
        z[:, 1:] -= x[:, :-1]
        same(z.T.reshape(-1), np.diff(host, prepend=np.float32(0)).T.reshape(-1))

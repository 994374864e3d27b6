"""Each engine of the matrix product against NumPy. A case is one kernel, run on several shapes."""

import itertools

import numpy as np
import pytest

import metalcore as mc
from harness.comparison import assert_close
from harness.devices import posing
from harness.operands import LAYOUTS, upload, values
from metalcore import _core
from metalcore.array.linalg import tiling
from metalcore.graph import dtypes

DTYPES = list(dtypes.MSL_TYPES)


def product(a, b):
    wide = {"f": np.float64, "V": np.float64, "c": np.complex128}.get(a.dtype.kind, a.dtype)
    return a.astype(wide) @ b.astype(wide)


def check(device, dtype, left, right, layouts=("plain", "plain"), seed=0):
    rng = np.random.default_rng(seed)
    a, b = (values(rng, shape, dtype, np.dtype(dtype).kind in "iu") for shape in (left, right))
    if a.dtype == bool:  # Else nearly every sum is true.
        a = a & (rng.random(left) < 0.04)
    got = upload(a, device, layouts[0]) @ upload(b, device, layouts[1])
    assert_close(got, product(a, b), dtype)


def sweep(device, dtype, layouts, step, count=4):
    """Sizes that are multiples of `step`, or odd if that is 1, and that cross the blocks' edges."""
    for seed in range(count):
        sizes = np.random.default_rng(seed).integers(17, (150, 100, 90))
        m, k, n = (sizes | 1 if step == 1 else sizes // step * step).tolist()
        check(device, dtype, (m, k), (k, n), layouts, seed)


@pytest.mark.parametrize(
    ("dtype", "layouts", "step"),
    [
        (mc.float32, ("plain", "plain"), 4),
        (mc.float32, ("reversed", "gaps"), 1),
        (mc.float16, ("transposed", "transposed"), 8),
    ],
    ids=str,
)
def test_matrices(device, dtype, layouts, step):
    sweep(device, dtype, layouts, step)


@pytest.mark.devices("cpu", "metal", "cuda")
@pytest.mark.parametrize("dtype", [mc.float64, mc.complex64, mc.int8, mc.bool], ids=str)
def test_other_dtypes(device, dtype):
    sweep(device, dtype, ("plain", "plain"), 2, count=2)


@pytest.mark.devices("sanitizer")
@pytest.mark.parametrize(
    ("dtype", "features"),
    [(mc.float16, ["gpu"]), (mc.float32, ["gpu", "narrow_matrices", "tensor_cores"])],
    ids=["tiles", "registers"],
)
def test_gpu_engines_have_no_races(device, dtype, features):
    check(posing(device, features), dtype, (72, 88), (88, 80))


@pytest.mark.devices("cpu", "cuda")
@pytest.mark.parametrize("dtype", [mc.float32, mc.float16], ids=str)
def test_a_few_rows_by_a_layers_weights(device, dtype):
    ours = posing(device, remove=["vendor_gemm"])
    for rows, depth, columns in (3, 104, 50), (30, 1000, 101):
        check(ours, dtype, (rows, depth), (depth, columns), ("plain", "transposed"))


@pytest.mark.devices("sanitizer", "cuda")
@pytest.mark.parametrize(
    "shape",
    [
        pytest.param(
            shape, marks=() if shape.slices > 1 else pytest.mark.exhaustive, id=str(shape[1:6])
        )
        for shape in tiling.HALF_TILES
    ],
)
def test_each_block_of_a_macs(device, monkeypatch, shape):
    monkeypatch.setattr(tiling, "HALF_TILES", (shape,))
    ours = posing(device, ["gpu"], ["vendor_gemm", "tensor_cores"])
    check(ours, mc.float16, (40, 200), (200, 72), ("plain", "transposed"))


@pytest.mark.devices("sanitizer", "cuda")
@pytest.mark.parametrize(
    ("shape", "left"),
    [
        (tiling.Shape(tiling.TILES, 64, 64, 64, 64, 32, stages=2), "transposed"),
        (tiling.Shape(tiling.TILES, 48, 32, 64, 48, 16, stages=3, slices=2), "plain"),
    ],
    ids=["square", "sliced"],
)
@pytest.mark.unposed
def test_blocks_that_are_copied_in_the_background(device, monkeypatch, shape, left):
    monkeypatch.setattr(tiling, "STAGED_TILES", (shape,))
    ours = posing(device, ["gpu", "tensor_cores"], ["vendor_gemm"])
    layouts = left, "plain" if left == "transposed" else "transposed"
    check(ours, mc.float16, (56, 200), (200, 40), layouts)


@pytest.mark.devices("cuda")
@pytest.mark.parametrize("pose", ["none", "apple"])
@pytest.mark.parametrize("dtype", [mc.float16, mc.float32], ids=str)
def test_the_shapes_of_transformers(device, pose, dtype):
    ours = posing(mc.device(device, pose=pose), remove=["vendor_gemm"])
    for rows, depth, columns in (9, 4096, 1000), (32, 2056, 4096), (197, 768, 776):
        for layout in "plain", "transposed":
            check(ours, dtype, (rows, depth), (depth, columns), ("plain", layout))


def test_vectors_and_long_sums(device):
    for left, right in [((304,), (304,)), ((70, 304), (304,)), ((70000,), (70000,))]:
        check(device, mc.float32, left, right)
    check(device, mc.float32, (304,), (304, 72))


@pytest.mark.devices("cpu", "cuda")
def test_a_long_sum_does_not_drift(device):
    ones = mc.broadcast_to(mc.asarray(np.float32(1), device=device), (2**25,))
    assert float(ones @ ones) == 2**25


@pytest.mark.parametrize(
    ("left", "right"),
    [
        ((5, 3, 3), (5, 3, 3)),
        ((4, 1, 2, 3), (5, 3, 3)),
        ((2, 1, 3, 2, 3), (1, 4, 1, 3, 3)),
        ((2, 1, 2, 1, 2, 2, 3), (3, 1, 2, 1, 3, 3)),
        ((2, 3), (4, 3, 3)),
        ((3,), (4, 3, 3)),
        ((2, 2, 3), (3, 3)),
    ],
    ids=str,
)
def test_batches_broadcast(device, left, right):
    check(device, mc.float32, left, right)


def test_batches_of_large_matrices(device):
    check(device, mc.float32, (2, 1, 36, 20), (3, 20, 24))
    check(device, mc.float32, (3, 36, 20), (20, 24))


@pytest.mark.devices("cpu")
def test_empty_axes_and_mixed_operands(device):
    for left, right in [((2, 0), (0, 3)), ((0, 3), (3, 2)), ((0, 2, 3), (3, 3)), ((0,), (0,))]:
        check(device, mc.float32, left, right)
    a = np.arange(9, dtype=np.int8).reshape(3, 3)
    x = mc.asarray(a.astype(np.float32), device=device)
    for got in (a @ x, x @ a, np.matmul(x, a), np.dot(x, x), x.dot(a)):
        assert_close(got, product(a, a), mc.float32)


def test_nan_and_infinity_reach_only_their_own_results(device):
    a, b = np.ones((36, 20), np.float32), np.ones((20, 24), np.float32)
    a[-1, -1], b[-1, -1] = np.inf, np.nan
    with np.errstate(invalid="ignore"):
        want = a @ b
    assert_close(mc.asarray(a, device=device) @ mc.asarray(b, device=device), want)


@pytest.mark.devices("cpu")
@pytest.mark.parametrize(("left", "right"), [((2, 3), (2, 3)), ((), (3,)), ((2, 1, 3), (4, 3, 1))])
def test_bad_shapes_are_named(device, left, right):
    with pytest.raises(ValueError, match="matmul") as error:
        mc.empty(left, device=device) @ mc.empty(right, device=device)
    assert f"{left} and {right}" in str(error.value)


@pytest.mark.devices("cpu")
def test_an_axis_past_the_limit_is_refused(device):
    long = mc.broadcast_to(mc.asarray(np.float32(1), device=device), (5, 2**31))
    with pytest.raises(ValueError, match="expected at most"):
        long @ long.T


@pytest.mark.devices("cuda")
@pytest.mark.parametrize("dtype", [mc.float16, mc.bfloat16, mc.float32, mc.float64], ids=str)
def test_the_vendor_serves_large_products_in_and_out_of_graphs(device, dtype):
    if "vendor_gemm" not in device.features:
        pytest.skip("no vendor's GEMM")
    with device.profile() as profile:
        for layouts in itertools.product(["plain", "transposed", "shifted"], repeat=2):
            check(device, dtype, (2, 131, 200), (2, 200, 97), layouts)
    assert [record.name for record in profile.records].count("vendor_gemm") == 9
    square = mc.jit(lambda x: x @ x)
    for seed in range(3):
        a = values(np.random.default_rng(seed), (200, 200), dtype)
        assert_close(square(mc.asarray(a, device=device)), product(a, a), dtype)


@pytest.mark.devices("cuda")
@pytest.mark.parametrize("dtype", [mc.float16, mc.float32], ids=str)
def test_our_largest_blocks(device, dtype):
    ours = posing(device, remove=["vendor_gemm"])
    check(ours, dtype, (2040, 1000), (1000, 2040))
    check(ours, dtype, (2040, 1000), (1000, 2040), ("transposed", "transposed"))


@pytest.mark.devices("cuda")
def test_the_vendor_can_be_turned_off(device, run_python):
    run_python("assert 'vendor_gemm' not in mc.device('cuda').features", METALCORE_VENDOR_GEMM=0)


@pytest.mark.devices("cpu")
def test_the_core_checks_a_vendors_product(device):
    single = (_core.scalars.index("float32"),) * 2
    a, out, dense = device.buffer(64), device.buffer(64), (0, 4, 0, False)
    for sizes, layout, result, message in [
        ((4, 4, 0, 1), dense, out, "sizes from 1"),
        ((4, 4, 4, 1), (1, 4, 0, False), out, "within its buffer"),
        ((4, 4, 4, 1), (0, 3, 0, False), out, "a pitch"),
        ((4, 4, 4, 1), dense, a, "an overlap"),
        ((4, 4, 4, 1), dense, out, "vendor_gemm feature"),
    ]:
        with pytest.raises(ValueError, match=message):
            _core.vendor_gemm(single, sizes, a, layout, a, dense, result)


@pytest.mark.exhaustive
@pytest.mark.not_on("sanitizer")
@pytest.mark.parametrize("dtype", DTYPES, ids=str)
def test_random_shapes_and_layouts(device, dtype):
    ours = posing(device, remove=["vendor_gemm"])
    rng = np.random.default_rng(dtype.num)
    sizes = [1, 2, 7, 8, 33, 64, 136, 601, 1024] if device.driver != "metal" else [1, 2, 8, 33, 72]
    for seed in range(12):
        m, k, n = rng.choice(sizes, 3).tolist()
        batch = (2,) * int(rng.integers(2))
        check(ours, dtype, (*batch, m, k), (*batch, k, n), rng.choice(LAYOUTS, 2), seed)

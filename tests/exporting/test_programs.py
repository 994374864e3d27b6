"""Programs that are exported and loaded, against NumPy."""

from collections import namedtuple

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from safetensors import safe_open

import metalcore as mc
from exporting.files import exported
from metalcore import nn
from metalcore.transforms.exporting.targets import kind_of

BATCH = mc.Dynamic("batch", 5)
WEIGHT = np.random.default_rng(0).normal(size=(8, 6)).astype(np.float32)


def rows(count, seed=1):
    return np.random.default_rng(seed).normal(size=(count, 8)).astype(np.float32)


class Layer:
    def __init__(self):
        self.weight = mc.asarray(WEIGHT, device="cpu")

    def __call__(self, x):
        y = mc.tanh(x @ self.weight)
        return y - y.mean(0)


def layer(x):
    y = np.tanh(x @ WEIGHT)
    return y - y.mean(0)


@pytest.mark.devices("cpu", "cuda")
def test_each_size_up_to_the_bound_is_right(device, tmp_path):
    path = tmp_path / "a layer é.mcx"
    mc.export(Layer(), path, rows(2), target=kind_of(device), dynamic={"x": {0: BATCH}})
    program = mc.load_program(path, device)
    assert program.outputs["output"] == (mc.float32, ("batch", 6))
    for count in (5, 3, 5, 5, 5):
        x = rows(count, seed=device.counters().commands)
        assert_allclose(program(x).read(), layer(x), atol=1e-5)
    with pytest.raises(ValueError, match="'batch' from 1 to its bound of 5, got 6"):
        program(rows(6))


@pytest.mark.exhaustive
@pytest.mark.parametrize("target", ["apple", "cuda"])
def test_a_gpus_program_runs_on_the_cpu_driver(tmp_path, target):
    program = exported(tmp_path, Layer(), rows(5), target=target, dynamic={0: {0: BATCH}})
    assert program.target == target
    assert_allclose(program(rows(5)).read(), layer(rows(5)), atol=1e-5)


def test_the_weights_are_plain_safetensors(tmp_path):
    mc.export(Layer(), tmp_path / "f.mcx", rows(2))
    with safe_open(tmp_path / "f.mcx", "numpy") as file:
        assert file.metadata()["version"] == "1"
        assert_array_equal(file.get_tensor("weights/weight"), WEIGHT)


@pytest.mark.unposed
def test_state_lasts_from_run_to_run_and_export_changes_none(tmp_path):
    seen = mc.asarray(np.arange(8, dtype=np.float32), device="cpu")

    def step(total, x):
        total += x
        seen[...] += total

    total, x = mc.zeros(8, dtype=mc.float32, device="cpu"), rows(1)[0]
    program = exported(tmp_path, step, total, x)
    assert not total.read().any() and seen.read()[3] == 3
    assert list(program.inputs) == ["x"] and set(program.state) == {"total", "seen"}
    before = program.state["seen"] + 0
    for _ in range(3):
        assert program(x) is None
    assert_allclose(program.state["total"].read(), 3 * x, rtol=1e-6)
    assert_allclose(program.state["seen"].read(), np.arange(8) + 6 * x, rtol=1e-5)
    assert_array_equal(before.read(), np.arange(8))

    program.reset()
    assert_array_equal(program.state["seen"].read(), np.arange(8))
    program.state["total"][...] = 1
    program(x=x)
    assert_allclose(program.state["total"].read(), 1 + x)
    program(total, x)
    assert_array_equal(total.read(), x)


@pytest.mark.unposed
def test_two_pieces_of_state_can_change_places(tmp_path):
    def swap(a, b):
        a[...], b[...] = b.copy(), a.copy()
        return a

    a, b = rows(2)
    program = exported(tmp_path, swap, a, b)
    assert_array_equal(program().read(), b)
    assert_array_equal([program.state[name].read() for name in "ab"], [b, a])


@pytest.mark.unposed
def test_arguments_and_results_keep_their_structure(tmp_path):
    pair = namedtuple("pair", "low high")

    def function(both, named, scale):
        same = both.low + named["b"]
        return {"twice": [same, same], "given": (both.high, None), "part": named["a"][::-2]}

    a, b, c, d = rows(4)
    program = exported(tmp_path, function, pair(a, b), {"a": c, "b": d}, 2)
    assert list(program.inputs) == ["both.low", "both.high", "named.a", "named.b"]
    result = program(pair(b, a), {"b": c, "a": d})
    assert_array_equal([x.read() for x in result["twice"]], [b + c, b + c])
    assert_array_equal(result["given"][0].read(), a)
    assert_array_equal(result["part"].read(), d[::-2])
    assert result["given"][1] is None
    with pytest.raises(ValueError, match="expected 2 for 'scale', which was fixed"):
        program(pair(a, b), {"a": c, "b": d}, 3)


@pytest.mark.unposed
def test_results_can_be_fed_back_and_stay_apart(tmp_path):
    program = exported(tmp_path, lambda a, b: a + b, *rows(2))
    series = [mc.ones(8, dtype=mc.float32, device="cpu")] * 2
    for _ in range(8):
        series.append(program(*series[-2:]))
    assert [x.read()[0] for x in series] == [1, 1, 2, 3, 5, 8, 13, 21, 34, 55]


@pytest.mark.unposed
def test_a_run_can_be_recorded(tmp_path):
    program = exported(tmp_path, lambda a, b: a + b, *rows(2))
    x = mc.ones(8, dtype=mc.float32, device="cpu")
    with x.device.record() as graph:
        y = program(x, program(x, x))
    for value in (1, 5):
        x[...] = value
        graph.replay()
        assert_array_equal(y.read(), np.full(8, 3 * value))


@pytest.mark.unposed
def test_an_index_out_of_range_spoils_only_its_own_run(tmp_path):
    table = mc.asarray(rows(4), device="cpu")
    weight = mc.asarray(WEIGHT, device="cpu")
    program = exported(tmp_path, lambda ids: table[ids] @ weight, np.zeros(5, np.int32))
    results = [program(np.int32([0, 1, 2, 3, last])) for last in (0, 9, 1, 2, 3)]
    with pytest.raises(IndexError, match="index 9 is out of bounds"):
        results[1].read()
    for last in (1, 2, 3):
        assert_allclose(results[1 + last].read()[4], rows(4)[last] @ WEIGHT, atol=1e-5)


def test_a_users_kernel_goes_into_the_file_with_its_includes(tmp_path):
    (tmp_path / "factor.h").write_text("constant float factor = 3;\n")
    source = """
    #include <metal_stdlib>
    #include "factor.h"
    kernel void scale(const device float* x, device float* y, constant float& more,
                      uint i [[thread_position_in_grid]]) { y[i] = factor * x[i] + more + ADDED; }
    """
    library = mc.device("cpu").compile(source, defines={"ADDED": 10}, include_dirs=[tmp_path])
    scale = mc.kernel_op(library["scale"], outputs=lambda x, more: x, grid=lambda x, more: x.size)
    x = mc.asarray(rows(1)[0], device="cpu")
    mc.export(lambda x: scale(x, 0.5), tmp_path / "f.mcx", x)
    (tmp_path / "factor.h").unlink()
    assert_allclose(mc.load_program(tmp_path / "f.mcx", "cpu")(x).read(), 3 * x.read() + 10.5)


@pytest.mark.unposed
def test_built_code_needs_no_compiler(tmp_path, run_python):
    for name, built in (("plain", False), ("built", True)):
        mc.export(lambda a, b: a + b, tmp_path / name, *rows(2), target="cpu", built=built)
    script = f"""
    x = np.ones(8, np.float32)
    print(mc.load_program({str(tmp_path / "built")!r}, "cpu")(x, x).read().sum())
    mc.load_program({str(tmp_path / "plain")!r}, "cpu")
    """
    result = run_python(
        script,
        check=False,
        METALCORE_CXX="no-such-compiler",
        METALCORE_CACHE_DIR=tmp_path / "cache",
    )
    assert result.stdout == "16.0\n" and "no such program" in result.stderr


@pytest.mark.unposed
def test_exporting_again_leaves_a_loaded_program_as_it_was(tmp_path):
    program = exported(tmp_path, Layer(), rows(5), dynamic={"x": {0: BATCH}})
    exported(tmp_path, lambda x: x, rows(1))
    assert_allclose(program(rows(5)).read(), layer(rows(5)), atol=1e-5)


def _softmax(x):
    return np.exp(x) / np.exp(x).sum(-1, keepdims=True)


def _added_at(xp, x):
    total = xp.zeros_like(x[0])
    xp.add.at(total, (x[1] > 0) * 3, x[2])
    return total


def _convolved(x):
    patches = np.lib.stride_tricks.sliding_window_view(x.reshape(1, 4, 8, 12), (3, 3), (2, 3))
    return np.einsum("nchwij,ocij->nohw", patches, x.ravel()[:288].reshape(8, 4, 3, 3))


SWEEP = {
    "fft": lambda xp, x: xp.fft.rfft(x),
    "fft of a prime length": lambda xp, x: xp.fft.fft(x.ravel()[:379]),
    "sort": lambda xp, x: xp.sort(x.ravel()),
    "long argsort": lambda xp, x: xp.argsort(xp.tile(x.ravel(), 200), stable=True),
    "cumsum": lambda xp, x: xp.cumsum(x.ravel()),
    "add.at": _added_at,
    "float64": lambda xp, x: xp.exp(x.astype(np.float64)).sum(0),
    "large product": lambda xp, x: xp.tile(x, (8, 16)) @ xp.tile(x, (8, 16)).T,
    "constant": lambda xp, x: x * np.linspace(0, 1, 16, dtype=np.float32),
    "empty": lambda xp, x: x[:0] + 1,
    "attention": lambda xp, x: (
        nn.scaled_dot_product_attention(x[None], x[None], x[None])[0]
        if xp is mc
        else _softmax(x @ x.T / 4) @ x
    ),
    "convolution": lambda xp, x: (
        nn.conv2d(x.reshape(1, 4, 8, 12), x.ravel()[:288].reshape(8, 4, 3, 3))
        if xp is mc
        else _convolved(x)
    ),
    "gradient": lambda xp, x: mc.grad(lambda x: mc.sin(x).sum())(x) if xp is mc else np.cos(x),
}


@pytest.mark.exhaustive
@pytest.mark.not_on("sanitizer")
@pytest.mark.parametrize("target", ["cpu", "apple", "cuda"])
@pytest.mark.parametrize("name", SWEEP)
def test_each_kind_of_primitive_is_exported(device, tmp_path, name, target):
    if "gpu" in device.features and target not in ("apple", kind_of(device)):
        pytest.skip("the device cannot run this target")
    example, x = np.random.default_rng(2).normal(size=(2, 24, 16)).astype(np.float32)
    mc.export(lambda x: SWEEP[name](mc, x), tmp_path / "f.mcx", example, target=target)
    program = mc.load_program(tmp_path / "f.mcx", device)
    for given in (example, x, x):
        expected = SWEEP[name](np, given)
        assert_allclose(
            program(given).read(), expected, atol=1e-5 * np.abs(expected).max(initial=0)
        )


@pytest.mark.exhaustive
@pytest.mark.not_on("sanitizer")
def test_layers_that_are_planned_once_are_right_at_every_size(device, tmp_path):
    random = np.random.default_rng(3)
    weights = (random.normal(size=(4, 16, 16)) / 4).astype(np.float32)

    def network(xp, weights, x, history):
        scale = x[..., :1]
        for number, weight in enumerate(weights):
            y = x @ weight
            before = history[number] + 0
            history[number] += y.mean((0, 1))
            x = x + xp.tanh(y @ y.mT @ x / 64) * scale + before
        return x, scale

    held = [mc.asarray(weight, device=device) for weight in weights]
    x, history = np.zeros((1, 1, 16), np.float32), np.zeros((4, 16), np.float32)
    axes = {0: mc.Dynamic("batch", 3), 1: mc.Dynamic("tokens", 40)}
    function = lambda x, history: network(mc, held, x, history)  # noqa: E731
    mc.export(function, tmp_path / "f.mcx", x, history, dynamic={"x": axes})
    program = mc.load_program(tmp_path / "f.mcx", device)
    for batch in range(1, 4):
        for tokens in range(1, 41):
            x = random.normal(size=(batch, tokens, 16)).astype(np.float32)
            history /= 8
            program.state["history"][...] = history
            found, expected = program(x), network(np, weights, x, history)
            assert_allclose(found[0].read(), expected[0], atol=1e-3)
            assert_array_equal(found[1].read(), expected[1])
            assert_allclose(program.state["history"].read(), history, atol=1e-4)

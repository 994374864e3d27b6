"""Steps choose among their forms by timing, and no choice changes a bit."""

import uuid
from dataclasses import dataclass, replace
from typing import ClassVar

import numpy as np
import pytest

import metalcore as mc
from metalcore import compiler
from metalcore.array.view import View
from metalcore.compiler import background, programs, rates, tuning
from metalcore.compiler.emit import writer
from metalcore.graph.primitives import LibraryPrimitive
from metalcore.runtime import trials

SOURCE = """
kernel void twice(device const float* x, device float* y, constant uint& rounds,
                  constant float& factor, uint i [[thread_position_in_grid]]) {
  volatile float kept = x[i];
  for (uint round = 0; round < rounds; ++round) kept = kept;
  y[i] = factor * kept;
}
"""
launched = []


@dataclass(frozen=True, slots=True)
class Twice(LibraryPrimitive):
    """Slow. One rival is faster, and another is fastest but wrong."""

    name: ClassVar[str] = "twice"
    tag: str
    rounds: int = 40_000
    factor: float = 2

    def rivals(self, device, inputs):
        return replace(self, rounds=0, factor=3), replace(self, rounds=400)

    def launcher(self, device, inputs):
        kernel = device.compile(SOURCE)["twice"]

        def launch(buffers, _):
            launched.append(self.rounds)
            kernel(*buffers, self.rounds, self.factor, grid=inputs[0].size)

        return launch


@pytest.fixture
def twice(device):
    op, values = Twice(uuid.uuid4().hex), np.arange(64, dtype=np.float32)
    x = mc.asarray(values, device=device)

    def run():
        """Gives the rounds of each launch."""
        launched.clear()
        y = View._node(device, op, x.shape, x.dtype, x)
        np.testing.assert_array_equal(y.read(), 2 * values)
        background.wait()
        return launched.copy()

    return run


@pytest.mark.devices("cpu")
def test_a_hot_step_takes_its_fastest_right_form_and_remembers(twice):
    runs = [twice() for _ in range(70)]
    assert runs[:64] == [[40_000]] * 64
    assert set(runs[64]) == {40_000, 0, 400}
    assert runs[65:] == [[400]] * 5
    compiler.forget()
    trials._choice.cache_clear()
    assert twice() == [400]


@pytest.mark.devices("cpu")
def test_tuning_can_be_had_at_once_but_never_inside_a_profile(device, twice):
    with tuning.at_once():
        with device.profile():
            assert twice() == [40_000]
        compiler.forget()
        assert twice()[-1] == 400


@pytest.mark.devices("cpu")
def test_tuning_can_be_turned_off(twice, monkeypatch):
    monkeypatch.setenv("METALCORE_TUNE", "off")
    with tuning.at_once():
        assert twice() == [40_000]
    monkeypatch.setenv("METALCORE_TUNE", "yes")
    compiler.forget()
    with pytest.raises(ValueError, match="METALCORE_TUNE: expected 'hot', 'now' or 'off'"):
        twice()


def _stencil(x):
    y = x.copy()
    y[1:-1] += 0.25 * (x[2:] - x[:-2])
    return y


PROGRAMS = {
    "stencil": _stencil,
    "columns": lambda x: (x * x).sum(0),
    "rows": lambda x: x.reshape(-1, 10).sum(1),
    "softmax": lambda x: mc.exp(x) / mc.exp(x).sum(1, keepdims=True),
    "transpose": lambda x: x.T * 3,
    "scan": lambda x: x.cumsum(1),
}


@pytest.fixture
def gpu(device):
    compiler.forget()
    yield mc.device(device, pose="apple") if device.driver == "cpu" else device
    compiler.forget()


@pytest.mark.devices("cpu", "cuda")
@pytest.mark.parametrize(
    "name", ["stencil", *(pytest.param(n, marks=pytest.mark.exhaustive) for n in [*PROGRAMS][1:])]
)
def test_every_form_of_a_generated_kernel_gives_the_same_bits(gpu, monkeypatch, name):
    values = np.random.default_rng(0).standard_normal((1030, 1030), np.float32)
    x = mc.asarray(values, device=gpu)
    monkeypatch.setattr(programs, "SIZED_FROM", 1 << 20)
    results = []
    for form in writer.FORMS:
        monkeypatch.setattr(programs, "FORMS", (form,))
        compiler.forget()
        results.append(PROGRAMS[name](x).read())
    monkeypatch.setattr(programs, "FORMS", writer.FORMS)
    compiler.forget()
    with tuning.at_once():
        results.append(PROGRAMS[name](x).read())
    monkeypatch.setattr(mc, "exp", np.exp)
    np.testing.assert_allclose(results[0], PROGRAMS[name](values), rtol=1e-4, atol=1e-4)
    assert len({result.tobytes() for result in results}) == 1


@pytest.mark.devices("cpu", "cuda")
def test_rates_are_measured(gpu):
    measured = rates.measure(gpu)
    assert min(measured) > 0
    assert "float64" in gpu.features or measured.operations > measured.wide_operations


@pytest.mark.devices("cpu")
def test_measured_rates_change_a_plan_but_never_its_folds(gpu, monkeypatch):
    def kernels(function, figures):
        x, found = mc.asarray(np.ones((256, 256), np.float32), device=gpu), []

        def hot(device, listing, *_):
            program, _ = planned(device, listing, True, (), lambda _, __, usual: usual)
            found.extend(step.source.text for step in program.steps)
            raise StopIteration

        with monkeypatch.context() as patch:
            patch.setattr(rates._choice(gpu), "figures", figures)
            patch.setattr(compiler, "planned", hot)
            with pytest.raises(StopIteration):
                mc.eval(function(x))
        return found

    def smoothed(x):
        y = mc.sin(x)
        return y[2:] + y[1:-1] + y[:-2]

    planned, slow_arithmetic = compiler.planned, rates.Rates(1e12, 1e6, 1e5, 1e-6)
    assert len(kernels(smoothed, None)) == 1
    assert len(kernels(smoothed, slow_arithmetic)) == 2

    def summed(x):
        return smoothed(x).sum(1)

    assert kernels(summed, None) == kernels(summed, slow_arithmetic)

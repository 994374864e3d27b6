import numpy as np
import pytest

import metalcore as mc
from harness.programs import Program
from metalcore import compiler

MODES = ["plain", "jit", "unfused", "stepwise"]


@pytest.fixture
def check(device, monkeypatch):
    def run(seed, mode, tuned, **size):
        monkeypatch.setattr(compiler.settings, "fuse", mode != "unfused")
        monkeypatch.setattr(compiler.settings, "small", 16 if tuned else compiler.settings.small)
        monkeypatch.setattr(compiler.settings, "stepwise", mode == "stepwise")
        compiler.forget()
        program = Program(seed, (2, 7, 34) if seed % 4 == 3 else (3, 5, 6))
        program.check(device, jit=mode == "jit", **size)

    yield run
    compiler.forget()


@pytest.mark.parametrize("mode", MODES[:3])
def test_a_short_program(device, check, mode):
    check(len(device.features) + MODES.index(mode), mode, mode == "jit", blocks=2, length=3)


@pytest.mark.exhaustive
@pytest.mark.parametrize("seed", range(100, 220))
def test_many_programs(check, seed):
    check(seed, MODES[seed % 7 % 4], tuned=seed % 5 > 1)


@pytest.mark.exhaustive
@pytest.mark.parametrize("seed", range(12))
def test_results_take_the_memory_of_what_they_read_last(check, seed, monkeypatch):
    monkeypatch.setattr(compiler.programs, "HUGE", 0)
    check(seed, MODES[1 + seed % 2], tuned=seed % 3 > 0)


@pytest.fixture
def gpu(device, monkeypatch):
    """It hands on the memory of dead values however small they are."""
    monkeypatch.setattr(compiler.reuse, "SMALLEST", 0)
    compiler.forget()
    yield device if "gpu" in device.features else mc.device(device, pose="apple")
    compiler.forget()


@pytest.mark.devices("cpu", "cuda")
def test_a_long_program_takes_few_blocks(gpu):
    start = np.random.default_rng(0).integers(-9, 9, (16, 16)).astype("f4")
    order = np.eye(16, dtype="f4")[np.roll(np.arange(16), 1)]

    def chain(x, order):
        x = held = x @ order
        for _ in range(20):
            x = x @ order
        return x, held

    given = [mc.asarray(each, device=gpu) for each in (start, order)]
    mc.eval(*given)
    before = gpu.memory()
    found = mc.jit(chain)(*given)
    after = gpu.memory()
    assert after.hits + after.misses - before.hits - before.misses <= 4
    np.testing.assert_array_equal([x.read() for x in found], chain(start, order))


@pytest.mark.exhaustive
@pytest.mark.devices("cpu", "cuda")
@pytest.mark.parametrize("seed", range(8))
def test_results_take_the_memory_of_dead_values(gpu, seed, monkeypatch):
    monkeypatch.setattr(compiler.settings, "fuse", seed % 2)
    Program(seed, (3, 5, 6)).check(gpu, jit=True)

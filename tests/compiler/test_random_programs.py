import pytest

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

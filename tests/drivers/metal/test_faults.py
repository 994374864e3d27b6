"""Failures inside Metal become exceptions, and leave the device usable."""

import numpy as np
import pytest

import metalcore as mc
from drivers.metal import scenarios

pytestmark = pytest.mark.devices("metal")


@pytest.fixture
def inject(device, simulator):
    device.synchronize()
    yield simulator.inject
    for fault in ("allocation", "compilation", "timeout"):
        simulator.inject(fault, 0)
    scenarios.safe_math(device)


def test_one_failed_allocation_is_retried(device, inject):
    inject("allocation")
    assert not device.buffer(12345, pooled=False).read().any()


def test_failing_allocations_raise_out_of_memory(device, inject):
    inject("allocation", 100)
    with pytest.raises(mc.OutOfMemoryError):
        device.buffer(12345, pooled=False)
    with pytest.raises(ValueError, match="Metal would not adopt"):
        device.wrap(np.ones(100))


def test_a_compiler_failure_is_raised_and_not_remembered(device, inject):
    source = f"{scenarios.SOURCE.read_text()}// A library of its own.\n"
    inject("compilation")
    with pytest.raises(mc.CompileError, match="internal error"):
        device.compile(source)
    library = device.compile(source)
    inject("compilation")
    with pytest.raises(mc.CompileError, match=r"kernel 'arithmetic'.*internal error"):
        library["arithmetic"]
    assert library["arithmetic"].name == "arithmetic"


def test_a_timeout_names_its_kernel_at_the_next_wait(device, inject):
    kernel = device.compile(scenarios.SOURCE)["mix_in"]
    x, y = (device.buffer(np.ones(4, np.uint32)) for _ in range(2))
    inject("timeout")
    kernel(x, y, 0, grid=4)
    with pytest.raises(mc.KernelError, match="kernel 'mix_in' timed out"):
        device.synchronize()
    with pytest.raises(mc.KernelError, match="kernel 'mix_in' timed out"):
        y.read()
    x.copy_to(y)
    kernel(x, y, 0, grid=4)
    np.testing.assert_array_equal(y.read(), [32] * 4)


def test_a_timeout_in_a_batch_names_each_candidate(device, simulator, inject):
    library = device.compile(f"{scenarios.SOURCE.read_text()}// It has never timed out.\n")
    x, y = device.buffer(16), device.buffer(16)
    with device.record() as graph:
        library["mix_in"](x, y, 0, grid=4)
        library["arithmetic"](y, grid=1)
    with simulator.modelled({}, execute=False):
        graph.replay()  # Kernels share a command buffer once they have been timed.
        device.synchronize()
    inject("timeout")
    graph.replay()
    with pytest.raises(mc.KernelError, match="one of the kernels 'mix_in', 'arithmetic' timed out"):
        device.synchronize()
    inject("timeout")
    with pytest.raises(mc.KernelError, match="kernel 'mix_in' timed out"), device.profile():
        graph.replay()


def test_a_failure_while_encoding_is_raised_at_the_next_wait(simulator, run_on_metal):
    script = """
        import pytest
        buffer = device.buffer(bytes(8), storage="private")
        device.synchronize()
        simulator.inject("compilation")
        with pytest.raises(mc.KernelError, match="internal error"):
            buffer.slice(1, 2).fill(7)
            device.synchronize()
        buffer.slice(1, 2).fill(7)
        assert buffer.read().tolist() == [0, 7, 7, 0, 0, 0, 0, 0]
    """
    run_on_metal(script, concurrent=True)


def test_a_forked_child_is_told_to_spawn(device, run_on_metal):
    script = """
        import os
        scenarios.safe_math(device)
        if os.fork() == 0:
            try:
                mc.device("metal")
            except mc.Error as error:
                print(error, flush=True)
            os._exit(0)
        os.wait()
        scenarios.safe_math(device)
    """
    assert "'spawn'" in run_on_metal(script).stdout

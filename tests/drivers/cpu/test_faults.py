"""A kernel that goes wrong takes neither the process nor the device with it."""

import signal

import pytest

pytestmark = pytest.mark.devices("cpu")

PRELUDE = """
device = mc.device("cpu", sanitize=False)
library = device.compile('''
    #include <metal_stdlib>
    using namespace metal;
    int deep(device int* data, int depth) {
      volatile int frame[64];
      frame[depth % 64] = depth;
      return depth == data[0] ? 0 : deep(data, depth + 1) + frame[depth % 64];
    }
    void misbehave(device int* data, int how, uint i) {
      if (how == 1) data[i + (1u << 26)] = 1;
      if (how == 2) data[1] = deep(data, 1);
      if (how == 3) __builtin_trap();
      while (how == 4) atomic_load_explicit((device atomic_int*)data, memory_order_relaxed);
      data[i] = int(i);
    }
    kernel void loop(device int* data, constant int& how, uint i [[thread_position_in_grid]]) {
      misbehave(data, how, i);
    }
    kernel void fibers(device int* data, constant int& how, uint i [[thread_position_in_grid]]) {
      threadgroup_barrier(mem_flags::mem_none);
      misbehave(data, how, i);
    }''')
data = device.buffer(np.zeros(4096, np.int32))
"""


def test_a_fault_is_an_error_that_names_the_kernel(device, run_python):
    run_python(
        PRELUDE
        + """
for name in library.names:
    for how, expected in (1, "invalid memory access"), (2, "overflowed its stack"), (3, "trap"):
        data.fill(0)
        try:
            library[name](data, how, grid=4096)
            device.synchronize()
        except mc.KernelError as error:
            assert f"kernel '{name}'" in str(error) and expected in str(error), error
        else:
            raise AssertionError((name, how))
        library[name](data, 0, grid=4096, overwrites=0)
        assert (data.numpy() == np.arange(4096)).all()
"""
    )


@pytest.mark.parametrize("earlier_handler", ["", "1"])
def test_a_fault_outside_a_kernel_goes_where_it_went_before(device, run_python, earlier_handler):
    result = run_python(
        PRELUDE
        + """
import ctypes, resource
resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
library["loop"](data, 0, grid=1)
device.synchronize()
ctypes.string_at(8)
""",
        check=False,
        PYTHONFAULTHANDLER=earlier_handler,
    )
    assert result.returncode == -signal.SIGSEGV
    assert ("Segmentation fault" in result.stderr) == bool(earlier_handler)


def test_a_kernel_that_never_ends_blocks_neither_an_interrupt_nor_exit(device, run_python):
    result = run_python(
        PRELUDE
        + """
import signal
library["loop"](data, 4, grid=64)
signal.signal(signal.SIGALRM, signal.default_int_handler)
signal.setitimer(signal.ITIMER_REAL, 0.1)
try:
    device.synchronize()
except KeyboardInterrupt:
    print("interrupted")
"""
    )
    assert result.stdout == "interrupted\n"


def test_division_by_zero_and_overflow_carry_on(device, run_python):
    run_python(
        """
        kernel = mc.device("cpu", sanitize=False).compile('''
            template <class T> void divide(device T* x) { x[2] = x[0] / x[1], x[3] = x[0] % x[1], x[4] = 1; }
            kernel void all(device int* a, device long* b, device uchar* c, device ushort* d) {
              divide(a), divide(b), divide(c), divide(d);
              divide(a + 5), divide(b + 5);
            }''')["all"]
        signed = [np.array([7, 0, 9, 9, 0, np.iinfo(t).min, -1, 9, 9, 0], t) for t in (np.int32, np.int64)]
        unsigned = [np.array([7, 0, 9, 9, 0], t) for t in (np.uint8, np.uint16)]
        kernel(*signed, *unsigned, grid=1)
        assert all(x[4] == 1 for x in signed + unsigned)
        assert all(list(x[7:]) == [x[5], 0, 1] for x in signed)
        """
    )

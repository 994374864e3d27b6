"""A failure reaches every read of what it spoiled, and no other."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import metalcore as mc
from metalcore.runtime import STATUS

SOURCE = """
#include <metalcore/status.h>

kernel void take(device const int* x, device const long* indices, device int* out,
                 device metalcore::Status& status, constant long& size,
                 uint i [[thread_position_in_grid]]) {
  const long at = indices[i] < 0 ? indices[i] + size : indices[i];
  if (ulong(at) >= ulong(size)) status.out_of_bounds(indices[i], 1, size);
  out[i] = ulong(at) < ulong(size) ? x[at] : 0;
}

kernel void twice(device const int* x, device int* out, uint i [[thread_position_in_grid]]) {
  out[i] = 2 * x[i];
}

kernel void wild(device int* out, constant long& far) { out[far] = 1; }
"""
VALUES = np.array([[10, 20, 30, 40, 50]], np.int32)
GOOD = [4, -5, 1]


@pytest.fixture(scope="session")
def kernels(device):
    return device.compile(SOURCE)


@pytest.fixture
def take(device, kernels):
    def run(indices, out=None, **launch):
        if not isinstance(indices, mc.Buffer):
            indices = device.buffer(np.array(indices))
        count = indices.nbytes // 8
        out = device.buffer(np.zeros(count, np.int32)) if out is None else out
        kernels["take"](device.buffer(VALUES), indices, out, STATUS, 5, grid=count, **launch)
        return out

    return run


def values(buffer):
    return buffer.read().view(np.int32).tolist()


def expect(buffer, indices, factor=1):
    """Reading gives what NumPy gives, or raises what it raises."""
    try:
        want = factor * np.take(VALUES, indices, axis=1)[0]
    except IndexError as error:
        with pytest.raises(IndexError, match=f"kernel 'take': {error}"):
            buffer.read()
    else:
        assert values(buffer) == want.tolist()


def test_each_dispatch_has_its_own_status(take):
    cases = [[0, n % 8, -1] for n in range(700)] + [[-6], [2**40], [9] * 5000]
    for out, indices in [(take(indices), indices) for indices in cases]:
        expect(out, indices)


@pytest.mark.parametrize("storage", ["shared", "private"])
def test_an_index_error_follows_the_data(device, kernels, take, storage):
    whole, doubled, copied, apart = (device.buffer(24, storage=storage) for _ in range(4))
    first, second = whole.slice(0, 12), whole.slice(12, 12)
    take(GOOD, first), take([0, 7, 0], second)
    kernels["twice"](second, doubled, grid=3)
    kernels["twice"](first, apart, grid=3)
    whole.copy_to(copied)
    expect(first, GOOD), expect(apart.slice(0, 12), GOOD, 2), expect(copied.slice(0, 12), GOOD)
    with ThreadPoolExecutor(1) as other:
        for spoiled in whole, second, doubled, copied:
            expect(spoiled, [7])
            other.submit(expect, spoiled, [7]).result()
    for read in whole.numpy, lambda: whole.__dlpack__(max_version=(1, 0)):
        with pytest.raises(IndexError, match="index 7"):
            read()


@pytest.mark.parametrize("storage", ["shared", "private"])
def test_overwriting_or_recycling_a_buffer_mends_it(device, kernels, take, storage):
    good = take(GOOD)

    def spoiled():
        out = take([5, 0, 0], device.buffer(12, storage=storage))
        expect(out, [5])
        return out

    for mend in (
        good.copy_to,
        lambda out: out.write(good.read()),
        lambda out: take(GOOD, out, overwrites=2),
        lambda out: take(GOOD, out, overwrites=[np.int8(2)]),
    ):
        mend(out := spoiled())
        expect(out, GOOD)

    out = spoiled()
    take([1], out)
    out.slice(4, 4).fill(0)
    assert values(out.slice(4, 4)) == [0]
    expect(out.slice(0, 4), [5]), expect(out.slice(8, 4), [5])
    del out
    assert all(values(each) == [0] * 3 for each in [device.buffer(12, storage=storage)] * 2)


def test_synchronize_raises_once_what_no_read_has(device, take):
    out = take([8])
    with pytest.raises(IndexError, match="index 8"):
        device.synchronize()
    device.synchronize()
    expect(out, [8])


def test_replays_in_flight_keep_their_failures_apart(device, kernels, take):
    indices, out = device.buffer(np.array(GOOD)), device.buffer(12)
    with device.record() as graph:
        between = take(indices, device.empty(12))
        kernels["twice"](between, out, grid=3, overwrites=1)
    cases = [[1, n % 7, 2] if n % 3 else GOOD for n in range(60)]
    given, results = [device.buffer(np.array(case)) for case in cases], []
    for number, new in enumerate(given):
        if number < 30:
            new.copy_to(indices)
        else:
            graph.rebind(indices=new)
        graph.replay()
        results.append(device.buffer(12))
        out.copy_to(results[-1])
    for result, case in zip(results, cases, strict=True):
        expect(result, case, 2)
    with pytest.raises(ValueError, match=r"rebind: .*no status"):
        graph.rebind(status=device.buffer(24))


def test_a_status_adds_no_command_or_barrier(device, take):
    with device.record() as graph:
        outs = take(GOOD), take(GOOD)
    assert [command.barrier for command in graph.commands] == [False, False]
    device.synchronize()
    before = device.counters()
    graph.replay()
    after = device.counters()
    assert (after.commands - before.commands, after.batches - before.batches) == (2, 1)
    expect(outs[1], GOOD)


def test_status_and_overwrites_are_checked(device, kernels):
    x = device.buffer(12)
    for arguments in (x, STATUS), (STATUS, x):
        with pytest.raises(TypeError, match="got STATUS"):
            kernels["twice"](*arguments, grid=3)
    for position, name in (0, "'x'"), (2, "one past"), (99, "one past"):
        with pytest.raises(
            ValueError, match=f"writable buffer arguments in overwrites, got {name}"
        ):
            kernels["twice"](x, x, grid=3, overwrites=position)
    kernels["twice"](x, out=device.buffer(12), grid=3, overwrites=())


@pytest.mark.devices("cpu", "sanitizer")
def test_a_kernels_fault_reaches_its_readers_in_any_thread(device, kernels):
    x = mc.zeros(2, dtype=mc.int32, device=device)
    kernels["wild"](x, 1 << 40, grid=1)
    total, unrelated = x.sum(), mc.arange(3, device=device).sum()
    with ThreadPoolExecutor(1) as other:
        assert other.submit(int, unrelated).result() == 3
        assert isinstance(other.submit(x.tolist).exception(), mc.KernelError)
    for spoiled in x, total, x + 1, mc.sort(x), mc.cumsum(x):
        with pytest.raises(mc.KernelError, match="'wild'"):
            spoiled.read()


@pytest.mark.devices("cpu", "metal")
def test_spoiled_operands_leave_no_trace_in_the_librarys_own_state(device, take):
    def work(x):
        square = mc.reshape(x.astype(mc.float32), (256, 256))
        return x.sum(), mc.cumsum(x), mc.fft.fft(square[0, :131]), square[:2] @ square

    x = mc.zeros(65536, dtype=mc.int32, device=device)
    take([9] * 65536, x)
    for spoiled in work(x):
        with pytest.raises(IndexError, match="index 9"):
            spoiled.read()
    total, sums, spectrum, product = work(mc.asarray(take([0] * 65536)))
    assert (int(total), int(sums[-1]), float(product[0, 0])) == (655360, 655360, 25600)
    assert complex(spectrum[0]) == pytest.approx(1310, abs=0.01)

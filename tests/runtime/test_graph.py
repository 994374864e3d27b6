import gc
import threading

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import metalcore as mc


def test_recording_runs_nothing_and_each_replay_runs_everything(device, lib, floats):
    y, z = floats([1, 1]), floats([0, 0])
    with device.record() as graph:
        lib["saxpy"](floats([1, 2], storage="private"), y, 10, grid=2)
        z.fill(0)
        y.copy_to(z)
    gc.collect()
    others = [floats([7, 7], storage="private") for _ in range(10)]
    assert_array_equal([y.numpy(), others[0].numpy()], [[1, 1], [7, 7]])
    for _ in range(30):
        graph.replay()
    assert_array_equal(z.numpy(), [301, 601])
    assert [(c.name, c.barrier) for c in graph.commands] == [
        ("saxpy", False),
        ("fill", False),
        ("copy", True),
    ]


def test_replays_keep_their_place_among_other_calls(device, lib, floats):
    one, y = floats([1]), floats([0])
    with device.record() as doubling:
        lib["saxpy"](y, y, 1, grid=1)
    with device.record() as twice:
        doubling.replay()
        doubling.replay()
    for _ in range(10):
        lib["saxpy"](one, y, 1, grid=1)
        twice.replay()
    assert y.numpy()[0] == sum(4**n for n in range(1, 11))


def test_values_are_rebound_for_later_replays_only(device, lib, floats):
    x, y, z = floats([1]), floats([0]), floats([0])
    with device.record() as graph:
        lib["saxpy"](x, y, 1, grid=1)
        lib["saxpy"](x, z, 1, grid=1)
    for a in range(1, 21):
        graph.rebind(a=a)
        graph.replay()
    graph.rebind(1, a=floats([1000]), x=floats([2]))
    graph.replay()
    assert (y.numpy()[0], z.numpy()[0]) == (230, 2210)


def test_rebinding_a_buffer_moves_its_slices_and_finds_new_hazards(device, lib, floats):
    source, middle, other, out = floats([1, 2]), floats([0, 0]), floats([5, 5]), floats([0])
    with device.record() as graph:
        lib["slow_copy"](source, middle, 100_000, grid=2)
        lib["saxpy"](other.slice(4, 4), out, 1, grid=1)
    graph.replay()
    assert not graph.commands[1].barrier
    graph.rebind(other, middle)
    graph.rebind(source, floats([30, 40]))
    graph.replay()
    assert graph.commands[1].barrier
    assert out.numpy()[0] == 45


def test_a_refused_rebind_changes_nothing(device, lib, floats):
    x, y = floats([1]), floats([0])
    with device.record() as graph:
        lib["saxpy"](x, y, 2, grid=1)
    for rebind, error, message in [
        (lambda: graph.rebind(a=5, y=1.0), TypeError, "argument 'y'"),
        (lambda: graph.rebind(b=1), ValueError, "got 'b'"),
        (lambda: graph.rebind(4, a=1), ValueError, "command 4"),
        (lambda: graph.rebind(x, floats([1, 2])), ValueError, "4 bytes .* got 8"),
        (lambda: graph.rebind(x, x.view(np.int32)), TypeError, "got int32"),
        (lambda: graph.rebind(floats([1]), x), ValueError, "that the graph uses"),
        (lambda: graph.rebind(x), TypeError, "expected two buffers"),
    ]:
        with pytest.raises(error, match=message):
            rebind()
    graph.replay()
    assert y.numpy()[0] == 2


def test_results_cannot_be_had_while_recording(device, lib, floats):
    x, y = floats([1]), floats([0])
    for misuse, error in [
        (y.read, mc.Error),
        (lambda: x.write([2]), mc.Error),
        (lambda: lib["saxpy"](x, np.zeros(1, np.float32), 1, grid=1), TypeError),
        (lambda: device.record().__enter__(), mc.Error),
    ]:
        with pytest.raises(error, match="record"), device.record() as graph:
            lib["saxpy"](x, y, 1, grid=1)
            misuse()
        with pytest.raises(mc.Error, match="without an error"):
            graph.replay()
    lib["saxpy"](x, y, 1, grid=1)
    assert y.numpy()[0] == 1


def test_other_threads_are_not_recorded(device, floats):
    y = floats([1])
    with device.record() as graph:
        thread = threading.Thread(target=y.fill, args=[0])
        thread.start()
        thread.join()
    graph.replay()
    assert (graph.commands, y.numpy()[0]) == ([], 0)


@pytest.mark.not_on("sanitizer")
def test_a_replay_is_waited_for_while_a_view_lives(device):
    x = mc.asarray(device.buffer(np.zeros(1 << 20, np.float32), storage="shared"))
    y = mc.zeros(1 << 20, dtype=mc.float32, device=device)
    with device.record() as graph:
        x += 1
    with device.record() as reader:
        y += x
    view = x.numpy()
    for step in range(1, 6):
        graph.replay()
        assert view[-1] == step
    for step in range(5):
        view[:] = step
        reader.replay()
    assert float(y.min()) == float(y.max()) == sum(range(5))


@pytest.mark.devices("cpu")
def test_a_replay_is_waited_for_on_memory_that_numpy_owns(device):
    for share in mc.asarray, mc.from_dlpack:
        host = np.zeros(1 << 22, np.float32)
        x = share(host, device=device, copy=False)
        with device.record() as graph:
            x += 1
        for step in range(1, 6):
            graph.replay()
            assert host[-1] == step


def test_temporaries_that_only_a_graph_holds_share_memory(device):
    values = np.arange(1 << 16, dtype=np.int32)
    source, target = device.buffer(values), device.empty(values.shape, np.int32)
    before = device.memory().active
    with device.record() as graph:
        last = source
        for step in range(20):
            following = device.empty(values.shape, np.int32)
            last.copy_to(following)
            last = following
            if step == 3:
                kept = following
                spoiled = device.empty(values.nbytes)
                spoiled.fill(7)
        spoiled.fill(9)
        last.copy_to(target)
        del last, following, spoiled
    assert device.memory().active - before <= 4 * values.nbytes
    for turn in range(2):
        source.write(values + turn)
        graph.replay()
        assert (target.read() == values + turn).all()
        assert (kept.read() == values + turn).all()

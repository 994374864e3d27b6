"""Arrays with NumPy, PyTorch, pickles, text and kernels."""

import copy
import gc
import inspect
import pickle

import numpy as np
import pytest

import metalcore as mc
from harness.comparison import same
from harness.operands import DTYPES, bfloat16, values
from metalcore.array import kernels


@pytest.fixture
def host():
    return values(np.random.default_rng(0), (3, 4), "f4")


def test_numpy_is_a_view_of_shared_storage_or_a_read_only_copy(device, host):
    x = mc.asarray(host, device=device)
    seen = np.asarray(x.T[::-1])
    np.testing.assert_array_equal(seen, host.T[::-1])
    if "unified_memory" in device.features:
        seen[0, 1] = host[1, 3] = 9
    else:
        assert not seen.flags.writeable
    np.array(x)[...] = 0
    same(x, host)
    del x
    for _ in range(20):
        mc.zeros(12, device=device).read()
    np.testing.assert_array_equal(seen, host.T[::-1])


@pytest.mark.devices("cpu")
def test_ufuncs_and_functions_stay_on_the_device(device, host):
    x = mc.asarray(host, device=device)
    for function in [
        lambda a: np.subtract(a, a[0]),
        lambda a: np.subtract.outer(a[0], a[1]),
        lambda a: np.maximum.reduce(a),
        lambda a: np.max(a, 0, None, True),
        lambda a: np.sum(a=a[:, :2], axis=1),
        lambda a: np.subtract(a, a[0], out=a.copy(), where=host > 0),
        lambda a: np.asarray(host, like=a),
    ]:
        same(function(x), function(host))
    total = np.zeros(host.shape, complex)
    total += x
    np.testing.assert_array_equal(total, host)
    assert np.shape(x) == (3, 4) and np.result_type(x, 1.0) == np.float32
    assert np.array_equal(x, host) and not np.iscomplexobj(x)
    for missing in (np.isnat, np.datetime_as_string):
        with pytest.raises(TypeError):
            missing(x)


def test_pickles_and_copies(device):
    for dtype in DTYPES:
        host = values(np.random.default_rng(1), (3, 4), dtype)
        restored = pickle.loads(pickle.dumps(mc.asarray(host, device=device)[::2].T))
        same(restored, host[::2].T)
        assert restored.device is device
    x = mc.zeros(3, device=device)
    copies = copy.copy(x), copy.deepcopy(x)
    x.fill(1)
    assert [each.tolist() for each in copies] == [[0] * 3] * 2


def test_text(device):
    where = f"device='{device.driver}:{device.index}'"
    assert repr(mc.asarray([1.5, 2], device=device)) == f"Array([1.5, 2. ], dtype=float64, {where})"
    assert f"{mc.asarray(2.5, bfloat16, device=device):.2f}" == "2.50"
    large = np.arange(600_000, dtype="i4").reshape(2, 1000, 300)
    assert str(mc.asarray(large, device=device)) == str(large)


def test_dlpack_with_pytorch(device):
    torch = pytest.importorskip("torch")
    if device.driver == "cuda" and not torch.cuda.is_available():
        pytest.skip("this PyTorch has no CUDA")
    for dtype in (torch.bool, torch.int64, torch.bfloat16, torch.float64, torch.complex64):
        tensor = torch.arange(12).reshape(3, 4).to(dtype).T[1:]
        array = mc.from_dlpack(tensor, device=device)
        assert array.dtype.name == str(dtype).removeprefix("torch.")
        assert array.tolist() == tensor.tolist() == torch.from_dlpack(array).tolist()

    array = mc.asarray([1.0, 2, 3], device=device)
    earlier, tensor = array + 1, torch.from_dlpack(array)
    tensor *= 2
    assert (array.tolist(), earlier.tolist()) == ([2, 4, 6], [2, 3, 4])
    assert torch.from_dlpack(array[::-1]).tolist() == [6, 4, 2]

    tensor = torch.ones(3, device=tensor.device)
    shared = mc.from_dlpack(tensor, device=device, copy=False)
    earlier = shared + 1
    tensor *= 5
    shared += 1
    assert (tensor.tolist(), earlier.tolist()) == ([6] * 3, [2] * 3)
    del tensor
    gc.collect()
    assert shared.tolist() == [6] * 3


@pytest.mark.devices("cuda")
def test_dlpack_follows_a_side_stream_both_ways(device):
    torch = pytest.importorskip("torch")
    if not torch.cuda.is_available():
        pytest.skip("this PyTorch has no CUDA")
    side, other, size = torch.cuda.Stream(), torch.cuda.Stream(), 1 << 24
    for value in range(1, 21):
        with torch.cuda.stream(side):
            tensor = torch.zeros(size, device="cuda")
            torch.cuda._sleep(20_000_000)
            tensor += value
            array = mc.from_dlpack(tensor)
        if value % 2:
            array = array * 1
        with torch.cuda.stream(other):
            assert bool((torch.from_dlpack(array) == value).all())
        assert float(array.min()) == float(array.max()) == value


def test_dlpack_names_a_stream_only_where_the_standard_has_one(device):
    class Producer:
        def __init__(self, place):
            self.place, self.streams = place, []

        def __dlpack_device__(self):
            return self.place

        def __dlpack__(self, *, stream=None, **options):
            self.streams.append(stream)
            return array.__dlpack__(stream=stream, **options)

    array = mc.asarray([1, 2], device=device)
    producer = Producer(array.__dlpack_device__())
    assert mc.from_dlpack(producer, device=device).tolist() == [1, 2]
    assert set(producer.streams) == {1 if producer.place[0] == 2 else None}
    with pytest.raises(ValueError, match=r"__dlpack__: expected .*stream"):
        array.__dlpack__(stream=0)


@pytest.mark.not_on("cuda")
def test_two_arrays_over_the_same_foreign_memory(device):
    host = np.arange(3000, dtype="f4")
    expected = host.copy()
    expected[1:] += expected[:-1]
    whole, later = (mc.from_dlpack(part, device=device) for part in (host, host[1:]))
    later += whole[:-1]
    np.testing.assert_array_equal(host, expected)


def test_an_array_is_a_kernel_argument(device, host):
    saxpy = device.builtin("probe/memory.metal", "saxpy")
    x = mc.asarray(host, device=device)
    y = x + 1
    saxpy(x[1], y[2], 2.0, grid=4)
    expected = host + 1
    expected[2] += 2 * host[1]
    same(y, expected)
    with pytest.raises(ValueError, match="contiguous"):
        saxpy(x.T, y, 2.0, grid=12)
    with pytest.raises(TypeError, match="float32"):
        saxpy(x.view("i4"), y, 2.0, grid=12)
    saxpy(kernels.reading(x.T), kernels.writing(y), 1.0, grid=12)
    same(y, expected + host.T.reshape(3, 4))


def test_arrays_move_between_devices_and_share_buffers(device, host):
    buffer = device.buffer(host)
    x = mc.asarray(buffer)
    earlier = x + 1
    buffer.fill(0)
    same(x, 0 * host)
    moved = earlier.to_device("cpu")
    assert moved.device is mc.device("cpu")
    same(moved, host + 1)


def test_the_namespace_has_every_name_that_it_lists():
    assert [name for name in mc.__all__ if not hasattr(mc, name)] == []
    assert {*mc.__all__, "sin", "jit", "fft", "nn"} <= set(dir(mc))
    assert mc.empty(0, device="cpu").__array_namespace__(api_version="2024.12") is mc
    assert (
        list(inspect.signature(mc.eval).parameters) == ["arrays"] and "pending" in mc.eval.__doc__
    )
    assert not hasattr(mc, "no_such_name")


def test_only_a_cuda_array_has_the_cuda_interface(device):
    host = np.arange(12, dtype="f4").reshape(3, 4)
    array = mc.asarray(host, device=device)
    if device.driver != "cuda":
        assert not hasattr(array, "__cuda_array_interface__")
        return
    cupy = pytest.importorskip("cupy")
    earlier, shared = array + 1, cupy.asarray(array[1:, ::2])
    shared *= 2
    cupy.cuda.Device().synchronize()
    array += 1
    assert earlier.tolist() == (host + 1).tolist()
    host[1:, ::2] *= 2
    assert (array.tolist(), shared.tolist()) == ((host + 1).tolist(), (host + 1)[1:, ::2].tolist())

import gc
import pickle

import ml_dtypes
import numpy as np
import pytest
from numpy.testing import assert_array_equal

import metalcore as mc

both_storages = pytest.mark.parametrize("storage", ["shared", "private"])
RECORD = np.dtype([("a", "f4"), ("b", "i2")], align=True)


@both_storages
def test_a_buffer_keeps_dtype_shape_and_logical_values(device, storage):
    grid = np.arange(24).reshape(2, 3, 4)
    dtypes = ["?", "i1", "u2", "i4", "u8", "f2", "f4", "f8", "c8", ml_dtypes.bfloat16, RECORD]
    for data in [*map(grid.astype, dtypes), grid.T, grid[:, ::2, ::-1], grid[:0], np.array(2.5)]:
        result = device.buffer(data, storage=storage).numpy()
        assert (result.dtype, result.shape) == (data.dtype, data.shape)
        assert_array_equal(result, data)
    assert_array_equal(device.buffer(grid.astype(">i4"), storage=storage).numpy(), grid)


@both_storages
def test_a_buffer_made_from_a_size_is_zero_even_when_recycled(device, storage):
    for _ in range(3):
        buffer = device.buffer(5000, storage=storage)
        assert buffer.dtype is None
        assert not buffer.numpy().any()
        buffer.fill(9)
        device.synchronize()
        del buffer


def test_shared_storage_has_a_view_and_private_a_read_only_copy(device, lib, floats):
    shared, private = floats([1, 2], storage="shared"), floats([1, 2], storage="private")
    shared.numpy()[0] = 10
    np.asarray(shared)[1] = 20
    assert memoryview(shared).tolist() == [10, 20]
    lib["saxpy"](shared, private, 1, grid=2)
    assert_array_equal(np.asarray(private), [11, 22])
    with pytest.raises(ValueError, match="read-only"):
        private.numpy()[0] = 0
    with pytest.raises(ValueError, match="expected shared storage"):
        private.numpy(copy=False)
    for buffer in shared, private:
        buffer.read()[:] = 0
        assert buffer.numpy().all()
    assert device.buffer(1).storage == (
        "shared" if "unified_memory" in device.features else "private"
    )


def test_view_keeps_its_bytes_after_the_buffer_is_dropped(device, floats):
    makers = [mc.Buffer.numpy, memoryview, np.from_dlpack, lambda b: b.slice(0, 4096)]
    views = [view(floats(np.ones(1024), storage="shared")) for view in makers]
    gc.collect()
    sevens = [floats(np.full(1024, 7), storage="shared") for _ in range(100)]
    assert_array_equal(views, np.ones((4, 1024)))
    assert_array_equal(sevens[0], np.full(1024, 7))


@both_storages
def test_a_block_is_not_recycled_under_a_running_kernel(lib, floats, storage):
    old, out = floats([1, 2], storage=storage), floats([0, 0])
    lib["slow_copy"](old, out, 2_000_000, grid=2)
    del old
    new = floats([8, 9], storage=storage)
    assert_array_equal([out.numpy(), new.numpy()], [[1, 2], [8, 9]])


@pytest.mark.parametrize("how", ["shared", "private", "view"])
def test_a_host_write_does_not_overtake_the_queue(lib, floats, how):
    a, b = floats([1, 2], storage="private" if how == "private" else "shared"), floats([0, 0])
    lib["slow_copy"](a, b, 2_000_000, grid=2)
    if how == "view":
        a.numpy()[:] = 0
    else:
        a.write([0, 0])
    assert_array_equal([a.numpy(), b.numpy()], [[0, 0], [1, 2]])


@both_storages
def test_random_fills_copies_and_writes_match_numpy(device, storage):
    rng = np.random.default_rng(0)
    model = rng.integers(256, size=700, dtype=np.uint8)
    buffer = device.buffer(model.tobytes(), storage=storage)
    for step in range(300):
        size = rng.integers(200)
        at, to = rng.integers(500, size=2)
        if step % 5 == 0:
            buffer.slice(at, size).fill(step % 256)
            model[at : at + size] = step % 256
        elif step % 5 == 1:
            model[at : at + size] = data = rng.integers(256, size=size, dtype=np.uint8)
            buffer.write(data, offset=at)
        else:
            buffer.slice(at, size).copy_to(buffer.slice(to, size))
            model[to : to + size] = model[at : at + size].copy()
    assert_array_equal(buffer.numpy(), model)


def test_large_private_transfers_arrive_whole(device):
    data = np.random.default_rng(0).integers(2**32, size=9_000_001, dtype=np.uint32)
    assert_array_equal(device.buffer(data, storage="private").numpy(), data)


@pytest.mark.devices("cpu", "cuda")
def test_offsets_pass_32_bits(device, lib, floats):
    if device.limits.max_buffer_size < 2**32 + 16:
        pytest.skip("the device has no room for a 4 GiB buffer")
    big = device.buffer(2**32 + 16, pooled=False)
    big.write(b"\x2a", offset=2**32 + 15)
    lib["saxpy"](floats([3]), big.slice(2**32, 4), 2, grid=1)
    assert big.slice(2**32 + 15, 1).numpy()[0] == 42
    assert big.slice(2**32, 4).numpy(np.float32)[0] == 6
    assert not big.slice(0, 16).numpy().any()


def test_a_wrapped_array_is_the_same_memory(device, lib, floats):
    if "wrap" not in device.features:
        pytest.skip("the device cannot adopt host memory")
    array = np.ones(5000, np.float32)
    whole, part = device.wrap(array), device.wrap(array[100:102])
    lib["slow_copy"](floats([4, 5]), part, 1_000_000, grid=2)
    assert np.shares_memory(whole.numpy(), array)
    assert_array_equal(array[99:103], [1, 4, 5, 1])
    del whole
    device.synchronize()
    other = np.ones(10, np.float32)
    kept = device.wrap(other[:6])
    with pytest.raises(ValueError, match="overlaps"):
        device.wrap(other[4:])
    with pytest.raises(ValueError, match="C-contiguous"):
        device.wrap(other[::2])
    assert kept.nbytes == 24


@pytest.mark.not_on("cuda")
def test_a_read_only_memory_map_can_be_read_but_not_written(device, lib, floats, tmp_path):
    np.save(tmp_path / "é w.npy", np.arange(9000, dtype=np.float32))
    mapped, out = device.wrap(np.load(tmp_path / "é w.npy", mmap_mode="r")), floats(np.zeros(9000))
    lib["saxpy"](mapped, out, 2, grid=9000)
    assert_array_equal(out.numpy(), 2 * np.arange(9000))
    assert not mapped.numpy().flags.writeable
    for write in (
        lambda: lib["saxpy"](out, mapped, 2, grid=1),
        lambda: mapped.fill(0),
        lambda: mapped.write([1]),
        lambda: out.copy_to(mapped),
    ):
        with pytest.raises(ValueError, match="expected a writable buffer"):
            write()


@both_storages
def test_pytorch_borrows_a_buffer_by_dlpack(device, storage):
    torch = pytest.importorskip("torch")
    data = np.arange(6).reshape(2, 3).astype(ml_dtypes.bfloat16)
    buffer = device.buffer(data, storage=storage)
    tensor = torch.from_dlpack(buffer)
    assert tensor.dtype == torch.bfloat16
    assert tensor.tolist() == [[0, 1, 2], [3, 4, 5]]
    if storage == "shared" or tensor.is_cuda:
        assert tensor.add_(1).sum().item() == 21
        assert_array_equal(buffer.numpy(), data + 1)


def test_dlpack_copies_only_when_allowed(floats):
    private, shared = floats([1, 2], storage="private"), floats([1, 2], storage="shared")
    lent = np.from_dlpack(private, device="cpu")
    assert_array_equal(lent, [1, 2])
    assert not lent.flags.writeable
    with pytest.raises(BufferError, match="copy=False"):
        np.from_dlpack(private, device="cpu", copy=False)
    assert not np.shares_memory(np.from_dlpack(shared, copy=True), shared.numpy())


def test_bytes_are_reinterpreted_only_on_request(floats):
    buffer = floats([[1, 2], [3, 4]])
    assert buffer.numpy(np.uint32)[0, 0] == 0x3F800000
    assert buffer.numpy(shape=(4, -1)).shape == (4, 1)
    assert buffer.view(np.float64).shape == (2,)
    assert (buffer.slice(4, 8).dtype, buffer.slice(1, 8).dtype) == (np.float32, None)


@pytest.mark.parametrize(
    ("misuse", "error", "message"),
    [
        (lambda d, b: d.buffer(-1), ValueError, "buffer: expected the size from 0"),
        (lambda d, b: d.buffer(2.5), TypeError, "buffer: expected an array or a size"),
        (lambda d, b: d.buffer([object()]), TypeError, "buffer: expected numeric data"),
        (lambda d, b: d.buffer(4, storage="managed"), ValueError, "got 'managed'"),
        (lambda d, b: d.buffer(2**50), mc.OutOfMemoryError, "largest buffer"),
        (lambda d, b: d.buffer(2**70), MemoryError, "largest buffer"),
        (lambda d, b: b.slice(4, 8), ValueError, "slice: .* 8 bytes, got 8 bytes at offset 4"),
        (lambda d, b: b.slice(2**63 - 1, 2**63 - 1), ValueError, "slice: expected a range"),
        (lambda d, b: b.write(b"12345", 4), ValueError, "write: expected a range"),
        (lambda d, b: b.write(np.zeros(1)), TypeError, "write: expected float32.* got float64"),
        (lambda d, b: b.fill(256), ValueError, "fill: expected a byte"),
        (lambda d, b: b.copy_to(d.buffer(4)), ValueError, "copy_to: expected a range"),
        (lambda d, b: b.copy_to(mc.device("null").buffer(8)), ValueError, "through the host"),
        (lambda d, b: b.numpy(shape=3), ValueError, "numpy: .* 8 bytes, got float32 and 3"),
        (lambda d, b: b.numpy(object), TypeError, "plain data"),
        (lambda d, b: pickle.dumps(b), TypeError, "belongs to its device"),
    ],
)
def test_misuse_is_refused_and_loses_nothing(device, floats, misuse, error, message):
    buffer = floats([1, 2])
    with pytest.raises(error, match=message):
        misuse(device, buffer)
    assert_array_equal(buffer.numpy(), [1, 2])

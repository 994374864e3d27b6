import time

import numpy as np
import pytest

import metalcore as mc
from metalcore import zk
from metalcore.integrations.provider import ComputeProvider
from zk.oracle import edge_values, generators_paired, in_py_ecc, reference_for, vector_file

host_only = pytest.mark.devices("cpu")
REVERSE = """
    #include <metal_stdlib>
    using namespace metal;
    kernel void reverse(device int* x, constant int& add, threadgroup int* tile [[threadgroup(0)]],
                        uint i [[thread_position_in_grid]], uint t [[thread_index_in_threadgroup]],
                        uint n [[threads_per_threadgroup]]) {
      tile[t] = x[i];
      threadgroup_barrier(mem_flags::mem_threadgroup);
      x[i] = tile[n - 1 - t] + add;
    }"""


def limbs_of(values, count=4):
    values = np.array(values, object)
    return np.stack([values >> 64 * i & 2**64 - 1 for i in range(count)], -1).astype(np.uint64)


@pytest.fixture
def provider(device):
    provider = ComputeProvider(device=device)
    assert provider.initialize() is True
    yield provider
    provider.shutdown()


@pytest.mark.devices("cpu", "cuda")
@pytest.mark.parametrize("name", ["bn254", "BLS12-381"])
def test_arithmetic_matches_python_and_py_ecc(device, name):
    provider = ComputeProvider(name, device)
    provider.initialize()
    curve = zk.bn254 if name == "bn254" else zk.bls12_381
    r, width = curve.Fr.modulus, curve.Fq.limbs
    x = np.array(edge_values(r), object)
    a, b, result = limbs_of(x), limbs_of(x[::-1]), limbs_of(x * 0)
    assert provider.zk_field_add(a, b, result) is True
    np.testing.assert_array_equal(result, limbs_of((x + x[::-1]) % r))
    assert provider.zk_field_inverse(a, result) is True
    np.testing.assert_array_equal(result, limbs_of([v and pow(v, -1, r) for v in x]))
    assert provider.zk_field_mul(a, b, a) is True
    np.testing.assert_array_equal(a, limbs_of(x * x[::-1] % r))

    g1, g2 = reference_for(curve, 1), reference_for(curve, 2)
    points, point = limbs_of([g1.at(2), g1.at(5)], width), np.zeros((2, width), np.uint64)
    assert provider.zk_multi_scalar_mul(list(limbs_of([3, r - 1])), list(points), point) is True
    np.testing.assert_array_equal(point, limbs_of(g1.generator, width))
    value = np.zeros((12, width), np.uint64)
    assert provider.zk_pairing(point, limbs_of(g2.generator, width), value) is True
    coefficients = [int.from_bytes(row.tobytes(), "little") for row in value]
    assert in_py_ecc(curve, coefficients) == generators_paired(curve)


def test_built_in_kernels(provider):
    r = zk.bn254.Fr.modulus
    x = np.array([0, 1, r - 1, r + 2, 2**256 - 1], object)
    a, b, out = (provider.allocate_memory(32 * len(x)) for _ in range(3))
    provider.copy_to_device(limbs_of(x), a)
    provider.copy_to_device(limbs_of(x)[::-1], b)
    result = np.zeros((len(x), 4), np.uint64, order="F")
    for name, arguments, expected in [
        ("field_add", [a, b], (x + x[::-1]) % r),
        ("field_sub", [a, b], (x - x[::-1]) % r),
        ("field_mul", [a, b], x * x[::-1] % r),
        ("field_inverse", [a], [v and pow(v, -1, r) for v in x]),
    ]:
        assert (
            provider.execute_kernel(name, (2, 1, 1), (4, 1, 1), [*arguments, out, len(x)]) is True
        )
        provider.copy_to_host(out, result)
        np.testing.assert_array_equal(result, limbs_of(expected))


@pytest.mark.devices("cpu", "cuda")
def test_a_registered_kernel_runs_in_groups_with_shared_memory(provider):
    assert provider.register_kernels(REVERSE) == ["reverse"]
    x = np.arange(12, dtype=np.int32)
    provider.execute_kernel("reverse", (3, 1, 1), (4, 1, 1), [x, 100], shared_memory=16)
    provider.synchronize()
    np.testing.assert_array_equal(x.reshape(3, 4), np.arange(100, 112).reshape(3, 4)[:, ::-1])


@pytest.mark.devices("cpu", "cuda")
def test_devices_and_memory_are_the_runtimes(provider, device):
    listed = provider.get_available_devices()
    assert [info.name for info in listed] == [found.name for found in mc.devices()]
    assert [info.device_id for info in listed] == list(range(provider.get_device_count()))
    current = provider.get_device_info()
    assert (current.name, current.backend) == (device.name, device.driver)
    assert provider.set_device(current.device_id) is True
    assert (provider.get_temperature() is None) == (device.telemetry().temperature is None)
    assert 0 <= (provider.get_utilization() or 0) <= 1

    provider.synchronize()
    free, total = provider.get_memory_info()
    memory = provider.allocate_memory(2**24)
    assert provider.get_memory_info()[0] <= free - 2**23 < total
    provider.free_memory(memory)
    provider.synchronize()
    assert provider.get_memory_info()[0] >= free


@host_only
@pytest.mark.parametrize("operation", ["add", "field_mul", "inverse", "msm", "zk_pairing"])
def test_a_benchmark_times_real_calls(provider, operation):
    start = time.perf_counter()
    figures = provider.benchmark_operation(operation, iterations=3)
    assert 0 < figures["total_time"] < time.perf_counter() - start
    assert figures["average_time"] == pytest.approx(figures["total_time"] / figures["iterations"])
    assert figures["operations_per_second"] == pytest.approx(1 / figures["average_time"])
    (counted,) = provider.get_performance_metrics()["operations"].values()
    assert counted["calls"] == 4


@host_only
def test_bad_input_changes_nothing(provider):
    a, result = limbs_of([1, 2]), limbs_of([7, 7])
    memory, freed = provider.allocate_memory(32), provider.allocate_memory(32)
    provider.free_memory(freed)
    for call, error, message in [
        (lambda: provider.zk_field_add(a, ~a, result), ValueError, "index 0: .*modulus"),
        (lambda: provider.zk_field_mul(a, a[:1], result), ValueError, "equal lengths"),
        (lambda: provider.zk_field_inverse(a, result[:1]), ValueError, r"shape \(2, 4\), got \(1"),
        (lambda: provider.zk_field_inverse(a, result.T), ValueError, r"got \(4, 2\)"),
        (lambda: provider.zk_field_inverse(a, result.view("i8")), TypeError, "uint64, got int64"),
        (lambda: provider.zk_field_inverse(a, [0] * 8), TypeError, "writable NumPy array"),
        (lambda: provider.zk_multi_scalar_mul(a[:1], result, result), ValueError, "on the curve"),
        (lambda: provider.copy_to_host(memory, result), ValueError, "at most 32 bytes, got 64"),
        (lambda: provider.copy_to_device(a, memory), ValueError, "32"),
        (lambda: provider.copy_to_host(freed, result[0]), ValueError, "was freed"),
        (lambda: provider.free_memory(freed), ValueError, "was freed"),
        (lambda: provider.copy_to_device(memory, a), TypeError, "from allocate_memory"),
        (lambda: provider.allocate_memory(-1), ValueError, "size from 0"),
        (lambda: provider.execute_kernel("nope", 1, 1, []), ValueError, "field_add.* got 'nope'"),
        (
            lambda: provider.execute_kernel("field_inverse", 1, 4, [a, result, 3]),
            ValueError,
            "96 bytes for 3 elements, got 64",
        ),
        (lambda: provider.set_device(99), ValueError, "device_id below"),
        (lambda: provider.benchmark_operation("fft"), ValueError, "got 'fft'"),
        (lambda: provider.benchmark_operation("add", 0), ValueError, "at least one"),
        (lambda: ComputeProvider("ed25519"), ValueError, "got 'ed25519'"),
    ]:
        with pytest.raises(error, match=message):
            call()
    np.testing.assert_array_equal(result, limbs_of([7, 7]))


@host_only
def test_shutdown_frees_memory_and_stops_work(provider):
    memory = provider.allocate_memory(8)
    provider.shutdown()
    with pytest.raises(mc.Error, match=r"allocate_memory: .*initialize\(\) first"):
        provider.allocate_memory(8)
    provider.initialize()
    with pytest.raises(ValueError, match="was freed"):
        provider.copy_to_device(b"12", memory)


@pytest.mark.devices("cpu", "cuda")
def test_groth16_proofs(device):
    provider = ComputeProvider("bn254", device)
    provider.initialize()
    key = provider.load_proving_key(vector_file("rapidsnark/circuit_final.zkey"))
    proof, public = provider.zk_groth16_prove(key, vector_file("rapidsnark/witness.wtns"))
    verifying_key = vector_file("rapidsnark/verification_key.json")
    assert key.device is device and provider.zk_groth16_verify(verifying_key, proof, public)
    assert not provider.zk_groth16_verify(verifying_key, proof, ["1"])
    assert provider.get_performance_metrics()["operations"]["zk_groth16_verify"]["calls"] == 2


@pytest.mark.devices("cpu", "cuda")
def test_kzg_of_a_constant_polynomial(device):
    provider = ComputeProvider("bls12_381", device)
    provider.initialize()
    setup = provider.load_trusted_setup(path := vector_file("kzg/trusted_setup.txt"))
    one, infinity = (1).to_bytes(32, "big"), b"\xc0" + bytes(47)
    blobs, generator = [one * 4096], bytes.fromhex(path.read_text().split()[-4096])
    assert provider.zk_kzg_commit(blobs, setup) == [generator]
    assert provider.zk_kzg_open(blobs, [bytes(32)], setup) == [(infinity, one)]
    assert provider.zk_kzg_prove(blobs, [generator], setup) == [infinity]
    assert provider.zk_kzg_verify(blobs, [generator], [infinity], setup)
    assert not provider.zk_kzg_verify(blobs, [infinity], [infinity], setup)
    assert provider.zk_kzg_cells([], setup) == []

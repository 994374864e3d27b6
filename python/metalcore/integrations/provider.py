"""The flat interface that proving services program against."""

from __future__ import annotations

import os
import time
import weakref
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from metalcore import runtime, zk
from metalcore.runtime import Buffer, Device, Kernel, Library, checks
from metalcore.runtime.device import Source
from metalcore.zk import groth16, kzg
from metalcore.zk.groth16.sections import Source as File
from metalcore.zk.groth16.snarkjs import Json
from metalcore.zk.kzg.wire import Many

__all__ = ["Allocation", "ComputeProvider", "DeviceInfo"]

Limbs = NDArray[np.uint64]

_BUILT_IN = ("field_add", "field_sub", "field_mul", "field_inverse")
_BENCHMARK_SIZES = {
    "add": 1024,
    "mul": 1024,
    "inverse": 1024,
    "multi_scalar_mul": 1024,
    "pairing": 1,
}


@dataclass(frozen=True)
class DeviceInfo:
    """A device as it was when asked. Memory is in bytes, and utilisation from 0 to 1."""

    device_id: int
    name: str
    backend: str
    memory_total: int
    memory_available: int
    utilization: float | None
    temperature: float | None


class Allocation:
    """Device memory from `allocate_memory`."""

    def __init__(self, buffer: Buffer) -> None:
        self.nbytes = buffer.nbytes
        self._buffer: Buffer | None = buffer


def _buffer_of(operation: str, memory: object) -> Buffer:
    if not isinstance(memory, Allocation):
        raise TypeError(
            f"{operation}: expected memory from allocate_memory, got {type(memory).__name__}"
        )
    if memory._buffer is None:
        raise ValueError(f"{operation}: expected live memory, got memory that was freed")
    return memory._buffer


def _check_writable(operation: str, array: object) -> None:
    if not isinstance(array, np.ndarray) or not array.flags.writeable or array.dtype.hasobject:
        got = "one that is not" if isinstance(array, np.ndarray) else type(array).__name__
        raise TypeError(f"{operation}: expected a writable NumPy array of numbers, got {got}")


class ComputeProvider:
    """Memory, kernels and one curve's arithmetic, on one device at a time.

    Numbers are uint64 limbs as `from_limbs` takes them, and the field is the curve's Fr. A call
    with a `result` returns `True` if it succeeds; one that fails raises, and leaves it as it was.
    """

    def __init__(self, curve: zk.Curve | str = "bn254", device: Device | str | None = None) -> None:
        self.curve = curve if isinstance(curve, zk.Curve) else zk.curve_named(curve, "provider")
        self._device = device if isinstance(device, Device) else runtime.device(device)
        self._initialized = False
        self._allocations: weakref.WeakSet[Allocation] = weakref.WeakSet()
        self._registered: dict[str, Source] = {}
        self._libraries: dict[tuple[Device, str], Library] = {}
        self._calls: Counter[str] = Counter()
        self._seconds: dict[str, float] = {}

    def initialize(self) -> bool:
        """Makes the provider ready. Only the questions about devices may come before it."""
        self._device.synchronize()
        self._initialized = True
        return True

    def shutdown(self) -> None:
        """Frees this provider's memory, and waits for its work."""
        self._initialized = False
        for memory in list(self._allocations):
            memory._buffer = None
        self._device.synchronize()
        self._device.trim()

    def _ready(self, operation: str) -> Device:
        if not self._initialized:
            raise runtime.Error(f"{operation}: expected a call of initialize() first")
        return self._device

    def _devices(self) -> list[Device]:
        listed = list(runtime.devices())
        return listed if self._device in listed else [*listed, self._device]

    def _numbered(self, operation: str, device_id: int | None) -> Device:
        if device_id is None:
            return self._device
        devices = self._devices()
        if checks.count(operation, "device_id", device_id) >= len(devices):
            raise ValueError(
                f"{operation}: expected a device_id below {len(devices)}, got {device_id}"
            )
        return devices[device_id]

    def get_available_devices(self) -> list[DeviceInfo]:
        """Every device, in order of `device_id`."""
        return [self.get_device_info(i) for i in range(self.get_device_count())]

    def get_device_count(self) -> int:
        """How many devices there are, the CPU included."""
        return len(self._devices())

    def set_device(self, device_id: int) -> bool:
        """Sends later work to this device. Memory stays where it was allocated."""
        self._device = self._numbered("set_device", device_id)
        return True

    def get_device_info(self, device_id: int | None = None) -> DeviceInfo:
        """One device; as in the calls below, the current one by default."""
        device = self._numbered("get_device_info", device_id)
        free, total = self.get_memory_info(device_id)
        number = self._devices().index(device)
        return DeviceInfo(number, device.name, device.driver, total, free, *device.telemetry())

    def get_memory_info(self, device_id: int | None = None) -> tuple[int, int]:
        """Free and total bytes, by this process's allocator: it does not see other processes."""
        memory = self._numbered("get_memory_info", device_id).memory()
        total = min(memory.limit, memory.recommended)
        return max(total - memory.active, 0), total

    def get_utilization(self, device_id: int | None = None) -> float | None:
        """From 0 to 1, or `None` where the platform does not say."""
        return self._numbered("get_utilization", device_id).telemetry().utilization

    def get_temperature(self, device_id: int | None = None) -> float | None:
        """Degrees Celsius, or `None` where the platform does not say."""
        return self._numbered("get_temperature", device_id).telemetry().temperature

    def allocate_memory(self, size: int, device_id: int | None = None) -> Allocation:
        """That many zeroed bytes."""
        self._ready("allocate_memory")
        device = self._numbered("allocate_memory", device_id)
        memory = Allocation(device.buffer(checks.count("allocate_memory", "size", size)))
        self._allocations.add(memory)
        return memory

    def free_memory(self, memory_handle: Allocation) -> None:
        """Gives the memory back once queued work is done with it. Later use is an error."""
        _buffer_of("free_memory", memory_handle)
        memory_handle._buffer = None

    def copy_to_device(self, host_data: NDArray[Any] | bytes, device_data: Allocation) -> None:
        """Stores an array's values at the start of the memory."""
        _buffer_of("copy_to_device", device_data).write(host_data)

    def copy_to_host(self, device_data: Allocation, host_data: NDArray[Any]) -> None:
        """Fills an array from the start of the memory."""
        buffer = _buffer_of("copy_to_host", device_data)
        _check_writable("copy_to_host", host_data)
        if host_data.nbytes > buffer.nbytes:
            raise ValueError(
                f"copy_to_host: expected an array of at most {buffer.nbytes} bytes, "
                f"got {host_data.nbytes}"
            )
        native = host_data.dtype.newbyteorder("=")
        host_data[...] = buffer.slice(0, host_data.nbytes).numpy(native, host_data.shape)

    def register_kernels(self, source: Source) -> list[str]:
        """Adds the kernels of MSL source or a `Path`, in place of any of the same names."""
        names = self._device.compile(source).names
        self._registered |= dict.fromkeys(names, source)
        self._libraries = {
            key: kept for key, kept in self._libraries.items() if key[1] not in names
        }
        return names

    def _kernel(self, device: Device, name: str, arguments: Sequence[Any]) -> Kernel:
        if name in self._registered:
            if (device, name) not in self._libraries:
                self._libraries[device, name] = device.compile(self._registered[name])
            return self._libraries[device, name][name]
        if name not in _BUILT_IN:
            known = ", ".join([*_BUILT_IN, *self._registered])
            raise ValueError(f"execute_kernel: expected a kernel among {known}, got {name!r}")
        kernel = device.builtin("zk/plain.metal", name, ZK_FIELD=self.curve.Fr.shader_type)
        if len(arguments) == len(kernel.parameters):
            *arrays, count = arguments
            needed = checks.count(name, "count", count) * self.curve.Fr.itemsize
            if (least := min(getattr(array, "nbytes", 0) for array in arrays)) < needed:
                raise ValueError(
                    f"{name}: expected {needed} bytes for {count} elements, got {least}"
                )
        return kernel

    def execute_kernel(
        self,
        name: str,
        grid_size: int | Sequence[int],
        block_size: int | Sequence[int],
        args: Sequence[Any],
        shared_memory: int = 0,
    ) -> bool:
        """Queues `grid_size` groups of `block_size` threads.

        `shared_memory` is the bytes of the kernel's `[[threadgroup(0)]]`, if it has one.
        """
        device = self._ready("execute_kernel")
        arguments = [_buffer_of(name, a) if isinstance(a, Allocation) else a for a in args]
        kernel = self._kernel(device, name, arguments)
        shares = any(parameter.space == "threadgroup" for parameter in kernel.parameters)
        memory = shared_memory if shares else None
        kernel(*arguments, groups=grid_size, threadgroup=block_size, threadgroup_memory=memory)
        return True

    def synchronize(self) -> None:
        """Waits for the current device."""
        self._device.synchronize()

    @contextmanager
    def _counted(self, operation: str) -> Iterator[Device]:
        device, start = self._ready(operation), time.perf_counter()
        yield device
        self._calls[operation] += 1
        self._seconds[operation] = self._seconds.get(operation, 0) + time.perf_counter() - start

    def _compute(self, operation: str, result: Limbs, work: Callable[[Device], Any]) -> bool:
        with self._counted(operation) as device:
            _check_writable(operation, result)
            if result.dtype != np.uint64:
                raise TypeError(f"{operation}: expected a result of uint64, got {result.dtype}")
            limbs = work(device).to_limbs()
            ragged = result.ndim > 1 and result.shape[-1] % limbs.shape[-1]
            if limbs.size != result.size or ragged:
                raise ValueError(
                    f"{operation}: expected a result of shape {limbs.shape}, got {result.shape}"
                )
            result[...] = limbs.reshape(result.shape)
        return True

    def zk_field_add(self, a: Limbs, b: Limbs, result: Limbs) -> bool:
        """`result = a + b`, each `[count, 4]`."""
        read = self.curve.Fr.from_limbs
        return self._compute("zk_field_add", result, lambda on: read(a, on) + read(b, on))

    def zk_field_mul(self, a: Limbs, b: Limbs, result: Limbs) -> bool:
        """`result = a * b`."""
        read = self.curve.Fr.from_limbs
        return self._compute("zk_field_mul", result, lambda on: read(a, on) * read(b, on))

    def zk_field_inverse(self, a: Limbs, result: Limbs) -> bool:
        """`result = 1 / a`, and 0 for 0."""
        read = self.curve.Fr.from_limbs
        return self._compute("zk_field_inverse", result, lambda on: read(a, on).inverse())

    def zk_multi_scalar_mul(
        self, scalars: Limbs | Sequence[Limbs], points: Limbs | Sequence[Limbs], result: Limbs
    ) -> bool:
        """One point of G1, `[2, limbs]`, from `[count, 4]` and `[count, 2, limbs]`, or lists of rows."""
        curve = self.curve

        def work(device: Device) -> zk.PointArray:
            weights = curve.Fr.from_limbs(np.asarray(scalars), device)
            return curve.msm(weights, curve.g1.from_limbs(np.asarray(points), device))

        return self._compute("zk_multi_scalar_mul", result, work)

    def zk_pairing(self, p1: Limbs, p2: Limbs, result: Limbs) -> bool:
        """`[count, 12, limbs]` from `[count, 2, limbs]` of G1 and `[count, 2, 2, limbs]` of G2."""
        curve = self.curve

        def work(device: Device) -> zk.TargetArray:
            return curve.pairing(curve.g1.from_limbs(p1, device), curve.g2.from_limbs(p2, device))

        return self._compute("zk_pairing", result, work)

    def load_proving_key(self, key: File, table_bytes: int = 0) -> groth16.ProvingKey:
        """A `.zkey` of either curve, which stays on the current device while it is kept."""
        return groth16.ProvingKey(key, self._ready("load_proving_key"), table_bytes=table_bytes)

    def zk_groth16_prove(
        self, key: groth16.ProvingKey | File, witness: File
    ) -> tuple[dict[str, Any], list[str]]:
        """A proof and its public inputs. A loaded key works on its own device."""
        with self._counted("zk_groth16_prove") as device:
            return groth16.prove(key, witness, getattr(key, "device", device))

    def zk_groth16_verify(
        self, key: groth16.VerifyingKey | Json, proof: Json, public: Json
    ) -> bool:
        """Whether a proof holds."""
        with self._counted("zk_groth16_verify") as device:
            return groth16.verify(key, proof, public, getattr(key, "device", device))

    def load_trusted_setup(self, path: str | os.PathLike[str]) -> kzg.TrustedSetup:
        """Ethereum's KZG setup, which stays on the current device while it is kept."""
        return kzg.load_trusted_setup(path, 0, self._ready("load_trusted_setup"))

    def zk_kzg_commit(self, blobs: Many, setup: kzg.TrustedSetup) -> list[bytes]:
        """Each blob's commitment."""
        with self._counted("zk_kzg_commit"):
            return kzg.blob_to_kzg_commitment_batch(blobs, setup)

    def zk_kzg_open(
        self, blobs: Many, zs: Many, setup: kzg.TrustedSetup
    ) -> list[tuple[bytes, bytes]]:
        """For each blob, a proof and its value at its z."""
        with self._counted("zk_kzg_open"):
            return kzg.compute_kzg_proof_batch(blobs, zs, setup)

    def zk_kzg_prove(self, blobs: Many, commitments: Many, setup: kzg.TrustedSetup) -> list[bytes]:
        """Each blob's proof for its commitment."""
        with self._counted("zk_kzg_prove"):
            return kzg.compute_blob_kzg_proof_batch(blobs, commitments, setup)

    def zk_kzg_cells(
        self, blobs: Many, setup: kzg.TrustedSetup
    ) -> list[tuple[list[bytes], list[bytes]]]:
        """Each blob's cells and their proofs."""
        with self._counted("zk_kzg_cells"):
            return kzg.compute_cells_and_kzg_proofs_batch(blobs, setup)

    def zk_kzg_verify(
        self, blobs: Many, commitments: Many, proofs: Many, setup: kzg.TrustedSetup
    ) -> bool:
        """Whether all the blobs' proofs hold."""
        with self._counted("zk_kzg_verify"):
            return kzg.verify_blob_kzg_proof_batch(blobs, commitments, proofs, setup)

    def _benchmark_call(self, operation: str) -> Callable[[], bool]:
        curve, device = self.curve, self._ready("benchmark_operation")
        name = str(operation).removeprefix("zk_").removeprefix("field_")
        name = "multi_scalar_mul" if name == "msm" else name
        if name not in _BENCHMARK_SIZES:
            raise ValueError(
                f"benchmark_operation: expected one of {', '.join(_BENCHMARK_SIZES)}, got {operation!r}"
            )
        count = _BENCHMARK_SIZES[name]
        scalars = curve.Fr.powers(curve.Fr.modulus // 7, count + 1, device)[1:]
        a = scalars.to_limbs()
        if name in ("add", "mul"):
            method = self.zk_field_add if name == "add" else self.zk_field_mul
            return lambda: method(a, a, np.empty_like(a))
        if name == "inverse":
            return lambda: self.zk_field_inverse(a, np.empty_like(a))
        g1s = (curve.g1([curve.g1.generator], device).tile(count) * scalars).to_limbs()
        if name == "multi_scalar_mul":
            return lambda: self.zk_multi_scalar_mul(a, g1s, np.empty_like(g1s[0]))
        g2s = curve.g2([curve.g2.generator], device).to_limbs()
        return lambda: self.zk_pairing(g1s, g2s, np.empty((12, curve.Fq.limbs), np.uint64))

    def benchmark_operation(self, operation: str, iterations: int = 100) -> dict[str, float]:
        """Times whole calls, checks and copies included, after one that compiles.

        `operation` is `add`, `mul`, `inverse` or `multi_scalar_mul`, of 1,024 elements, or one
        `pairing`. Times are in seconds, and an operation is a call.
        """
        if checks.count("benchmark_operation", "iterations", iterations) == 0:
            raise ValueError("benchmark_operation: expected at least one iteration, got 0")
        call = self._benchmark_call(operation)
        call()
        start = time.perf_counter()
        for _ in range(iterations):
            call()
        total = time.perf_counter() - start
        return {
            "total_time": total,
            "average_time": total / iterations,
            "operations_per_second": iterations / total,
            "iterations": iterations,
        }

    def get_performance_metrics(self) -> dict[str, Any]:
        """The current device's figures, and the calls and seconds of each `zk_` method so far."""
        info = self.get_device_info()
        return {
            "backend": info.backend,
            "device": info.name,
            "device_count": self.get_device_count(),
            "memory": {"free": info.memory_available, "total": info.memory_total},
            "utilization": info.utilization,
            "temperature": info.temperature,
            "operations": {
                name: {"calls": self._calls[name], "total_time": seconds}
                for name, seconds in self._seconds.items()
            },
        }

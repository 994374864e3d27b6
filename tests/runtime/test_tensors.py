"""Other libraries' arrays as a kernel's arguments."""

import numpy as np
import pytest

import metalcore as mc

torch = pytest.importorskip("torch")

SOURCE = """#include <metal_stdlib>
using namespace metal;
kernel void axpy(device const float* x, device float* y, constant float& a,
                 uint i [[thread_position_in_grid]]) { y[i] += a * x[i]; }
kernel void widen(device const bfloat* x, device float2* y, uint i [[thread_position_in_grid]]) {
  y[i].y = x[i];
}
struct Pair { device const float* x; device float* y; };
kernel void paired(constant Pair& p, uint i [[thread_position_in_grid]]) { p.y[i] += p.x[i]; }
"""


@pytest.fixture
def library(device):
    return device.compile(SOURCE)


@pytest.fixture
def place(device):
    return f"cuda:{device.index}" if device.driver == "cuda" else "cpu"


class OnlyDlpack:
    def __init__(self, array):
        self.__dlpack__, self.__dlpack_device__ = array.__dlpack__, array.__dlpack_device__


def test_a_tensor_is_used_in_place_by_any_route(device, library, place):
    x = torch.arange(1000.0, device=place, requires_grad=True)
    y = torch.ones(1001, device=place)
    before = device.counters().commands
    library["axpy"](x, y[1:], 2.0, grid=1000)
    library["axpy"](x, a=3.0, y=y[1:], grid=1000)
    library["axpy"](OnlyDlpack(x.detach()), OnlyDlpack(y[1:]), 4.0, grid=1000)
    library["paired"]({"x": x, "y": y[1:]}, grid=1000)
    assert torch.equal(y[1:], 1 + 10 * x)
    assert y[0] == 1
    assert device.counters().commands == before + 4


def test_bfloat_complex_empty_and_host_tensors(library, place):
    x, y = torch.arange(4.0).bfloat16(), torch.zeros(4, dtype=torch.complex64, device=place)
    library["widen"](x, y, grid=4)
    library["widen"](x[:0], y[:0], grid=0)
    assert y.tolist() == [0, 1j, 2j, 3j]


def test_a_wrong_tensor_is_refused(device, library, place):
    x = torch.zeros(4, 4, device=place)
    frozen = np.zeros(16, np.float32)
    frozen.flags.writeable = False
    cases = [
        ((x.double(), x), TypeError, "'x'.* expected float32 .* got float64"),
        ((x, x.T), ValueError, "'y'.* C-contiguous"),
        ((x, x[:2]), ValueError, "'y'.* at least 16 elements .* got 8"),
        ((x, OnlyDlpack(frozen)), ValueError, "'y'.* read-only"),
    ]
    for arguments, error, message in cases:
        with pytest.raises(error, match=message):
            library["axpy"](*arguments, 1.0, grid=16)
    with pytest.raises(TypeError, match="while recording"), device.record():
        library["axpy"](x, x, 1.0, grid=16)


@pytest.mark.not_on("cuda")
def test_only_cuda_memory_has_the_cuda_array_interface(device):
    assert not hasattr(device.buffer(4), "__cuda_array_interface__")


@pytest.mark.devices("cuda")
@pytest.mark.parametrize("route", [lambda t: t, OnlyDlpack], ids=["exchange", "dlpack"])
@pytest.mark.parametrize("own_stream", [False, True])
def test_a_call_takes_its_turn_in_pytorchs_stream(library, place, own_stream, route):
    count, kernel = 1 << 26, library["axpy"]
    with torch.cuda.stream(torch.cuda.Stream(place) if own_stream else None):
        y = torch.zeros(count, device=place)
        for _ in range(8):
            torch.cuda._sleep(2_000_000)
            kernel(route(torch.ones(count, device=place)), route(y), 1.0, grid=count)
            y *= 2
        assert y.unique().tolist() == [510]


@pytest.mark.devices("cuda")
def test_cupy_arrays_go_in_and_buffers_come_out(device, library):
    cupy = pytest.importorskip("cupy")
    count = 1 << 26
    with cupy.cuda.Device(device.index), cupy.cuda.Stream(non_blocking=True):
        y = cupy.zeros(count, np.float32)
        for _ in range(8):
            library["axpy"](cupy.ones(count, np.float32), y, 1.0, grid=count)
            y *= 2
        assert (float(y.min()), float(y.max())) == (510, 510)
        buffer = device.buffer(np.ones((2, 3), np.float32))
        library["axpy"](buffer, buffer, 1.0, grid=6)
        assert cupy.asarray(buffer).tolist() == [[2] * 3] * 2
        assert cupy.asarray(buffer).data.ptr == buffer.__cuda_array_interface__["data"][0]
    with pytest.raises(ValueError, match="on the host or on"):
        mc.device("cpu").compile(SOURCE)["axpy"](y, y, 1.0, grid=1)

import re
from pathlib import Path

import numpy as np
import pytest

import metalcore as mc

pytestmark = pytest.mark.devices("sanitizer")

BROKEN = Path(__file__).with_name("broken.metal")
HEADER = "#include <metal_stdlib>\nusing namespace metal;\n"

FINDINGS = {
    "read_past_the_end": r"out-of-range read of element 256 of argument 'in' \(buffer 0\), which has 256.*thread \(255, 0, 0\)",
    "write_past_the_end": r"out-of-range write of element 256 of argument 'out'.*thread \(255, 0, 0\)",
    "unsigned_index_below_zero": r"read of element -1 of argument 'in'.*below zero.*thread \(0, 0, 0\)",
    "signed_index_below_zero": r"read of element -3 of argument 'in'.*thread \(0, 0, 0\)",
    "far_write": r"write of element 1000000 of argument 'out'",
    "vector_over_the_end": r"out-of-range read of element 25[36] of argument 'in'.*thread \(253, 0, 0\)",
    "struct_over_the_end": r"out-of-range write .* argument 'out'.*thread \(21, 0, 0\)",
    "read_in_a_helper": r"out-of-range read of element 256 of argument 'in'",
    "operator_of_the_library": r"out-of-range read .* argument 'out'.*thread \(64, 0, 0\)",
    "atomic_past_the_end": r"out-of-range atomic write of element 256 of argument 'out'",
    "past_an_inline_value": r"out-of-range read of element 16 of argument 'mended'",
    "write_through_const": r"write to element 0 of argument 'in'.*read-only",
    "threadgroup_write_past_the_end": r"write of element 64 of threadgroup variable 'tile', which has 64.*thread \(63, 0, 0\)",
    "threadgroup_halo": r"read of element -8 of threadgroup variable 'tile'",
    "tree_sum_without_barriers": r"data race on .* threadgroup variable 'partial'",
    "tile_reused_too_early": r"data race on .* threadgroup variable 'tile'",
    "simd_barrier_between_simd_groups": r"data race on element 32 .*thread \(32, 0, 0\).*thread \(0, 0, 0\)",
    "lanes_without_a_simd_call": r"data race on element 1 of threadgroup variable 'tile'",
    "lane_outside_a_divergent_call": r"data race on element 1 of threadgroup variable 'tile'",
    "barrier_between_threadgroups": r"data race on .* 'out'.*threadgroup \(1, 0, 0\).*threadgroup \(0, 0, 0\)",
    "sum_without_an_atomic": r"data race on element 0 of argument 'out'",
    "plain_read_of_an_atomic": r"data race on element 0 .*read by thread \(255, 0, 0\).*atomic write",
    "two_values_for_one_place": r"data race on element 0 .*write by thread \(1, 0, 0\).*write by thread \(0, 0, 0\)",
    "stencil_in_place": r"data race on element 1 .*write by thread \(1, 0, 0\).*read by thread \(0, 0, 0\)",
    "byte_inside_a_word": r"data race on element 63 .*thread \(255, 0, 0\).*thread \(252, 0, 0\)",
    "uninitialised_tail": r"uninitialised element 63 of threadgroup variable 'tile'",
    "left_by_an_earlier_threadgroup": r"uninitialised .* 'scale'.*threadgroup \(1, 0, 0\)",
    "counter_never_cleared": r"uninitialised .* 'count'",
    "return_before_a_barrier": r"barrier that not every thread.*thread \(250, 0, 0\).* has exited",
    "barrier_in_each_branch": r"barrier that not every thread.*another barrier reached by thread \(2, 0, 0\)",
    "matrix_over_the_end": r"out-of-range read .* argument 'in'",
}


def finding(device, kernel, *arguments, **grid):
    with pytest.raises(mc.KernelError) as caught:
        kernel(*arguments, **grid)
        device.synchronize()
    return str(caught.value)


def check_case(device, library, name):
    data = device.buffer(np.arange(256, dtype=np.float32))
    out = device.buffer(np.zeros(256, np.float32))
    message = finding(device, library[name], data, out, False, grid=256, threadgroup=64)
    assert f"kernel '{name}'" in message
    assert re.search(FINDINGS[name], message, re.DOTALL), message
    lines = BROKEN.read_text().splitlines()
    marked = {number for number, line in enumerate(lines, 1) if line.endswith(f"// {name}")}
    named = re.findall(rf"^  {re.escape(str(BROKEN))}:(\d+): ", message, re.MULTILINE)
    assert set(map(int, named)) == marked, message

    library[name](data, out, True, grid=256, threadgroup=64)
    device.synchronize()


def test_every_broken_kernel_has_its_finding(device):
    assert device.compile(BROKEN).names == list(FINDINGS)


@pytest.mark.parametrize("name", FINDINGS)
def test_fault_is_caught_at_its_line_and_the_mended_kernel_is_clean(device, name):
    check_case(device, device.compile(BROKEN), name)


def test_each_compiler_gives_the_same_findings(device, compiler):
    library = device.compile(BROKEN, defines={"COMPILER": compiler})
    for name in (
        "struct_over_the_end",
        "operator_of_the_library",
        "tree_sum_without_barriers",
        "counter_never_cleared",
        "barrier_in_each_branch",
    ):
        check_case(device, library, name)


def test_the_sanitizer_is_a_device_of_its_own(device):
    plain = mc.device("cpu", sanitize=False)
    assert device.id != plain.id
    assert "sanitizer" in device.features
    assert "sanitizer" not in plain.features


SHIFT = """kernel void shift(device const uchar* from, device uchar* to, constant uint& by,
                     uint3 p [[thread_position_in_grid]], uint3 n [[threads_per_grid]]) {
  const uint i = (p.z * n.y + p.y) * n.x + p.x;
  to[i] = from[i + by];
}"""


def test_a_slice_is_checked_to_its_own_last_byte(device):
    shift = device.compile(SHIFT)["shift"]
    whole, out = device.buffer(4096), device.buffer(105)
    shift(whole.slice(3, 105), out, 0, grid=(7, 5, 3))
    device.synchronize()
    message = finding(device, shift, whole.slice(3, 105), out, 1, grid=(7, 5, 3))
    assert "element 105 of argument 'from'" in message
    assert ":4: read by thread (6, 4, 2)" in message


def test_a_race_through_two_names_for_one_buffer_is_found(device):
    shift = device.compile(SHIFT)["shift"]
    data = device.buffer(64)
    shift(data, data, 0, grid=64)
    device.synchronize()
    assert "data race" in finding(device, shift, data.slice(1, 63), data, 0, grid=63)


def test_a_large_grid_is_clean_until_its_last_thread_strays(device):
    shift = device.compile(SHIFT)["shift"]
    count = 1 << 21
    values = np.random.default_rng(0).integers(0, 256, count, dtype=np.uint8)
    data, out = device.buffer(values), device.buffer(count)
    shift(data, out, 0, grid=count)
    np.testing.assert_array_equal(out.numpy(np.uint8), values)
    assert f"thread ({count - 1}, 0, 0)" in finding(device, shift, data, out, 1, grid=count)


def test_lines_are_named_in_an_awkward_path_and_an_included_file(device, tmp_path):
    folder = tmp_path / 'é "quoted" folder'
    folder.mkdir()
    (folder / "get.h").write_bytes(
        b"\xef\xbb\xbf// caf\xc3\xa9\r\ninline float get(threadgroup float* p, uint i) { return p[i]; }"
    )
    (folder / "k.metal").write_bytes(
        b'#include "get.h"\r\n'
        b"kernel void k(device float* out, threadgroup float* scratch [[threadgroup(0)]]) {\r\n"
        b"  out[0] = get(scratch, 4);\r\n}"
    )
    kernel = device.compile(folder / "k.metal")["k"]
    message = finding(device, kernel, device.buffer(4), grid=1, threadgroup_memory=16)
    assert "element 4 of argument 'scratch' (threadgroup 0), which has 4" in message
    assert f"{folder / 'get.h'}:2: read" in message
    assert f"called from {folder / 'k.metal'}:3" in message


def test_valid_idioms_raise_no_alarm(device):
    kernel = device.compile(
        HEADER
        + """
        constant float weights[4] = {1, 2, 3, 4};
        kernel void idioms(device uint* flag, device half* halves, device float* sums,
                           device atomic_uint* finished, device float* total,
                           uint i [[thread_position_in_grid]], uint t [[thread_index_in_threadgroup]],
                           uint g [[threadgroup_position_in_grid]], uint n [[threadgroups_per_grid]]) {
          threadgroup float partial[2];
          flag[0] = 1;
          float own[4];
          for (uint k = 0; k < 4; ++k) own[(k + i) % 4] = weights[(k + i) % 4];
          halves[i] = half(own[i % 4]);
          partial[t / 32] = simd_sum(float(halves[i]));
          threadgroup_barrier(mem_flags::mem_threadgroup);
          if (t != 0) return;
          sums[g] = partial[0] + partial[1];
          atomic_thread_fence(mem_flags::mem_device, memory_order_seq_cst);
          if (atomic_fetch_add_explicit(finished, 1, memory_order_relaxed) != n - 1) return;
          atomic_thread_fence(mem_flags::mem_device, memory_order_seq_cst);
          for (uint k = 0; k < n; ++k) total[0] += sums[k];
        }"""
    )["idioms"]
    groups = 4096
    total = device.buffer(np.zeros(1, np.float32))
    scratch = [device.buffer(size) for size in (4, groups * 128, groups * 4, 4)]
    kernel(*scratch, total, groups=groups, threadgroup=64)
    assert total.numpy()[0] == groups * 64 * 2.5


def test_a_race_names_a_store_from_the_middle_of_a_long_clean_run(device):
    kernel = device.compile("""kernel void k(device uint* y, uint i [[thread_position_in_grid]]) {
        y[i] = i;
        if (i == 900) y[i] = y[500] + 1;
    }""")["k"]
    sides = r":3: read by thread \(900, 0, 0\).*:2: write by thread \(500, 0, 0\)"
    with pytest.raises(mc.KernelError, match=f"(?s)data race on element 500.*{sides}"):
        kernel(np.zeros(1000, np.uint32), grid=1000)

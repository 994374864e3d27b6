"""What MSL has beyond C++, and what its compiler takes that others do not."""

import re
from pathlib import Path

import numpy as np
import pytest

SOURCE = Path(__file__).with_name("language.metal")
CASES = re.findall(
    r'// gives: (.*)\n(?:kernel void |template\s+..host_name\(")(\w+)', SOURCE.read_text()
)


@pytest.mark.parametrize(("numbers", "name"), CASES, ids=[name for _, name in CASES])
def test_kernel_gives_its_numbers(build, numbers, name):
    kernel = build(SOURCE, name)
    out = np.zeros(32, kernel.parameters[0].scalar)
    kernel(out, grid=1)
    expected = [float(number) for number in numbers.split()]
    assert list(out[: len(expected)]) == expected


def test_every_kernel_has_a_case(device):
    assert sorted(device.compile(SOURCE).names) == sorted(name for _, name in CASES)


def test_function_constants_choose_code_and_parameters(build):
    source = """
        enum { kFirst = 4, kSecond };
        constant bool shifted [[function_constant(kFirst)]];
        constant half2 scale [[function_constant(kSecond)]];
        constant bool plain = !shifted;
        kernel void k(device float2* x, constant float& shift [[function_constant(shifted)]]) {
          *x = plain ? float2(scale) : float2(scale) + shift;
        }"""
    x = np.zeros(2, np.float32)
    build(source, constants={"shifted": False, 5: (1.5, -2)})(x, grid=1)
    assert list(x) == [1.5, -2]
    build(source, constants={4: True, "scale": (1.5, -2)})(x, 10, grid=1)
    assert list(x) == [11.5, 8]


@pytest.mark.not_on("sanitizer")
def test_lanes_share_threadgroup_memory_in_step(build):
    out = np.zeros((32, 2), np.int32)
    build("""
        kernel void k(device int2* out, uint lane [[thread_index_in_simdgroup]]) {
          threadgroup volatile int sums[64];
          sums[lane] = lane, sums[lane + 32] = 0;
          for (uint step = 16; step; step /= 2) {
            const int other = sums[lane + step];
            sums[lane] += other;

          }
          const int total = sums[0];
          if (lane == 0) sums[0] = -1;
          out[lane] = int2(total, sums[0]);
        }""")(out, grid=32, threadgroup=32)
    assert (out == [496, -1]).all()


@pytest.mark.not_on("metal")
def test_only_the_kernel_that_is_asked_for_is_compiled(build):
    x = np.zeros(1, np.int32)
    build("""
        float broken() { return undeclared; }
        kernel void other(texturecube<float> image, device float* x) { *x = broken(); }
        kernel void k(device int* x) { *x = 5; }""")(x, grid=1)
    assert x[0] == 5

// The GPU engine for software float64. A threadgroup sums a Side x Side block, and each thread 4 x
// 4 of that, as integers: a sum has 61 bits and an exponent of its own, which rises with its
// largest term. So it rounds less than a sum of doubles, whatever the scales of the operands.
#pragma once

#include <metalcore/float64.h>
#include <metalcore/gemm/stager.h>

namespace gemm {

/// (high + low / 2^32) · 2^exponent, where `high` has Bits bits and a sign.
template <int Bits>
struct alignas(16) Split {
  enum : int { kZero = -(1 << 16), kNotFinite = 1 << 20 };

  int high, low, exponent;

  static METAL_FUNC Split of(metalcore::f64 x, bool negated) {
    const metalcore::ieee::Wide wide = metalcore::ieee::unpack(x.bits);
    const long size = long(wide.digits >> (32 - Bits));
    const long value = wide.negative != negated ? -size : size;
    const int exponent = !metalcore::ieee::is_finite(x.bits) ? int(kNotFinite)
                         : size == 0                         ? int(kZero)
                                                             : wide.exponent + 64 - Bits;
    return {int((value + 0x80000000l) >> 32), int(value), exponent};
  }
};

template <typename Left, typename Right, uint Side>
struct Emulated {
  using Sum = metalcore::f64;
  using A = Split<30>;
  using B = Split<29>;
  /// So many products of 59 bits, and a sum of 61, fit in a long.
  enum : uint {
    depth = 8,
    across = Side / 4,
    threads = across * across,
    scratch_bytes = 2 * depth * Side * (sizeof(A) + sizeof(int)),
  };

  /// Cutting a term short rounds it down. Every other one is negated, and so rounded up.
  template <bool Alternate, typename Operand, typename Part>
  static METAL_FUNC void put(const thread Stager<Operand, Side, depth, threads>& from,
                             threadgroup Part* parts, threadgroup int* exponents) {
    using From = Stager<Operand, Side, depth, threads>;
#pragma unroll
    for (uint i = 0; i < From::count; ++i) {
      if (!from.holds(i)) continue;
#pragma unroll
      for (uint e = 0; e < From::width; ++e) {
        const uint row = from.across + i * From::rows_at_once, column = from.along + e;
        const uint k = From::along_depth ? column : row, outer = From::along_depth ? row : column;
        const Part part = Part::of(from.runs[i].get(e), Alternate && k % 2);
        parts[k * Side + outer % 4 * across + outer / 4] = part;
        exponents[k * Side + outer] = part.exponent;
      }
    }
  }

  /// For a sum with an infinity or a NaN among its factors.
  METALCORE_OUTLINED Sum one_by_one(Left left, Right right, uint row, uint column, Block block) {
    Sum sum = 0;
    for (uint k = block.begin; k < block.end && sum == sum; ++k) {
      sum += element(left, row, k) * element(right, column, k);
    }
    return sum;
  }

  template <typename Operand>
  static METAL_FUNC Sum element(Operand operand, uint outer, uint k) {
    const uint rest = (Operand::along_depth ? k : outer) % Operand::width;
    return operand
        .load(operand.line(Operand::along_depth ? outer : outer - rest),
              operand.step(Operand::along_depth ? k - rest : k))
        .get(rest);
  }

  template <typename Epilogue>
  static METAL_FUNC void multiply(Left left, Right right, Epilogue epilogue, Product product,
                                  uint3 position, threadgroup uint4* scratch) {
    const Block block = block_of(product, position.x / threads, position.y);
    const uint index = position.x % threads, down = index / across, over = index % across;
    threadgroup A* const lefts = reinterpret_cast<threadgroup A*>(scratch);
    threadgroup B* const rights = reinterpret_cast<threadgroup B*>(scratch + depth * Side);
    threadgroup int4* const highest =
        reinterpret_cast<threadgroup int4*>(scratch + 2 * depth * Side);

    long sums[4][4] = {};
    int exponents[4][4];
#pragma unroll
    for (uint n = 0; n < 16; ++n) exponents[n / 4][n % 4] = 2 * A::kZero;
    Stager<Left, Side, depth, threads> a(left, block.row, index);
    Stager<Right, Side, depth, threads> b(right, block.column, index);
    a.fetch(left, block.begin);
    b.fetch(right, block.begin);
    for (uint first = block.begin; first < block.end; first += depth) {
      threadgroup_barrier(mem_flags::mem_threadgroup);
      put<true>(a, lefts, reinterpret_cast<threadgroup int*>(highest));
      put<false>(b, rights, reinterpret_cast<threadgroup int*>(highest + depth * across));
      a.fetch(left, first + depth);
      b.fetch(right, first + depth);
      threadgroup_barrier(mem_flags::mem_threadgroup);

      int needed[4][4];
#pragma unroll
      for (uint n = 0; n < 16; ++n) {
        const bool full = uint(int(sums[n / 4][n % 4] >> 32) + (1 << 29)) >= 1u << 30;
        needed[n / 4][n % 4] = exponents[n / 4][n % 4] + (full ? 2 : 0);
      }
#pragma unroll
      for (uint k = 0; k < depth; ++k) {
        const int4 x = highest[k * across + down], y = highest[(depth + k) * across + over];
#pragma unroll
        for (uint n = 0; n < 16; ++n) {
          needed[n / 4][n % 4] = max(needed[n / 4][n % 4], x[n / 4] + y[n % 4]);
        }
      }
#pragma unroll
      for (uint n = 0; n < 16; ++n) {
        sums[n / 4][n % 4] >>= min(needed[n / 4][n % 4] - exponents[n / 4][n % 4], 63);
        exponents[n / 4][n % 4] = needed[n / 4][n % 4];
      }

#pragma unroll 2
      for (uint k = 0; k < depth; ++k) {
#pragma unroll
        for (uint n = 0; n < 16; ++n) {
          const A x = lefts[k * Side + n / 4 * across + down];
          const B y = rights[k * Side + n % 4 * across + over];
          const long cross = long(x.high) * y.low + long(x.low) * y.high;
          const long term = (long(x.high) * y.high + (cross >> 32)) >>
                            min(exponents[n / 4][n % 4] - x.exponent - y.exponent, 63);
          sums[n / 4][n % 4] += k % 2 ? -term : term;
        }
      }
    }

#pragma unroll
    for (uint i = 0; i < 4; ++i) {
      const uint row = block.row + 4 * down + i;
      Sum results[4];
#pragma unroll
      for (uint j = 0; j < 4; ++j) results[j] = result_of(sums[i][j], exponents[i][j]);
      if (row >= product.rows) continue;
#pragma unroll
      for (uint j = 0; j < 4; ++j) {
        const uint column = block.column + 4 * over + j;
        if (exponents[i][j] > A::kNotFinite / 2 && column < product.columns) {
          results[j] = one_by_one(left, right, row, column, block);
        }
      }
#pragma unroll
      for (uint j = 0; j < 4; j += Epilogue::width) {
        const uint column = block.column + 4 * over + j;
        if (column < product.columns) epilogue.store(epilogue.row(row), column, results + j);
      }
    }
  }

  METALCORE_OUTLINED Sum result_of(long sum, int exponent) {
    using namespace metalcore::ieee;
    return metalcore::f64_from_bits(
        pack(normalised(ulong(sum < 0 ? -sum : sum), exponent, sum < 0)));
  }
};

}  // namespace gemm

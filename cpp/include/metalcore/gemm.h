// The vendor's matrix product, on devices with the `vendor_gemm` feature.
#pragma once

#include <cstdint>

#include "metalcore/buffer.h"

namespace metalcore {

/// result[i] = left[i] * right[i] for each i below `batches`. The result is contiguous and
/// row-major. Sums are kept in float32, or in float64 for that type, and operands are not rounded.
struct Gemm {
  /// In elements. Rows are contiguous, or if `transposed` columns; `pitch` is the other stride.
  struct Layout {
    std::uint64_t offset = 0;
    std::uint64_t pitch = 0;
    std::uint64_t batch_stride = 0;
    bool transposed = false;
  };

  Scalar element = Scalar::float32;  ///< Any floating-point type.
  Scalar result = Scalar::float32;   ///< The same, or float32 for a 16-bit type.
  std::uint64_t rows = 0;
  std::uint64_t columns = 0;
  std::uint64_t depth = 0;
  std::uint64_t batches = 1;
  Layout left;
  Layout right;
};

/// Queued, or recorded, like a kernel. Throws ValueError if a size is 0 or past 2^31 - 1, a matrix
/// does not fit its buffer, the result overlaps an operand or the device lacks the feature.
void vendor_gemm(const Gemm& gemm, const Buffer& left, const Buffer& right, const Buffer& result);

}  // namespace metalcore

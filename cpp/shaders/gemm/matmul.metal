// Batched matrix products of any strides. The grid is the engine's: see gemm.h.
// clang-format off
// check: ELEMENT=float SUM=float RESULT=float RESULT_WIDTH=4 LEFT_ALONG_DEPTH=1 LEFT_WIDTH=4 RIGHT_ALONG_DEPTH=0 RIGHT_WIDTH=4 ENGINE=3 ROWS=64 COLUMNS=64 DEPTH=16 PART_ROWS=4 PART_COLUMNS=4
// check: ELEMENT=half SUM=float RESULT=half RESULT_WIDTH=4 LEFT_ALONG_DEPTH=1 LEFT_WIDTH=8 RIGHT_ALONG_DEPTH=0 RIGHT_WIDTH=8 ENGINE=4 ROWS=64 COLUMNS=64 DEPTH=32 PART_ROWS=32 PART_COLUMNS=32 THREAD_BOUND=128
// check: ELEMENT=metalcore::f64 SUM=metalcore::f64 RESULT=metalcore::f64 WIDE_SUMS=1 RESULT_WIDTH=2 LEFT_ALONG_DEPTH=1 LEFT_WIDTH=2 RIGHT_ALONG_DEPTH=0 RIGHT_WIDTH=2 ENGINE=5 ROWS=64 THREAD_BOUND=256
// clang-format on
#if WIDE_SUMS
#include <metalcore/complex.h>
#include <metalcore/float64.h>
#endif
#include <metalcore/gemm/gemm.h>
#include <metalcore/gemm/results.h>

#ifdef ENGINE
using LeftMatrix = gemm::Strided<ELEMENT, LEFT_ALONG_DEPTH, LEFT_WIDTH>;
using RightMatrix = gemm::Strided<ELEMENT, RIGHT_ALONG_DEPTH, RIGHT_WIDTH>;

GEMM_KERNEL void matmul(device const ELEMENT* a, constant long& a_offset,
                        constant gemm::Layout& a_layout, device const ELEMENT* b,
                        constant long& b_offset, constant gemm::Layout& b_layout,
                        constant gemm::Product& product, GEMM_RESULT_PARAMETERS,
                        GEMM_POSITION_PARAMETERS) {
  const uint3 position = GEMM_POSITION;
  const auto left =
      gemm::strided<LeftMatrix>(a + a_offset, a_layout, product, product.rows, position.z);
  const auto right =
      gemm::strided<RightMatrix>(b + b_offset, b_layout, product, product.columns, position.z);
  const auto store = GEMM_RESULT(position.y, position.z);
  GEMM_MULTIPLY(LeftMatrix, RightMatrix, left, right, store, product, position);
}
#endif

kernel void add_splits(device const SUM* partials, constant uint& splits, GEMM_RESULT_PARAMETERS,
                       uint3 position [[thread_position_in_grid]],
                       uint3 grid [[threads_per_grid]]) {
  gemm::finish(partials, splits, position, grid, GEMM_RESULT(0, position.z));
}

// Linear layers and convolution as matrix products with an epilogue. The grid is the engine's: see
// gemm/gemm.h.
// clang-format off
// check: ELEMENT=half SUM=float RESULT=half RESULT_WIDTH=4 LEFT_ALONG_DEPTH=1 LEFT_WIDTH=8 RIGHT_ALONG_DEPTH=0 RIGHT_WIDTH=8 ENGINE=4 ROWS=64 COLUMNS=64 DEPTH=32 PART_ROWS=32 PART_COLUMNS=32 THREAD_BOUND=128 STAGES=3
// clang-format on
#include <metalcore/gemm/gemm.h>
#include <metalcore/nn/epilogue.h>
#include <metalcore/nn/patches.h>

#ifdef ENGINE
using LeftMatrix = gemm::Strided<ELEMENT, LEFT_ALONG_DEPTH, LEFT_WIDTH>;
using LeftPatches = nn::Patches<ELEMENT, LEFT_WIDTH>;
using Weights = gemm::Strided<ELEMENT, RIGHT_ALONG_DEPTH, RIGHT_WIDTH>;

GEMM_KERNEL void linear(device const ELEMENT* x, constant long& x_offset,
                        constant gemm::Layout& x_layout, device const ELEMENT* w,
                        constant long& w_offset, constant gemm::Layout& w_layout,
                        constant gemm::Product& product, NN_RESULT_PARAMETERS,
                        uint3 position [[thread_position_in_grid]]) {
  const auto left = gemm::strided<LeftMatrix>(x + x_offset, x_layout, product, product.rows, 0);
  const auto right = gemm::strided<Weights>(w + w_offset, w_layout, product, product.columns, 0);
  const auto epilogue = NN_EPILOGUE(position.y, 0, 0);
  GEMM_MULTIPLY(LeftMatrix, Weights, left, right, epilogue, product, position);
}

#if ENGINE >= GEMM_PANELS
// x: channels last. w: [height, width, channels of a group, filters], with each group's channels
// and filters padded to whole runs. A batch of the product is a group.
GEMM_KERNEL void conv2d_im2col(device const ELEMENT* x, constant long& x_offset,
                               constant nn::Gather& gather, device const ELEMENT* w,
                               constant long& w_offset, constant gemm::Layout& w_layout,
                               constant gemm::Product& product, NN_RESULT_PARAMETERS,
                               uint3 position [[thread_position_in_grid]]) {
  const LeftPatches left = {x + x_offset + position.z * gather.channels.value, gather, product.rows,
                            product.depth};
  const uint padded = gemm::divide_up(product.columns, RIGHT_WIDTH) * RIGHT_WIDTH;
  const auto right = gemm::strided<Weights>(w + w_offset, w_layout, product, padded, position.z);
  const auto epilogue = NN_EPILOGUE(position.y, position.z, product.columns);
  GEMM_MULTIPLY(LeftPatches, Weights, left, right, epilogue, product, position);
}
#endif
#endif

kernel void add_splits(device const float* partials, constant uint& splits, NN_RESULT_PARAMETERS,
                       uint3 position [[thread_position_in_grid]],
                       uint3 grid [[threads_per_grid]]) {
  gemm::finish(partials, splits, position, grid, NN_EPILOGUE(0, position.z, grid.x * RESULT_WIDTH));
}

// Convolution as a matrix product. x: channels last. w: [height, width, channels of a group,
// filters], or the filters first, with each group's channels and filters padded to whole runs. A
// batch of the product is a group. The grid is the engine's: see gemm/gemm.h.
// clang-format off
// check: ELEMENT=half SUM=float RESULT=half RESULT_WIDTH=4 LEFT_ALONG_DEPTH=1 LEFT_WIDTH=8 RIGHT_ALONG_DEPTH=0 RIGHT_WIDTH=8 ENGINE=4 ROWS=64 COLUMNS=64 DEPTH=32 PART_ROWS=32 PART_COLUMNS=32 THREAD_BOUND=128 STAGES=3
// clang-format on
#include <metalcore/gemm/gemm.h>
#include <metalcore/gemm/results.h>
#include <metalcore/nn/patches.h>

using LeftPatches = nn::Patches<ELEMENT, LEFT_WIDTH>;
using Weights = gemm::Strided<ELEMENT, RIGHT_ALONG_DEPTH, RIGHT_WIDTH>;

GEMM_KERNEL void conv2d_im2col(device const ELEMENT* x, constant long& x_offset,
                               constant nn::Gather& gather, device const ELEMENT* w,
                               constant long& w_offset, constant gemm::Layout& w_layout,
                               constant gemm::Product& product, GEMM_RESULT_PARAMETERS,
                               GEMM_POSITION_PARAMETERS) {
  const uint3 position = GEMM_POSITION;
  const LeftPatches left = {x + x_offset + position.z * gather.channels.value, gather, product.rows,
                            product.depth};
  const uint run = RIGHT_ALONG_DEPTH ? 1 : RIGHT_WIDTH;
  const uint padded = gemm::divide_up(product.columns, run) * run;
  const auto right = gemm::strided<Weights>(w + w_offset, w_layout, product, padded, position.z);
  const auto epilogue = GEMM_RESULT(position.y, position.z);
  GEMM_MULTIPLY(LeftPatches, Weights, left, right, epilogue, product, position);
}

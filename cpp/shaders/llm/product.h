// What the matrix products share: their parameters, a thread's rows, and the storing of results.
//
// A product applies one to three matrices, in FORMAT and of `rows.x`, `rows.y` and `rows.z` rows,
// to x: [tokens, columns]. Their results lie side by side in each token's row of `out`, and those
// rows are `stride` apart. Any buffer can stand for one that is not used. `steps` is a sum of Step.
#pragma once

#include <metalcore/llm/formats.h>
#include <metalcore/llm/lanes.h>

#define LLM_PRODUCT(Input)                                                                    \
  device const uchar *first, device const uchar *second, device const uchar *third,           \
      device const Input *x, device const float *norm, device const float *bias,              \
      device float *out, constant uint3 &rows, constant uint &columns, constant uint &tokens, \
      constant uint &stride, constant uint &steps, constant float &eps

namespace llm {

enum Step : uint {
  kNorm = 1,        // x is first RMS-normalised, with weights `norm` and `eps`.
  kGate = 2,        // The result is silu(first x) * (second x), of `rows.x` values.
  kBias = 4,        // `bias` is added.
  kAccumulate = 8,  // The result is added to `out`.
};

// `Count` rows of one matrix, or with kGate half as many of each of two. A matrix is cut into whole
// strips, and rows past its end repeat its last.
template <uint Count>
struct Strip {
  enum : uint { half_count = Count / 2 };

  Blocks halves[2];
  uint tops[2];
  uint last;
  uint per_row;
  uint origin;   // Of the results in a row of `out`.
  uint results;  // How many there are.

  Strip(device const uchar* first, device const uchar* second, device const uchar* third,
        uint3 rows, uint columns, uint steps, uint index) thread {
    const bool gated = steps & kGate;
    const uint each = gated ? uint(half_count) : Count;
    device const uchar* data = first;
    uint height = rows.x, top = index * each;
    origin = 0;
    if (top >= height) {
      top -= (height + Count - 1) / Count * Count;
      origin = height, height = rows.y, data = second;
      if (top >= height) {
        top -= (height + Count - 1) / Count * Count;
        origin += height, height = rows.z, data = third;
      }
    }
    per_row = columns / Format::size;
    halves[0] = blocks_of(data, height * per_row);
    halves[1] = blocks_of(gated ? second : data, height * per_row);
    tops[0] = top;
    tops[1] = gated ? top : top + half_count;
    last = height - 1;
    origin += top;
    results = min(each, height - top);
  }

  Blocks blocks(uint row) const thread { return halves[row / half_count]; }
  uint first_block(uint row) const thread {
    return min(tops[row / half_count] + row % half_count, last) * per_row;
  }
};

METAL_FUNC void store(float value, device const float* bias, device float* row, uint at,
                      uint steps) {
  if (steps & kBias) value += bias[at];
  if (steps & kAccumulate) value += row[at];
  row[at] = value;
}

}  // namespace llm

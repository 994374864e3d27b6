// What the products with a few vectors share: their parameters, a thread's rows, and the storing of
// results.
//
// A product applies `first`, in FORMAT and of `rows.x` rows, to x: [tokens, columns]. Each token's
// results are a row of `out`, and those rows are `stride` apart. `steps` is a sum of Step. Any
// buffer can stand for one that is not used.
//
// If `rows.y` is not 0, `first` and `second` each hold that many experts, one after another.
// Token t then takes expert `routes[t]`, and row `t / rows.z` of x.
#pragma once

#include <metalcore/llm/formats.h>
#include <metalcore/llm/lanes.h>
#include <metalcore/llm/results.h>

#define LLM_PRODUCT(Input)                                                                        \
  device const uchar *first, device const uchar *second, device const uint *routes,               \
      device const Input *x, device const float *norm, device const uchar *ahead,                 \
      LLM_RESULT_PARAMETERS, constant uint3 &rows, constant uint &columns, constant uint &tokens, \
      constant uint &stride, constant uint &steps, constant float &eps

namespace llm {

enum Step : uint {
  kNorm = 1,     // x is first RMS-normalised, with weights `norm` and `eps`.
  kGate = 2,     // The result is silu(first x) * (second x).
  kAhead = 256,  // For each of these, a KiB of `ahead` may be fetched into the cache at the end.
};

struct Route {
  uint expert;
  uint input;

  Route(device const uint* routes, uint3 rows, uint token) thread
      : expert(rows.y ? min(routes[token], rows.y - 1) : 0),
        input(rows.y ? token / rows.z : token) {}
};

// `Count` rows of one matrix, or with kGate half as many of each of two. Rows past the end repeat
// the last.
template <uint Count>
struct Strip {
  enum : uint { half_count = Count / 2 };

  Blocks halves[2];
  uint tops[2];
  uint last;
  uint per_row;
  uint origin;   // Of the results in a row of `out`.
  uint results;  // How many there are.

  Strip(device const uchar* first, device const uchar* second, uint3 rows, uint columns, uint steps,
        uint index, uint expert) thread {
    const bool gated = steps & kGate;
    const uint each = gated ? uint(half_count) : Count;
    per_row = columns / Format::size;
    const uint blocks = max(rows.y, 1u) * rows.x * per_row;
    halves[0] = blocks_of(first, blocks);
    halves[1] = blocks_of(gated ? second : first, blocks);
    origin = index * each;
    results = min(each, rows.x - origin);
    tops[0] = expert * rows.x + origin;
    tops[1] = gated ? tops[0] : tops[0] + half_count;
    last = expert * rows.x + rows.x - 1;
  }

  Blocks blocks(uint row) const thread { return halves[row / half_count]; }
  uint first_block(uint row) const thread {
    return min(tops[row / half_count] + row % half_count, last) * per_row;
  }

  // For a thread that has the sum of every row. Its token's results begin at `start`.
  void store(Results to, long start, const thread float* sums, uint steps) const thread {
    for (uint r = 0; r < results; ++r) {
      const float value = steps & kGate ? silu(sums[r]) * sums[r + half_count] : sums[r];
      store_result(to, start + origin + r, origin + r, value);
    }
  }
};

}  // namespace llm

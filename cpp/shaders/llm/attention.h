// What the attention kernels share.
//
// queries: [tokens, heads.x, HEAD], with tokens `stride` apart. keys, values: [heads.y, capacity,
// HEAD], which already hold those tokens; each of their heads serves heads.x / heads.y neighbouring
// query heads. Token t sees entries 0 to `*position` + t. out: [tokens, heads.x, HEAD]. HEAD is a
// multiple of 8.
//
// A decode kernel may cut the entries into several splits. Then `out` is [tokens, heads.x, splits,
// HEAD + 2]: the weighted sum of values, the largest score and the sum of weights, for
// `merge_splits`.
#pragma once

#pragma METAL fp contract(fast)

#include <metalcore/llm/lanes.h>

#define LLM_ATTENTION                                                              \
  device const float *queries, device const half *keys, device const half *values, \
      device const uint *position, device float *out, constant uint2 &heads,       \
      constant uint &capacity, constant uint &tokens, constant uint &stride, constant float &scale

namespace llm {

// Stands for the largest score before there is one. Infinity would make a NaN when subtracted.
constant constexpr float kNoScore = -1e30f;

METAL_FUNC ulong cache_start(uint2 heads, uint head, uint capacity) {
  return ulong(head / (heads.x / heads.y)) * capacity * HEAD;
}

// The entries of one split, as (begin, end).
METAL_FUNC uint2 split_range(uint length, uint split, uint splits) {
  const uint each = ((length + splits - 1) / splits + 15) & ~15u;
  return min(uint2(split, split + 1) * each, uint2(length));
}

}  // namespace llm

// Joins the splits of the keys: see problem.h. LANES neighbouring threads take turns at the splits
// of RUN features, a multiple of four. Grid: (LANES times runs times queries, heads, batches).
// check: ELEMENT=half EXTRAS=0 RUN=4 LANES=16
#include <metalcore/attention/problem.h>

kernel void attention_merge(device float* partials, device const float* sinks, device ELEMENT* out,
                            constant attention::Problem& how,
                            uint3 position [[thread_position_in_grid]]) {
  const attention::Results results = {how, out, partials, sinks};
  const uint runs = gemm::divide_up(how.value_depth, RUN), index = position.x / LANES;
  const uint query = index / runs, lane = position.x % LANES;
  const uint first = index % runs * RUN, count = min(uint(RUN), how.value_depth - first);
  const ulong pitch = how.value_depth + 4;
  device const float* const splits = results.partial(position.z, position.y, query, 0);

  float largest = -INFINITY, total = 0;
#pragma unroll 4
  for (uint split = lane; split < how.splits.value; split += LANES)
    largest = attention::larger(largest, splits[split * pitch + how.value_depth]);
#if LANES > 1
  for (ushort bit = 1; bit < LANES; bit *= 2)
    largest = max(largest, simd_shuffle_xor(largest, bit));
#endif
  float4 sums[RUN / 4] = {};
#pragma unroll 4
  for (uint split = lane; split < how.splits.value; split += LANES) {
    device const float* const partial = splits + split * pitch;
    const float fade = attention::weight(partial[how.value_depth], attention::reference(largest));
    total += fade * partial[how.value_depth + 1];
    for (uint i = 0; i < (RUN == 4 ? 1 : count / 4); ++i)
      sums[i] += fade * reinterpret_cast<device const float4*>(partial + first)[i];
  }
#if LANES > 1
  for (ushort bit = 1; bit < LANES; bit *= 2) {
    total += simd_shuffle_xor(total, bit);
    for (uint i = 0; i < RUN / 4; ++i) sums[i] += simd_shuffle_xor(sums[i], bit);
  }
  if (lane) return;
#endif
  const auto result = results.whole(position.z, position.y, query, largest, total, first == 0);
  for (uint i = 0; i < (RUN == 4 ? 1 : count / 4); ++i) {
    result.store(first + 4 * i, float2(sums[i].x, sums[i].y));
    result.store(first + 4 * i + 2, float2(sums[i].z, sums[i].w));
  }
}

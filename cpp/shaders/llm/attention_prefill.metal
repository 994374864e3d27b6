// Causal flash attention for many queries, on SIMD-group matrices. See attention.h. Queries and
// weights are rounded to float16. Threadgroups: (tokens / 64, heads.x), of 128 threads.
// check: HEAD=128
// check: HEAD=40
#include <metalcore/llm/attention.h>
#include <metalcore/matrix/tile.h>

enum : uint {
  kAcross = (HEAD + 15) / 16,
  kPitch = kAcross * 16 + 8,
  kDown = HEAD > 128 ? 1 : 2,  // Tiles of entries that are staged at a time.
};

[[max_total_threads_per_threadgroup(128)]] kernel void attention_prefill(
    LLM_ATTENTION, uint2 group [[threadgroup_position_in_grid]],
    uint2 groups [[threadgroups_per_grid]], uint rank [[thread_index_in_threadgroup]]) {
  threadgroup uint4 staged_keys[16 * kDown * kPitch / 8];
  threadgroup uint4 staged_values[16 * kDown * kPitch / 8];
  threadgroup const half* const key_rows = reinterpret_cast<threadgroup const half*>(staged_keys);
  threadgroup const half* const value_rows =
      reinterpret_cast<threadgroup const half*>(staged_values);

  // The last tokens have the most to do, so they start first.
  const uint block = (groups.x - 1 - group.x) * 64, top = block + rank / 32 * 16, lane = rank % 32;
  const uint start = *position, length = start + min(block + 64, tokens);
  keys += llm::cache_start(heads, group.y, capacity);
  values += llm::cache_start(heads, group.y, capacity);

  Tile<half> query[kAcross];
  Tile<float> sums[kAcross];
#pragma unroll
  for (uint j = 0; j < kAcross; ++j) {
    query[j] = filled_tile<half>(0);
    sums[j] = filled_tile<float>(0);
#pragma unroll
    for (uint i = 0; i < 8; ++i) {
      const uint token = top + tile_row(lane, i / 4), column = 16 * j + tile_column(lane, i % 4);
      const bool inside = token < tokens && column < HEAD;
      tile_set(query[j], i / 4, i % 4,
               inside ? queries[ulong(token) * stride + group.y * HEAD + column] : 0.0f);
    }
  }
  float most[2] = {llm::kNoScore, llm::kNoScore}, total[2] = {};

  for (uint begin = 0; begin < length; begin += 16 * kDown) {
    threadgroup_barrier(mem_flags::mem_threadgroup);
    for (uint at = rank; at < 16 * kDown * 2 * kAcross; at += 128) {
      const uint row = at / (2 * kAcross), column = at % (2 * kAcross) * 8;
      const bool inside = begin + row < length && column < HEAD;
      const ulong from = ulong(begin + row) * HEAD + column;
      staged_keys[(row * kPitch + column) / 8] =
          inside ? *reinterpret_cast<device const uint4*>(keys + from) : uint4(0);
      staged_values[(row * kPitch + column) / 8] =
          inside ? *reinterpret_cast<device const uint4*>(values + from) : uint4(0);
    }
    threadgroup_barrier(mem_flags::mem_threadgroup);
    if (top >= tokens || begin > start + top + 15) continue;

    Tile<float> scores[kDown];
    float next[2] = {most[0], most[1]};
#pragma unroll
    for (uint k = 0; k < kDown; ++k) {
      scores[k] = filled_tile<float>(0);
#pragma unroll
      for (uint j = 0; j < kAcross; ++j) {
        RightTile<half> key;
        tile_load_aligned(key, key_rows + 16 * (k * kPitch + j), kPitch, true);
        tile_multiply_accumulate(scores[k], query[j], key);
      }
#pragma unroll
      for (uint i = 0; i < 8; ++i) {
        const bool seen =
            begin + 16 * k + tile_column(lane, i % 4) <= start + top + tile_row(lane, i / 4);
        const float score = seen ? tile_get(scores[k], i / 4, i % 4) * scale : -INFINITY;
        tile_set(scores[k], i / 4, i % 4, score);
        next[i / 4] = max(next[i / 4], score);
      }
    }
#pragma unroll
    for (uint row = 0; row < 2; ++row) {
      next[row] = tile_row_max(next[row]);
      const float fade = fast::exp(most[row] - next[row]);
      most[row] = next[row];
      total[row] *= fade;
#pragma unroll
      for (uint i = 0; i < 4 * kAcross; ++i)
        tile_set(sums[i / 4], row, i % 4, tile_get(sums[i / 4], row, i % 4) * fade);
    }
#pragma unroll
    for (uint k = 0; k < kDown; ++k) {
      Tile<half> weights = filled_tile<half>(0);
#pragma unroll
      for (uint i = 0; i < 8; ++i) {
        const float weight = fast::exp(tile_get(scores[k], i / 4, i % 4) - most[i / 4]);
        tile_set(weights, i / 4, i % 4, weight);
        total[i / 4] += weight;
      }
#pragma unroll
      for (uint j = 0; j < kAcross; ++j) {
        RightTile<half> value;
        tile_load_aligned(value, value_rows + 16 * (k * kPitch + j), kPitch);
        tile_multiply_accumulate(sums[j], weights, value);
      }
    }
  }

#pragma unroll
  for (uint row = 0; row < 2; ++row) {
    const float inverse = 1 / tile_row_sum(total[row]);
    const uint token = top + tile_row(lane, row);
#pragma unroll
    for (uint i = 0; i < 4 * kAcross; ++i) {
      const uint column = i / 4 * 16 + tile_column(lane, i % 4);
      const float value = tile_get(sums[i / 4], row, i % 4) * inverse;
      if (token < tokens && column < HEAD)
        out[(ulong(token) * heads.x + group.y) * HEAD + column] = value;
    }
  }
}

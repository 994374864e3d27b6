// Flash attention for one query at a time, on a GPU. See attention.h.
// check: HEAD=128 SHARE=1 THREADS=512
// check: HEAD=80 SHARE=4 THREADS=256
#include <metalcore/llm/attention.h>

// Each lane holds 8 elements of a head, and a team of lanes takes 4 entries at a time.
enum : uint {
  kTeam = HEAD <= 32 ? 4
  : HEAD <= 64       ? 8
  : HEAD <= 128      ? 16
                     : 32,
  kTeams = THREADS / kTeam,
  kAtOnce = 4,
};

struct Eight {
  float4 low, high;
};

METAL_FUNC Eight widen(uint4 words) {
  return {float4(as_type<half4>(uint2(words.x, words.y))),
          float4(as_type<half4>(uint2(words.z, words.w)))};
}

// A threadgroup of THREADS serves SHARE query heads from one reading of their keys and values.
// Threadgroups: (heads.x / SHARE, splits, tokens).
[[max_total_threads_per_threadgroup(THREADS)]] kernel void attention_decode(
    LLM_ATTENTION, uint3 group [[threadgroup_position_in_grid]],
    uint3 groups [[threadgroups_per_grid]], uint rank [[thread_index_in_threadgroup]]) {
  const uint first_head = group.x * SHARE, team = rank / kTeam;
  const bool idle = rank % kTeam * 8 >= HEAD;
  const uint column = idle ? 0 : rank % kTeam * 8;
  const uint2 range = llm::split_range(*position + group.z + 1, group.y, groups.y);
  keys += llm::cache_start(heads, first_head, capacity) + column;
  values += llm::cache_start(heads, first_head, capacity) + column;

  Eight query[SHARE], sums[SHARE];
  float most[SHARE], total[SHARE];
#pragma unroll
  for (uint h = 0; h < SHARE; ++h) {
    device const float4* const at = reinterpret_cast<device const float4*>(
        queries + ulong(group.z) * stride + (first_head + h) * HEAD + column);
    query[h] = {at[0] * (idle ? 0.0f : scale), at[1] * (idle ? 0.0f : scale)};
    sums[h] = {float4(0), float4(0)};
    most[h] = llm::kNoScore;
    total[h] = 0;
  }

  for (uint begin = range.x; begin < range.y; begin += kAtOnce * kTeams) {
    uint4 key_words[kAtOnce], value_words[kAtOnce];
#pragma unroll
    for (uint i = 0; i < kAtOnce; ++i) {
      const uint entry = min(begin + i * kTeams + team, range.y - 1);
      key_words[i] = *reinterpret_cast<device const uint4*>(keys + ulong(entry) * HEAD);
      value_words[i] = *reinterpret_cast<device const uint4*>(values + ulong(entry) * HEAD);
    }
#pragma unroll
    for (uint h = 0; h < SHARE; ++h) {
      float scores[kAtOnce], next = most[h];
#pragma unroll
      for (uint i = 0; i < kAtOnce; ++i) {
        const Eight key = widen(key_words[i]);
        float score = dot(key.low, query[h].low) + dot(key.high, query[h].high);
#pragma unroll
        for (uint bit = 1; bit < kTeam; bit *= 2) score += simd_shuffle_xor(score, ushort(bit));
        scores[i] = begin + i * kTeams + team < range.y ? score : -INFINITY;
        next = max(next, scores[i]);
      }
      const float fade = fast::exp(most[h] - next);
      most[h] = next;
      total[h] *= fade;
      sums[h].low *= fade;
      sums[h].high *= fade;
#pragma unroll
      for (uint i = 0; i < kAtOnce; ++i) {
        const float weight = fast::exp(scores[i] - next);
        const Eight value = widen(value_words[i]);
        total[h] += weight;
        sums[h].low += weight * value.low;
        sums[h].high += weight * value.high;
      }
    }
  }

  // Teams meet within their SIMD group, and then the SIMD groups in threadgroup memory.
  threadgroup float4 part_sums[SHARE][THREADS / 32][HEAD / 4];
  threadgroup float2 part_weights[SHARE][THREADS / 32];
#pragma unroll
  for (uint h = 0; h < SHARE; ++h) {
    float next = most[h];
#pragma unroll
    for (uint bit = kTeam; bit < 32; bit *= 2)
      next = max(next, simd_shuffle_xor(next, ushort(bit)));
    const float fade = fast::exp(most[h] - next);
    float4 low = sums[h].low * fade, high = sums[h].high * fade;
    float weight = total[h] * fade;
#pragma unroll
    for (uint bit = kTeam; bit < 32; bit *= 2) {
      low += simd_shuffle_xor(low, ushort(bit));
      high += simd_shuffle_xor(high, ushort(bit));
      weight += simd_shuffle_xor(weight, ushort(bit));
    }
    if (rank % 32 < HEAD / 8) {
      part_sums[h][rank / 32][column / 4] = low;
      part_sums[h][rank / 32][column / 4 + 1] = high;
    }
    if (rank % 32 == 0) part_weights[h][rank / 32] = float2(next, weight);
  }
  threadgroup_barrier(mem_flags::mem_threadgroup);

  for (uint at = rank; at < SHARE * HEAD; at += THREADS) {
    const uint h = at / HEAD, i = at % HEAD;
    float next = llm::kNoScore, sum = 0, weight = 0;
#pragma unroll
    for (uint part = 0; part < THREADS / 32; ++part) next = max(next, part_weights[h][part].x);
#pragma unroll
    for (uint part = 0; part < THREADS / 32; ++part) {
      const float fade = fast::exp(part_weights[h][part].x - next);
      sum += fade * reinterpret_cast<threadgroup const float*>(part_sums[h][part])[i];
      weight += fade * part_weights[h][part].y;
    }
    const ulong row = ulong(group.z) * heads.x + first_head + h;
    if (groups.y == 1) {
      out[row * HEAD + i] = sum / weight;
    } else {
      device float* const partial = out + (row * groups.y + group.y) * (HEAD + 2);
      partial[i] = sum;
      if (i < 2) partial[HEAD + i] = i == 0 ? next : weight;
    }
  }
}

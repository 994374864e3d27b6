// Flash attention with no barriers or SIMD groups. See attention.h.
// check: HEAD=64
#include <metalcore/llm/attention.h>

// Vectors along a head.
enum : uint { kWidth = HEAD % llm::kLanes == 0 ? uint(llm::kLanes) : 8u, kParts = HEAD / kWidth };
using Part = vec<float, kWidth>;
using Floats = vec<float, llm::kLanes>;

// A thread takes one query. Grid: (heads.x, splits, tokens).
kernel void serial_attention_decode(LLM_ATTENTION, uint3 at [[thread_position_in_grid]],
                                    uint3 grid [[threads_per_grid]]) {
  const uint2 range = llm::split_range(*position + at.z + 1, at.y, grid.y);
  keys += llm::cache_start(heads, at.x, capacity);
  values += llm::cache_start(heads, at.x, capacity);
  Part query[kParts], sums[kParts];
#pragma unroll
  for (uint p = 0; p < kParts; ++p) {
    query[p] = llm::load<kWidth>(queries + ulong(at.z) * stride + at.x * HEAD + p * kWidth) * scale;
    sums[p] = Part(0.0f);
  }
  constexpr uint at_once = 64;
  float most = llm::kNoScore, total = 0;
  for (uint begin = range.x; begin < range.y; begin += at_once) {
    const uint count = min(at_once, range.y - begin);
    Floats vectors[at_once / llm::kLanes];
    thread float* const scores = reinterpret_cast<thread float*>(vectors);
    for (uint i = 0; i < at_once / llm::kLanes; ++i) vectors[i] = Floats(-INFINITY);
    float next = most;
    for (uint i = 0; i < count; ++i) {
      const ulong entry = ulong(begin + i) * HEAD;
      Part products(0.0f);
#pragma unroll
      for (uint p = 0; p < kParts; ++p) {
#ifdef METALCORE_WIDE_VECTORS
        if (p * kWidth % 32 == 0) prefetch(values + entry + p * kWidth);
#endif
        products += query[p] * llm::load<kWidth>(keys + entry + p * kWidth);
      }
      scores[i] = llm::Across<kWidth>::sum(products);
      next = llm::larger(next, scores[i]);
    }
    const float fade = llm::exponential(most - next);
    most = next;
    total *= fade;
    for (uint i = 0; i < at_once / llm::kLanes; ++i) {
      vectors[i] = llm::exponential(vectors[i] - most);
      total += llm::Across<llm::kLanes>::sum(vectors[i]);
    }
#pragma unroll
    for (uint p = 0; p < kParts; ++p) sums[p] *= fade;
    for (uint i = 0; i < count; ++i) {
#pragma unroll
      for (uint p = 0; p < kParts; ++p)
        sums[p] += scores[i] * llm::load<kWidth>(values + ulong(begin + i) * HEAD + p * kWidth);
    }
  }
  const bool whole = grid.y == 1;
  out += ((ulong(at.z) * heads.x + at.x) * grid.y + at.y) * (whole ? HEAD : HEAD + 2);
#pragma unroll
  for (uint p = 0; p < kParts; ++p) {
    *reinterpret_cast<device packed_vec<float, kWidth>*>(out + p * kWidth) =
        sums[p] * (whole ? 1 / total : 1.0f);
  }
  if (!whole) out[HEAD] = most, out[HEAD + 1] = total;
}

// A vector's lanes are tokens here, so no sum runs across lanes.
METAL_FUNC void attend_lanes(device const float* queries, device const half* keys,
                             device const half* values, device float* out, uint first_entry,
                             uint count, uint stride, uint out_stride, float scale) {
  constexpr uint at_once = 8, lanes = llm::kLanes;
  Floats query[HEAD], sums[HEAD], last_seen;
  for (uint lane = 0; lane < lanes; ++lane) {
    const uint token = min(lane, count - 1);
    last_seen[lane] = float(first_entry + token);
    for (uint i = 0; i < HEAD; ++i) query[i][lane] = queries[ulong(token) * stride + i] * scale;
  }
  for (uint i = 0; i < HEAD; ++i) sums[i] = Floats(0.0f);
  Floats most(llm::kNoScore), total(0.0f);

  const uint length = first_entry + count;
  for (uint begin = 0; begin < length; begin += at_once) {
    Part key_parts[at_once * kParts], value_parts[at_once * kParts];
    for (uint k = 0; k < at_once; ++k) {
      const ulong entry = ulong(min(begin + k, length - 1)) * HEAD;
#pragma unroll
      for (uint p = 0; p < kParts; ++p) {
        key_parts[k * kParts + p] = llm::load<kWidth>(keys + entry + p * kWidth);
        value_parts[k * kParts + p] = llm::load<kWidth>(values + entry + p * kWidth);
      }
    }
    const thread float* const key_rows = reinterpret_cast<const thread float*>(key_parts);
    const thread float* const value_rows = reinterpret_cast<const thread float*>(value_parts);

    Floats scores[at_once], next = most;
#pragma unroll
    for (uint k = 0; k < at_once; ++k) scores[k] = Floats(0.0f);
#pragma unroll 2
    for (ulong i = 0; i < HEAD; ++i) {
#pragma unroll
      for (uint k = 0; k < at_once; ++k) scores[k] += query[i] * key_rows[k * HEAD + i];
    }
#pragma unroll
    for (uint k = 0; k < at_once; ++k) {
      scores[k] = select(scores[k], Floats(-INFINITY), Floats(float(begin + k)) > last_seen);
      next = llm::larger(next, scores[k]);
    }
    const Floats fade = llm::exponential(most - next);
    most = next;
    total *= fade;
#pragma unroll
    for (uint k = 0; k < at_once; ++k) {
      scores[k] = llm::exponential(scores[k] - most);
      total += scores[k];
    }
#pragma unroll 2
    for (ulong i = 0; i < HEAD; ++i) {
      Floats sum = sums[i] * fade;
#pragma unroll
      for (uint k = 0; k < at_once; ++k) sum += scores[k] * value_rows[k * HEAD + i];
      sums[i] = sum;
    }
  }
  const Floats inverse = 1.0f / total;
  for (uint i = 0; i < HEAD; ++i) sums[i] *= inverse;
  for (uint lane = 0; lane < count; ++lane) {
    for (uint i = 0; i < HEAD; ++i) out[ulong(lane) * out_stride + i] = sums[i][lane];
  }
}

// A thread takes 16 tokens of one head. Grid: (tokens / 16, heads.x).
kernel void serial_attention_prefill(LLM_ATTENTION, uint2 at [[thread_position_in_grid]]) {
  const ulong cache = llm::cache_start(heads, at.y, capacity);
  for (uint token = 16 * at.x; token < min(16 * at.x + 16, tokens); token += llm::kLanes) {
    attend_lanes(queries + ulong(token) * stride + at.y * HEAD, keys + cache, values + cache,
                 out + (ulong(token) * heads.x + at.y) * HEAD, *position + token,
                 min(uint(llm::kLanes), tokens - token), stride, heads.x * HEAD, scale);
  }
}

// Rotary position embedding, and the float16 KV cache: keys and values are each
// [kv_heads, capacity, size]. The first `2 * pairs` elements of a head turn, in pairs of neighbours
// or, with kSplit, i with i + pairs. `turns` is [tokens, pairs] of (cosine, sine).
// check: SERIAL=0
// check: SERIAL=1
#include <metal_stdlib>
using namespace metal;

#ifndef SERIAL
#define SERIAL 0
#endif

enum : uint { kSplit = 1, kNorm = 2 };

// The turns for tokens from `*position` on, times `magnitude`. Grid: (pairs, tokens).
kernel void rope_turns(device const float* frequencies, device const uint* position,
                       device float2* turns, constant float& magnitude,
                       uint2 at [[thread_position_in_grid]], uint2 grid [[threads_per_grid]]) {
  const float angle = float(*position + at.y) * frequencies[at.x];
  turns[at.y * grid.x + at.x] = magnitude * float2(precise::cos(angle), precise::sin(angle));
}

METAL_FUNC float2 turned(float2 pair, float2 turn) {
  return float2(pair.x * turn.x - pair.y * turn.y, pair.x * turn.y + pair.y * turn.x);
}

template <bool Split, typename T>
METAL_FUNC void turn_head(device const float* x, device const float* norm,
                          device const float2* turns, device T* out, uint size, uint pairs,
                          bool normalizes, float scale, uint lane, uint lanes) {
  for (ulong i = lane; i < pairs; i += lanes) {
    const ulong a = Split ? i : 2 * i, b = Split ? i + pairs : 2 * i + 1;
    float2 pair = float2(x[a], x[b]);
    if (normalizes) pair *= scale * float2(norm[a], norm[b]);
    pair = turned(pair, turns[i]);
    out[a] = T(pair.x);
    out[b] = T(pair.y);
  }
  for (ulong i = 2 * pairs + lane; i < size; i += lanes)
    out[i] = T(normalizes ? x[i] * scale * norm[i] : x[i]);
}

// qkv: [tokens, heads.x + 2 * heads.y, size]. Queries and keys are RMS-normalised, with kNorm, and
// turned. Queries change in place; keys and values go into the cache from `*position` on.
// Grid: (32, or 1 with SERIAL; heads.x + 2 * heads.y; tokens), a SIMD group for each head.
kernel void qk_norm_rope(device float* qkv, device const float* query_norm,
                         device const float* key_norm, device const float2* turns,
                         device const uint* position, device half* keys, device half* values,
                         constant uint2& heads, constant uint& size, constant uint& pairs,
                         constant uint& capacity, constant uint& steps, constant float& eps,
                         uint3 at [[thread_position_in_grid]]) {
  const uint lanes = SERIAL ? 1 : 32, lane = SERIAL ? 0 : at.x;
  device float* const x = qkv + (ulong(at.z) * (heads.x + 2 * heads.y) + at.y) * size;
  const ulong slot = *position + at.z;
  if (at.y >= heads.x + heads.y) {
    values += (ulong(at.y - heads.x - heads.y) * capacity + slot) * size;
    for (ulong i = lane; i < size; i += lanes) values[i] = half(x[i]);
    return;
  }
  const bool normalizes = steps & kNorm;
  float scale = 0;
  if (normalizes) {
    for (uint i = lane; i < size; i += lanes) scale += x[i] * x[i];
#if !SERIAL
    scale = simd_sum(scale);
#endif
    scale = rsqrt(scale / float(size) + eps);
  }
  turns += at.z * pairs;
  if (at.y >= heads.x) {
    keys += (ulong(at.y - heads.x) * capacity + slot) * size;
    if (steps & kSplit) {
      turn_head<true>(x, key_norm, turns, keys, size, pairs, normalizes, scale, lane, lanes);
    } else {
      turn_head<false>(x, key_norm, turns, keys, size, pairs, normalizes, scale, lane, lanes);
    }
  } else if (steps & kSplit) {
    turn_head<true>(x, query_norm, turns, x, size, pairs, normalizes, scale, lane, lanes);
  } else {
    turn_head<false>(x, query_norm, turns, x, size, pairs, normalizes, scale, lane, lanes);
  }
}

// Of the first `length` entries, drops `drop` after the first `keep`, moves the rest down, and
// turns their keys back by `turns`, which is for position `drop`. A thread moves every `drop`th
// entry in order, so nothing is overwritten before it is read. Grid: (size / 2, drop, kv_heads).
kernel void kv_shift(device half* keys, device half* values, device const float2* turns,
                     constant uint& pairs, constant uint& capacity, constant uint& length,
                     constant uint& keep, constant uint& steps,
                     uint3 at [[thread_position_in_grid]], uint3 grid [[threads_per_grid]]) {
  const uint size = 2 * grid.x, drop = grid.y;
  const bool split = (steps & kSplit) && at.x < pairs;
  const uint a = split ? at.x : 2 * at.x, b = split ? at.x + pairs : 2 * at.x + 1;
  const float2 back = at.x < pairs ? turns[at.x] * float2(1, -1) : float2(1, 0);
  for (uint slot = keep + at.y; slot + drop < length; slot += drop) {
    const ulong to = (ulong(at.z) * capacity + slot) * size, from = to + ulong(drop) * size;
    const float2 key = turned(float2(keys[from + a], keys[from + b]), back);
    keys[to + a] = half(key.x);
    keys[to + b] = half(key.y);
    values[to + a] = values[from + a];
    values[to + b] = values[from + b];
  }
}

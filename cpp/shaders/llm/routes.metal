// Which experts a token takes, and which tokens an expert takes.
// check: LANES=1
// check: LANES=32
#include <metal_stdlib>
using namespace metal;

// A number that orders as the float does, with NaN the least. None is 0.
METAL_FUNC uint rank_of(float score) {
  const uint bits = as_type<uint>(score + 0.0f);
  return isnan(score) ? 1 : bits >> 31 ? ~bits : bits | 0x80000000u;
}

// scores: [tokens, experts]. routes: [tokens, count], the places of the largest in falling order;
// of equals, the first. Grid: (LANES, tokens), where LANES is 1 or a SIMD group.
kernel void choose_routes(device const float* scores, device uint* routes, constant uint& experts,
                          constant uint& count, uint2 at [[thread_position_in_grid]]) {
  scores += ulong(at.y) * experts;
  uint last_rank = ~0u, last_place = 0;
  for (uint chosen = 0; chosen < count; ++chosen) {
    uint best = 0, place = 0;
    for (uint i = at.x; i < experts; i += LANES) {
      const uint rank = rank_of(scores[i]);
      const bool is_left = rank < last_rank || (rank == last_rank && i > last_place);
      if (is_left && rank > best) best = rank, place = i;
    }
#if LANES > 1
    last_rank = simd_max(best);
    last_place = simd_min(best == last_rank ? place : ~0u);
#else
    last_rank = best, last_place = place;
#endif
    if (at.x == 0) routes[ulong(at.y) * count + chosen] = last_place;
  }
}

// Sorts the places of `routes`, [count], by expert into tiles of `size`, each of one expert.
// groups: [tiles, 1 + size], a tile's expert and then its places, with ~0 for none. `tiles` is at
// least count / size + experts. Grid: (LANES, experts + 1), whose last row marks the unused tiles.
kernel void group_routes(device const uint* routes, device uint* groups, device const uint* counts,
                         constant uint& count, constant uint& size, constant uint& tiles,
                         uint2 at [[thread_position_in_grid]], uint2 grid [[threads_per_grid]]) {
  const uint expert = at.y, experts = grid.y - 1;
  uint first = 0;
  for (uint i = 0; i < expert; ++i) first += (counts[i] + size - 1) / size;
  groups += ulong(first) * (1 + size);
  const uint own = expert < experts ? counts[expert] : 0;
  const uint end = expert < experts ? (own + size - 1) / size * size : (tiles - first) * size;
  for (uint i = at.x * size; i < end; i += LANES * size) groups[i + i / size] = own ? expert : ~0u;
  for (uint i = own + at.x; i < end; i += LANES) groups[i + i / size + 1] = ~0u;
  for (uint start = 0, found = 0; found < own; start += LANES) {
    const uint place = start + at.x;
    const uint is_own = place < count && min(routes[place], experts - 1) == expert;
#if LANES > 1
    const uint slot = found + simd_prefix_exclusive_sum(is_own);
    found += simd_sum(is_own);
#else
    const uint slot = found;
    found += is_own;
#endif
    if (is_own) groups[slot + slot / size + 1] = place;
  }
}

// How many of `routes`, [count], name each expert. Grid: (LANES, experts).
kernel void count_routes(device const uint* routes, device uint* counts, constant uint& count,
                         uint2 at [[thread_position_in_grid]], uint2 grid [[threads_per_grid]]) {
  uint own = 0;
  for (uint i = at.x; i < count; i += LANES) own += min(routes[i], grid.y - 1) == at.y;
#if LANES > 1
  own = simd_sum(own);
#endif
  if (at.x == 0) counts[at.y] = own;
}

// The positions of the true bytes of mask: [size], which is cut into chunks. A team of LANES
// threads, 1 or a SIMD group, takes each. `count_true` writes counts: [chunks]; `list_true` takes
// their running sum, ends: [chunks].
//
// check: LANES=32
// check: LANES=1
#include <metal_stdlib>
using namespace metal;

struct Chunks {
  ulong size;
  uint chunk, count;
};

kernel void count_true(device const uchar* mask, device ulong* counts, constant Chunks& chunks,
                       uint position [[thread_position_in_grid]]) {
  const uint team = position / LANES, lane = position % LANES;
  if (team >= chunks.count) return;
  const ulong begin = ulong(team) * chunks.chunk;
  const uint size = uint(min(ulong(chunks.chunk), chunks.size - begin));
  mask += begin;
  uint count = 0;
#if LANES > 1
#pragma unroll 16
#endif
  for (ulong i = lane; i < size; i += LANES) count += mask[i] != 0;
#if LANES > 1
  count = simd_sum(count);
#endif
  if (lane == 0) counts[team] = count;
}

kernel void list_true(device const uchar* mask, device const ulong* ends, device long* found,
                      constant Chunks& chunks, uint position [[thread_position_in_grid]]) {
  const uint team = position / LANES;
  if (team >= chunks.count) return;
  const ulong end = ends[team];
  ulong next = team ? ends[team - 1] : 0, at = ulong(team) * chunks.chunk;
#if LANES == 1
  while (next < end && at < chunks.size) {
    const ulong stop = min(at + 32, chunks.size);
    uchar any = stop - at < 32;
    if (!any) {
      for (uint i = 0; i < 32; ++i) any |= mask[at + i];
    }
    // A position that is not wanted is overwritten, which is cheaper than a branch on the mask.
    for (; any && next < end && at < stop; ++at) {
      found[next] = long(at);
      next += mask[at] != 0;
    }
    at = stop;
  }
#else
  const uint lane = position % LANES, batch = 8;
  for (; next < end && at < chunks.size; at += batch * LANES) {
    bool wanted[batch];
#pragma unroll
    for (uint j = 0; j < batch; ++j) {
      const ulong i = at + j * LANES + lane;
      wanted[j] = i < chunks.size && mask[i] != 0;
    }
#pragma unroll
    for (uint j = 0; j < batch; ++j) {
      const uint votes = uint(simd_vote::vote_t(simd_ballot(wanted[j])));
      if (wanted[j]) found[next + popcount(votes & ((1u << lane) - 1))] = at + j * LANES + lane;
      next += popcount(votes);
    }
  }
#endif
}

// The counting sort that opens a multi-scalar multiplication. Each sum has `sets` sets of buckets,
// and the table of points has a copy for each `sets` windows. Each non-zero digit of a scalar goes
// to the bucket (set << (bits - 1)) + |digit| - 1, as the entry 2 * point + (digit < 0).
#include <metalcore/zk/digits.h>
using namespace metal;
using namespace metalcore::zk;

/// Adds one to counters[key] if `wanted`, and returns what it held.
ZK_INLINE uint take_slot(device atomic_uint* counters, uint key, bool wanted, uint lane) {
  uint slot = 0;
#ifndef ZK_NO_SIMD
  // Equal scalars would queue at one counter, so lanes with the same key go together. The search
  // ends at the first key that no other lane shares, which for random scalars is at once.
  uint waiting = uint(simd_vote::vote_t(simd_ballot(wanted)));
  while (waiting != 0) {
    const ushort leader = ushort(ctz(waiting));
    const bool same = simd_shuffle(key, leader) == key && wanted;
    const uint peers = uint(simd_vote::vote_t(simd_ballot(same)));
    if (popcount(peers) == 1) break;
    uint base = 0;
    if (lane == leader) {
      base = atomic_fetch_add_explicit(counters + key, popcount(peers), memory_order_relaxed);
    }
    base = simd_shuffle(base, leader);
    if (same) {
      slot = base + popcount(peers & ((1u << lane) - 1));
      wanted = false;
    }
    waiting &= ~peers;
  }
#endif
  return wanted ? atomic_fetch_add_explicit(counters + key, 1u, memory_order_relaxed) : slot;
}

struct SortJob {
  uint bits, sets;
  uint width;   // The scalars of one sum.
  uint points;  // In one copy. The scalars go round them, from the one numbered `first`.
  uint first;
};

// Run once to count, and again to place, when `counters` holds where each bucket starts. That
// leaves where each ends. scalars: [count, 8]. Grid: [count, windows].
kernel void msm_sort(constant SortJob& job, device const uint* scalars,
                     device atomic_uint* counters, device uint* entries, constant uint& place,
#ifndef ZK_NO_SIMD
                     uint lane [[thread_index_in_simdgroup]],
#endif
                     uint2 at [[thread_position_in_grid]]) {
#ifdef ZK_NO_SIMD
  const uint lane = 0;
#endif
  const int digit = signed_digit(scalars + 8 * at.x, at.y, job.bits);
  const uint set = at.x / job.width * job.sets + at.y % job.sets;
  const uint key = (set << (job.bits - 1)) + uint(abs(digit)) - 1;
  const uint slot = take_slot(counters, key, digit != 0, lane);
  if (!place || digit == 0) return;
  const uint point = at.y / job.sets * job.points + (job.first + at.x) % job.points;
  entries[slot] = 2 * point + uint(digit < 0);
}

// One level of an exclusive prefix sum. Going up, totals[t] becomes the sum of run t of `values`;
// going down, that run is scanned in place, starting from totals[t]. One thread per run.
kernel void msm_scan(device uint* values, device uint* totals, constant uint& count,
                     constant uint& run, constant uint& down, uint t [[thread_position_in_grid]]) {
  uint sum = down ? totals[t] : 0;
  for (uint i = t * run; i < min(t * run + run, count); ++i) {
    const uint value = values[i];
    if (down) values[i] = sum;
    sum += value;
  }
  if (!down) totals[t] = sum;
}

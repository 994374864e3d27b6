// The kernels of radix_serial.metal, with a threadgroup of 256 threads for each chunk, which is a
// whole number of tiles. A tile is put in order in threadgroup memory, so that neighbouring threads
// write neighbouring elements.
//
// check: BITS=uchar
// check: BITS=ulong
#include <metalcore/sort/order.h>
using namespace metal;

constant constexpr uint kThreads = kDigits, kGroups = kThreads / 32;
constant constexpr uint kItems = 64 / sizeof(Key), kTile = kThreads * kItems;

[[max_total_threads_per_threadgroup(kThreads)]] kernel void count_digits(
    device const BITS* x, device uint* counts, constant Pass& pass,
    uint team [[threadgroup_position_in_grid]], uint t [[thread_index_in_threadgroup]]) {
  threadgroup atomic_uint tallies[kGroups][kDigits];
  const ulong row = team / pass.chunks, chunk = team % pass.chunks, begin = chunk * pass.chunk;
  const ulong end = min(begin + pass.chunk, ulong(pass.length));
  for (uint g = 0; g < kGroups; ++g) atomic_store_explicit(&tallies[g][t], 0, memory_order_relaxed);
  threadgroup_barrier(mem_flags::mem_threadgroup);
  for (ulong base = begin; base < end; base += kTile) {
    const uint size = uint(min(ulong(kTile), end - base));
    device const BITS* const from = x + row * pass.length + base;
    Key items[kItems];
#pragma unroll
    for (uint k = 0; k < kItems; ++k) items[k] = from[min(k * kThreads + t, size - 1)];
#pragma unroll
    for (uint k = 0; k < kItems; ++k) {
      if (k * kThreads + t >= size) continue;
      const uint digit = digit_of(items[k], pass.order, pass.shift);
      atomic_fetch_add_explicit(&tallies[t / 32][digit], 1, memory_order_relaxed);
    }
  }
  threadgroup_barrier(mem_flags::mem_threadgroup);
  uint count = 0;
  for (uint g = 0; g < kGroups; ++g) {
    count += atomic_load_explicit(&tallies[g][t], memory_order_relaxed);
  }
  counts[(row * kDigits + t) * pass.chunks + chunk] = count;
}

/// How many earlier items of this SIMD group have the same digit. Adds the lanes' items to `tally`.
inline uint rank_of(uint digit, threadgroup ushort* tally, uint lane) {
  uint peers = ~0u;
#pragma unroll
  for (uint bit = 1; bit < kDigits; bit *= 2) {
    const bool set = (digit & bit) != 0;
    const uint votes = uint(simd_vote::vote_t(simd_ballot(set)));
    peers &= set ? votes : ~votes;
  }
  const uint rank = tally[digit] + popcount(peers & ((1u << lane) - 1));
  simdgroup_barrier(mem_flags::mem_threadgroup);
  if (peers >> lane == 1) tally[digit] = ushort(rank + 1);
  simdgroup_barrier(mem_flags::mem_threadgroup);
  return rank;
}

[[max_total_threads_per_threadgroup(kThreads)]] kernel void scatter(
    device const BITS* x, device const uint* x_index, device const uint* ends, device BITS* y,
    device uint* y_index, device long* order, constant Pass& pass,
    uint team [[threadgroup_position_in_grid]], uint t [[thread_index_in_threadgroup]]) {
  threadgroup Key sorted[kTile];
  threadgroup ushort sources[kTile];
  threadgroup ushort tallies[kGroups][kDigits];
  threadgroup uint moves[kDigits];  // From a place in the tile to one in the row.
  threadgroup uint group_totals[kGroups];

  const ulong row = team / pass.chunks, chunk = team % pass.chunks, begin = chunk * pass.chunk;
  const ulong end = min(begin + pass.chunk, ulong(pass.length)), first = row * pass.length;
  const uint group = t / 32, lane = t % 32, own = group * 32 * kItems + lane;
  uint next = t + chunk ? ends[(row * kDigits + t) * pass.chunks + chunk - 1] : 0;

  for (ulong base = begin; base < end; base += kTile) {
    const uint size = uint(min(ulong(kTile), end - base));
    device const BITS* const from = x + first + base;
    Key items[kItems];
    uint ranked[kItems];  // The rank, then the digit in the low byte.
#pragma unroll
    for (uint k = 0; k < kItems; ++k) items[k] = from[min(own + 32 * k, size - 1)];
    for (uint d = lane; d < kDigits; d += 32) tallies[group][d] = 0;
    simdgroup_barrier(mem_flags::mem_threadgroup);
#pragma unroll
    for (uint k = 0; k < kItems; ++k) {
      // What lies past the end sorts last, and is not written.
      const uint digit =
          own + 32 * k < size ? digit_of(items[k], pass.order, pass.shift) : kDigits - 1;
      ranked[k] = rank_of(digit, tallies[group], lane) * kDigits + digit;
    }
    threadgroup_barrier(mem_flags::mem_threadgroup);

    // Thread t finds where each SIMD group's items of digit t start.
    uint count = 0;
    for (uint g = 0; g < kGroups; ++g) count += tallies[g][t];
    uint place = simd_prefix_exclusive_sum(count);
    if (lane == 31) group_totals[group] = place + count;
    threadgroup_barrier(mem_flags::mem_threadgroup);
    for (uint g = 0; g < group; ++g) place += group_totals[g];
    moves[t] = next - place;
    next += count;
    for (uint g = 0; g < kGroups; ++g) {
      const uint tally = tallies[g][t];
      tallies[g][t] = ushort(place);
      place += tally;
    }
    threadgroup_barrier(mem_flags::mem_threadgroup);

#pragma unroll
    for (uint k = 0; k < kItems; ++k) {
      const uint to = tallies[group][ranked[k] % kDigits] + ranked[k] / kDigits;
      sorted[to] = items[k];
      if (pass.indexed) sources[to] = ushort(own + 32 * k);
    }
    threadgroup_barrier(mem_flags::mem_threadgroup);

#pragma unroll
    for (uint k = 0; k < kItems; ++k) {
      const uint i = k * kThreads + t;
      if (i >= size) continue;
      const Key item = sorted[i];
      const ulong to = first + (moves[digit_of(item, pass.order, pass.shift)] + i);
      y[to] = BITS(item);
      if (!pass.indexed) continue;
      const ulong source = base + sources[i];
      const uint index = pass.shift ? x_index[first + source] : uint(source);
      if (is_last(pass.shift)) {
        order[to] = index;
      } else {
        y_index[to] = index;
      }
    }
  }
}

// The elements of each row of x: [rows, length] that would be at `ranks`: [rows, picks] if it were
// sorted. A pass counts one digit, from the highest, among the keys that have the digits found so
// far. A job is one rank of one row.
//
// check: BITS=uchar THREADS=1
// check: BITS=ulong THREADS=256
#include <metalcore/sort/order.h>
using namespace metal;

struct Selection {
  Order order;
  uint length, picks;
  uint chunk, chunks;  // The size of the pieces of a row, and their number.
  uint shift, bits;    // Of this pass's digit, which has at most 11.
};

/// The digits found so far, and the rank among the keys that have them. It starts as zeros.
struct Progress {
  ulong prefix, passed;
};

constant constexpr uint kBins = 2048, kItems = THREADS > 1 ? 8 : 64;

/// A threadgroup for each chunk of each job. `counts`: [jobs, kBins] starts as zeros.
[[max_total_threads_per_threadgroup(THREADS)]] kernel void count_digits(
    device const BITS* x, device const Progress* progress, device atomic_uint* counts,
    constant Selection& plan, uint team [[threadgroup_position_in_grid]],
    uint t [[thread_index_in_threadgroup]]) {
#if THREADS > 1
  threadgroup atomic_uint tallies[kBins];
#define TALLY(bin) atomic_fetch_add_explicit(&tallies[bin], 1, memory_order_relaxed)
#define TALLY_AT(bin) atomic_load_explicit(&tallies[bin], memory_order_relaxed)
  for (uint i = t; i < kBins; i += THREADS) {
    atomic_store_explicit(&tallies[i], 0, memory_order_relaxed);
  }
  threadgroup_barrier(mem_flags::mem_threadgroup);
#else
  uint tallies[kBins] = {};
#define TALLY(bin) ++tallies[bin]
#define TALLY_AT(bin) tallies[bin]
#endif
  // The jobs of one chunk are neighbours, so that it is fetched from memory once.
  const ulong row = team / plan.picks / plan.chunks, job = row * plan.picks + team % plan.picks;
  const ulong begin = ulong(team / plan.picks % plan.chunks) * plan.chunk;
  const ulong end = min(begin + plan.chunk, ulong(plan.length));
  const Order order = plan.order;
  const uint shift = plan.shift;
  const Key bins = Key(1) << plan.bits, prefix = Key(progress[job].prefix) << plan.bits;
  device const BITS* const from = x + row * plan.length;
  ulong i = begin + t;
  for (; i + (kItems - 1) * THREADS < end; i += kItems * THREADS) {
    Key digits[kItems], found = 0;
    for (uint k = 0; k < kItems; ++k) {
      digits[k] = (key_of(from[i + k * THREADS], order) >> shift) - prefix;
      found |= Key(digits[k] < bins);
    }
    if (!found) continue;
    for (uint k = 0; k < kItems; ++k) {
      if (digits[k] < bins) TALLY(digits[k]);
    }
  }
  for (; i < end; i += THREADS) {
    const Key digit = (key_of(from[i], order) >> shift) - prefix;
    if (digit < bins) TALLY(digit);
  }
#if THREADS > 1
  threadgroup_barrier(mem_flags::mem_threadgroup);
#endif
  for (uint bin = t; bin < bins; bin += THREADS) {
    const uint tally = TALLY_AT(bin);
    if (tally) atomic_fetch_add_explicit(&counts[job * kBins + bin], tally, memory_order_relaxed);
  }
}

/// A thread for each job. The last pass writes `out`: [rows, picks].
kernel void choose_digit(device const long* ranks, device const uint* counts,
                         device Progress* progress, device BITS* out, constant Selection& plan,
                         uint job [[thread_position_in_grid]]) {
  const uint rank = uint(ranks[job] - progress[job].passed);
  uint digit = 0, total = 0, passed = 0;
#pragma unroll 32
  for (uint bin = 0; bin < kBins; ++bin) {
    total += counts[ulong(job) * kBins + bin];
    digit += total <= rank;
    passed = total <= rank ? total : passed;
  }
  const ulong key = progress[job].prefix << plan.bits | digit, sign = plan.order.sign;
  progress[job] = Progress{key, progress[job].passed + passed};
  const bool negative_float = plan.order.infinity && key < sign;
  out[job] = BITS(negative_float ? sign | (sign - key) : key ^ sign);
}

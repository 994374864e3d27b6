// Sums `values`: [length] into the elements of `old`: [count] that `places` names, by atomics on
// integers. Their order cannot change a sum, so every run gives the same bits. A place outside
// [0, count) is left out.
//
// A total is WORDS words of 32 bits, the lowest first, in `totals`: [WORDS, count], which starts as
// zeros. Values are handled as their bits, BITS. Floats, with FRACTION bits of fraction, are added
// in fixed point, in units that the largest term of each total decides.
//
// Atomics are many times quicker in threadgroup memory. So with BAND, a threadgroup first gathers
// that many neighbouring totals there. If there are several such bands, `sort_runs` has put each
// run of the terms in the order of their bands (SORTED), and a threadgroup reads only its own.
//
// check: BITS=uint PLACE=int WORDS=1 FRACTION=0 BAND=4096 SORTED=0
// check: BITS=uint PLACE=long WORDS=2 FRACTION=23 BAND=0 SORTED=0
// check: BITS=ulong PLACE=int WORDS=3 FRACTION=52 BAND=2048 SORTED=0
// check: BITS=uint PLACE=long WORDS=2 FRACTION=23 BAND=2048 SORTED=1
#include <metalcore/math.h>

#include <metal_stdlib>
using namespace metal;

struct Plan {
  long offset, stride;  ///< Of `values`.
  uint count, length;
  uint chunk;  ///< The values that one threadgroup looks at, a multiple of kRun.
  uint bands;
  uint headroom;  ///< The bits that a sum may have more than its largest term.
};

constant constexpr uint kThreads = 256, kItems = 8, kMostBands = 255;
constant constexpr uint kRun = kThreads * 64 / sizeof(BITS);
constant constexpr uint kSign = 8 * sizeof(BITS) - 1;
constant constexpr uint kSpecial = FRACTION == 23 ? 0xff : 0x7ff;  ///< The exponent of NaN.

struct Total {
  uint words[WORDS];
};

template <typename Atomics>
inline void add(Atomics totals, uint count, Total term) {
  uint carry = 0;
#pragma unroll
  for (uint w = 0; w < WORDS; ++w) {
    const uint word = term.words[w] + carry;
    carry = word < carry;
    if (word == 0) continue;
    const uint before =
        atomic_fetch_add_explicit(totals + ulong(w) * count, word, memory_order_relaxed);
    carry = before + word < word;
  }
}

inline uint exponent_of(BITS bits) { return max(uint(bits >> FRACTION) & kSpecial, 1u); }

/// Beside an infinity or NaN, only those count: the first word those that are not -inf, and the
/// second those that are not +inf.
inline Total term_of(BITS bits, uint largest, uint headroom) {
  Total term;
#if FRACTION
  const bool negative = bits >> kSign;
  const ulong fraction = bits & ((1ul << FRACTION) - 1);
  for (uint w = 0; w < WORDS; ++w) term.words[w] = 0;
  if (largest == kSpecial) {
    term.words[0] = exponent_of(bits) == kSpecial && (fraction || !negative);
    term.words[1] = exponent_of(bits) == kSpecial && (fraction || negative);
    return term;
  }
  const bool normal = (uint(bits >> FRACTION) & kSpecial) != 0;
  ulong size = fraction | ulong(normal) << FRACTION;
  int shift = int(32 * WORDS - 2 - FRACTION - headroom) - int(largest - exponent_of(bits));
  if (shift < 0) size = shift < -60 ? 0 : ((size >> (-shift - 1)) + 1) >> 1, shift = 0;
  uint carry = negative;
#pragma unroll
  for (int w = 0; w < WORDS; ++w) {
    const int up = shift - 32 * w;
    const uint word = up >= 32 || up <= -64 ? 0 : uint(up >= 0 ? size << up : size >> -up);
    term.words[w] = (negative ? ~word : word) + carry;
    carry = term.words[w] < carry;
  }
#else
  for (uint w = 0; w < WORDS; ++w) term.words[w] = uint(ulong(bits) >> 32 * w);
#endif
  return term;
}

/// A thread's next kItems places and values. Loading them together hides the wait.
struct Items {
  uint places[kItems];
  BITS values[kItems];
};

inline Items items_at(device const PLACE* places, device const BITS* values, constant Plan& plan,
                      ulong first) {
  Items items;
#pragma unroll
  for (uint k = 0; k < kItems; ++k) {
    const ulong i = first + k * kThreads, within = min(i, ulong(plan.length - 1));
    const ulong place = ulong(long(places[within]));
    items.places[k] = i == within && place < plan.count ? uint(place) : plan.count;
    items.values[k] = values[plan.offset + long(within) * plan.stride];
  }
  return items;
}

inline uint end_of(constant Plan& plan, uint chunk) {
  return uint(min(ulong(chunk + 1) * plan.chunk, ulong(plan.length)));
}

#if SORTED
/// Writes each run's terms in the order of their bands, with places that count from the band's
/// start. `starts`: [runs, bands + 1] says where each band's begin in the run.
[[max_total_threads_per_threadgroup(kThreads)]] kernel void sort_runs(
    device const PLACE* places, device const BITS* values, device ushort* sorted_places,
    device BITS* sorted_values, device ushort* starts, constant Plan& plan,
    uint run [[threadgroup_position_in_grid]], uint t [[thread_index_in_threadgroup]]) {
  constexpr uint kTurns = kRun / kThreads / kItems;
  threadgroup atomic_uint counts[kMostBands + 1];
  threadgroup uint sums[kThreads / 32];
  threadgroup ushort firsts[kMostBands + 1], own_places[kRun];
  threadgroup BITS own_values[kRun];
  const ulong origin = ulong(run) * kRun;
  Items items[kTurns];
#pragma unroll
  for (uint turn = 0; turn < kTurns; ++turn) {
    items[turn] = items_at(places, values, plan, origin + turn * kThreads * kItems + t);
  }
  atomic_store_explicit(&counts[t], 0, memory_order_relaxed);
  threadgroup_barrier(mem_flags::mem_threadgroup);
  uint ranks[kTurns * kItems];
#pragma unroll
  for (uint k = 0; k < kTurns * kItems; ++k) {
    const uint place = items[k / kItems].places[k % kItems];
    if (place == plan.count) continue;
    ranks[k] = atomic_fetch_add_explicit(&counts[place / BAND], 1, memory_order_relaxed);
  }
  threadgroup_barrier(mem_flags::mem_threadgroup);
  const uint count = atomic_load_explicit(&counts[t], memory_order_relaxed);
  uint first = simd_prefix_exclusive_sum(count);
  if (t % 32 == 31) sums[t / 32] = first + count;
  threadgroup_barrier(mem_flags::mem_threadgroup);
  for (uint before = 0; before < t / 32; ++before) first += sums[before];
  firsts[t] = first;
  if (t <= plan.bands) starts[ulong(run) * (plan.bands + 1) + t] = first;
  threadgroup_barrier(mem_flags::mem_threadgroup);
#pragma unroll
  for (uint k = 0; k < kTurns * kItems; ++k) {
    const uint place = items[k / kItems].places[k % kItems];
    if (place == plan.count) continue;
    const uint at = firsts[place / BAND] + ranks[k];
    own_places[at] = place % BAND;
    own_values[at] = items[k / kItems].values[k % kItems];
  }
  threadgroup_barrier(mem_flags::mem_threadgroup);
  for (uint i = t, end = firsts[kMostBands]; i < end; i += kThreads) {
    sorted_places[origin + i] = own_places[i];
    sorted_values[origin + i] = own_values[i];
  }
}

/// The terms of a threadgroup's band, with places that count from its start. A SIMD group takes the
/// band's part of a run, and meanwhile fetches where the next part lies.
struct Terms {
  using Place = ushort;

  device const ushort *places, *starts;
  device const BITS* values;
  uint origin, end, lane;
  uint2 part, ahead;

  Terms(device const Place* all_places, device const BITS* all_values,
        device const ushort* all_starts, constant Plan& plan, uint2 team, uint t) thread
      : places(all_places),
        starts(all_starts + team.x),
        values(all_values),
        origin(team.y* plan.chunk + t / 32 * kRun),
        end(end_of(plan, team.y)),
        lane(t % 32),
        part(0) {
    fetch(plan);
  }

  void fetch(constant Plan& plan) thread {
    if (origin >= end) return;
    device const ushort* own = starts + ulong(origin / kRun) * (plan.bands + 1);
    ahead = uint2(own[0], own[1]);
  }

  bool next(constant Plan& plan, thread Items& items) thread {
    if (part.x >= part.y) {
      if (origin >= end) return false;
      part = origin + ahead;
      origin += kRun * kThreads / 32;
      fetch(plan);
    }
#pragma unroll
    for (uint k = 0; k < kItems; ++k) {
      const uint i = part.x + 32 * k + lane;
      items.places[k] = i < part.y ? places[i] : plan.count;
      items.values[k] = i < part.y ? values[i] : 0;
    }
    part.x += 32 * kItems;
    return true;
  }
};
#else
struct Terms {
  using Place = PLACE;

  device const Place* places;
  device const BITS* values;
  uint first, end;

  Terms(device const Place* all_places, device const BITS* all_values, device const ushort*,
        constant Plan& plan, uint2 team, uint t) thread : places(all_places),
                                                          values(all_values),
                                                          first(team.y* plan.chunk + t),
                                                          end(end_of(plan, team.y)) {}

  bool next(constant Plan& plan, thread Items& items) thread {
    if (first >= end) return false;
    items = items_at(places, values, plan, first);
    first += kThreads * kItems;
    return true;
  }
};
#endif

/// Raises `largest`: [count], which starts as zeros, to the exponent of each term. Threadgroups:
/// (bands, chunks).
[[max_total_threads_per_threadgroup(kThreads)]] kernel void find_largest(
    device const Terms::Place* places, device const BITS* values, device const ushort* starts,
    device atomic_uint* largest, constant Plan& plan, uint2 team [[threadgroup_position_in_grid]],
    uint t [[thread_index_in_threadgroup]]) {
#if BAND
  const uint low = team.x * BAND, count = min(uint(BAND), plan.count - low);
  threadgroup atomic_uint own[BAND];
  for (uint i = t; i < count; i += kThreads)
    atomic_store_explicit(&own[i], 0, memory_order_relaxed);
  threadgroup_barrier(mem_flags::mem_threadgroup);
#else
  device atomic_uint* own = largest;
#endif
  Terms terms(places, values, starts, plan, team, t);
  for (Items items; terms.next(plan, items);) {
    uint known[kItems];
#pragma unroll
    for (uint k = 0; k < kItems; ++k) {
      const uint place = items.places[k];
      known[k] =
          place < plan.count ? atomic_load_explicit(&own[place], memory_order_relaxed) : kSpecial;
    }
#pragma unroll
    for (uint k = 0; k < kItems; ++k) {
      const uint exponent = exponent_of(items.values[k]);
      if (exponent <= known[k]) continue;
      atomic_fetch_max_explicit(&own[items.places[k]], exponent, memory_order_relaxed);
    }
  }
#if BAND
  threadgroup_barrier(mem_flags::mem_threadgroup);
  for (uint i = t; i < count; i += kThreads) {
    const uint exponent = atomic_load_explicit(&own[i], memory_order_relaxed);
    if (exponent <= atomic_load_explicit(largest + low + i, memory_order_relaxed)) continue;
    atomic_fetch_max_explicit(largest + low + i, exponent, memory_order_relaxed);
  }
#endif
}

[[max_total_threads_per_threadgroup(kThreads)]] kernel void add_terms(
    device const Terms::Place* places, device const BITS* values, device const ushort* starts,
    device const uint* largest, device atomic_uint* totals, constant Plan& plan,
    uint2 team [[threadgroup_position_in_grid]], uint t [[thread_index_in_threadgroup]]) {
#if BAND
  const uint low = team.x * BAND, count = min(uint(BAND), plan.count - low);
  threadgroup atomic_uint own[WORDS * BAND];
  threadgroup ushort exponents[FRACTION ? BAND : 1];
  for (uint i = t; i < WORDS * count; i += kThreads) {
    atomic_store_explicit(&own[i], 0, memory_order_relaxed);
    if (FRACTION && i < count) exponents[i] = largest[low + i];
  }
  threadgroup_barrier(mem_flags::mem_threadgroup);
#else
  const uint count = plan.count;
  device atomic_uint* own = totals;
  device const uint* exponents = largest;
#endif
  Terms terms(places, values, starts, plan, team, t);
  for (Items items; terms.next(plan, items);) {
    uint units[kItems];
#pragma unroll
    for (uint k = 0; k < kItems; ++k) {
      units[k] = FRACTION && items.places[k] < plan.count ? exponents[items.places[k]] : 0;
    }
#pragma unroll
    for (uint k = 0; k < kItems; ++k) {
      if (items.places[k] == plan.count) continue;
      add(&own[items.places[k]], count, term_of(items.values[k], units[k], plan.headroom));
    }
  }
#if BAND
  threadgroup_barrier(mem_flags::mem_threadgroup);
  for (uint i = t; i < count; i += kThreads) {
    Total total;
    for (uint w = 0; w < WORDS; ++w) {
      total.words[w] = atomic_load_explicit(&own[w * count + i], memory_order_relaxed);
    }
    add(totals + low + i, plan.count, total);
  }
#endif
}

#if FRACTION
using T = conditional_t<FRACTION == 23, float, metalcore::f64>;
#else
using T = BITS;
#endif

/// One thread for each element of `out`.
kernel void finish(device const T* old, device const uint* largest, device const uint* totals,
                   device T* out, constant Plan& plan, uint own [[thread_position_in_grid]]) {
  ulong words[3] = {0, 0, 0};
  for (uint w = 0; w < WORDS; ++w) words[w] = totals[ulong(w) * plan.count + own];
#if FRACTION
  using metalcore::math::power_of_two;
  T sum = T(long(words[WORDS - 1] << 32 | words[WORDS - 2]));
  if (WORDS == 3) sum = sum + T(uint(words[0])) * power_of_two<T>(-32);
  const int exponent = int(largest[own]) - int(kSpecial / 2);
  sum = sum * power_of_two<T>(int(plan.headroom) - 62) * power_of_two<T>(exponent / 2) *
        power_of_two<T>(exponent - exponent / 2);
  if (largest[own] == kSpecial)
    sum = T(words[0] && words[1] ? NAN : words[0] ? INFINITY : -INFINITY);
  out[own] = largest[own] ? old[own] + sum : old[own];
#else
  out[own] = old[own] + T(words[1] << 32 | words[0]);
#endif
}

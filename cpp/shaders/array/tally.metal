// Sums `values`: [length] into the elements of `old`: [count] that `places` names, by atomics on
// integers. Their order cannot change a sum, so every run gives the same bits. A place outside
// [0, count) is left out.
//
// A total is WORDS words of 32 bits, the lowest first, in `totals`: [WORDS, count], which starts as
// zeros. Values are handled as their bits, BITS. Floats, with FRACTION bits of fraction, are added
// in fixed point, in units that the largest term of each total decides. With SHARED, a threadgroup
// first gathers its own totals in that many words.
//
// check: BITS=uint PLACE=int WORDS=1 FRACTION=0 SHARED=4096
// check: BITS=uint PLACE=long WORDS=2 FRACTION=23 SHARED=0
// check: BITS=ulong PLACE=int WORDS=3 FRACTION=52 SHARED=4096
#include <metalcore/math.h>

#include <metal_stdlib>
using namespace metal;

struct Plan {
  long offset, stride;  ///< Of `values`.
  uint count, length;
  uint chunk;     ///< The values of one threadgroup, a multiple of kThreads kItems.
  uint headroom;  ///< The bits that a sum may have more than its largest term.
};

constant constexpr uint kThreads = 256, kItems = 8;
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

#define FOR_EACH_RUN(first)                                               \
  for (ulong first = ulong(team) * plan.chunk + t,                        \
             end = min(ulong(team + 1) * plan.chunk, ulong(plan.length)); \
       first < end; first += kThreads * kItems)

/// Raises `largest`: [count], which starts as zeros, to the exponent of each term.
[[max_total_threads_per_threadgroup(kThreads)]] kernel void find_largest(
    device const PLACE* places, device const BITS* values, device atomic_uint* largest,
    constant Plan& plan, uint team [[threadgroup_position_in_grid]],
    uint t [[thread_index_in_threadgroup]]) {
  FOR_EACH_RUN(first) {
    const Items items = items_at(places, values, plan, first);
    uint known[kItems];
#pragma unroll
    for (uint k = 0; k < kItems; ++k) {
      const uint place = items.places[k];
      known[k] = place < plan.count ? atomic_load_explicit(largest + place, memory_order_relaxed)
                                    : kSpecial;
    }
#pragma unroll
    for (uint k = 0; k < kItems; ++k) {
      const uint exponent = exponent_of(items.values[k]);
      if (exponent <= known[k]) continue;
      atomic_fetch_max_explicit(largest + items.places[k], exponent, memory_order_relaxed);
    }
  }
}

[[max_total_threads_per_threadgroup(kThreads)]] kernel void add_terms(
    device const PLACE* places, device const BITS* values, device const uint* largest,
    device atomic_uint* totals, constant Plan& plan, uint team [[threadgroup_position_in_grid]],
    uint t [[thread_index_in_threadgroup]]) {
#if SHARED
  threadgroup atomic_uint own[SHARED];
  for (uint i = t; i < WORDS * plan.count; i += kThreads) {
    atomic_store_explicit(&own[i], 0, memory_order_relaxed);
  }
  threadgroup_barrier(mem_flags::mem_threadgroup);
#else
  device atomic_uint* own = totals;
#endif
  FOR_EACH_RUN(first) {
    const Items items = items_at(places, values, plan, first);
    uint exponents[kItems];
#pragma unroll
    for (uint k = 0; k < kItems; ++k) {
      exponents[k] = FRACTION ? largest[min(items.places[k], plan.count - 1)] : 0;
    }
#pragma unroll
    for (uint k = 0; k < kItems; ++k) {
      if (items.places[k] == plan.count) continue;
      add(&own[items.places[k]], plan.count, term_of(items.values[k], exponents[k], plan.headroom));
    }
  }
#if SHARED
  threadgroup_barrier(mem_flags::mem_threadgroup);
  for (uint i = t; i < plan.count; i += kThreads) {
    Total total;
    for (uint w = 0; w < WORDS; ++w) {
      total.words[w] = atomic_load_explicit(&own[w * plan.count + i], memory_order_relaxed);
    }
    add(totals + i, plan.count, total);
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
